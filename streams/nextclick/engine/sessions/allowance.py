"""What one sender is believed for. A sender is a keyless caller's network, under however many visitor ids.

What it teaches (influence.py), its visits (visits.py) and its orders (revenue.py) each have an allowance.
"""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct, field

from nextclick_models.base.arithmetic import DAY

Used = TypeVar("Used")

MOST_SENDERS = 100_000
FEWEST_OTHERS = 5


class Allowance(NamedTuple):
    """It grows with the site's traffic, since on a busy site an office or a mobile network is one sender."""

    least: float
    share: float

    def beside(self, traffic: float) -> float:
        return self.least + self.share * traffic


TEACHING = Allowance(60, 0.02)  # items and searches, as a count that halves in a day
VISITS = Allowance(20, 0.02)  # in a day
ORDERS = Allowance(10, 0.01)  # in a day


def is_alone(others: float) -> bool:
    """A sender with so little other traffic beside it is a proxy that hides its clients."""
    return others < FEWEST_OTHERS


class DailyUse(Struct, Generic[Used]):
    """What each sender has used of an allowance today. It has a new name on each day of UTC."""

    day: float = 0.0
    senders: dict[str, Used] = field(default_factory=dict)

    def advance(self, time: float) -> dict[str, Used] | None:
        """Gives the use of the day that has ended, if one has."""
        if time // DAY <= self.day:
            return None
        ended, self.day, self.senders = self.senders, time // DAY, {}
        return ended

    def put(self, sender: str, used: Used) -> None:
        if sender not in self.senders and len(self.senders) >= MOST_SENDERS:
            self.senders = {}
        self.senders[sender] = used
