"""Who a caller without a key is taken for, what they are charged, and what is counted of their mistakes."""

import re
import sqlite3
from contextlib import closing
from itertools import count

import msgspec
import pytest

from nextclick.api.admission import NEW_KINDS_A_REQUEST
from nextclick.api.pseudonyms import Pseudonyms
from nextclick.hosts.embedded.state import Entry, Events
from tests.api.harness import Server, eventually, ids, new_id
from tests.console.harness import Merchandiser

_numbers = count(1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """No proxy is configured."""
    with Server(tmp_path_factory.mktemp("rates"), {"NEXTCLICK_SERVE_EVENTS_PER_SECOND": "1"}) as server:
        server.call("PUT", "/v1/catalog", [{"item_id": f"item-{number}"} for number in range(20)])
        yield server


@pytest.fixture
def stranger(site):
    with site.client(**{"X-Forwarded-For": f"203.0.113.{next(_numbers)}"}) as client:
        yield client


def use_up(client):
    assert client.post("/v1/events", json=[{"visitor_id": new_id(), "item_id": "a"}] * 500).status_code == 200


def journal(server):
    with closing(sqlite3.connect(server.data / "nextclick.db", timeout=60)) as connection:
        rows = connection.execute("SELECT entries FROM journal").fetchall()
    entries = (entry for (row,) in rows for entry in msgspec.msgpack.decode(row, type=list[Entry]))
    return [event for entry in entries if isinstance(entry, Events) for event in entry.events]


def test_a_sender_stands_for_a_keyless_callers_network(site):
    def sender(client, forwarded, **fields):
        event = {"visitor_id": new_id(), "item_id": "a", "sender": "0123456789abcdef", **fields}
        client.post("/v1/events", json=event, headers={"X-Forwarded-For": forwarded}).raise_for_status()
        return journal(site)[-1].sender

    first = sender(site.anyone, "198.51.100.7")
    assert re.fullmatch("[0-9a-f]{16}", first) and first != "0123456789abcdef"
    assert (
        sender(site.anyone, "192.0.2.1, 198.51.100.7, 10.0.0.2") == first != sender(site.anyone, "192.0.2.1")
    )
    assert sender(site.anyone, "2001:db8::1") == sender(site.anyone, "2001:db8::2")
    assert sender(site.admin, "198.51.100.7") is sender(site.anyone, "198.51.100.7", consent=False) is None
    assert b"198.51.100.7" not in b"".join(path.read_bytes() for path in site.data.iterdir())


def test_a_sender_is_the_same_on_every_gateway_for_one_day():
    def sender(token, hour):
        return Pseudonyms(token, lambda: hour * 3600).sender("192.0.2.1")

    assert sender("ours", 1) == sender("ours", 23) not in (sender("ours", 25), sender("theirs", 1))


def test_visitors_behind_an_unconfigured_proxy_have_their_own_rates(site, stranger, visitor):
    use_up(stranger)
    event = {"visitor_id": visitor, "item_id": "a"}
    assert stranger.post("/v1/events", json=event).status_code == 429
    assert (
        stranger.post("/v1/events", json=event, headers={"X-Forwarded-For": "192.0.2.9"}).status_code == 200
    )


def test_nobody_chooses_their_address_through_a_forwarded_port(tmp_path):
    def sender(**headers):
        event = {"visitor_id": new_id(), "item_id": "a"}
        server.anyone.post("/v1/events", json=event, headers=public | headers).raise_for_status()
        return journal(server)[-1].sender

    public, forged = {"Host": "192.0.2.80"}, {"X-Forwarded-For": "198.51.100.7"}
    with Server(tmp_path) as server:
        proxied = sender(**forged)
        for _ in range(10):
            event = {"visitor_id": new_id(), "item_id": "a"}
            server.anyone.get("/healthz", headers=public).raise_for_status()
            server.admin.post("/v1/events", json=event, headers=public).raise_for_status()
            server.anyone.post("/v1/events", json=event, headers=public | {"Authorization": "Bearer revoked"})
            server.anyone.post("/v1/events", json=event).raise_for_status()
        assert sender(**forged) == proxied and "X-Forwarded-For" not in server.log
        [shared] = {sender() for _ in range(4)}
        assert sender(**forged) == shared != proxied and "X-Forwarded-For is ignored" in server.log


def test_visitors_at_an_address_over_its_rate_still_get_lists(site, stranger, visitor):
    use_up(stranger)
    page = {"visitor_id": visitor, "page_id": new_id()}
    events = [
        {**page, "item_id": "item-0", "scenario": "item"},
        {**page, "type": "request", "scenario": "home"},
    ]
    refused = stranger.post("/v1/events?recommend=all", json=events)
    first, second = refused.json()["lists"]
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) > 0 and first["fallback"]
    assert ids(first) and ids(second) and not {"item-0", *ids(first)} & set(ids(second))
    assert ids(stranger.post("/v1/events?recommend=true", json=events[0]).json())
    assert ids(stranger.get("/v1/recommendations", params={"visitor_id": visitor}).json())
    assert visitor not in [event.visitor_id for event in journal(site)]
    site.ask("42", item_id="item-1", event_id="known")
    guessed = {"visitor_id": "42", "item_id": "item-1", "event_id": "known"}
    assert list(stranger.post("/v1/events?recommend=true", json=guessed).json()) == ["error"]
    # Even those answers have a limit.
    eventually(lambda: "lists" not in stranger.post("/v1/events?recommend=all", json=events * 10).json())


def test_large_events_count_for_what_they_cost(stranger, visitor):
    cart = {"visitor_id": visitor, "type": "add_to_cart", "item_ids": [str(each) for each in range(1000)]}
    assert stranger.post("/v1/events", json=cart).status_code == 200
    assert int(stranger.post("/v1/events", json=cart).headers["retry-after"]) > 30


def test_a_request_that_costs_too_much_is_refused_whole(site, stranger, visitor):
    cart = {"visitor_id": visitor, "type": "add_to_cart", "item_ids": [str(each) for each in range(1000)]}
    refused = stranger.post("/v1/events", json=[cart] * 100)
    assert refused.status_code == 413 and "in parts" in refused.json()["error"]
    assert visitor not in [event.visitor_id for event in journal(site)]
    assert site.call("POST", "/v1/events", [cart] * 50)["accepted"] == 50


def test_a_request_brings_only_a_few_new_scenario_names(stranger, visitor):
    events = [{"visitor_id": visitor, "type": "request", "scenario": new_id()} for _ in range(200)]
    lists = stranger.post("/v1/events?recommend=all", json=events).json()["lists"]
    assert len({each["scenario"] for each in lists} - {"default"}) == NEW_KINDS_A_REQUEST
    assert int(stranger.post("/v1/events", json=events[0]).headers["retry-after"]) > 300


def test_a_key_in_the_body_lifts_the_limit(site, stranger, visitor):
    use_up(stranger)
    key = site.new_key("server")[1]
    call = {"type": "track", "anonymousId": visitor, "event": "Product Viewed", "properties": {"sku": "a"}}
    for body in ({"writeKey": key, "batch": [call] * 50}, {"batch": [{**call, "writeKey": key}] * 50}):
        assert stranger.post("/v1/batch", json=body).json()["accepted"] == 50
    assert stranger.post("/v1/batch", json={"writeKey": "other", "batch": [call]}).status_code == 429


def test_every_refusal_is_counted_with_an_example(site, stranger, visitor):
    stranger.post("/v1/events", content='{"visitor_id": "cut-short')
    stranger.post("/v1/events", content=b" " * 1_000_001)
    stranger.options("/v1/events", headers={"Origin": "https://forgotten.example"})
    site.admin.post("/v1/events", json=[{}] * 1001)
    site.admin.post("/v1/events", json={"visitor_id": "kept-private", "type": "refused", "consent": False})
    site.admin.post("/v1/events", json={"visitor_id": visitor, "type": "agreed", "consent": True})
    for _ in range(5):
        site.admin.post("/v1/events", json=[{"item_id": "nobody's"}] * 1000)
    with closing(Merchandiser(site)) as console:
        page = eventually(lambda: "5,000" in (text := console.read("/rejects")) and text)
    for example in (
        "cut-short",
        "body is too large",
        "forgotten.example",
        "events in a batch",
        "nobody's",
        "agreed",
    ):
        assert example in page
    assert "kept-private" not in page
