"""An event's way through the engine, once it has its session: plan, step, run the models, record the list."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

import numpy as np
from msgspec.structs import replace

from nextclick.engine.chunk import Chunk
from nextclick.engine.constraints import Constraints
from nextclick.engine.effects.records import ChangedHands, Swept
from nextclick.engine.entries import Entries
from nextclick.engine.model_run import start_models
from nextclick.engine.output import Output
from nextclick.engine.plans import Plan
from nextclick.engine.sessions.experiments import experiments_during
from nextclick.engine.sessions.open_session import Admitted, OpenSession
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.sessions.tracker import JOINS, LEAVES, SIGNS_IN
from nextclick.engine.state import State
from nextclick.engine.steps import NO_LIST, StepBuffer, Steps
from nextclick.events.contract import Event, Recommendation
from nextclick.events.counting import items_of
from nextclick.events.rules import Experiment, Rule
from nextclick.rules import rulebook
from nextclick.rules.resolver import ListSpec
from nextclick_models.base.candidates import CANDIDATE, SHORTLIST
from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import CART, HOME, RESULTS, TRAINS

_CHUNK = 512  # steps whose arrays stay in the processor's cache
_PRACTICE_ONE_IN = 8  # visitors

_NO_LISTS = np.zeros((0, 1), CANDIDATE)

# A session, its event, the event's number there and its position in the input; the plan and the step of its
# list, or None and 0; and whether it is a person's move to another item.
_Waiting = tuple[OpenSession, Event, int, int, Plan | None, int, bool]


def _no_lists() -> Array:
    return _NO_LISTS


_NOTHING = (), _no_lists


class Pipeline:
    """For one set of rules. Steps gather, and go through the models a chunk at a time.

    A full chunk goes through them in a thread, while the next one gathers.
    """

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self._model, self._rules = state, state.model, rules
        self._steps, self._constraints = StepBuffer(state), Constraints(state, rules)
        self._planner, self.forget_plans = self._constraints.planner, self._constraints.forget_plans
        self._waiting: list[_Waiting] = []
        self._running: tuple[Sequence[_Waiting], Callable[[], Array]] = _NOTHING  # with the models
        self._thread: ThreadPoolExecutor | None = None
        self._experiments = {key: rule for key, rule in sorted(rules.items()) if isinstance(rule, Experiment)}

    def run(
        self, admitted: Iterable[Admitted], output: Output, *, answers: bool = False, practise: bool = False
    ) -> Output:
        try:
            self._gather(admitted, output, answers, practise)
            self._flush(output)
        except BaseException:
            self._finish(output)
            raise
        self._state.sessions.trim()
        for closed in output.closed if self._experiments else ():
            closed.details().experiments = (
                experiments_during(closed.started, closed.latest, self._experiments) or None
            )
        return output

    def preview(self, visits: Iterable[tuple[OpenSession, Sequence[Event]]]) -> list[Recommendation]:
        """The list after each visit's last event. The sessions are stand-ins, and nothing is kept."""
        output, steps = Output(), self._steps
        for current, events in visits:
            if len(steps.events) >= _CHUNK or self._planner.tables.crowded:
                self._flush(output)
            if self._planner.tables.crowded:
                self.forget_plans()
            times = [event.timestamp.timestamp() if event.timestamp else 0 for event in events]
            flags = steps.look_up(current, times[0])
            for event, time in zip(events[:-1], times, strict=False):
                steps.add(current, event, time, flags)
            self._add_with_list(current, events[-1], times[-1], 0, flags)
        self._flush(output)
        return output.recommendations

    def learn_steps(self, given: Steps) -> None:
        """Those that another engine has made. A chunk never ends between an event's steps."""
        count, start = len(given.taken), 0
        ends = np.maximum.accumulate(np.arange(1, count + 1) + given.taken["event_lines"])
        while start < count:
            stop = ends.item(min(start + _CHUNK, count) - 1)
            chunk = given._replace(taken=given.taken[start:stop], events=given.events[start:stop])
            specs = self._constraints.take([NO_LIST] * len(chunk.taken))
            start_models(self._state, self._planner, chunk, specs, None)()
            start = stop

    def _gather(self, admitted: Iterable[Admitted], output: Output, answers: bool, practise: bool) -> None:
        model, steps, planner, learned = self._model, self._steps, self._planner, 0
        for current, event, time, position in admitted:
            if event is None:
                steps.close(current, time)
                output.closed.append(current)
                continue
            learned += event.consent
            if (
                len(steps.events) >= _CHUNK
                or time >= model.sweep_at
                or planner.tables.crowded
                or current.change
            ):
                self._pause(current, event, time, output)
            if answers and event.type != "impression":
                if event.page_id and self._constraints.pages.is_waiting(event):
                    self._flush(output)  # this list depends on the page's last
                self._add_with_list(current, event, time, position, TRAINS)
            elif current.key:
                if event.type != "impression":
                    trains = not (practise and int(current.key[:2], 16) % _PRACTICE_ONE_IN)
                    self._add_without_list(current, event, time, TRAINS * trains)
                self._waiting.append((current, event, current.event_count, position, None, 0, False))
        self._state.tally.events_learned += learned

    def _add_with_list(
        self, current: OpenSession, event: Event, time: float, position: int, flags: int
    ) -> None:
        steps, constraints = self._steps, self._constraints
        # A device's slow clock must not bring back a rule that has ended.
        now = time if time > current.active_at else current.active_at
        plan = constraints.plan_for(current, event, now)
        if event.item_ids:
            moved = self._add_with_items(current, event, time, flags, plan.spec.reranks)
        else:
            moved = steps.add(current, event, time, flags)
        if plan.has_own_step or (event.item_ids and event.type == "request"):
            self._ask(current, event, time, plan.spec)
        specs, moved = steps.specs, moved and not current.bot
        specs[-1] = constraints.packed(current, event, now, plan)
        self._waiting.append((current, event, current.event_count, position, plan, len(specs) - 1, moved))

    def _add_without_list(self, current: OpenSession, event: Event, time: float, flags: int) -> None:
        if event.item_ids:
            reranks = self._constraints.plan_for(current, event, max(time, current.active_at)).spec.reranks
            self._add_with_items(current, event, time, flags, reranks)
        else:
            self._steps.add(current, event, time, flags)

    def _add_with_items(
        self, current: OpenSession, event: Event, time: float, flags: int, reranks: bool
    ) -> bool:
        """The items of a search, or of a request to re-rank, are a page of results and not the visitor's."""
        if not (event.type == "search" or (event.type == "request" and reranks)):
            return self._steps.add(current, event, time, flags)
        moved = self._steps.add(current, replace(event, item_ids=None), time, flags)
        current.results = tuple(dict.fromkeys(event.item_ids or ()))[:SHORTLIST]
        return moved

    def _ask(self, current: OpenSession, event: Event, time: float, spec: ListSpec) -> None:
        if spec.reranks:
            self._steps.ask(current, event, time, RESULTS, dict.fromkeys(event.item_ids or ()))
        elif spec.scenario == rulebook.CART or (event.type == "request" and event.item_ids):
            given = event.item_ids if event.type != "search" else None
            cart = [*(given or in_cart(current.profile)), *filter(None, [event.item_id])]
            self._steps.ask(current, event, time, CART if cart else HOME, cart)
        else:
            self._steps.ask(current, event, time, HOME, ())

    def _pause(self, current: OpenSession, event: Event, time: float, output: Output) -> None:
        """Sweeps fall on the same event whatever the batch size, and never on one that teaches nothing."""
        model, changes_hands = self._model, current.change & (SIGNS_IN | LEAVES)
        teaches = current.key and event.type not in ("request", "impression")
        sweep = time >= model.sweep_at and (teaches or model.items.crowded)
        hands_over = changes_hands and self._state.has_to_hand_over(current.key, current.change)
        if sweep or hands_over or self._planner.tables.crowded:
            self._flush(output)
        elif len(self._steps.events) >= _CHUNK:
            self._thread = self._thread or ThreadPoolExecutor(1, "models")
            self._advance(output)
        draft = self._state.recorder.draft
        if changes_hands:
            if draft:
                draft.note(ChangedHands(current.session_id, draft.at, current.user, current.change))
            self._state.change_hands(current.key, current.user, current.change)
            current.change &= JOINS
        if sweep:
            if draft:
                draft.note(Swept(draft.at, time))
            self._state.sweep(time)
        if sweep or self._planner.tables.crowded:
            self.forget_plans()

    def _flush(self, output: Output) -> None:
        """Afterwards no step or event waits."""
        self._advance(output)
        self._finish(output)
        self._constraints.pages.waiting.clear()

    def _advance(self, output: Output) -> None:
        """Starts the models on the steps that have gathered, and meanwhile records the chunk before."""
        answered, waiting, self._waiting = self._collect(), self._waiting, []
        if self._steps.events:
            specs = self._constraints.take(self._steps.specs)
            lists = start_models(self._state, self._planner, self._steps.take(), specs, self._thread)
            self._running = waiting, lists
        else:
            self._running = waiting, _no_lists
        self._record(*answered, output)

    def _finish(self, output: Output) -> None:
        """Leaves no thread, since hosts fork and change the models between calls."""
        if self._thread:
            self._thread.shutdown()
            self._thread = None
        self._record(*self._collect(), output)

    def _collect(self) -> tuple[Sequence[_Waiting], Array]:
        (waiting, lists), self._running = self._running, _NOTHING
        return waiting, lists()

    def _record(self, waiting: Sequence[_Waiting], lists: Array, output: Output) -> None:
        """Gives each event and its list to its session, and counts whether the list before it was a hit."""
        if not waiting:
            return
        owners, events, numbers, positions, plans, steps, moved = zip(*waiting, strict=True)
        answered = zip(compress(events, plans), filter(None, plans), strict=True)
        results = [event.item_ids if plan.spec.reranks else None for event, plan in answered]
        rule_ids, with_lists = list(self._planner.tables.rule_numbers), list(compress(steps, plans))
        entries = Entries(lists, with_lists, results, self._model, self._state.wording, rule_ids, self._rules)
        output.chunks.append(chunk := Chunk(owners, events, numbers, positions, plans, entries))
        judged = hits = 0
        for current, event, entry, moves in zip(owners, events, chunk.log_entries, moved, strict=True):
            if moves and (hit := current.last_list_holds(items_of(event)[-1])) is not None:
                judged += 1
                hits += hit
            current.append(entry)
        self._state.tally.lists_judged += judged
        self._state.tally.hits += hits
