"""Tells a proxy that hides its clients from a stranger, on a site that has had other traffic.

The proxy is the only sender, hour after hour. The site's server may still send a few events of its own, such
as refunds. Each order that it confirms in one of that sender's sessions makes up for one of those.
"""

from msgspec import Struct

from nextclick.engine.sessions.allowance import is_alone

_HOUR, _HOURS_A_DAY = 3600, 24


class LoneSender(Struct):
    name: str = ""  # today's, of the sender that may be the only one
    hours: int = 0  # in which it was heard
    latest_hour: float = 0.0
    others: float = 0.0  # their events meanwhile, less its confirmed orders; it halves each day

    def follow(self, sender: str, time: float) -> bool:
        """Takes an event with a sender. Says whether that one has been alone for a day's hours."""
        hour = time // _HOUR
        if not self.name:
            self.name, self.hours, self.latest_hour, self.others = sender, 0, hour, 0.0
        elif hour > self.latest_hour:
            if hour // _HOURS_A_DAY > self.latest_hour // _HOURS_A_DAY:
                self.name, self.others = sender, self.others / 2
            self.hours, self.latest_hour = self.hours + 1, hour
        if sender != self.name:
            self.count_others(1)
        return sender == self.name and self.hours >= _HOURS_A_DAY

    def count_others(self, count: int) -> None:
        while count and self.name:
            self.others, count = self.others + 1, count - 1
            if not is_alone(self.others):
                self.name = ""

    def count_order(self) -> None:
        self.others -= 1
