"""The specification of each list that the engine is asked for, as the compiled code reads it."""

from functools import partial

import numpy as np

from nextclick.engine.plans import Plan, Planner
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.sessions.tracker import TIMEOUT, OpenSession
from nextclick.engine.state import State
from nextclick.engine.strategies import running_strategy
from nextclick.events.contract import FUNNEL, Event
from nextclick.events.rules import Rule
from nextclick.rules.resolver import Resolver
from nextclick_models.base.compiled import joined, packer
from nextclick_models.base.specs import LIST_SPEC, PLACEMENT, ListSpecs

_pack_placement = packer(PLACEMENT).pack
_SPEC_TAIL = packer(LIST_SPEC, "first_barred")  # what differs between lists of one plan


class Constraints:
    """For one set of rules. It gathers what a batch's lists refer to, until `take`."""

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self._rules, self.planner = state, rules, Planner(state)
        running = partial(running_strategy, state.sources)
        self._resolver = Resolver(rules, state.model.settings, running, self.planner.plan)
        self.rule_ids: list[str | None] = []  # a placed item's cause is its index here
        self._placements: list[bytes] = []
        self._barred: list[int] = []

    def forget_plans(self) -> None:
        """Never while steps wait that were planned before."""
        self._resolver.forget()
        self.planner.reset()

    def usual_plan(self) -> Plan | None:
        """The plan of every event with no scenario or options, if nothing makes their lists' rules differ."""
        plan = None if self._rules else self._resolver.resolve(None, None, None, 0)
        return None if plan is None or plan.places_items or plan.spec.skips_cart else plan

    def plan_for(self, current: OpenSession, event: Event, time: float) -> Plan:
        visitor_id = current.key and event.visitor_id
        return self._resolver.resolve(event.scenario, event.options, visitor_id, _now(current, time))

    def packed(self, current: OpenSession, event: Event, time: float, plan: Plan) -> bytes:
        """The plan with this list's own barred items and placements. The event is in its profile by now."""
        model, now = self._state.model, _now(current, time)
        barred = self._state.exclusions.of(current.person, now)
        is_context = (
            event.type in FUNNEL
            or event.type == "dismiss"
            or (event.type == "request" and not plan.spec.reranks)
        )
        if event.item_ids and is_context:
            barred += event.item_ids
        if plan.spec.skips_cart:
            barred += in_cart(current.session.profile)
        if not (barred or plan.places_items):
            return plan.packed
        first_barred, first_place = len(self._barred), len(self._placements)
        self._barred += filter(None, map(model.variants.product_number, barred))
        places = plan.places(current, now) if plan.places_items else []
        for position, choice, item_id, mask, bits, reason, rule_id in places:
            item, cause = model.item_number(item_id) if item_id else 0, len(self.rule_ids)
            self.rule_ids.append(rule_id)
            self._placements.append(_pack_placement(mask, bits, item, reason, cause, position, choice))
        tail = _SPEC_TAIL.pack(first_barred, len(self._barred) - first_barred, first_place, len(places))
        return plan.packed[: -_SPEC_TAIL.size] + tail

    def take(self, rows: list[bytes]) -> ListSpecs:
        filters, variants = self._state.model.filters, self._state.model.variants
        of_lists = (
            joined(rows, LIST_SPEC),
            np.array(self._barred, np.uint32),
            joined(self._placements, PLACEMENT),
        )
        self.rule_ids, self._placements, self._barred = [], [], []
        by_item = filters.bits, variants.products, variants.next_variant, filters.classes, filters.log_boosts
        return ListSpecs(*of_lists, *by_item)


def _now(current: OpenSession, time: float) -> float:
    """A device's slow clock must not bring back a rule that has ended."""
    return max(time, current.deadline - TIMEOUT + 1e-6)
