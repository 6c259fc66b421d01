"""Whose X-Forwarded-For is believed, and so which address a caller has.

Until the settings name a proxy, any private address may be one, or its visitors would share an address. But
a forwarded port has a private address too, and passes on whatever header a caller writes. A proxy adds to the
header every time, so an address at which visitors' requests begin is none. Only such requests are counted,
since a caller who forges the header could outnumber them.
"""

import logging
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from nextclick.api.access import host_name, is_loopback
from nextclick.api.rates import Rates

log = logging.getLogger(__name__)

Headers = dict[bytes, bytes]

_FORWARDED_FOR = b"x-forwarded-for"
_PRIVATE_NETWORKS = (
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
    *("::1", "fc00::/7", "fe80::/10"),
)
_MOST_HOPS = 8
_LONGEST_NAME = 300
# Each visitor's request counts against its address for so long, one after the other.
_SECONDS_A_REQUEST = 600
_STRAY_SECONDS = 3 * _SECONDS_A_REQUEST  # a few trials by hand change nothing
_MOST_SECONDS = 86_400


class Proxies:
    def __init__(self, named: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        networks = [ip_network(each) for each in named or _PRIVATE_NETWORKS]
        self._is_listed = lru_cache(maxsize=4096)(partial(_is_in, networks))
        self._is_from_outside = lru_cache(maxsize=256)(self._has_public_name)
        self._are_named, self._warned = bool(named), False
        # By distance from us. A forged address is further off than the true one, so it cannot crowd that out.
        self._begun = [Rates(1 / _SECONDS_A_REQUEST, clock) for _ in range(_MOST_HOPS)]

    def caller(self, peer: str, headers: Headers) -> tuple[str, str]:
        """The caller's address and scheme.

        >>> Proxies(()).caller("10.0.0.1", {b"x-forwarded-for": b"192.0.2.1, 198.51.100.7:443, 10.0.0.2"})
        ('198.51.100.7', 'http')
        """
        if not self._is_listed(peer):
            return peer, "http"
        address = peer
        for distance, hop in enumerate(_hops(headers)):
            if not self._is_proxy(address, distance):
                break
            address = hop
        return address, "https" if headers.get(b"x-forwarded-proto") == b"https" else "http"

    def note_keyless(self, address: str, headers: Headers) -> None:
        """Takes a request without a key to a path for pages, with the address that `caller` gave."""
        if self._are_named or not self._is_listed(address):
            return
        host, page = headers.get(b"host", b""), headers.get(b"origin") or headers.get(b"referer", b"")
        if not self._is_from_outside(host[:_LONGEST_NAME], page[:_LONGEST_NAME]):
            return
        hops = _hops(headers)
        if not hops or (len(hops) < _MOST_HOPS and hops[-1] == address):
            begun = self._begun[len(hops)]
            if begun.seconds_to_wait(address) < _MOST_SECONDS:
                begun.charge(address, 1)

    def _is_proxy(self, address: str, distance: int) -> bool:
        if not self._is_listed(address):
            return False
        if self._are_named or self._begun[distance].seconds_to_wait(address) < _STRAY_SECONDS:
            return True
        if not self._warned:
            self._warned = True
            log.warning(
                "X-Forwarded-For is ignored from a private address that also passes on visitors without it, "
                "so they share one rate. Use a proxy that adds it, and name that in serve.trusted_proxies."
            )
        return False

    def _has_public_name(self, host: bytes, page: bytes) -> bool:
        """A developer, or a program beside the proxy, calls us by a local name and from no public page."""
        names = (host_name(url.decode("latin-1")) for url in (b"//" + host, page))
        return any(
            ("." in name or ":" in name) and not (is_loopback(name) or self._is_listed(name))
            for name in names
        )


def by_name(headers: Sequence[tuple[bytes, bytes]]) -> Headers:
    """Of a header that repeats, the last counts. But each proxy may add an X-Forwarded-For of its own."""
    named = dict(headers)
    if len(named) < len(headers) and _FORWARDED_FOR in named:
        named[_FORWARDED_FOR] = b",".join(value for name, value in headers if name == _FORWARDED_FOR)
    return named


def _hops(headers: Headers) -> list[str]:
    """The forwarded addresses, nearest first."""
    if not (given := headers.get(_FORWARDED_FOR)):
        return []
    entries = given.decode("latin-1").rsplit(",", _MOST_HOPS)[: -_MOST_HOPS - 1 : -1]
    return [hop for entry in entries if (hop := _without_port(entry.strip()[:_LONGEST_NAME]))]


def _without_port(entry: str) -> str:
    if entry.startswith("["):
        return entry[1:].partition("]")[0]
    return entry.partition(":")[0] if entry.count(":") == 1 else entry


def _is_in(networks: Sequence[IPv4Network | IPv6Network], text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    mapped = getattr(address, "ipv4_mapped", None) or address
    return any(address in each or mapped in each for each in networks)
