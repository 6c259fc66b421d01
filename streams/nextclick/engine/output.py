"""What one call to the engine gives back."""

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import msgspec
import numpy as np

from nextclick.engine.entries import Entries
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.events.contract import Event, Profile, Recommendation, Reject, Session, ShownList

_encode = msgspec.json.Encoder().encode


class Output:
    """`recommendations`, `lists`, `profiles` and `positions` have one entry for each event that was answered.

    `positions` says which that was: its index in the input. Impressions, redeliveries and rejects have none.
    """

    def __init__(self) -> None:
        self.lists: list[ShownList] = []
        self.positions: list[int] = []
        self.closed: list[OpenSession] = []
        self.rejects: list[Reject] = []
        self.redeliveries = 0
        self.answered: list[Event] = []
        self._owners: list[OpenSession] = []
        self._entries: list[Entries] = []

    def add(self, entries: Entries, events: list[Event], owners: list[OpenSession]) -> None:
        self._entries.append(entries)
        self.answered += events
        self._owners += owners

    @cached_property
    def sessions(self) -> list[Session]:
        return [closed.session() for closed in self.closed]

    @property
    def session_ids(self) -> list[str]:
        return [owner.session_id for owner in self._owners]

    @property
    def profiles(self) -> list[Profile | None]:
        """Each is still its session's own: copy one to keep it. None for an event without consent."""
        return [owner.profile if owner.key else None for owner in self._owners]

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        parts = ((part.items(), pairwise([0, *part.ends])) for part in self._entries)
        return self._with_items([items[start:end] for items, spans in parts for start, end in spans])

    @cached_property
    def recommendations_json(self) -> list[bytes]:
        """What encoding `recommendations` gives, in less time."""
        arrays = chain.from_iterable(part.json() for part in self._entries)
        return list(map(_encode, self._with_items(map(msgspec.Raw, arrays))))

    def _with_items(self, items: Iterable[Any]) -> list[Recommendation]:
        return [
            Recommendation(
                shown.recommendation_id,
                shown.event_id,
                event.visitor_id,
                owner.session_id,
                event.timestamp,  # type: ignore[arg-type]  # an answered event has one
                shown.scenario,
                own,
                shown.experiment,
                shown.variant,
                shown.notice,
            )
            for shown, event, owner, own in zip(self.lists, self.answered, self._owners, items, strict=True)
        ]

    def columns(self) -> tuple[dict[str, list[Any]], dict[str, Any], list[int]]:
        """The same with no object for each item: events' fields, items' fields, and where each list ends."""
        events: dict[str, list[Any]] = {
            "recommendation_id": [shown.recommendation_id for shown in self.lists],
            "event_id": [shown.event_id for shown in self.lists],
            "visitor_id": [event.visitor_id for event in self.answered],
            "session_id": self.session_ids,
            "timestamp": [event.timestamp for event in self.answered],
            "scenario": [shown.scenario for shown in self.lists],
            "experiment": [shown.experiment for shown in self.lists],
            "variant": [shown.variant for shown in self.lists],
            "notice": [shown.notice for shown in self.lists],
        }
        items = {
            "item_id": list(chain.from_iterable(part.item_ids for part in self._entries)),
            "score": np.concatenate([np.zeros(0), *(part.scores for part in self._entries)]),
            "source": list(chain.from_iterable(part.sources for part in self._entries)),
            "reason": list(chain.from_iterable(part.reasons() for part in self._entries)),
            "rule_id": list(chain.from_iterable(part.rule_ids for part in self._entries)),
        }
        return events, items, list(accumulate(len(shown.item_ids) for shown in self.lists))
