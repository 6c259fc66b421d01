"""How much one address may send without a key. The unit is the cost of one click."""

import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address

BURST_SECONDS = 10
MOST_ADDRESSES = 100_000


class Rates:
    """A leaky bucket for each address. One large request passes, and delays the next."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._clock = per_second, clock
        self._paid_at: OrderedDict[str, float] = OrderedDict()

    def seconds_to_wait(self, address: str, own: float = 0) -> float:
        """`own` is what the request in hand has been charged, which does not count against it."""
        paid_at = self._paid_at.get(address, 0.0) - own / self._per_second
        return max(0.0, paid_at - self._clock() - BURST_SECONDS)

    def charge(self, address: str, events: float) -> None:
        self._paid_at[address] = (
            max(self._paid_at.pop(address, 0.0), self._clock()) + events / self._per_second
        )
        if len(self._paid_at) > MOST_ADDRESSES:
            self._paid_at.popitem(last=False)


def network_of(address: str) -> str:
    """One IPv6 customer has a whole /64.

    >>> network_of("2001:db8::1") == network_of("2001:db8::2"), network_of("::ffff:192.0.2.1")
    (True, '192.0.2.1')
    """
    if ":" in address:
        with suppress(ValueError):
            parsed = IPv6Address(address)
            return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
    return address[:64]
