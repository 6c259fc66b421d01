"""A plan is a list's specification as numbers for the models, with the items that rules want placed."""

from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.index import BITS_A_PLAN
from nextclick.engine.campaigns import Trigger, hints_of
from nextclick.engine.reasons import CAMPAIGN, NEW_ITEM, PINNED
from nextclick.engine.sessions.tracker import OpenSession
from nextclick.engine.state import State
from nextclick.engine.strategies import Strategy, find_strategy
from nextclick.events.rules import Pin
from nextclick.rules.resolver import ListSpec
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.specs import LIST_SPEC
from nextclick_models.pipeline import OUTPUTS

_NEW_FOR = 7 * DAY
_NEW_ITEM_ONE_IN = 20  # lists
_NEW_ITEM_POSITION = 4
_CAMPAIGNS_TRIED = 4  # the best match may be the very item in view
_MEMBERS_TRIED = 3
_MOST_STRATEGIES = 1000


class WantedPlace(NamedTuple):
    """A PLACEMENT with its ids: one item at a position, or the best candidate with some filter bits."""

    position: int
    choice: int
    item_id: str | None
    mask: int
    filter_bits: int
    reason: int
    rule_id: str | None


class _Promotion(NamedTuple):
    rule_id: str
    members: list[str]
    bit: tuple[int, int] | None

    def places(self, position: int, choice: int, reason: int, draw: int) -> list[WantedPlace]:
        """The visitor's best candidate among the members, or else some members by turns."""
        best = [WantedPlace(position, choice, None, *self.bit, reason, self.rule_id)] if self.bit else []
        count = len(self.members)
        tried = (self.members[(draw + step) % count] for step in range(min(count, _MEMBERS_TRIED)))
        return best + [WantedPlace(position, choice, each, 0, 0, reason, self.rule_id) for each in tried]


class Plan:
    def __init__(self, spec: ListSpec, packed: bytes) -> None:
        self.spec, self.packed = spec, packed
        self.pins: list[tuple[_Promotion, int]] = []
        self.campaigns: list[tuple[_Promotion, Trigger, float]] = []
        self.new_items: list[tuple[str, float]] = []
        self.places_items = self.is_annotated = False

    def places(self, current: OpenSession, time: float) -> list[WantedPlace]:
        """In order of position."""
        session = current.session
        draw = xxh3_64_intdigest(session.session_id.encode(), session.event_count)
        places: list[WantedPlace] = []
        taken = []
        for choice, (pin, position) in enumerate(self.pins, 2):
            taken.append(position)
            places += pin.places(position, choice, PINNED, draw)
        matches = []
        searches = current.searches if self.campaigns else None
        hints = hints_of(searches) if searches else set()
        for campaign, trigger, importance in self.campaigns:
            preference = 0.0 if trigger.always else None
            if searches and not hints.isdisjoint(trigger.hints):
                preference = trigger.preference(searches, session.profile.keywords)
            if preference is not None:
                matches.append((-importance, -preference, campaign.rule_id, campaign))
        first_free = min(set(range(len(taken) + 1)) - set(taken))
        for *_, campaign in sorted(matches)[:_CAMPAIGNS_TRIED]:
            places += campaign.places(first_free, 1, CAMPAIGN, draw)
        if self.new_items and draw % _NEW_ITEM_ONE_IN == 0 and _NEW_ITEM_POSITION not in taken:
            item_id, added_at = self.new_items[draw // _NEW_ITEM_ONE_IN % len(self.new_items)]
            if time - added_at < _NEW_FOR:
                places.append(WantedPlace(_NEW_ITEM_POSITION, 0, item_id, 0, 0, NEW_ITEM, None))
        return sorted(places, key=lambda place: place.position)


class Planner:
    """When `crowded`, call `reset` as soon as no step waits that was planned before."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.strategies: list[Strategy] = []  # a packed specification holds its index here
        self.crowded = False

    def reset(self) -> None:
        """After the catalog or the items' numbers change."""
        self.strategies.clear()
        if self._state.model.filters.crowded:
            self._state.model.filters.clear()
        self.crowded = False

    def plan(self, spec: ListSpec) -> Plan:
        state, strategy = self._state, find_strategy(spec.strategy)
        filters = state.model.filters
        if strategy not in self.strategies:
            self.strategies.append(strategy)
        for kind in strategy.sources:
            if not isinstance(kind, str) and kind not in state.sources:
                state.add_source(kind(state.model))

        row = np.zeros((), LIST_SPEC)
        mask, bits = filters.bit_for(spec.required, spec.blocked) if spec.required or spec.blocked else (0, 0)
        always_mask, always_bits = state.model.listable_bits(
            spec.reranks or state.model.settings.partial_catalog
        )
        row["mask"], row["filter_bits"] = mask | always_mask, bits | always_bits
        row["top"] = spec.top if strategy.sources else 0
        row["outputs"] = sum(1 << bit for bit, output in enumerate(OUTPUTS) if output in strategy.sources)
        row["fill"], row["strategy"] = not spec.closed, self.strategies.index(strategy)
        row["log_boosts"] = filters.boost_row(spec.boosts)
        for cap in sorted(spec.caps, key=lambda cap: -cap.most):
            row["caps"][filters.class_row(cap.attribute)] = cap.most

        plan, bits = Plan(spec, row.tobytes()), 0
        for rule_id, rule in spec.promotions.items():
            members = filters.members(rule.filters) if rule.filters else [str(rule.item_id)]
            bits += bool(rule.filters)
            bit = filters.bit_for(rule.filters) if rule.filters and bits < BITS_A_PLAN else None
            if isinstance(rule, Pin):
                plan.pins.append((_Promotion(rule_id, members, bit), rule.position - 1))
            else:
                plan.campaigns.append((_Promotion(rule_id, members, bit), Trigger(rule), rule.importance))
        plan.new_items = [] if spec.closed else list(state.model.catalog.added_at.items())
        plan.places_items = bool(spec.promotions or plan.new_items)
        plan.is_annotated = bool(plan.places_items or spec.experiment or spec.notice)
        self.crowded = filters.crowded or len(self.strategies) > _MOST_STRATEGIES
        return plan
