"""Events that went through the models together, with their lists: as log entries, as JSON or as objects."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from nextclick.engine.entries import Entries
from nextclick.engine.plans import Plan
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.writer.log_entries import write_entries
from nextclick.engine.writer.log_format import field_starts
from nextclick.engine.writer.recommendations import AnswerParts, write_recommendations
from nextclick.engine.writer.splicing import json_lines, text, written
from nextclick.events.contract import Event, Recommendation, ShownList
from nextclick.rules.resolver import ListSpec

_NO_PLAN = b"\n\n"


class Chunk:
    """`numbers` are the events' own in their sessions, and `positions` in the input.

    An event without a plan has no list.
    """

    def __init__(
        self,
        owners: Sequence[OpenSession],
        events: Sequence[Event],
        numbers: Sequence[int],
        positions: Sequence[int],
        plans: Sequence[Plan | None],
        entries: Entries,
    ) -> None:
        self.owners, self.events, self.plans, self.entries = owners, events, plans, entries
        self.numbers, self.positions = numbers, positions
        lines, listed = json_lines(events), entries.listed
        stored = text(b"".join([plan.stored if plan else _NO_PLAN for plan in plans]))
        room = len(lines) + len(stored) + 2 * len(listed.item_ids) + 16
        self.log_entries = written(write_entries, room, len(events), lines, stored, listed, entries.phrases)

    def json(self) -> list[bytes]:
        """Of each recommendation."""
        entries, log = self.entries, text(b"".join(self.log_entries))
        ids = [each.visitor_id for each in self.owners], [each.session_id for each in self.owners]
        lines = map(json_lines, (*ids, entries.labels.tolist()))
        given = AnswerParts(log, np.array(self.numbers, np.intp), *lines)
        room = 250 * len(entries.ends) + 200 * len(entries.item_ids)
        return written(write_recommendations, room, given, entries.listed, entries.phrases, field_starts())

    def ids(self) -> tuple[list[str], list[str]]:
        """Of each list, and of the event that it answers."""
        plans = self.plans
        list_ids = list(map(OpenSession.name_of, compress(self.owners, plans), compress(self.numbers, plans)))
        pairs = zip(compress(self.events, plans), list_ids, strict=True)
        return list_ids, [list_id if event.event_id is None else event.event_id for event, list_id in pairs]

    def recommendations(self) -> list[Recommendation]:
        items, plans = self.entries.items(), self.plans
        answers = zip(
            self._answers(), compress(self.owners, plans), compress(self.events, plans), strict=True
        )
        return [
            Recommendation(
                list_id,
                event_id,
                owner.visitor_id,
                owner.session_id,
                event.timestamp,  # type: ignore[arg-type]  # an answered event has one
                spec.scenario,
                items[start:end],
                spec.experiment,
                spec.variant,
                spec.notice,
            )
            for (list_id, event_id, spec, (start, end)), owner, event in answers
        ]

    def lists(self) -> list[ShownList]:
        entries, sources, found = self.entries, self.entries.sources(), []
        for list_id, event_id, spec, (start, end) in self._answers():
            item_ids = tuple(entries.item_ids[start:end])
            shown = ShownList(list_id, event_id, spec.scenario, item_ids, tuple(sources[start:end]))
            if any(rule_ids := entries.rule_ids[start:end]):
                shown.rule_ids = {item: rule for item, rule in zip(item_ids, rule_ids, strict=True) if rule}
            shown.experiment, shown.variant, shown.notice = spec.experiment, spec.variant, spec.notice
            found.append(shown)
        return found

    def _answers(self) -> Iterator[tuple[str, str, ListSpec, tuple[int, int]]]:
        """Each with the span of its list among the entries."""
        specs = [plan.spec for plan in self.plans if plan]
        return zip(*self.ids(), specs, pairwise([0, *self.entries.ends]), strict=True)
