"""Whose X-Forwarded-For is believed."""

import pytest

from nextclick.api import rates
from nextclick.api.proxies import Proxies, by_name

PEER, BRIDGE, VISITOR, FORGED = "10.0.0.5", "172.17.0.1", "198.51.100.7", "192.0.2.1"


class Door:
    def __init__(self, *named):
        self.now = 1000.0
        self.proxies = Proxies(named, lambda: self.now)

    def call(self, *forwarded, times=1, host="recs.shop.example", **more):
        """The address that a keyless request through `PEER` is given."""
        headers = [(name.encode(), value.encode()) for name, value in {"host": host, **more}.items()]
        headers += [(b"x-forwarded-for", each.encode()) for each in forwarded]
        for _ in range(times):
            address, _ = self.proxies.caller(PEER, by_name(headers))
            self.proxies.note_keyless(address, by_name(headers))
        return address


@pytest.mark.parametrize(
    ("forwarded", "address"),
    [
        ([f"{FORGED}, {VISITOR}"], VISITOR),
        ([FORGED, VISITOR, "::ffff:10.0.0.9"], VISITOR),
        ([f"{VISITOR}:50123"], VISITOR),
        (["[2001:db8::1]:443"], "2001:db8::1"),
        (["2001:db8::1"], "2001:db8::1"),
        ([f"{FORGED}, " * 5000 + VISITOR], VISITOR),
        ([f"{FORGED}, unknown"], "unknown"),
        (["10.1.1.1"], "10.1.1.1"),
        ([" , "], PEER),
    ],
)
def test_the_caller_is_the_last_address_that_is_no_proxy(forwarded, address):
    assert Door().call(*forwarded) == address


def test_only_a_proxy_gives_the_address_and_the_scheme():
    headers = {b"x-forwarded-for": FORGED.encode(), b"x-forwarded-proto": b"https"}
    assert Proxies(()).caller(PEER, headers) == (FORGED, "https")
    assert Proxies(()).caller(VISITOR, headers) == (VISITOR, "http")
    assert Proxies([VISITOR]).caller(PEER, headers) == (PEER, "http")


@pytest.mark.parametrize(
    "request_",
    [
        {"host": "recs.shop.example"},
        {"host": "[2001:db8::1]:8000"},
        # nginx, as it comes, puts its own Host and adds no X-Forwarded-For.
        {"host": "127.0.0.1:8000", "origin": "https://shop.example"},
        {"host": "gateway", "referer": "https://shop.example/tents"},
    ],
)
def test_a_peer_that_passes_on_visitors_without_the_header_is_no_proxy(request_):
    door = Door()
    door.call(times=4, **request_)
    assert door.call(FORGED, times=1000) == PEER


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost", "[::1]:8000", "10.0.0.8", "gateway:8000"])
def test_local_calls_beside_a_proxy_change_nothing(host):
    door = Door()
    door.call(times=1000, host=host, origin="http://localhost:3000")
    assert door.call(VISITOR) == VISITOR


def test_calls_through_a_proxy_from_its_own_machine_change_nothing():
    door = Door()
    door.call(PEER, times=1000)
    assert door.call(VISITOR) == VISITOR


def test_a_proxy_behind_a_forwarded_port_is_believed_no_further():
    door = Door()
    door.call(BRIDGE, times=4)
    assert door.call(f"{FORGED}, {BRIDGE}") == BRIDGE


def test_a_named_proxy_is_always_believed():
    door = Door(PEER)
    door.call(times=1000)
    assert door.call(VISITOR) == VISITOR


def test_a_mistake_passes_soon_and_a_days_visitors_outlast_the_night():
    door = Door()
    door.call(times=3)
    assert door.call(VISITOR) == VISITOR
    door.call()
    assert door.call(VISITOR, times=1000) == PEER
    door.now += 600
    assert door.call(VISITOR) == VISITOR
    door.call(times=1000)
    door.now += 12 * 3600
    assert door.call(FORGED) == PEER
    door.now += 12 * 3600
    assert door.call(VISITOR) == VISITOR


def test_forged_private_addresses_do_not_crowd_out_the_true_one(monkeypatch):
    monkeypatch.setattr(rates, "MOST_ADDRESSES", 10)
    door = Door()
    for _ in range(4):
        for number in range(20):
            door.call(f"10.9.9.{number}")
        door.call()
    assert door.call(FORGED) == PEER
