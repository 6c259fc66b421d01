"""What one call to the engine gives back."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sessions.tracker import OpenSession
from nextclick.events.contract import (
    Event,
    Profile,
    Recommendation,
    RecommendedItem,
    Reject,
    Session,
    ShownList,
)
from nextclick.events.rules import Rule
from nextclick_models.base.compiled import Array
from nextclick_models.lists import flatten

_CAUSES = (None, "item", "keyword", "rule")
_KEYWORD, _RULE = _CAUSES.index("keyword"), _CAUSES.index("rule")


class _Wording(NamedTuple):
    sources: Array
    before: Array
    after: Array
    causes: Array


@cache
def _wording(reasons: tuple[Reason, ...]) -> _Wording:
    before, _, after = zip(*(reason.text.partition("{}") for reason in reasons), strict=True)
    sources = [reason.source for reason in reasons]
    causes = np.array([_CAUSES.index(reason.cause) for reason in reasons])
    return _Wording(np.array(sources, object), np.array(before, object), np.array(after, object), causes)


class Entries:
    """The items of many lists, end to end. Numbers are looked up at once, since a sweep may reuse them."""

    def __init__(
        self,
        lists: Array,
        model: Model,
        reasons: tuple[Reason, ...],
        rule_ids: Sequence[str | None],
        rules: Mapping[str, Rule],
    ) -> None:
        self._wording = _wording(reasons)
        ends, millionths = np.empty(len(lists), np.intp), np.empty(lists.size)
        numbers = np.zeros((2 + len(_CAUSES), lists.size), np.intp)
        kinds = flatten(lists, self._wording.causes, ends, numbers, millionths)
        self.ends: list[int] = ends.tolist()
        size = self.ends[-1]
        items, self._reasons, _, by_item, by_keyword, by_rule = numbers[:, :size]
        self.item_ids: tuple[str, ...] = tuple(model.items.keys[items].tolist())
        self.sources: tuple[str, ...] = tuple(self._wording.sources[self._reasons].tolist())
        self.scores: Array = millionths[:size] / 1e6
        self._labels = model.items.labels[by_item]  # number 0 has an empty label
        if kinds >> _KEYWORD & 1:
            self._labels += model.keywords.labels[by_keyword]
        self.rule_ids: list[str | None] = [None] * size
        if kinds >> _RULE & 1:
            for index in np.flatnonzero(self._wording.causes[self._reasons] == _RULE).tolist():
                self.rule_ids[index] = rule_id = rule_ids[by_rule[index]] or ""
                self._labels[index] = f": {rules[rule_id].name}" if rules[rule_id].name else ""

    def reasons(self) -> list[str]:
        texts: list[str] = (
            self._wording.before[self._reasons] + self._labels + self._wording.after[self._reasons]
        ).tolist()
        return texts

    def items(self) -> list[RecommendedItem]:
        return list(
            map(
                RecommendedItem,
                self.item_ids,
                self.scores.tolist(),
                self.sources,
                self.reasons(),
                self.rule_ids,
            )
        )


class Output:
    """`recommendations`, `lists`, `profiles` and `positions` have one entry for each event that was answered.

    `positions` says which that was: its index in the input. Impressions, redeliveries and rejects have none.
    """

    def __init__(self) -> None:
        self.lists: list[ShownList] = []
        self.positions: list[int] = []
        self.sessions: list[Session] = []
        self.rejects: list[Reject] = []
        self.redeliveries = 0
        self.answered: list[Event] = []
        self.owners: list[OpenSession] = []
        self.entries: list[Entries] = []

    @property
    def session_ids(self) -> list[str]:
        return [owner.session.session_id for owner in self.owners]

    @property
    def profiles(self) -> list[Profile | None]:
        """Each is still its session's own: copy one to keep it. None for an event without consent."""
        return [owner.session.profile if owner.key else None for owner in self.owners]

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        items = list(chain.from_iterable(part.items() for part in self.entries))
        start = 0
        return [
            Recommendation(
                shown.recommendation_id,
                shown.event_id,
                event.visitor_id,
                session_id,
                event.timestamp,  # type: ignore[arg-type]  # an answered event has one
                shown.scenario,
                items[start : (start := start + len(shown.item_ids))],
                shown.experiment,
                shown.variant,
                shown.notice,
            )
            for shown, event, session_id in zip(self.lists, self.answered, self.session_ids, strict=True)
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
            "item_id": list(chain.from_iterable(part.item_ids for part in self.entries)),
            "score": np.concatenate([np.zeros(0), *(part.scores for part in self.entries)]),
            "source": list(chain.from_iterable(part.sources for part in self.entries)),
            "reason": list(chain.from_iterable(part.reasons() for part in self.entries)),
            "rule_id": list(chain.from_iterable(part.rule_ids for part in self.entries)),
        }
        return events, items, list(accumulate(len(shown.item_ids) for shown in self.lists))
