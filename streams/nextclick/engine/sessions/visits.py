"""Bounds how many sessions of one sender count as visits."""

from nextclick.engine.sessions.allowance import VISITS, DailyUse, is_alone


class VisitCheck(DailyUse[int]):
    today: int = 0  # sessions that were believed
    day_before: int = 0  # the same, without its largest sender, who has a new name today

    def believe(self, sender: str | None, time: float) -> bool:
        """Takes a new session."""
        if (ended := self.advance(time)) is not None:
            self.today, self.day_before = 0, self.today - max(ended.values(), default=0)
        if sender:
            own = self.senders.get(sender, 0)
            others = max(self.today - own, self.day_before)
            if not is_alone(others) and own >= VISITS.beside(others):
                return False
            self.put(sender, own + 1)
        self.today += 1
        return True
