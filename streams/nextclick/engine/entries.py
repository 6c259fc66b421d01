"""The items of many lists, end to end: as columns, as objects or as JSON."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from nextclick.engine.model.model import STAND_IN, Model
from nextclick.engine.reasons import Reason
from nextclick.events.contract import Event, RecommendedItem
from nextclick.events.rules import Rule
from nextclick_models.base.compiled import Array
from nextclick_models.items_json import Pieces, write_arrays
from nextclick_models.lists import flatten

_CAUSES = (None, "item", "keyword", "rule")
_KEYWORD, _RULE = _CAUSES.index("keyword"), _CAUSES.index("rule")

_json = msgspec.json.Encoder()


class _Wording(NamedTuple):
    """By reason."""

    sources: Array
    before: Array
    after: Array
    causes: Array
    phrases: tuple[Array, Array, Array]  # the last of `Pieces`
    longest_phrases: int


@cache
def _wording(reasons: tuple[Reason, ...]) -> _Wording:
    before, _, after = zip(*(reason.text.partition("{}") for reason in reasons), strict=True)
    sources = [reason.source for reason in reasons]
    causes = np.array([_CAUSES.index(reason.cause) for reason in reasons])
    phrases = [phrase for reason in reasons for phrase in _phrases(reason)]
    ends = [0, *accumulate(map(len, phrases))]
    starts = np.array([ends[first : first + 6] for first in range(0, len(phrases), 5)], np.intp)
    tables = np.frombuffer(b"".join(phrases), np.uint8), starts, causes == _RULE
    columns = np.array(sources, object), np.array(before, object), np.array(after, object)
    return _Wording(*columns, causes, tables, int((starts[:, -1] - starts[:, 0]).max()))


def _phrases(reason: Reason) -> tuple[bytes, ...]:
    before, _, after = reason.text.partition("{}")
    return (
        b'{"item_id":',
        b',"score":',
        b',"source":%s,"reason":%s' % (_json.encode(reason.source), _json.encode(before)[:-1]),
        _json.encode(after)[1:] + b',"rule_id":' * (reason.cause == "rule"),
        b"}",
    )


class Entries:
    """Numbers are looked up at once, since a sweep may reuse them."""

    def __init__(
        self,
        lists: Array,
        events: Sequence[Event],
        model: Model,
        reasons: tuple[Reason, ...],
        rule_ids: Sequence[str],
        rules: Mapping[str, Rule],
    ) -> None:
        self._wording = _wording(reasons)
        self._ends, millionths = np.empty(len(lists), np.intp), np.empty(lists.size)
        numbers = np.zeros((2 + len(_CAUSES), lists.size), np.intp)
        kinds = flatten(lists, self._wording.causes, self._ends, numbers, millionths)
        self.ends: list[int] = self._ends.tolist()
        size = self.ends[-1]
        items, self._reasons, _, by_item, by_keyword, by_rule = numbers[:, :size]
        self.item_ids = self._named(model.items.keys[items].tolist(), events)
        self.sources: tuple[str, ...] = tuple(self._wording.sources[self._reasons].tolist())
        self.scores: Array = millionths[:size] / 1e6
        self._labels = model.items.labels[by_item]  # number 0 has an empty label
        if kinds >> _KEYWORD & 1:
            places = by_keyword.nonzero()
            self._labels[places] = model.keywords.labels[by_keyword[places]]
        self.rule_ids: list[str | None] = [None] * size
        if kinds >> _RULE & 1:
            places = (self._wording.causes[self._reasons] == _RULE).nonzero()
            for index, number in zip(places[0].tolist(), by_rule[places].tolist(), strict=True):
                self.rule_ids[index] = rule_id = rule_ids[number]
                self._labels[index] = f": {rules[rule_id].name}" if rules[rule_id].name else ""

    def _named(self, keys: list[str], events: Sequence[Event]) -> tuple[str, ...]:
        """Results that the engine does not know go by their places in the event."""
        for event, (start, end) in zip(events, pairwise([0, *self.ends]), strict=True):
            if event.item_ids:
                given = {
                    f"{STAND_IN}{place}": each for place, each in enumerate(dict.fromkeys(event.item_ids))
                }
                keys[start:end] = map(given.get, keys[start:end], keys[start:end])
        return tuple(keys)

    def reasons(self) -> list[str]:
        wording = self._wording
        texts: list[str] = (
            wording.before[self._reasons] + self._labels + wording.after[self._reasons]
        ).tolist()
        return texts

    def items(self) -> list[RecommendedItem]:
        columns = self.item_ids, self.scores.tolist(), self.sources, self.reasons(), self.rule_ids
        return list(map(RecommendedItem, *columns))

    def json(self) -> list[bytes]:
        """Each list's array of items, with no object made for any item."""
        columns = self.item_ids, self.scores.tolist(), self._labels.tolist(), filter(None, self.rule_ids)
        lines = [np.frombuffer(_json.encode_lines(column), np.uint8) for column in columns]
        room = sum(map(len, lines)) + len(self.item_ids) * self._wording.longest_phrases + 3 * len(self.ends)
        out = np.empty(room, np.uint8)
        size = write_arrays(
            Pieces(lines[0], lines[1], lines[2], lines[3], *self._wording.phrases),
            self._ends,
            self._reasons,
            out,
        )
        return out[:size].tobytes().splitlines()
