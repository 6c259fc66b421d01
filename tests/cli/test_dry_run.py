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


def test_a_dry_run_counts_the_rows_of_an_order_as_other_commands_do(run):
    Path("orders.csv").write_text(
        "timestamp,visitor_id,order_id,item_id\n2025-03-03 10:00,ann,1,stove\n2025-03-03 10:00,ann,1,gas\n"
    )
    said = run("dry-run orders.csv")[2]
    assert "Read 2 rows: 2 accepted" in said and "joined" in said and "purchase 1" in said


def test_a_dry_run_advises_on_a_parameter_that_may_name_the_items(run):
    line = '192.0.2.1 - - [03/Mar/2025:10:0{0}:00 +0000] "GET /show?thing={0} HTTP/1.1" 200 9 "-" "{1}"\n'
    agent = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
    Path("access.log").write_text("".join(line.format(minute, agent) for minute in range(3)))
    assert "such as 'thing'" in run("dry-run access.log")[2]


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
