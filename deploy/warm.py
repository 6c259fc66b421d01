"""Fills numba's compile cache, by taking an engine through each thing it does, with each strategy."""

import io

from nextclick import CatalogRow, Engine, EngineSettings
from nextclick.engine.strategies import STRATEGIES

CATALOG = [CatalogRow(item, f"Hotel {item}", price=90.0, attributes={"area": "coast"}) for item in "abcd"]
STEPS = [
    {"query": "sea"},
    *({"item_id": item} for item in "abc"),
    {"type": "purchase", "item_ids": ["a", "c"]},
]
CLICKS = [
    {"visitor_id": visitor, "timestamp": f"2026-01-05T{hour}:00:{second:02}Z", **fields}
    for visitor, hour in (("first", 10), ("second", 11), ("first", 12))
    for second, fields in enumerate(STEPS)
]

for strategy in STRATEGIES:
    engine = Engine(EngineSettings(strategy=strategy))
    engine.update_catalog(CATALOG)
    assert engine.process(CLICKS).recommendations
    engine.learn(CLICKS, practise=True)
    engine.tick(1)
    engine.popular(5)
    engine.neighbours("a")
    engine.close_sessions()
    snapshot = io.BytesIO()
    engine.snapshot(snapshot)
    snapshot.seek(0)
    Engine.restore(snapshot, engine.settings).process(CLICKS)
