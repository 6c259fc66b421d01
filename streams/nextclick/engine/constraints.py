"""The specification of each list that the engine is asked for, as the compiled code reads it."""

from functools import partial

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.filters import ITEM_ID, Condition, Context, conditions
from nextclick.engine.conditions import Run
from nextclick.engine.pages import MOST_ON_A_PAGE, PageMemory
from nextclick.engine.plans import TAIL, Plan, Planner
from nextclick.engine.reasons import CAMPAIGN, NEW_ITEM
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.sessions.tracker import TIMEOUT, OpenSession
from nextclick.engine.state import State
from nextclick.engine.strategies import running_strategy
from nextclick.events.contract import FUNNEL, CatalogRow, Event
from nextclick.events.rules import Rule
from nextclick.rules.resolver import Resolver
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.compiled import joined, packer
from nextclick_models.base.scopes import SCRATCH_SIZE
from nextclick_models.base.specs import LIST_SPEC, PLACEMENT, ListSpecs

_NEW_FOR = 7 * DAY
_NEW_ITEM_ONE_IN = 20  # lists
_NEW_ITEM_POSITION = 4
_pack_placement = packer(PLACEMENT).pack


class Constraints:
    """For one set of rules. It gathers what a batch's lists refer to, until `take`."""

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self._rules, self.planner = state, rules, Planner(state)
        running = partial(running_strategy, state.sources)
        self._resolver = Resolver(rules, state.model.settings, running, self.planner.plan)
        self.pages = PageMemory()
        self.rule_ids: list[str | None] = []  # a placed item's cause is its index here
        self._placements: list[bytes] = []
        self._barred: list[int] = []
        self._scratch = np.zeros(SCRATCH_SIZE, np.intp)

    def forget_plans(self) -> None:
        """Those that no longer hold. Never while steps wait that were planned before."""
        if self.planner.is_stale:
            self._resolver.forget()
            self.planner.reset()

    def usual_plan(self) -> Plan | None:
        """The plan of every event with no scenario or options, if nothing makes their lists' rules differ."""
        if self._rules or self._state.model.catalog.added_at:
            return None
        plan = self._resolver.resolve(None, None, None, 0)
        return None if plan.varies or plan.spec.skips_cart else plan

    def any_list(self) -> bytes:
        """A specification that allows all that may be listed, under no rule."""
        model, row = self._state.model, np.zeros((), LIST_SPEC)
        row["mask"], row["filter_bits"] = model.listable_bits(model.settings.partial_catalog)
        return row.tobytes()

    def plan_for(self, current: OpenSession, event: Event, time: float) -> Plan:
        subject = current.key and (current.user or event.visitor_id)
        return self._resolver.resolve(event.scenario, event.options, subject, _now(current, time))

    def packed(self, current: OpenSession, event: Event, time: float, plan: Plan) -> bytes:
        """The plan with what is this list's own. The event is in its profile by now."""
        model, spec, tables, now = self._state.model, plan.spec, self.planner.tables, _now(current, time)
        own_items, listed = self.pages.add(current, event, time)
        barred = self._state.exclusions.of(current.person, now) + listed
        barred += [each for each in own_items if each != event.item_id]
        is_context = (
            event.type in FUNNEL or event.type == "dismiss" or (event.type == "request" and not spec.reranks)
        )
        if event.item_ids and is_context:
            barred += event.item_ids
        if spec.skips_cart:
            barred += in_cart(current.session.profile)
        if not (barred or plan.varies or model.catalog.added_at):
            return plan.packed

        context = Context(now, None, event.facets)
        if plan.compares:
            in_view = [
                *own_items,
                event.item_id,
                *(event.item_ids or ())[-1:] * is_context,
                current.last_item,
            ]
            context = context._replace(in_view=self._row_of(next(filter(None, in_view), None)))
        required = plan.conditions or tables.add(spec.conditions(model.catalog, context))
        adjusted = tables.add_adjustments(plan.rules.varying, context) if plan.rules.varying else (0, 0)
        first_barred, placed = len(self._barred), self._place(current, plan, context)
        self._barred += filter(None, map(model.variants.product_number, barred))
        top = min(plan.top, max(MOST_ON_A_PAGE - len(listed), 0))
        if spec.reranks:
            top = min(top, len(event.item_ids or ()) + placed[1])
        return plan.head + TAIL.pack(
            top, *required, *adjusted, first_barred, len(self._barred) - first_barred, *placed
        )

    def _row_of(self, item_id: str | None) -> CatalogRow | None:
        """A group goes by its first variant."""
        model = self._state.model
        if item_id and item_id not in model.catalog and (product := model.variants.product_number(item_id)):
            [item_id] = model.variants.ids_of(np.array([product]))
        return model.catalog.without_embedding(item_id)

    def _place(self, current: OpenSession, plan: Plan, context: Context) -> Run:
        """Adds the placements that rules and new items want, in order of position."""
        model, session, tables = self._state.model, current.session, self.planner.tables
        turn, draw = divmod(xxh3_64_intdigest(session.session_id.encode(), session.event_count), 1 << 32)
        wanted: list[tuple[int, bytes]] = []
        promotions = plan.rules.promotions.wanted(current) if plan.spec.rules.promotions else ()
        for position, choice, reason, rule_id, rule in promotions:
            item = model.item_number(str(rule.item_id)) if rule.item_id is not None else 0
            members = tables.add(conditions(rule.filters, context))
            if item or rule.filters:
                fields = (
                    item,
                    *members,
                    True,
                    turn * (reason == CAMPAIGN),
                    reason,
                    len(self.rule_ids),
                    position,
                    choice,
                )
                wanted.append((position, _pack_placement(*fields)))
                self.rule_ids.append(rule_id)
        is_free = not plan.spec.closed and all(position != _NEW_ITEM_POSITION for position, _ in wanted)
        if draw % _NEW_ITEM_ONE_IN == 0 and is_free:
            since = context.now - _NEW_FOR
            if new := frozenset([each for each, at in model.catalog.added_at.items() if at > since]):
                members = tables.add((Condition(ITEM_ID, item_ids=new),))
                fields = 0, *members, False, turn, NEW_ITEM, 0, _NEW_ITEM_POSITION, 0
                wanted.append((_NEW_ITEM_POSITION, _pack_placement(*fields)))
        self._placements += [packed for _, packed in sorted(wanted, key=lambda each: each[0])]
        return len(self._placements) - len(wanted), len(wanted)

    def take(self, rows: list[bytes]) -> ListSpecs:
        model = self._state.model
        specs = ListSpecs(
            joined(rows, LIST_SPEC),
            np.array(self._barred, np.uint32),
            joined(self._placements, PLACEMENT),
            self.planner.tables.tables(),
            model.filters.entries,
            self._scratch,
            model.filters.bits[: model.items.end],
            model.variants.products,
            model.variants.next_variant,
        )
        self.rule_ids, self._placements, self._barred = [], [], []
        self.pages.waiting.clear()
        return specs


def _now(current: OpenSession, time: float) -> float:
    """A device's slow clock must not bring back a rule that has ended."""
    return max(time, current.deadline - TIMEOUT + 1e-6)
