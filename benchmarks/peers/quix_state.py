"""Quix Streams with state and transactions: counts each visitor's clicks, and recommends nothing."""

import sys

from quixstreams import Application

servers, source, target = sys.argv[1:]
app = Application(
    broker_address=servers,
    consumer_group=target,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    loglevel="WARNING",
)


def count(click, state):
    clicks = state.get("clicks", 0) + 1
    state.set("clicks", clicks)
    return {**click, "clicks": clicks}


app.dataframe(app.topic(source)).apply(count, stateful=True).to_topic(app.topic(target))
app.run()
