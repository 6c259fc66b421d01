"""The models compile on first use, which takes seconds. No visitor should wait for that."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from nextclick.engine.engine import Engine
from nextclick.events.contract import CatalogRow, Event, visitor_hash
from nextclick.events.rules import ListOptions
from nextclick.rules.rulebook import SHIPPED_SCENARIOS
from nextclick.settings import EngineSettings

_START = datetime(2026, 1, 1, tzinfo=UTC)
# Any call may ask for a hybrid, with no rule that names it.
_HYBRIDS = [f"{kind}(learned, popular)" for kind in ("weighted", "switching", "mixed")]


def warm_up(settings: EngineSettings, *strategies: str) -> None:
    """Runs a small, separate engine through the shipped scenarios and these strategies."""
    engine = Engine(replace(settings, max_items=1000, also_run=(*settings.also_run, *strategies)))
    options = [ListOptions(strategy=name) for name in (*strategies, *_HYBRIDS, "latest")]
    engine.update_catalog(CatalogRow(item, item, price=1.0, attributes={"kind": "tent"}) for item in "abc")
    # Each visit closes the last, and comes so much later that a sweep drops its item and keywords.
    for days in (0, 400, 800):
        visit = [
            Event("v", "search", query=f"tent {days}", facets={"size": ("2",)}),
            *(Event("v", "view", item_id=item, event_id=item) for item in (str(days), *"abc")),
            Event("v", "purchase", item_ids=("a", "b"), order_id=str(days)),
            *(Event("v", "request", item_id="a", scenario=name) for name in SHIPPED_SCENARIOS),
            *(Event("v", "request", item_id="a", options=each) for each in options),
        ]
        output = engine.process(replace(event, timestamp=_START + timedelta(days)) for event in visit)
        _ = output.recommendations_json, output.sessions_json
    engine.update_catalog([CatalogRow("b", "b", group="g")])
    engine.excluded("v")
    engine.erase(visitor_hash("v"), _START)
    engine.popular(1)
    engine.neighbours("a")
    engine.close_sessions()
