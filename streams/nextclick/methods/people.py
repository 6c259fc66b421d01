"""Returning visitors: their own history across devices, and visitors like them."""

from collections import OrderedDict

import msgspec
import numpy as np
from msgspec import Struct

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source, rows_for
from nextclick.engine.strategies import hybrid, one_table
from nextclick.events.contract import Event, user_hash, visitor_hash
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import COUNTS, TEACHES
from nextclick_models.methods import people
from nextclick_models.methods.people import MOST_PEOPLE


class _SavedPeople(Struct, array_like=True):
    numbers: dict[str, int]
    free: list[int]
    users: dict[str, list[int]]


class People(Source):
    """A history belongs to a device or, from their sign-in on, to a user."""

    name = "people"
    reasons = (
        Reason("history", "You viewed this before"),
        Reason("similar_visitors", "Viewed by visitors with a history like yours"),
    )

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._people = people.PeopleTables.empty(model.settings.max_items)
        self._people_pool = CandidatePool.empty(MOST_PEOPLE + 1)
        self._numbers: OrderedDict[str, int] = OrderedDict()  # by visitor's hash, the longest idle first
        self._free: list[int] = []
        # Format 1 kept a user's history by device. Those are joined when the user next comes.
        self._devices: dict[str, list[int]] = {}
        self._users: dict[int, str] = {}

    def run(self, batch: Batch, wanted: Array) -> Array:
        states, who = batch.states, np.zeros(len(wanted), people.WHO)
        devices, fresh, flags = who["devices"], who["fresh"], states["flags"].tolist()
        # Slot 0 is for events without consent.
        for index in np.flatnonzero(
            (states["slot"] > 0) & (wanted | (states["flags"] & TEACHES > 0))
        ).tolist():
            event = batch.events[index]
            if event is not None:
                found, fresh[index] = self._identify(event, flags[index])
                devices[index, : len(found)] = found
        found_rows = rows_for(wanted, len(people.OUTPUTS))
        people.run(batch.input(wanted), self._people, who, self._people_pool, found_rows)
        return found_rows

    def _identify(self, event: Event, flags: int) -> tuple[list[int], bool]:
        """The person's own history, then any from before they signed in; and whether it starts afresh."""
        device, user_id = visitor_hash(event.visitor_id), event.user_id or ""
        key, teaches = user_hash(user_id) or device, flags & TEACHES
        fresh = bool(key not in self._numbers and teaches and (user_id or flags & COUNTS))
        own = self._admit(key) if fresh else self._numbers.get(key, 0)
        if own and teaches:
            self._numbers.move_to_end(key)
        if not user_id:
            return [own], fresh
        earlier = dict.fromkeys(self._devices.get(visitor_hash(user_id), ()))
        if key != device and (anonymous := self._numbers.get(device, 0)) not in self._users:
            earlier[anonymous] = None
        for each in earlier if teaches else ():
            self._unlink(each)
        return [own, *earlier], fresh

    def _admit(self, key: str) -> int:
        if len(self._numbers) == MOST_PEOPLE:
            self._release(next(iter(self._numbers)))
        self._numbers[key] = self._free.pop() if self._free else len(self._numbers) + 1
        return self._numbers[key]

    def _release(self, key: str) -> None:
        self._free.append(self._numbers.pop(key))
        self._unlink(self._free[-1])

    def _unlink(self, device: int) -> None:
        if user := self._users.pop(device, None):
            self._devices[user].remove(device)
            if not self._devices[user]:
                del self._devices[user]

    @property
    def _end(self) -> int:
        return len(self._numbers) + len(self._free) + 1

    def erase(self, key: str, slot: int) -> None:
        if person := self._numbers.get(key):
            histories, _, last_seen = self._people  # rows of viewers are checked against these when read
            for array in (*histories, last_seen):
                zero(array, person)
            self._release(key)

    def save(self) -> bytes:
        return msgspec.msgpack.encode(_SavedPeople(dict(self._numbers), self._free, self._devices))

    def load(self, saved: bytes) -> None:
        numbers, self._free, self._devices = msgspec.structs.astuple(
            msgspec.msgpack.decode(saved, type=_SavedPeople)
        )
        self._numbers = OrderedDict(numbers)
        self._users = {device: user for user, devices in self._devices.items() for device in devices}

    def arrays(self, used: Sizes) -> dict[str, Array]:
        histories, viewers, last_seen = self._people
        by_person = histories.arrays("histories", self._end) | {"last_seen": last_seen[: self._end]}
        return by_person | viewers.arrays("viewers", used.items)

    def sweep(self, expired: Expired) -> None:
        zero(self._people.viewers.heads, np.flatnonzero(expired.items))
        self._people.histories.sweep(expired.items, used=self._end)


HISTORY, SIMILAR_VISITORS = one_table(People, people.OWN), one_table(People, people.OF_NEIGHBOURS)
RETURNING = hybrid("mixed", (HISTORY, SIMILAR_VISITORS), (1, 1))
