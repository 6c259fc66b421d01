"""Fills numba's compile cache, by taking an engine through each thing it does."""

import io

from nextclick import Engine

CLICKS = [
    {"visitor_id": visitor, "timestamp": f"2026-01-05T10:00:{second:02}Z", **fields}
    for visitor in ("first", "second")
    for second, fields in enumerate([{"query": "sea"}, {"item_id": "a"}, {"item_id": "b"}, {"item_id": "c"}])
]

engine = Engine()
assert engine.process(CLICKS).recommendations
engine.learn(CLICKS, practise=True)
engine.tick(1)
engine.popular(5)
engine.close_sessions()
snapshot = io.BytesIO()
engine.snapshot(snapshot)
snapshot.seek(0)
Engine.restore(snapshot).process(CLICKS)
