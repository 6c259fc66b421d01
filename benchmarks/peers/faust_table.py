"""A Faust agent that only counts each visitor's clicks in a Table, whose changelog is the target."""

import sys

import faust

servers, source, target, partitions = sys.argv[1:]
app = faust.App(
    target,
    broker=f"kafka://{servers}",
    store="memory://",
    web_enabled=False,
    topic_partitions=int(partitions),
    stream_recovery_delay=0,
)
clicks = app.Table("clicks", default=int, changelog_topic=app.topic(target))


@app.agent(app.topic(source, key_type=str, key_serializer="raw"))
async def count(stream):
    async for click in stream:
        clicks[click["visitor_id"]] += 1


sys.argv[1:] = ["worker"]
app.main()
