"""Gathers the effects of the events that an engine answers, until its host takes them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from nextclick.engine.effects.records import (
    ROW,
    ROW_FIELDS,
    ClosedSession,
    Effect,
    Effects,
    Ended,
    Identified,
    Keyed,
    Searched,
)
from nextclick.engine.sessions.clock import Clock
from nextclick.engine.sessions.followed_session import AnySession, FollowedSession, news_of
from nextclick.engine.sessions.open_session import Admitted, OpenSession
from nextclick.events.contract import Event
from nextclick_models.base.compiled import joined
from nextclick_models.base.steps import STEP

_encode = msgspec.msgpack.Encoder().encode
_STEPS_TO_ENCODE = 200  # at the end of a call, while their events are still in the processor's cache


class Draft:
    """One partition's. An effect is noted before the step that it is on, whose place is then `at`."""

    def __init__(self) -> None:
        self._effects: list[Effect] = []
        self.note = self._effects.append
        self._keyed: Keyed | None = None  # the run that the next such event may join
        self._session_ids: list[str] = []
        self._item_ids: list[str] = []
        self._steps: list[bytes] = []
        self._events: list[Event | None] = []
        self._rows: list[bytes] = []
        self._encoded_events: list[bytes] = []
        self.set_back_to: list[float] = []
        self.fingerprints: list[bytes] = []
        self._learned = 0
        self._open: dict[str, OpenSession] = {}
        self._logs: defaultdict[str, list[bytes]] = defaultdict(list)
        self._closed: dict[str, ClosedSession] = {}

    @property
    def at(self) -> int:
        return len(self._session_ids)

    def add_step(self, step: bytes, current: OpenSession, item_id: str, event: Event | None) -> None:
        self._session_ids.append(current.session_id)
        self._item_ids.append(item_id)
        self._steps.append(step)
        self._events.append(event)

    def note_influence(self, effect: Effect) -> None:
        """It reads what keyed events have counted, so it ends their run."""
        self._keyed = None
        self.note(effect)

    def add_keyed(self, time: float, has_aged: bool) -> None:
        if self._keyed and not has_aged:
            self._keyed.count += 1
        else:
            self._keyed = Keyed(time, 1)
            self.note(self._keyed)

    def identify(self, current: OpenSession, signed_in: bool, buys: bool) -> None:
        self.note(Identified(current.session_id, self.at, current.person, signed_in, buys))

    def close(self, current: AnySession) -> None:
        name = current.session_id
        self._closed[name] = ClosedSession(name, current.key, current.user, current.started)
        self._open.pop(name, None)
        self.note(Ended(name))

    def add_entries(self, owners: Iterable[OpenSession], entries: Iterable[bytes]) -> None:
        """What each event added to its session's log."""
        for current, entry in zip(owners, entries, strict=True):
            if current.key:
                self._learned += 1
                if (name := current.session_id) not in self._closed:
                    self._open[name] = current
                    self._logs[name].append(entry)
        if len(self._steps) >= _STEPS_TO_ENCODE:
            self._encode_steps()

    def _encode_steps(self) -> None:
        self._rows.append(joined(self._steps, STEP)[ROW_FIELDS].astype(ROW).tobytes())
        self._encoded_events.append(_encode(self._events))
        self._steps, self._events = [], []

    def finish(self, clock: Clock) -> Effects:
        self._encode_steps()
        return Effects(
            self._learned,
            clock,
            self.set_back_to,
            b"".join(self.fingerprints),
            list(self._closed.values()),
            self._open_sessions(),
            self._effects,
            b"".join(self._rows),
            self._session_ids,
            self._item_ids,
            self._encoded_events,
        )

    def _open_sessions(self) -> list[FollowedSession]:
        searched = {each.session_id for each in self._effects if type(each) is Searched}
        return [
            news_of(each, b"".join(self._logs[name]), name in searched) for name, each in self._open.items()
        ]


class AdmittedRun(NamedTuple):
    """Events of one partition, up to a position in the call's input."""

    admitted: Iterator[Admitted]
    draft: Draft | None
    end: int


class Recorder:
    """`draft` is that of the partition at hand, during a call that records, and otherwise None."""

    def __init__(self) -> None:
        self.draft: Draft | None = None
        self._drafts: dict[int, Draft] = {}

    def draft_of(self, partition: int) -> Draft:
        if partition not in self._drafts:
            self._drafts[partition] = Draft()
        return self._drafts[partition]

    def in_turn(self, runs: Sequence[AdmittedRun]) -> Iterator[Iterator[Admitted]]:
        for run in runs:
            self.draft = run.draft
            yield run.admitted

    def forget(self, erased: AnySession) -> None:
        """A follower that has yet to hear of the erasure must not join a return to this visit."""
        if draft := self._drafts.get(erased.partition):
            draft.close(erased)

    def take(self, clocks: Mapping[int, Clock]) -> dict[int, Effects]:
        drafts, self._drafts = self._drafts, {}
        return {partition: draft.finish(clocks[partition]) for partition, draft in drafts.items()}


def share_entries(
    runs: Sequence[AdmittedRun],
    positions: Sequence[int],
    owners: Sequence[OpenSession],
    entries: Sequence[bytes],
) -> None:
    """Shares out what some of a call's events added to their sessions."""
    start = 0
    for run in runs:
        if run.draft:
            stop = bisect_left(positions, run.end, start)
            run.draft.add_entries(owners[start:stop], entries[start:stop])
            start = stop
