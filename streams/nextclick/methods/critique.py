""" "Like this, but cheaper", and weighted preferences. A list reads the whole catalog."""

import numpy as np

from nextclick.catalog.filters import ANYTHING, NUMBERS, name_of, one_of
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, Source
from nextclick.engine.strategies import Strategy
from nextclick.events.rules import LONGEST_LIST, Critique, ListOptions, Preference
from nextclick_models.base.attributes import NO_KEY
from nextclick_models.base.candidates import empty_rows
from nextclick_models.base.compiled import Array, Record
from nextclick_models.base.specs import mark_eligible
from nextclick_models.methods.similar import likeness_to

_SIMILAR, _CHANGED, _WISHED = range(3)
_WIDTH = 2 * LONGEST_LIST  # leaves some over for groups and caps


class Critiques(Source):
    """An item must meet every critique. It scores its likeness to the item in view plus its utility."""

    name = "critique"
    reasons = (
        Reason("critique", "Similar to {}", "item"),
        Reason("critique", "Like {}, with the changes you asked for", "item"),
        Reason("critique", "Chosen by what you asked for"),
    )
    learns = False

    def run(self, batch: Batch, wanted: Array) -> Array:
        rows, facts = empty_rows(len(wanted), _WIDTH + 1), self.model.signals.content.facts
        listed = np.flatnonzero(facts["listed"][: self.model.items.end])
        for index in np.flatnonzero(wanted).tolist() if len(listed) else ():
            state, event = batch.states[index], batch.events[index]
            assert event is not None
            anchor = int(state["items"][0] if state["current"] and not event.item_id else state["item"])
            eligible = np.empty(len(listed), np.bool_)
            mark_eligible(
                batch.specs, index, int(self.model.variants.products[anchor]) or anchor, listed, eligible
            )
            items = listed[eligible]
            self._fill(rows[index], items, anchor, event.options or ListOptions())
        return rows

    def _fill(self, row: Record, items: Array, anchor: int, options: ListOptions) -> None:
        for critique in options.critiques:
            items = items[self._comparable(critique, items, anchor)]
        alike = np.empty(len(items), np.float32)
        likeness_to(self.model.signals.content.facts, anchor, items, alike)
        scores = alike + sum(abs(each.weight) * self._utility(each, items) for each in options.preferences)
        kept = np.arange(len(items)) if options.critiques or options.preferences else np.flatnonzero(alike)
        if len(kept) > _WIDTH:
            # Not argpartition, whose choice among equals depends on the processor.
            kept = kept[scores[kept] >= np.partition(scores[kept], -_WIDTH)[-_WIDTH]]
        best = kept[np.argsort(-scores[kept], kind="stable")[:_WIDTH]]
        row["item"][len(best)], found = 0, row[: len(best)]
        found["item"], found["score"], found["cause"] = items[best], scores[best], anchor
        found["reason"] = np.where(alike[best] > 0, _CHANGED if options.critiques else _SIMILAR, _WISHED)

    def _comparable(self, critique: Critique, items: Array, anchor: int) -> Array:
        """The list's conditions hold the critique, but an item does not differ in what either lacks."""
        variants = self.model.variants
        own = variants.next_variant[anchor] if variants.products[anchor] == anchor else anchor
        has: Array = self.model.filters.keys(critique.attribute, ANYTHING, np.append(items, own)) != NO_KEY
        return has[:-1] if has[-1] else np.zeros(len(items), np.bool_)

    def _utility(self, preference: Preference, items: Array) -> Array:
        """From 0 to 1: whether an item has one of the values, or where its number lies among the others'."""
        index, name, utility = self.model.filters, preference.attribute, np.zeros(len(items))
        if preference.any_of:
            has = index.keys(name, one_of(name_of(name), preference.any_of).ranges, items) != NO_KEY
            utility[(has == (preference.weight > 0)) & has.any()] = 1
        elif (numeric := (keys := index.keys(name, NUMBERS, items)) != NO_KEY).any():
            numbers = (
                np.abs(keys[numeric]).view(np.float64) * np.sign(keys[numeric]) * np.sign(preference.weight)
            )
            utility[numeric] = (numbers - numbers.min()) / (np.ptp(numbers) or 1)
        return utility


CRITIQUE = Strategy((Critiques,), closed=True)
