"""What outlasts a session: a visitor's slot in the models, a buyer's number, and what they dismissed."""

import math
from collections import OrderedDict

from nextclick_models.base.steps import NEW_BUYER, NEW_SESSION, NEW_USER, NEW_VISITOR
from nextclick_models.signals.history import History
from nextclick_models.signals.purchases import MOST_BUYERS

MOST_REMEMBERED = 300_000
MOST_WITH_EXCLUSIONS = 500_000
MOST_EXCLUDED = 500
OF_USER = "u"  # before a user's hash, since that may be a visitor's hash too


class Visitors:
    """Gives each open session a slot in `history`, and keeps the latest visitors' and users' slots."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.free: list[int] = []
        self.remembered: OrderedDict[str, int] = OrderedDict()

    def acquire(self, key: str) -> tuple[int, int]:
        """A slot, and the flags for the session's first step."""
        slot = self.remembered.pop(key, 0)
        if slot:
            return slot, NEW_SESSION
        if self.free:
            return self.free.pop(), NEW_SESSION | NEW_VISITOR
        self._history.extend_to(self._history.end + 1)
        return self._history.end - 1, NEW_SESSION | NEW_VISITOR

    def release(self, key: str, slot: int) -> None:
        self.remembered[key] = slot
        if len(self.remembered) > MOST_REMEMBERED:
            self.free.append(self.remembered.popitem(last=False)[1])

    def of_user(self, user: str) -> tuple[int, int]:
        """The slot of the history that the user's devices share, and the flags for a step that uses it."""
        slot, flags = self.acquire(OF_USER + user)
        self.release(OF_USER + user, slot)
        return slot, NEW_USER if flags & NEW_VISITOR else 0


class Buyers:
    """Numbers, by person, for the latest who have bought something."""

    def __init__(self) -> None:
        self.numbers: OrderedDict[str, int] = OrderedDict()
        self.free: list[int] = []

    def of_buyer(self, person: str) -> tuple[int, int]:
        """A number, and the flags for the step of their purchase."""
        if person in self.numbers:
            self.numbers.move_to_end(person)
            return self.numbers[person], 0
        if len(self.numbers) == MOST_BUYERS:
            self.free.append(self.numbers.popitem(last=False)[1])
        self.numbers[person] = self.free.pop() if self.free else len(self.numbers) + 1
        return self.numbers[person], NEW_BUYER


class Exclusions:
    """By person: the items that they dismissed, and until when each is hidden."""

    def __init__(self, by_visitor: dict[str, dict[str, float]] | None = None) -> None:
        self.by_visitor = OrderedDict(by_visitor or {})

    def add(self, person: str, item_id: str, until: float = math.inf) -> None:
        items = self.by_visitor.setdefault(person, {})
        self.by_visitor.move_to_end(person)
        items[item_id] = max(items.pop(item_id, until), until)
        if len(items) > MOST_EXCLUDED:
            del items[next(iter(items))]
        if len(self.by_visitor) > MOST_WITH_EXCLUSIONS:
            self.by_visitor.popitem(last=False)

    def of(self, person: str, time: float) -> list[str]:
        return [item_id for item_id, until in self.by_visitor.get(person, {}).items() if time < until]
