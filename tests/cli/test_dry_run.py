import json
from pathlib import Path

from nextclick.kafka.clients import make_producer
from nextclick.kafka.topics import Topics, ensure_topics
from tests.events import written


def test_a_dry_run_shows_the_first_events_and_counts_all(run):
    written.write("snowplow-tsv", written.visits(), Path("log"))
    status, out, said = run("dry-run log --show 2")
    assert (status, [json.loads(line)["type"] for line in out.splitlines()]) == (0, ["enter", "search"])
    assert "15 accepted" in said
    assert "view 7" in said


def test_a_dry_run_of_a_topic(run, environment, settings, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    ensure_topics(settings)
    topic, producer = Topics(settings.prefix).clicks, make_producer(settings)
    for message in [*map(written.MESSAGES["segment"], written.visits()), "rubbish"]:
        producer.produce(topic, message)
    producer.flush()
    status, out, said = run(f"dry-run --topic {topic}")
    assert (status, len(out.splitlines())) == (0, 10)
    assert "16 rows: 15 accepted, 1 set aside" in said
    assert "no topic absent" in run("dry-run --topic absent")[2]
