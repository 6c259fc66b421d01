"""The specification of each list that the engine is asked for, as the compiled code reads it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.filters import Context
from nextclick.engine.campaigns import WantedPlace
from nextclick.engine.pages import MOST_ON_A_PAGE, ON_A_PAGE, PageMemory
from nextclick.engine.plans import TAIL, Plan, Planner
from nextclick.engine.reasons import NEW_ITEM
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.state import State
from nextclick.engine.strategies import running_strategy
from nextclick.events.contract import FUNNEL, CatalogRow, Event
from nextclick.events.rules import Rule
from nextclick.rules.resolver import Resolver
from nextclick_models.base.arithmetic import DAY
from nextclick_models.base.compiled import joined
from nextclick_models.base.scopes import SCRATCH_SIZE
from nextclick_models.base.specs import LIST_SPEC, ListSpecs

_NEW_FOR = 7 * DAY
_NEW_ITEM_ONE_IN = 20  # lists
_FOR_A_NEW_ITEM = WantedPlace(4, 0, NEW_ITEM, "")
_NO_ITEMS = frozenset[str]()


class Constraints:
    """For one set of rules. It gathers what a batch's lists refer to, until `take`."""

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self.planner = state, Planner(state)
        self._catalog, self._exclusions = state.model.catalog, state.exclusions
        running = partial(running_strategy, state.sources)
        self._resolver = Resolver(rules, state.model.settings, running, self.planner.plan)
        self.pages = PageMemory()
        self._barred: list[int] = []
        self._scratch = np.zeros(SCRATCH_SIZE, np.intp)

    def forget_plans(self) -> None:
        """Those that no longer hold. Never while steps wait that were planned before."""
        if self.planner.is_stale:
            self._resolver.forget()
            self.planner.reset()

    def plan_for(self, current: OpenSession, event: Event, now: float) -> Plan:
        subject = current.key and (current.user or event.visitor_id)
        return self._resolver.resolve(event.scenario, event.options, subject, now)

    def packed(self, current: OpenSession, event: Event, now: float, plan: Plan) -> bytes:
        """The plan with what is this list's own. The event is in its profile by now."""
        if not (
            plan.varies
            or event.page_id
            or event.item_ids
            or event.type in ON_A_PAGE
            or self._catalog.added_at
            or (current.user or current.key) in self._exclusions.by_visitor
        ):
            return plan.packed
        model, tables, spec, kind = self._state.model, self.planner.tables, plan.spec, event.type
        own_items: Sequence[str] = ()
        barred: list[str] = []
        room, given = plan.top, event.item_ids or ()
        if event.page_id or kind in ON_A_PAGE:
            own_items, barred = self.pages.add(current, event, now)
            room = min(room, max(MOST_ON_A_PAGE - len(barred), 0))
            barred += [each for each in own_items if each != event.item_id]
        if (current.user or current.key) in self._exclusions.by_visitor:
            barred += self._exclusions.of(current.person, now)
        if given and (kind in FUNNEL or kind == "dismiss" or (kind == "request" and not spec.reranks)):
            barred += given
        else:
            given = ()
        if spec.skips_cart:
            barred += in_cart(current.profile)
        context = Context(now, None, event.facets)
        if plan.compares:
            in_view = [*own_items, event.item_id, *given[-1:], current.last_item]
            context.in_view = self._row_of(next(filter(None, in_view), None))
        required = plan.conditions or tables.add(spec.conditions(model.catalog, context))
        adjusted = tables.add_adjustments(plan.rules.varying, context) if plan.rules.varying else (0, 0)
        first_barred, placed = len(self._barred), self._place(current, plan, context)
        if barred:
            self._barred += filter(None, map(model.variants.product_number, barred))
        if spec.reranks:
            results = list(dict.fromkeys(event.item_ids or ()))
            numbers, unwanted = zip(results, model.result_numbers(results), strict=True), set(barred)
            self._barred += [number for item_id, number in numbers if item_id in unwanted]
            room = min(room, len(results) + placed[1])
        barred_run = first_barred, len(self._barred) - first_barred
        return plan.head + TAIL.pack(room, *(required + adjusted + barred_run + placed))

    def _row_of(self, item_id: str | None) -> CatalogRow | None:
        """A group goes by its first variant."""
        model = self._state.model
        if item_id and item_id not in model.catalog and (product := model.variants.product_number(item_id)):
            [item_id] = model.variants.ids_of(np.array([product]))
        return model.catalog.without_embedding(item_id)

    def _place(self, current: OpenSession, plan: Plan, context: Context) -> tuple[int, int, int]:
        """The run of placements that rules and new items want, and the list's turn."""
        added_at, tables, new = self._catalog.added_at, self.planner.tables, _NO_ITEMS
        wanted = plan.rules.promotions.wanted(current)
        if not (wanted or added_at):
            return 0, 0, 0
        drawn = xxh3_64_intdigest(current.session_id.encode(), current.event_count)
        # A preview's session has counted no event. It shows the usual list, with no draw.
        is_drawn = added_at and current.event_count and (drawn & 0xFFFFFFFF) % _NEW_ITEM_ONE_IN == 0
        if is_drawn and not plan.spec.closed:
            new = frozenset([each for each, at in added_at.items() if at > context.now - _NEW_FOR])
            if new and all(place.position != _FOR_A_NEW_ITEM.position for place in wanted):
                wanted += (_FOR_A_NEW_ITEM,)
        first, count = tables.known_placements(wanted) or tables.add_placements(
            wanted, plan.spec.rules.promotions, context, new
        )
        return first, count, drawn >> 32

    def take(self, rows: list[bytes]) -> ListSpecs:
        model = self._state.model
        specs = ListSpecs(
            joined(rows, LIST_SPEC),
            np.array(self._barred, np.uint32),
            self.planner.tables.placements.rows,
            self.planner.tables.tables(),
            model.filters.entries,
            self._scratch,
            model.filters.bits[: model.items.end],
            model.variants.products,
            model.variants.next_variant,
        )
        self._barred = []
        return specs
