"""An event's way through the engine, once it has its session: plan, step, run the models, record the list."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from nextclick.engine.constraints import Constraints
from nextclick.engine.entries import Entries
from nextclick.engine.output import Output
from nextclick.engine.plans import Plan
from nextclick.engine.sessions.experiments import experiments_during
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.sessions.tracker import LEAVES, SIGNS_IN, Admitted
from nextclick.engine.sources import Batch, Source
from nextclick.engine.state import State
from nextclick.engine.steps import StepBuffer
from nextclick.events.contract import Event, Recommendation, ShownList
from nextclick.events.rules import Experiment, Rule
from nextclick.rules import rulebook
from nextclick.rules.resolver import ListSpec
from nextclick_models import pipeline
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import CART, HOME, RESULTS, TRAINS
from nextclick_models.pipeline import StepBatch

_CHUNK = 512  # steps whose arrays stay in the processor's cache
_PRACTICE_ONE_IN = 8  # visitors

# A session, its event and the event's number in it; the step that gives its list, with the plan; and whether
# it moved to another item. An impression has no plan.
_Waiting = tuple[OpenSession, Event, int, int, Plan | None, bool]


class Pipeline:
    """For one set of rules. Steps gather, and go through the models a chunk at a time."""

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self._model, self._rules = state, state.model, rules
        self._steps, self._constraints = StepBuffer(state), Constraints(state, rules)
        self._planner, self.forget_plans = self._constraints.planner, self._constraints.forget_plans
        self._waiting: list[_Waiting] = []
        self._experiments = {key: rule for key, rule in sorted(rules.items()) if isinstance(rule, Experiment)}

    def answer(self, admitted: Iterable[Admitted], output: Output) -> Output:
        for current, event, time, position in self._events(admitted, output):
            if event.type == "impression":
                self._waiting.append((current, event, 0, 0, None, False))
                continue
            if event.page_id and self._constraints.pages.is_waiting(event):  # this list depends on that one
                self._flush(output)
            self._add_with_list(current, event, time, TRAINS)
            output.positions.append(position)
        return self._finish(output)

    def learn(
        self, admitted: Iterable[Admitted], output: Output, lists: Mapping[str, ShownList], practise: bool
    ) -> Output:
        for current, event, time, _ in self._events(admitted, output):
            if not current.key:
                continue
            if event.type != "impression":
                flags = 0 if practise and int(current.key[:2], 16) % _PRACTICE_ONE_IN else TRAINS
                if event.item_ids:
                    reranks = self._constraints.plan_for(current, event, time).spec.reranks
                    self._add_with_items(current, event, time, flags, reranks)
                else:
                    self._steps.add(current, event, time, flags)
            current.append(event, lists.get(current.name_of(current.event_count)) if lists else None)
        return self._finish(output)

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
            self._add_with_list(current, events[-1], times[-1], flags)
        self._flush(output)
        return output.recommendations

    def _events(
        self, admitted: Iterable[Admitted], output: Output
    ) -> Iterator[tuple[OpenSession, Event, float, int]]:
        """Closes the sessions that end between the events, and pauses before an event where that is due."""
        model, steps, planner, tally = self._model, self._steps, self._planner, self._state.tally
        for each in admitted:
            current, event, time, _ = each
            if event is None:
                steps.close(current, time)
                output.closed.append(current)
                continue
            tally.events_learned += event.consent
            if (
                len(steps.events) >= _CHUNK
                or time >= model.sweep_at
                or planner.tables.crowded
                or current.change
            ):
                self._pause(current, event, time, output)
            yield each  # type: ignore[misc]

    def _finish(self, output: Output) -> Output:
        self._flush(output)
        self._state.sessions.trim()
        for closed in output.closed if self._experiments else ():
            session = closed.unpack()
            session.experiments = (
                experiments_during(session.started_at, session.ended_at, self._experiments) or None
            )
        return output

    def _add_with_list(self, current: OpenSession, event: Event, time: float, flags: int) -> None:
        steps, constraints = self._steps, self._constraints
        plan = constraints.plan_for(current, event, time)
        if event.item_ids:
            moved = self._add_with_items(current, event, time, flags, plan.spec.reranks)
        else:
            moved = steps.add(current, event, time, flags)
        if plan.has_own_step or (event.item_ids and event.type == "request"):
            self._ask(current, event, time, plan.spec)
        specs = steps.specs
        specs[-1] = constraints.packed(current, event, time, plan)
        self._waiting.append((current, event, current.event_count, len(specs) - 1, plan, moved))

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
        hands_over = changes_hands and self._state.has_to_hand_over(current)
        if sweep or hands_over or self._planner.tables.crowded or len(self._steps.events) >= _CHUNK:
            self._flush(output)
        if changes_hands:
            self._state.change_hands(current)
        if sweep:
            self._state.sweep(time)
        if sweep or self._planner.tables.crowded:
            self.forget_plans()

    def _flush(self, output: Output) -> None:
        waiting, self._waiting, entries = self._waiting, [], None
        if self._steps.events:
            constraints = self._constraints
            lists = self._run_models(
                *self._steps.take(constraints.take(self._steps.specs), constraints.any_list())
            )
            if answered := [each for each in waiting if each[4]]:
                lists = lists if len(answered) == len(lists) else lists[[each[3] for each in answered]]
                rule_ids, events = list(self._planner.tables.rule_numbers), [each[1] for each in answered]
                entries = Entries(lists, events, self._model, self._state.reasons, rule_ids, self._rules)
                output.add(entries, events, [each[0] for each in answered])
        self._record(waiting, entries, output.lists)

    def _run_models(self, batch: Batch, steps: StepBatch) -> Array:
        """Learns from every step, and returns a row for each with the list that it asked for."""
        model, specs, strategies = self._model, batch.specs.rows, self._planner.strategies
        asking, chosen = specs["top"] > 0, specs["strategy"]
        wanting = {strategies[index]: asking & (chosen == index) for index in set(chosen[asking].tolist())}
        proposals: dict[str | type[Source], Array] = {}
        for kind, source in self._state.sources.items():
            if users := [wanted for strategy, wanted in wanting.items() if kind in strategy.sources]:
                proposals[kind] = source.run(batch, np.any(users, axis=0))
                proposals[kind]["reason"] += self._state.first_reasons[kind]
            elif source.learns:
                source.run(batch, np.zeros(len(specs), np.bool_))
        proposals.update(pipeline.run(model.signals, model.ranker, model.pool, steps, batch.specs).items())
        offers = []
        for strategy, wanted in wanting.items():
            parts = [proposals[source] for source in strategy.sources]
            offers.append((wanted, strategy.combine(batch, wanted, parts) if strategy.combine else parts[0]))
        return pipeline.arrange(batch.states, batch.specs, offers, proposals["popular"])

    def _record(self, waiting: list[_Waiting], entries: Entries | None, lists: list[ShownList]) -> None:
        """Gives each event and list to its session, and counts whether the list before was a hit."""
        ends, start, judged, hits = iter(entries.ends if entries else ()), 0, 0, 0
        for current, event, number, _, plan, moved in waiting:
            if plan is None or entries is None:
                current.append(event, None)
                continue
            spec, end = plan.spec, next(ends)
            item_ids, sources = entries.item_ids[start:end], entries.sources[start:end]
            shown = ShownList(current.name_of(number), event.event_id or "", spec.scenario, item_ids, sources)
            if plan.is_annotated:
                if any(rule_ids := entries.rule_ids[start:end]):
                    shown.rule_ids = {
                        item: rule for item, rule in zip(item_ids, rule_ids, strict=True) if rule
                    }
                shown.experiment, shown.variant, shown.notice = spec.experiment, spec.variant, spec.notice
            if (
                moved
                and not current.bot
                and (hit := current.last_list_holds(event.item_id or "")) is not None
            ):
                judged += 1
                hits += hit
            current.append(event, shown)
            lists.append(shown)
            start = end
        self._state.tally.lists_judged += judged
        self._state.tally.hits += hits
