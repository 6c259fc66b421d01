"""One pass over admitted events: learn from each, and answer those that are to be answered."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from nextclick.engine import batch
from nextclick.engine.model import Model
from nextclick.engine.output import Entries, Output
from nextclick.engine.plans import Plan, Planner
from nextclick.engine.sessions import KEPT_FIRST, MOST_STORED, TIMEOUT, Admitted, Open
from nextclick.engine.steps import NO_LIST, Steps
from nextclick.engine.visitors import Exclusions
from nextclick.events.contract import FUNNEL, Event, RecommendedItem, ShownList
from nextclick.events.rules import DEFAULT_SCENARIO, Rule
from nextclick_models.candidates import ASK
from nextclick_models.core import PRACTICE
from nextclick_models.visits import CONTINUES

_CHUNK = 512  # steps whose arrays stay in the processor's cache
_PRACTICE_ONE_IN = 8  # visitors

# The step, session, event, its number in the session, its plan, and whether it moved to another item.
_Waiting = tuple[int, Open, Event, int, Plan, bool]


def _practice_ask() -> bytes:
    ask = np.zeros((), ASK)
    ask["outputs"] = 1 << PRACTICE
    return ask.tobytes()


_PRACTICE = _practice_ask()


class Tally(Struct, array_like=True):
    events_learned: int = 0
    lists_judged: int = 0
    hits: int = 0


class Answers:
    def __init__(self, model: Model, rules: dict[str, Rule], exclusions: Exclusions, tally: Tally) -> None:
        self._model, self._rules, self._exclusions, self._tally = model, rules, exclusions, tally
        self._steps = Steps(model, exclusions)
        self.planner = Planner(model.settings, rules, model)
        self._waiting: list[_Waiting] = []

    def answer(self, admitted: Iterable[Admitted], output: Output) -> Output:
        model, steps, planner, waiting = self._model, self._steps, self.planner, self._waiting
        excluding, usual, learned = self._exclusions.by_visitor, planner.usual(), 0
        for current, event, time in admitted:
            if event is None:
                steps.close(current, time)
                output.sessions.append(current.session)
                continue
            learned += event.consent
            if event.type == "impression":
                continue
            if len(waiting) >= _CHUNK or time >= model.sweep_at or planner.crowded:
                self._pause(current, event, time, output)
                usual = planner.usual()
            if usual is None or event.scenario or event.options or event.item_ids or current.key in excluding:
                plan, moved = self._ask(current, event, time, 0)
            else:
                plan, moved = usual, steps.add(current, event, time, usual.ask)
            waiting.append((len(steps.events) - 1, current, event, current.session.event_count, plan, moved))
        self._tally.events_learned += learned
        self._flush(output)
        return output

    def preview(self, current: Open, events: Sequence[Event]) -> list[RecommendedItem]:
        output = Output()
        if self.planner.crowded:
            self.planner.forget_plans()
        for index, event in enumerate(events):
            time = event.timestamp.timestamp() if event.timestamp else 0
            if index < len(events) - 1:
                self._steps.add(current, event, time, NO_LIST, CONTINUES if index else 0)
            else:
                plan, _ = self._ask(current, event, time, CONTINUES if index else 0)
                self._waiting.append((len(self._steps.events) - 1, current, event, 0, plan, False))
        self._flush(output)
        return output.recommendations[0].items

    def _ask(self, current: Open, event: Event, time: float, flags: int) -> tuple[Plan, bool]:
        """Adds the event's steps under its own plan, and says whether it moved to another item."""
        steps, planner, excluding = self._steps, self.planner, self._exclusions.by_visitor
        # A device's slow clock must not bring back a rule that has ended.
        now = max(time, current.deadline - TIMEOUT + 1e-6) if self._rules or excluding else time
        plan = planner.choose(current, event, now)
        if plan.strategy.reranks and event.type == "request":  # its items are the candidates, not the context
            moved = steps.add(current, replace(event, item_ids=None), time, plan.ask, flags)
            steps.events[-1], given = event, None
        else:
            moved = steps.add(current, event, time, plan.ask, flags)
            given = event.item_ids
        if plan.has_claims or plan.skips_cart or given or current.key in excluding:
            barred = self._exclusions.of(current.key, now)
            if given and (event.type in FUNNEL or event.type in ("request", "dismiss")):
                barred += given
            if plan.skips_cart:
                interest = current.session.profile.items
                barred += [item_id for item_id, step in interest.items() if step >= FUNNEL["add_to_cart"]]
            steps.constrain(barred, plan.claims(current, now) if plan.has_claims else ())
        return plan, moved

    def learn(
        self, admitted: Iterable[Admitted], output: Output, lists: Mapping[str, ShownList], practise: bool
    ) -> Output:
        model, steps, learned = self._model, self._steps, 0
        for current, event, time in admitted:
            if event is None:
                steps.close(current, time)
                output.sessions.append(current.session)
                continue
            learned += event.consent
            if event.type == "impression" or not current.key:
                continue
            if len(steps.events) >= _CHUNK or time >= model.sweep_at:
                self._pause(current, event, time, output)
            steps.add(
                current,
                event,
                time,
                _PRACTICE if practise and current.slot % _PRACTICE_ONE_IN == 0 else NO_LIST,
            )
            if lists:
                session = current.session
                shown = lists.get(f"{session.session_id}-{session.event_count}")
                if shown:
                    session.lists.append(shown)
                    if session.event_count > MOST_STORED:
                        _trim(session.lists)
        self._tally.events_learned += learned
        self._flush(output)
        return output

    def _pause(self, current: Open, event: Event, time: float, output: Output) -> None:
        """Sweeps fall on the same event whatever the batch size, and never on one that teaches nothing."""
        model = self._model
        sweep = time >= model.sweep_at and ((current.key and event.type != "request") or model.items.crowded)
        if sweep or self.planner.crowded or len(self._steps.events) >= _CHUNK:
            self._flush(output)
        if sweep:
            model.sweep(time)
        if sweep or self.planner.crowded:
            self.planner.forget_plans()

    def _flush(self, output: Output) -> None:
        if not self._steps.events:
            return
        rule_ids, waiting = self._steps.rule_ids, self._waiting[:]
        self._waiting.clear()
        lists = batch.run(self._model, self._steps.take(), self.planner.strategies if waiting else ())
        if waiting:
            if len(waiting) < len(lists):
                lists = lists[[entry[0] for entry in waiting]]
            self._record(waiting, Entries(lists, self._model, rule_ids, self._rules), output)

    def _record(self, waiting: list[_Waiting], entries: Entries, output: Output) -> None:
        """Gives each list to its session and to the output, and judges the list before it."""
        item_ids, sources, lists = entries.item_ids, entries.sources, output.lists
        start = judged = hits = 0
        for (_, current, event, number, plan, moved), end in zip(waiting, entries.ends, strict=True):
            session = current.session
            kept = session.lists
            shown = ShownList(
                f"{session.session_id}-{number}",
                event.event_id or "",
                event.scenario or DEFAULT_SCENARIO,
                item_ids[start:end],
                sources[start:end],
            )
            if plan.has_claims or plan.experiment or plan.notice:
                placed = zip(shown.item_ids, entries.rule_ids[start:end], strict=True)
                shown.rule_ids = {item_id: rule_id for item_id, rule_id in placed if rule_id} or None
                shown.experiment, shown.variant, shown.notice = plan.experiment, plan.variant, plan.notice
            start = end
            if moved and kept and not session.bot:
                judged += 1
                hits += event.item_id in kept[-1].item_ids
            kept.append(shown)
            if number > MOST_STORED:
                _trim(kept)
            lists.append(shown)
        self._tally.lists_judged += judged
        self._tally.hits += hits
        output.entries.append(entries)
        output.answered += [entry[2] for entry in waiting]
        output.owners += [entry[1] for entry in waiting]


def _trim(lists: list[ShownList]) -> None:
    if len(lists) > MOST_STORED:
        del lists[KEPT_FIRST]
