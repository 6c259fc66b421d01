import json
import re
from pathlib import Path

from nextclick.kafka.clients import make_producer
from nextclick.kafka.topics import Topics, ensure_topics
from tests.catalog.feeds.samples import PRODUCTS, merchant_xml, published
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


def test_a_dry_run_of_a_catalog_says_what_it_used_and_what_the_log_knows(run):
    Path("feed.xml").write_text(merchant_xml(PRODUCTS))
    status, out, said = run("dry-run --catalog feed.xml --show 2")
    assert (status, [json.loads(line)["item_id"] for line in out.splitlines()]) == (0, ["kayak-red", "oar"])
    assert "3 catalog rows from feed.xml, a Google Merchant feed: 2 available" in said
    assert re.search(r"price +g:price, g:sale_price\n.*not used +g:cost_of_goods_sold", said, re.DOTALL)
    Path("log.csv").write_text("visitor_id,timestamp,item_id\nv,1,kayak\nv,2,oar\nv,3,oar\nv,4,7\n")
    with published(merchant_xml(PRODUCTS)) as site:
        status, _, said = run(f"dry-run log.csv --catalog {site.url}")
    assert (status, "knows 2 of the log's 3 items, which make 75.0%" in said) == (0, True)
    assert "unknown: '7'" in said
