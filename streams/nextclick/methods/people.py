"""Returning visitors: their own history across devices, and visitors like them."""

from collections import OrderedDict

import msgspec
import numpy as np
from msgspec import Struct

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source, rows_for
from nextclick.engine.strategies import hybrid, one_table
from nextclick.events.contract import Event, visitor_hash
from nextclick_models.base.compiled import Array, zero
from nextclick_models.base.pool import CandidatePool
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.base.steps import COUNTS, TEACHES
from nextclick_models.methods import people
from nextclick_models.methods.people import DEVICES, MOST_PEOPLE


class _SavedPeople(Struct, array_like=True):
    numbers: dict[str, int]
    free: list[int]
    users: dict[str, list[int]]


class People(Source):
    """A history belongs to one device. Only an event that names a user joins their devices."""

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
        self._devices: dict[str, list[int]] = {}  # by user's hash, the latest first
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
        """The visitor's devices, the one in use first; and whether its history starts afresh."""
        key, user = visitor_hash(event.visitor_id), event.user_id and visitor_hash(event.user_id)
        own, fresh = self._numbers.get(key, 0), False
        if user and self._users.get(own, user) != user:  # someone else has signed in on this device
            if flags & TEACHES:
                self._unlink(own)
                fresh = True
            else:
                own = 0
        if not own and flags & TEACHES and (user or flags & COUNTS):
            own, fresh = self._admit(key), True
        user = user or self._users.get(own)
        others = [device for device in self._devices.get(user or "", ()) if device != own][: DEVICES - 1]
        if own and flags & TEACHES:
            self._numbers.move_to_end(key)
            if user:
                for device in self._devices.get(user, ()):
                    del self._users[device]
                self._devices[user] = [own, *others]
                self._users |= dict.fromkeys(self._devices[user], user)
        return [own, *others], fresh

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
