"""An event's way through the engine, once it has its session: plan, step, run the models, record the list."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from nextclick.engine.constraints import Constraints
from nextclick.engine.output import Entries, Output
from nextclick.engine.pages import ON_A_PAGE
from nextclick.engine.plans import Plan
from nextclick.engine.sessions.experiments import experiments_during
from nextclick.engine.sessions.profiles import in_cart
from nextclick.engine.sessions.tracker import LEAVES, SIGNS_IN, Admitted, OpenSession
from nextclick.engine.sources import Batch, Source
from nextclick.engine.state import State
from nextclick.engine.steps import NO_LIST, StepBuffer
from nextclick.events.contract import Event, Recommendation, ShownList
from nextclick.events.rules import Experiment, Rule
from nextclick.rules import rulebook
from nextclick_models import pipeline
from nextclick_models.base.candidates import SHORTLIST
from nextclick_models.base.compiled import Array
from nextclick_models.base.steps import CART, HOME, RESULTS, TRAINS
from nextclick_models.pipeline import StepBatch

_CHUNK = 512  # steps whose arrays stay in the processor's cache
_PRACTICE_ONE_IN = 8  # visitors

# The step, session, event, its number in the session, its plan, and whether it moved to another item.
_Waiting = tuple[int, OpenSession, Event, int, Plan, bool]


class Pipeline:
    """For one set of rules. Steps gather, and go through the models a chunk at a time."""

    def __init__(self, state: State, rules: dict[str, Rule]) -> None:
        self._state, self._model, self._rules = state, state.model, rules
        self._steps, self._constraints = StepBuffer(state), Constraints(state, rules)
        self._planner, self.forget_plans = self._constraints.planner, self._constraints.forget_plans
        self._waiting: list[_Waiting] = []
        self._experiments = {key: rule for key, rule in sorted(rules.items()) if isinstance(rule, Experiment)}

    def answer(self, admitted: Iterable[Admitted], output: Output) -> Output:
        model, steps, planner, waiting = self._model, self._steps, self._planner, self._waiting
        excluding, usual, learned = self._state.exclusions.by_visitor, self._constraints.usual_plan(), 0
        for current, event, time, position in admitted:
            if event is None:
                steps.close(current, time)
                output.sessions.append(current.session)
                continue
            learned += event.consent
            if len(steps.events) >= _CHUNK or time >= model.sweep_at or planner.crowded or current.change:
                self._pause(current, event, time, output)
                usual = self._constraints.usual_plan()
            if event.type == "impression":
                continue
            is_special = event.scenario or event.options or event.item_ids or event.page_id
            if (
                usual is None
                or is_special
                or event.type in ON_A_PAGE
                or (current.user or current.key) in excluding
            ):
                if self._constraints.pages.is_waiting(event):  # this list depends on that one
                    self._flush(output)
                plan, moved = self._add_planned(current, event, time, TRAINS)
            else:
                plan, moved = usual, steps.add(current, event, time, usual.packed, TRAINS)
            waiting.append((len(steps.events) - 1, current, event, current.session.event_count, plan, moved))
            output.positions.append(position)
        return self._finish(output, learned)

    def learn(
        self, admitted: Iterable[Admitted], output: Output, lists: Mapping[str, ShownList], practise: bool
    ) -> Output:
        model, steps, learned = self._model, self._steps, 0
        for current, event, time, _ in admitted:
            if event is None:
                steps.close(current, time)
                output.sessions.append(current.session)
                continue
            learned += event.consent
            if (
                len(steps.events) >= _CHUNK
                or time >= model.sweep_at
                or self._planner.crowded
                or current.change
            ):
                self._pause(current, event, time, output)
            if event.type == "impression" or not current.key:
                continue
            flags = 0 if practise and int(current.key[:2], 16) % _PRACTICE_ONE_IN else TRAINS
            if event.item_ids and event.type in ("request", "search"):
                self._add_steps(current, event, time, flags, self._constraints.plan_for(current, event, time))
            else:
                steps.add(current, event, time, NO_LIST, flags)
            session = current.session
            if lists and (shown := lists.get(f"{session.session_id}-{session.event_count}")):
                session.lists.append(shown)
        return self._finish(output, learned)

    def preview(self, visits: Iterable[tuple[OpenSession, Sequence[Event]]]) -> list[Recommendation]:
        """The list after each visit's last event. The sessions are stand-ins, and nothing is kept."""
        output, steps = Output(), self._steps
        for current, events in visits:
            if len(steps.events) >= _CHUNK or self._planner.crowded:
                self._flush(output)
            if self._planner.crowded:
                self.forget_plans()
            times = [event.timestamp.timestamp() if event.timestamp else 0 for event in events]
            flags = steps.look_up(current, times[0])
            for event, time in zip(events[:-1], times, strict=False):
                steps.add(current, event, time, NO_LIST, flags)
            plan, _ = self._add_planned(current, events[-1], times[-1], flags)
            self._waiting.append((len(steps.events) - 1, current, events[-1], 0, plan, False))
        self._flush(output)
        return output.recommendations

    def _finish(self, output: Output, learned: int) -> Output:
        self._state.tally.events_learned += learned
        self._flush(output)
        self._state.sessions.trim()
        for session in output.sessions if self._experiments else ():
            session.experiments = (
                experiments_during(session.started_at, session.ended_at, self._experiments) or None
            )
        return output

    def _add_planned(self, current: OpenSession, event: Event, time: float, flags: int) -> tuple[Plan, bool]:
        """Adds the event's steps under its own plan, and says whether it moved to another item."""
        steps, plan = self._steps, self._constraints.plan_for(current, event, time)
        moved, spec = self._add_steps(current, event, time, flags, plan), plan.spec
        if spec.reranks:
            steps.ask(current, event, time, RESULTS, event.item_ids or ())
        elif spec.scenario == rulebook.CART or (event.type == "request" and event.item_ids):
            given = event.item_ids if event.type != "search" else None
            cart = [*(given or in_cart(current.session.profile)), *filter(None, [event.item_id])]
            steps.ask(current, event, time, CART if cart else HOME, cart)
        elif spec.scenario == rulebook.HOME:
            steps.ask(current, event, time, HOME, ())
        steps.specs[-1] = self._constraints.packed(current, event, time, plan)
        return plan, moved

    def _add_steps(self, current: OpenSession, event: Event, time: float, flags: int, plan: Plan) -> bool:
        """The items of a search, or of a request to re-rank, are a page of results and not the visitor's."""
        results = (
            event.item_ids
            if event.type == "search" or (event.type == "request" and plan.spec.reranks)
            else None
        )
        moved = self._steps.add(
            current, replace(event, item_ids=None) if results else event, time, NO_LIST, flags
        )
        if results:
            current.results = tuple(dict.fromkeys(results))[:SHORTLIST]
            for item_id in results if plan.spec.reranks else ():
                self._model.item_number(item_id)
        return moved

    def _pause(self, current: OpenSession, event: Event, time: float, output: Output) -> None:
        """Sweeps fall on the same event whatever the batch size, and never on one that teaches nothing."""
        model, changes_hands = self._model, current.change & (SIGNS_IN | LEAVES)
        teaches = current.key and event.type not in ("request", "impression")
        sweep = time >= model.sweep_at and (teaches or model.items.crowded)
        hands_over = changes_hands and self._state.has_to_hand_over(current)
        if sweep or hands_over or self._planner.crowded or len(self._steps.events) >= _CHUNK:
            self._flush(output)
        if changes_hands:
            self._state.change_hands(current)
        if sweep:
            self._state.sweep(time)
        if sweep or self._planner.crowded:
            self.forget_plans()

    def _flush(self, output: Output) -> None:
        if not self._steps.events:
            return
        rule_ids, waiting = self._constraints.rule_ids, self._waiting[:]
        self._waiting.clear()
        lists = self._run_models(
            *self._steps.take(self._constraints.take(self._steps.specs), self._constraints.any_list())
        )
        if waiting:
            if len(waiting) < len(lists):
                lists = lists[[entry[0] for entry in waiting]]
            entries = Entries(lists, self._model, self._state.reasons, rule_ids, self._rules)
            self._record(waiting, entries, output)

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

    def _record(self, waiting: list[_Waiting], entries: Entries, output: Output) -> None:
        """Gives each list to its session and to the output, and counts whether the one before was a hit."""
        item_ids, sources, lists = entries.item_ids, entries.sources, output.lists
        start = judged = hits = 0
        for (_, current, event, number, plan, moved), end in zip(waiting, entries.ends, strict=True):
            session, spec = current.session, plan.spec
            kept, list_id = session.lists, f"{session.session_id}-{number}"
            shown = ShownList(
                list_id, event.event_id or "", spec.scenario, item_ids[start:end], sources[start:end]
            )
            if plan.is_annotated:
                placed = zip(shown.item_ids, entries.rule_ids[start:end], strict=True)
                shown.rule_ids = {item_id: rule_id for item_id, rule_id in placed if rule_id} or None
                shown.experiment, shown.variant, shown.notice = spec.experiment, spec.variant, spec.notice
            start = end
            if moved and kept and not session.bot:
                judged += 1
                hits += event.item_id in kept[-1].item_ids
            kept.append(shown)
            lists.append(shown)
        self._state.tally.lists_judged += judged
        self._state.tally.hits += hits
        output.entries.append(entries)
        output.answered += [entry[2] for entry in waiting]
        output.owners += [entry[1] for entry in waiting]
