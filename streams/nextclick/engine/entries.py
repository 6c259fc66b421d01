"""The items of many lists, end to end: as columns, as objects or for the writers."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from nextclick.catalog.variants import GROUP
from nextclick.engine.model.model import Model, stand_in
from nextclick.engine.reasons import Reason
from nextclick.engine.writer.log_entries import ListedItems, Phrases
from nextclick.engine.writer.log_format import stored_name
from nextclick.engine.writer.splicing import json_lines, text
from nextclick.events.contract import RecommendedItem
from nextclick.events.rules import Rule
from nextclick_models.base.compiled import Array
from nextclick_models.lists import flatten

_CAUSES = (None, "item", "keyword", "rule")
_KEYWORD, _RULE = _CAUSES.index("keyword"), _CAUSES.index("rule")

_encode = msgspec.json.Encoder().encode


class Wording(NamedTuple):
    """By reason."""

    sources: Array
    before: Array
    after: Array
    causes: Array
    phrases: Phrases


@cache
def wording_of(reasons: tuple[Reason, ...]) -> Wording:
    before, _, after = zip(*(reason.text.partition("{}") for reason in reasons), strict=True)
    sources = [reason.source for reason in reasons]
    causes = np.array([_CAUSES.index(reason.cause) for reason in reasons])
    phrases = [phrase for reason in reasons for phrase in _phrases(reason)]
    ends = [0, *accumulate(map(len, phrases))]
    starts = np.array([ends[first : first + 4] for first in range(0, len(phrases), 3)], np.intp)
    columns = np.array(sources, object), np.array(before, object), np.array(after, object)
    return Wording(*columns, causes, Phrases(text(b"".join(phrases)), starts, causes == _RULE))


def _phrases(reason: Reason) -> tuple[bytes, ...]:
    before, _, after = reason.text.partition("{}")
    return (
        stored_name(reason.source),
        b',"source":%s,"reason":%s' % (_encode(reason.source), _encode(before)[:-1]),
        _encode(after)[1:] + b',"rule_id":' * (reason.cause == "rule"),
    )


class Entries:
    """The lists of some steps. Numbers are looked up at once, since a sweep may reuse them.

    `results` are what each list re-ranks.
    """

    def __init__(
        self,
        lists: Array,
        steps: Sequence[int],
        results: Sequence[Sequence[str] | None],
        model: Model,
        wording: Wording,
        rule_ids: Sequence[str],
        rules: Mapping[str, Rule],
    ) -> None:
        self._wording, ends = wording, np.empty(len(steps), np.intp)
        numbers = np.zeros((3 + len(_CAUSES), len(steps) * lists.shape[1]), np.intp)
        kinds = flatten(lists, wording.causes, ends, numbers, np.array(steps, np.intp))
        self.ends: list[int] = ends.tolist()
        size = self.ends[-1] if self.ends else 0
        items, self._reasons, millionths, _, by_item, by_keyword, by_rule = numbers[:, :size]
        self.item_ids: list[str] = model.items.keys[items].tolist()
        if any(results):
            self._name_results(results, model.items.keys[model.variants.products[items]].tolist())
        self.labels = model.items.labels[by_item]  # number 0 has an empty label
        if kinds >> _KEYWORD & 1:
            places = by_keyword.nonzero()
            self.labels[places] = model.keywords.labels[by_keyword[places]]
        self.rule_ids: list[str | None] = [None] * size
        if kinds >> _RULE & 1:
            places = (self._wording.causes[self._reasons] == _RULE).nonzero()
            for index, number in zip(places[0].tolist(), by_rule[places].tolist(), strict=True):
                self.rule_ids[index] = rule_id = rule_ids[number]
                self.labels[index] = f": {rules[rule_id].name}" if rules[rule_id].name else ""
        placed = filter(None, self.rule_ids) if kinds >> _RULE & 1 else ()
        self.listed = ListedItems(
            ends, self._reasons, millionths, json_lines(self.item_ids), json_lines(placed)
        )
        self.phrases = self._wording.phrases

    def _name_results(self, results: Sequence[Sequence[str] | None], groups: list[str | None]) -> None:
        """They come back under the ids that they were given by: unknown ones, and groups."""
        for given, span in zip(results, pairwise([0, *self.ends]), strict=True):
            if given:
                names: dict[str | None, str] = {GROUP + each: each for each in given}
                names |= {stand_in(place): each for place, each in enumerate(dict.fromkeys(given))}
                names |= {each: each for each in given}
                for at in range(*span):
                    key = self.item_ids[at]
                    self.item_ids[at] = names.get(key) or names.get(groups[at], key)

    def scores(self) -> Array:
        return self.listed.millionths / 1e6

    def sources(self) -> list[str]:
        names: list[str] = self._wording.sources[self._reasons].tolist()
        return names

    def reasons(self) -> list[str]:
        wording = self._wording
        texts: list[str] = (
            wording.before[self._reasons] + self.labels + wording.after[self._reasons]
        ).tolist()
        return texts

    def items(self) -> list[RecommendedItem]:
        columns = self.item_ids, self.scores().tolist(), self.sources(), self.reasons(), self.rule_ids
        return list(map(RecommendedItem, *columns))
