"""A real-time recommender for sites whose visitors are mostly anonymous."""

from typing import TYPE_CHECKING, Any

from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Recommendation, Reject, Session
from nextclick.settings import EngineSettings

if TYPE_CHECKING:
    from nextclick.engine.engine import Engine

__all__ = [
    "CatalogRow",
    "Engine",
    "EngineSettings",
    "Event",
    "NextclickError",
    "Recommendation",
    "Reject",
    "Session",
]


def __getattr__(name: str) -> Any:
    # Importing numba takes longer than `--help` may.
    if name == "Engine":
        from nextclick.engine.engine import Engine

        return Engine
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
