"""What outlasts a session: the visitor's slot in the models, and what they bought or dismissed."""

from collections import OrderedDict

from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.steps import NEW_SESSION, NEW_VISITOR
from nextclick_models.signals.history import History

MOST_REMEMBERED = 300_000
MOST_WITH_EXCLUSIONS = 500_000
MOST_EXCLUDED = 500
EXCLUDED_FOR = 30 * DAY
_LAG = DAY  # by which one partition may trail another


class Visitors:
    """Gives each open session a slot in `history`, and keeps the latest visitors' slots for their return."""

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


class Exclusions:
    """By visitor's hash: the items that they lately bought or dismissed, and when."""

    def __init__(self, by_visitor: dict[str, dict[str, float]] | None = None) -> None:
        self.by_visitor = OrderedDict(by_visitor or {})

    def add(self, key: str, item_id: str, time: float) -> None:
        items = self.by_visitor.setdefault(key, {})
        self.by_visitor.move_to_end(key)
        items.pop(item_id, None)
        items[item_id] = time
        if len(items) > MOST_EXCLUDED:
            del items[next(iter(items))]
        if len(self.by_visitor) > MOST_WITH_EXCLUSIONS:
            self.by_visitor.popitem(last=False)
        # Two out for one in clears any backlog, and a wrong clock cannot empty the table.
        for _ in range(2):
            if max(next(iter(self.by_visitor.values())).values()) < time - EXCLUDED_FOR - _LAG:
                self.by_visitor.popitem(last=False)

    def of(self, key: str, time: float) -> list[str]:
        return [
            item_id for item_id, when in self.by_visitor.get(key, {}).items() if time - when < EXCLUDED_FOR
        ]
