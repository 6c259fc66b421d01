"""Events that went through the models together, with their lists: as log entries, as JSON or as objects."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise

import numpy as np

from nextclick.engine.entries import Entries
from nextclick.engine.plans import Plan
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.writer.log_entries import write_entries
from nextclick.engine.writer.recommendations import answer_parts, write_recommendations
from nextclick.engine.writer.splicing import json_lines, text, written
from nextclick.events.contract import Event, Recommendation, ShownList

_NO_PLAN = b"\n\n"


class Chunk:
    """`numbers` are the events' own in their sessions. An event without a plan has no list."""

    def __init__(
        self,
        owners: Sequence[OpenSession],
        events: Sequence[Event],
        numbers: Sequence[int],
        plans: Sequence[Plan | None],
        entries: Entries,
    ) -> None:
        self.owners, self.events, self.plans, self.entries = owners, events, plans, entries
        self.numbers = numbers
        lines, listed = json_lines(events), entries.listed
        stored = text(b"".join([plan.stored if plan else _NO_PLAN for plan in plans]))
        room = len(lines) + len(stored) + 2 * len(listed.item_ids)
        self.log_entries = written(write_entries, len(events), room, lines, stored, listed, entries.phrases)

    def json(self) -> list[bytes]:
        """Of each recommendation."""
        entries, log = self.entries, text(b"".join(self.log_entries))
        ids = [each.visitor_id for each in self.owners], [each.session_id for each in self.owners]
        lines = map(json_lines, (*ids, entries.scores.tolist(), entries.labels.tolist()))
        given = answer_parts(log, np.array(self.numbers, np.intp), *lines)
        room = 250 * len(entries.ends) + 200 * len(entries.item_ids)
        return written(write_recommendations, len(entries.ends), room, given, entries.listed, entries.phrases)

    def recommendations(self) -> list[Recommendation]:
        items = self.entries.items()
        return [
            Recommendation(
                list_id := owner.name_of(number),
                list_id if event.event_id is None else event.event_id,
                event.visitor_id,
                owner.session_id,
                event.timestamp,  # type: ignore[arg-type]  # an answered event has one
                plan.spec.scenario,
                items[start:end],
                plan.spec.experiment,
                plan.spec.variant,
                plan.spec.notice,
            )
            for (owner, event, number, plan), (start, end) in self._answered()
        ]

    def lists(self) -> list[ShownList]:
        entries, sources, found = self.entries, self.entries.sources(), []
        for (owner, event, number, plan), (start, end) in self._answered():
            list_id, item_ids, spec = owner.name_of(number), tuple(entries.item_ids[start:end]), plan.spec
            event_id = list_id if event.event_id is None else event.event_id
            shown = ShownList(list_id, event_id, spec.scenario, item_ids, tuple(sources[start:end]))
            if any(rule_ids := entries.rule_ids[start:end]):
                shown.rule_ids = {item: rule for item, rule in zip(item_ids, rule_ids, strict=True) if rule}
            shown.experiment, shown.variant, shown.notice = spec.experiment, spec.variant, spec.notice
            found.append(shown)
        return found

    def _answered(self) -> Iterator[tuple[tuple[OpenSession, Event, int, Plan], tuple[int, int]]]:
        """Each with the span of its list among the entries."""
        own = (compress(column, self.plans) for column in (self.owners, self.events, self.numbers))
        rows = zip(*own, filter(None, self.plans), strict=True)
        return zip(rows, pairwise([0, *self.entries.ends]), strict=True)
