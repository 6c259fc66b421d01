"""What a caller without the token cannot do."""

import asyncio
import gzip
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from nextclick.api import protocol, rates
from nextclick.api.admission import MOST_LIST_KINDS
from nextclick.api.server import listen, running
from nextclick.settings import load_settings
from tests.api.harness import Server, ids, new_id


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    variables = {
        "NEXTCLICK_SERVE_EVENTS_PER_SECOND": "1",
        "NEXTCLICK_SERVE_TRUSTED_PROXIES": '["127.0.0.0/8"]',
        "NEXTCLICK_SERVE_ALLOWED_HOSTS": '["recs.shop.example"]',
    }
    with Server(tmp_path_factory.mktemp("proxied"), variables) as server:
        yield server


def test_it_listens_on_loopback_and_keeps_its_files_private(embedded):
    assert embedded.url.startswith("http://127.0.0.1:") and embedded.token not in embedded.log
    for path in (embedded.data, embedded.data / "admin-token", embedded.data / "nextclick.db"):
        assert path.stat().st_mode & 0o077 == 0


def test_a_wrong_token_is_not_taken_for_none(embedded, visitor):
    event = {"visitor_id": visitor, "item_id": "a"}
    assert (
        embedded.anyone.post("/v1/events", json=event, headers={"Authorization": "Bearer x"}).status_code
        == 401
    )


def test_a_short_id_is_for_the_token_holder_alone(server):
    made = server.ask("42", item_id="secret")
    event = {"visitor_id": "42", "type": "request"}
    for response in (
        server.anyone.get("/v1/recommendations?visitor_id=42"),
        server.anyone.get("/v1/recommendations?visitor_id=42&scenario=recently_viewed"),
        server.anyone.get("/v1/recommendations/stream?visitor_id=42"),
        server.anyone.post("/v1/events?recommend=true", json=event),
        server.anyone.post("/v1/events", json=[event]),
    ):
        assert response.status_code in (400, 403) and "visitor_id is too short" in response.json()["error"]
    assert server.latest("42")["recommendation_id"] == made["recommendation_id"]


def test_a_user_id_can_be_neither_claimed_nor_read_by(server, visitor):
    claimed = server.anyone.post("/v1/events", json={"visitor_id": visitor, "item_id": "a", "user_id": "ann"})
    assert claimed.status_code == 400 and "user_id" in claimed.json()["error"]
    assert server.anyone.get("/v1/recommendations?user_id=ann").status_code == 403


def test_only_the_token_holder_dates_events(server):
    for timestamp in ("2020-01-01T00:00:00Z", "9000-01-01T00:00:00Z"):
        before = datetime.now(UTC) - timedelta(seconds=1)
        event = {"visitor_id": new_id(), "item_id": "a", "timestamp": timestamp}
        served = server.anyone.post("/v1/events?recommend=true", json=event).json()
        assert before <= datetime.fromisoformat(served["timestamp"]) <= datetime.now(UTC)
    assert server.ask(new_id(), item_id="a", timestamp="2020-01-01")["timestamp"] == "2020-01-01T00:00:00Z"


@pytest.mark.parametrize(
    "options",
    [
        {"filters": [{"attribute": "a", "min": 1}]},
        {"strategy": "mixed(learned, content)"},
        {"critiques": [{"attribute": "price", "want": "lower"}]},
    ],
)
def test_dear_options_need_the_token(embedded, visitor, options):
    response = embedded.anyone.post(
        "/v1/events", json={"visitor_id": visitor, "query": "a", "options": options}
    )
    assert response.status_code == 400 and "needs the admin token" in response.json()["error"]


def test_strangers_can_make_up_only_so_many_scenarios(proxied, visitor):
    def scenario_for(names, address):
        events = [{"visitor_id": visitor, "type": "request", "scenario": name} for name in names]
        response = proxied.anyone.post(
            "/v1/events?recommend=true", json=events, headers={"X-Forwarded-For": address}
        )
        return response.json()["scenario"]

    assert scenario_for(["sidebar"], "192.0.2.1") == "sidebar"
    assert scenario_for([f"made-up-{number}" for number in range(MOST_LIST_KINDS)], "192.0.2.2") == "default"
    assert [scenario_for([name], "192.0.2.3") for name in ("sidebar", "home")] == ["sidebar", "home"]


def test_without_consent_nothing_is_kept_or_learned(server, shelf, visitor):
    shelf.ask(visitor, item_id=shelf.items[0])
    before, unseen = server.latest(visitor), new_id()
    event = {"visitor_id": visitor, "item_id": shelf.items[1], "scenario": shelf.name, "consent": False}
    first, second = (server.anyone.post("/v1/events?recommend=true", json=event).json() for _ in range(2))
    assert len({visitor, first["visitor_id"], second["visitor_id"]}) == 3
    assert len(ids(first)) == 4 and shelf.items[1] not in ids(first) and "fallback" not in first
    assert server.latest(visitor)["recommendation_id"] == before["recommendation_id"]

    server.anyone.post(
        "/v1/events?recommend=true", json={"item_id": unseen, "consent": False}
    ).raise_for_status()
    only_it = {"filters": [{"attribute": "item_id", "any_of": [unseen]}]}
    assert ids(server.ask(new_id(), type="request", options=only_it)) == []


def test_only_allowed_pages_may_send(server, visitor):
    event = {"visitor_id": visitor, "item_id": "a"}
    for origin in (
        "https://elsewhere.example",
        "https://www.shop.example.net",
        "http://www.shop.example",
        "null",
    ):
        refused = server.anyone.post("/v1/events", json=event, headers={"Origin": origin})
        assert refused.status_code == 403 and "access-control-allow-origin" not in refused.headers
    for origin in ("https://www.shop.example", "http://localhost:3000"):
        asked = server.anyone.options("/v1/events", headers={"Origin": origin})
        sent = server.anyone.post("/v1/events", json=event, headers={"Origin": origin})
        assert {each.headers["access-control-allow-origin"] for each in (asked, sent)} == {origin}
    assert server.ask(visitor, type="request")["recommendation_id"].endswith("-3")
    assert (
        "access-control-allow-origin" not in server.admin.get("/v1/rules", headers={"Origin": origin}).headers
    )


def test_it_answers_only_to_its_own_names(embedded, proxied):
    def status(server, host, path="/docs"):
        return server.anyone.get(path, headers={"Host": host}).status_code

    assert [status(embedded, host) for host in ("localhost:1", "[::1]:1", "rebound.example")] == [
        200,
        200,
        421,
    ]
    assert [status(embedded, "rebound.example", path) for path in ("/console/login", "/healthz")] == [
        421,
        200,
    ]
    assert [status(proxied, host) for host in ("recs.shop.example", "rebound.example")] == [200, 421]


def test_bodies_are_limited_however_they_come(embedded):
    large = b" " * 1_000_001
    for path in ("/v1/events", "/v1/batch", "/console/login"):
        assert embedded.anyone.post(path, content=large).status_code == 413
        assert embedded.anyone.post(path, content=iter([large])).status_code == 413
    for body, status in ((gzip.compress(large), 413), (gzip.compress(b"[]"), 200), (b"[]", 400)):
        response = embedded.anyone.post("/v1/events", content=body, headers={"Content-Encoding": "gzip"})
        assert response.status_code == status
    assert embedded.admin.put("/v1/catalog", content=large + b"[]").status_code == 200


def test_headers_are_limited(embedded):
    with socket.create_connection(("127.0.0.1", int(embedded.url.rpartition(":")[2])), 60) as connection:
        with suppress(ConnectionError):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * 70_000)
        assert b"headers are too large" in connection.recv(1000)


def test_a_request_that_never_ends_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "REQUEST_SECONDS", 0.1)

    async def run():
        listener = listen("127.0.0.1", 0)
        async with running(load_settings(), tmp_path, listener):
            for begun in (b"GET /hea", b"POST /v1/events HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"):
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                writer.write(begun)
                assert await asyncio.wait_for(reader.read(), 60) == b""
                writer.close()

    asyncio.run(run())


def test_each_address_behind_a_proxy_has_its_own_rate(proxied, visitor):
    def send(forwarded, count=1, client=proxied.anyone):
        events = [{"visitor_id": visitor, "type": "request"}] * count
        return client.post("/v1/events", json=events, headers={"X-Forwarded-For": forwarded})

    assert send("198.51.100.1", 1000).json()["accepted"] == 1000
    refused = send("198.51.100.1")
    assert refused.status_code == 429 and int(refused.headers["retry-after"]) > 0
    assert send("198.51.100.99, 198.51.100.1").status_code == 429  # the first is the caller's own claim
    assert send("198.51.100.2").status_code == 200
    assert send("198.51.100.1", client=proxied.admin).status_code == 200


def test_rates_recover_and_stay_bounded(monkeypatch):
    monkeypatch.setattr(rates, "MOST_ADDRESSES", 100)
    now = 1000.0
    limit = rates.Rates(10, lambda: now)
    limit.charge("busy", 150)
    assert limit.seconds_to_wait("busy") == 5
    now += 5
    assert limit.seconds_to_wait("busy") == 0
    for number in range(1000):
        limit.charge(str(number), 1)
    assert len(limit._paid_at) == 100
