"""HTTP as clients really speak it. A short POST of events has a route of its own, which must not show."""

import asyncio
import json
import socket
from http.client import HTTPResponse

import pytest

from nextclick.api import server as serving
from nextclick.api.app import HttpApp
from nextclick.api.event_protocol import LONGEST_BODY
from nextclick.hosts.embedded.host import Embedded
from nextclick.settings import load_settings
from tests.api.harness import new_id

H2C = b"Connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAMAAABk\r\nUpgrade: h2c\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"


def click(event_id="one", **fields):
    return json.dumps({"visitor_id": new_id(), "type": "request", "event_id": event_id, **fields}).encode()


def post(body, headers=b"", version=b"1.1", *, chunked=False):
    head = b"POST /v1/events?recommend=true HTTP/%s\r\n%s" % (version, headers)
    if chunked:
        return head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    return head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class Connection:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall

    def makefile(self, mode):
        return self.socket.makefile(mode, buffering=0)  # so that no later answer is read ahead

    def answer(self):
        response = HTTPResponse(self)
        response.begin()
        headers = {name: value for name, value in response.getheaders() if name != "date"}
        return response.status, headers, json.loads(response.read())


@pytest.fixture
def connection(embedded):
    opened = Connection(embedded)
    with opened.socket:
        yield opened


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (click(type="impression", item_ids=["tent"]), b"Origin: https://www.shop.example\r\n", 200),
        (click(), b"Origin: https://other.example\r\n", 403),
        (click(), b"Host: other.example\r\n", 421),
        (click(), b"Authorization: Bearer wrong\r\n", 401),
        (click(), b"Content-Encoding: br\r\n", 415),
        (b"{", b"", 400),
        (b"", b"", 400),
    ],
    ids=["page", "origin", "host", "key", "encoding", "broken", "empty"],
)
def test_a_short_post_is_answered_as_a_streamed_one(connection, body, headers, status):
    connection.send(post(body, headers))
    short = connection.answer()
    connection.send(post(body, headers, chunked=True).removesuffix(b"" if body else b"0\r\n\r\n"))
    assert short == connection.answer()
    assert short[0] == status


def test_pipelined_requests_are_answered_in_order(connection):
    long = click("c").ljust(LONGEST_BODY + 1)
    connection.send(post(click("a")) + post(click("b")) + HEALTH + post(long) + post(click("d"), H2C))
    assert [connection.answer()[2].get("event_id") for _ in range(5)] == ["a", "b", None, "c", "d"]
    connection.send(post(click("e")))
    assert connection.answer()[2]["event_id"] == "e"


@pytest.mark.parametrize("headers", [b"", H2C], ids=["plain", "offers HTTP/2"])
def test_a_request_may_come_a_byte_at_a_time(connection, headers):
    for event_id in "ab":
        for byte in post(click(event_id), headers):
            connection.send(bytes([byte]))
        assert connection.answer()[2]["event_id"] == event_id


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_http_2_loses_no_body(connection, chunked):
    for event_id in "ab":
        connection.send(post(click(event_id), H2C, chunked=chunked))
        assert connection.answer()[2]["event_id"] == event_id


def test_a_client_that_expects_a_go_ahead_gets_it(connection):
    body = click()
    connection.send(post(body, b"Expect: 100-continue\r\n").removesuffix(body))
    assert connection.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.send(body)
    assert connection.answer()[0] == 200


@pytest.mark.parametrize(("headers", "version"), [(b"Connection: close\r\n", b"1.1"), (b"", b"1.0")])
def test_a_connection_is_closed_if_the_client_wants_that(connection, headers, version):
    connection.send(post(click(), headers, version))
    status, answered, _ = connection.answer()
    assert (status, answered["connection"]) == (200, "close")
    assert connection.socket.recv(1) == b""


def exchange(folder, talk):
    async def run():
        listener = serving.listen("127.0.0.1", 0)
        async with serving.running(load_settings(), folder, listener):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            await asyncio.wait_for(talk(reader, writer), 60)
            writer.close()

    asyncio.run(run())


def test_an_idle_connection_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "_IDLE_CONNECTION_SECONDS", 0.1)

    async def talk(reader, writer):
        writer.write(post(click()))
        assert (await reader.read()).startswith(b"HTTP/1.1 200")

    exchange(tmp_path, talk)


@pytest.mark.parametrize("padding", [0, LONGEST_BODY], ids=["short", "long"])
def test_a_fault_of_ours_is_logged_and_answered(tmp_path, monkeypatch, caplog, padding):
    async def broken(*_):
        raise RuntimeError("a secret")

    async def talk(reader, writer):
        writer.write(post(click() + b" " * padding, b"Connection: close\r\n"))
        answer = await reader.read()
        assert answer.startswith(b"HTTP/1.1 500") and b"secret" not in answer
        assert answer.endswith(b"""{"error":"The request failed. The server's log says why."}""")

    monkeypatch.setattr(Embedded, "submit_for_lists", broken)
    exchange(tmp_path, talk)
    assert "a secret" in caplog.text


def test_a_post_in_hand_is_answered_before_the_server_stops(tmp_path, monkeypatch):
    respond = HttpApp.respond

    async def run():
        begun = asyncio.Event()

        async def slow(*arguments):
            begun.set()
            await asyncio.sleep(0.5)
            return await respond(*arguments)

        monkeypatch.setattr(HttpApp, "respond", slow)
        listener = serving.listen("127.0.0.1", 0)
        async with serving.running(load_settings(), tmp_path, listener):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(post(click()))
            await begun.wait()
        answer = await reader.read()
        writer.close()
        return answer

    assert asyncio.run(run()).startswith(b"HTTP/1.1 200")
