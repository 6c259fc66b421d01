"""Bounds how many sessions of one sender count as visits, under however many visitor ids."""

from msgspec import Struct, field

# In a day, one sender is believed for so many sessions, and for a share of the site's others.
VISITS_A_DAY = 20
SHARE_OF_OTHERS = 0.02

_FEWEST_OTHERS = 5
_MOST_SENDERS = 100_000
_DAY = 86_400


class VisitCheck(Struct):
    day: float = 0.0
    today: int = 0  # sessions that were believed
    day_before: int = 0  # the same, without its largest sender, who has a new name today
    senders: dict[str, int] = field(default_factory=dict)

    def believe(self, sender: str | None, time: float) -> bool:
        """Takes a new session. A sender that is all but alone is a proxy that hides its clients."""
        if time // _DAY > self.day:
            self.day_before = self.today - max(self.senders.values(), default=0)
            self.day, self.today, self.senders = time // _DAY, 0, {}
        if sender:
            own = self.senders.get(sender, 0)
            others = max(self.today - own, self.day_before)
            if others >= _FEWEST_OTHERS and own >= VISITS_A_DAY + SHARE_OF_OTHERS * others:
                return False
            if not own and len(self.senders) >= _MOST_SENDERS:
                self.senders = {}
            self.senders[sender] = own + 1
        self.today += 1
        return True
