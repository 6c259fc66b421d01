"""The models compile on first use, which takes seconds. No visitor should wait for that."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.events.contract import CatalogRow, Event
from nextclick.events.rules import ListOptions
from nextclick.rules.rulebook import SHIPPED_SCENARIOS
from nextclick.settings import EngineSettings

_START = datetime(2026, 1, 1, tzinfo=UTC)


def warm_up(settings: EngineSettings, *strategies: str) -> None:
    """Takes a small engine of its own through the shipped scenarios and these strategies."""
    engine = Engine(replace(settings, max_items=1000, also_run=(*settings.also_run, *strategies)))
    engine.update_catalog(CatalogRow(item, item) for item in "abc")
    visit = [
        Event("v", "search", query="a"),
        *(Event("v", "view", item_id=item, event_id=item) for item in "abc"),
        Event("v", "purchase", item_ids=("a", "b")),
        *(Event("v", "request", item_id="a", scenario=name) for name in SHIPPED_SCENARIOS),
        *(Event("v", "request", item_id="a", options=ListOptions(strategy=name)) for name in strategies),
    ]
    for days in (0, 400, 800):  # each visit closes the last, and lets an item be forgotten
        passing = Event("v", "view", item_id=str(days))
        engine.process(replace(event, timestamp=_START + timedelta(days)) for event in (*visit, passing))
