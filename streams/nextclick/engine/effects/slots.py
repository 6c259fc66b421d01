"""Which slot of a follower's models each of a batch's steps belongs to."""

from functools import cached_property

from nextclick.engine.effects.records import Began, Ended
from nextclick.engine.state import State


class Slots:
    """While a batch is followed, its visitors' slots are held here and not by their sessions.

    So each stays with its visitor, whatever a gap or a second partition has done to the sessions.
    """

    def __init__(self, state: State, keys: dict[str, str], session_ids: list[str], flags: memoryview) -> None:
        """`keys` are the visitors' by session id. The others have an entry for each step."""
        self._visitors, self._sessions = state.model.visitors, state.sessions.by_key
        self._keys, self._session_ids, self._flags = keys, session_ids, flags
        self._held = {key: found.slot for key in keys.values() if (found := self._sessions.get(key))}
        self._ended: dict[str, int] = {}

    def begin(self, began: Began) -> None:
        key = self._keys[began.session_id]
        if slot := self._held.get(key):
            self._visitors.release(key, slot)
        self._acquire(key, began.at)

    def end(self, ended: Ended) -> None:
        name = ended.session_id
        key = self._keys[name]
        if not self._held.get(key) and name in self._first_steps:
            self._acquire(key, self._first_steps[name])
        if slot := self._held.pop(key, 0):
            self._visitors.release(key, slot)
            self._ended[name] = slot

    def of_steps(self, start: int, stop: int) -> list[int]:
        """0 for a step of an erased visitor."""
        keys, held, ended, self._ended = self._keys, self._held, self._ended, {}
        return [
            (ended.get(name) or held.get(keys[name]) or self._acquire(keys[name], at)) if name in keys else 0
            for at, name in enumerate(self._session_ids[start:stop], start)
        ]

    def give_back(self) -> None:
        for key in self._keys.values():
            if found := self._sessions.get(key):
                found.slot = self._held.get(key, 0)
            elif slot := self._held.pop(key, 0):
                self._visitors.release(key, slot)

    def _acquire(self, key: str, at: int) -> int:
        self._held[key], flags = self._visitors.acquire(key)
        self._flags[at] |= flags
        return self._held[key]

    @cached_property
    def _first_steps(self) -> dict[str, int]:
        """For sessions that began in a gap, or before this model did."""
        places = range(len(self._session_ids))
        return dict(zip(reversed(self._session_ids), reversed(places), strict=True))
