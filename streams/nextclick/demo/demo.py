"""What `nextclick demo` puts on a server: hotels, example rules, a week of history and live visitors."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from nextclick.api.server import Extension
from nextclick.api.site import Site
from nextclick.demo.crowd import APP, Crowd
from nextclick.demo.routes import shop_routes
from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events import rules
from nextclick.events.contract import Event, Reject
from nextclick.events.rules import Filter, RuleChange, Variant
from nextclick.hosts.backend import Unavailable
from nextclick.simulator import TravelSite
from nextclick.stores.database import DatabaseUnavailable
from nextclick.stores.reader import SqlReader

EXAMPLES = [
    RuleChange(
        "crete-early-booking",
        rules.Campaign(
            name="Crete early booking",
            filters=(Filter("destination", any_of=("Crete",)), Filter("stars", min=4)),
            keywords=("crete", "beach"),
            facets={"destination": "Crete"},
        ),
    ),
    RuleChange("best-rated", rules.Boost(name="Best rated", filters=(Filter("rating", min=9),), factor=1.2)),
    RuleChange(APP, rules.Scenario(name="Mobile app (simulated)")),
    RuleChange(
        "learned-or-popular",
        rules.Experiment(
            name="Personal lists against bestsellers",
            scenarios=(APP,),
            variants=(Variant("bestsellers", "popular"), Variant("personal", "learned")),
        ),
    ),
]
_FAULTY = (
    '{"visitor_id": "undefined", "type": "view", "item_id": "h101"}',
    '{"visitor_id": "sim-faulty", "type": "wishlist", "item_id": "h102"}',
    '{"visitor_id": "sim-faulty", "type": "view", "item_id": "h103", "timestamp": "yesterday"}',
)
_EVENTS_AT_ONCE = 2000
_STORED_WITHIN_SECONDS = 300


def compile_models() -> None:
    engine = Engine()
    engine.update_catalog(TravelSite().catalog()[:2])
    engine.process([Event("v", "view", datetime.now(UTC), item_id) for item_id in engine.catalog])


class Demo:
    """Making one simulates the history. `check` raises if a process that the demo needs has ended."""

    def __init__(self, visitors: int, check: Callable[[], None] = lambda: None) -> None:
        travel, engine, now = TravelSite(), Engine(), datetime.now(UTC)
        self._catalog = [
            replace(row, url=f"/shop/hotels/{row.item_id}", image=f"/shop/hotels/{row.item_id}/picture.svg")
            for row in travel.catalog()
        ]
        engine.update_catalog(self._catalog)
        engine.update_rules(EXAMPLES)
        self._crowd, self._check = Crowd(travel, visitors, now), check
        self._history = self._crowd.history(engine, now)
        self._closed = len({event.visitor_id for event in self._history}) - engine.stats().open_sessions

    async def extend(self, site: Site) -> Extension:
        backend = site.backend
        await backend.change_catalog(self._catalog)
        await backend.change_rules(EXAMPLES)
        await self._until(partial(self._worker_is_ready, site))
        while self._history:
            await backend.submit(self._history[:_EVENTS_AT_ONCE])
            del self._history[:_EVENTS_AT_ONCE]
        parsed = (site.parser.parse(text, "a simulated faulty tracker") for text in _FAULTY)
        backend.set_aside([each for each in parsed if isinstance(each, Reject)])
        await self._until(partial(asyncio.to_thread, self._is_stored, backend.reader))
        return Extension(shop_routes(backend), [partial(self._crowd.live, backend)], demo=True)

    async def _worker_is_ready(self, site: Site) -> bool:
        """On Kafka, a worker takes a moment to start and to read the rules."""
        asking = Event("demo-start", "request", scenario=APP, consent=False)
        answer = await site.backend.submit([asking], answer=True)
        return bool(answer and answer.items and await site.backend.inspect(lambda engine: bool(engine.rules)))

    def _is_stored(self, reader: SqlReader | None) -> bool:
        assert reader
        total = reader.summary(results=False, kinds=()).total()
        return total.sessions + total.bots >= self._closed

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        deadline, cause = time.monotonic() + _STORED_WITHIN_SECONDS, "The machine may be too busy."
        while time.monotonic() < deadline:
            self._check()
            try:
                if await condition():
                    return
            except (Unavailable, DatabaseUnavailable) as error:
                cause = str(error)
            await asyncio.sleep(0.1)
        raise NextclickError(f"The demo's history was not taken in time. {cause}")
