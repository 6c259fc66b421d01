"""What a call to the engine is given, as runs of sound events that are no redeliveries."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, groupby
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from nextclick.engine.effects.recorder import AdmittedRun, Draft
from nextclick.engine.output import Output
from nextclick.engine.state import State
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Reject
from nextclick.events.frames import records
from nextclick.events.parse import Parser

Given = Event | Mapping[str, Any] | bytes | str
_Numbered = tuple[int, Event, float]  # its position in the input, and its arrival

_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_options_of = attrgetter("options")


class Intake:
    def __init__(self, state: State) -> None:
        self._state, self._parser = state, Parser()

    def admit(
        self,
        given: Iterable[Given],
        partition: int | Sequence[int],
        arrivals: Sequence[float] | None,
        record: bool = False,
    ) -> tuple[list[AdmittedRun], Output]:
        """A run is of one partition. Its events find their sessions as it is read."""
        events: list[Any] = list(records(given))
        state, output, runs = self._state, Output(), []
        times = [math.inf] * len(events) if arrivals is None else arrivals
        if not {*map(type, events)} <= {Event} or any(map(_options_of, events)):
            events = [self._check(each, index) for index, each in enumerate(events, 1)]
            output.rejects += [each for each in events if isinstance(each, Reject)]
        numbered = list(zip(range(len(events)), events, times, strict=True))
        for each, sound in _by_partition(numbered, partition):
            if output.rejects:
                sound = [found for found in sound if isinstance(found[1], Event)]
            draft = state.recorder.draft_of(each) if record and sound else None
            new = self._without_redeliveries(sound, each, draft)
            output.redeliveries += len(sound) - len(new)
            admitted = state.sessions.admit(new, each, output.rejects, state.model.catalog, draft)
            runs.append(AdmittedRun(admitted, draft, sound[-1][0] + 1 if sound else 0))
        return runs, output

    def _without_redeliveries(
        self, numbered: list[_Numbered], partition: int, draft: Draft | None
    ) -> list[_Numbered]:
        # A retry may come from another network.
        prints = [
            xxh3_64_intdigest(_encode(replace(event, sender=None) if event.sender else event))
            if event.event_id
            else 0
            for _, event, _ in numbered
        ]
        if not any(prints):
            return numbered
        repeated = self._state.mark_repeats(partition, packed := np.array(prints, np.uint64))
        if draft:
            draft.fingerprints.append(packed[packed > 0].tobytes())
        return list(compress(numbered, (~repeated).tolist())) if np.count_nonzero(repeated) else numbered

    def _check(self, given: Given, number: int) -> Event | Reject:
        event = given if isinstance(given, Event) else self._parser.parse(given, f"event {number}")
        if isinstance(event, Event) and event.options and event.options.strategy:
            try:
                find_strategy(event.options.strategy)
            except NextclickError as error:
                original = msgspec.json.encode(event).decode()
                return Reject("options.strategy is unknown", "engine", original, str(error))
        return event


def _by_partition(
    numbered: list[_Numbered], partition: int | Sequence[int]
) -> list[tuple[int, list[_Numbered]]]:
    if not isinstance(partition, Sequence):
        return [(partition, numbered)]
    pairs = groupby(zip(partition, numbered, strict=True), itemgetter(0))
    return [(each, list(map(itemgetter(1), same))) for each, same in pairs]
