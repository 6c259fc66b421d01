"""The statistics of many sessions, whether read from SQL, gathered in memory, or both.

summary = reader.summary(since=yesterday)       # or Summary()
for session in engine.open_sessions():
    summary.add(analyse(session))
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nsmallest
from typing import TypeVar

from nextclick.analytics.facts import Facts, ItemCounts, Key, Kind, Placement, Traffic

K = TypeVar("K", bound=Key)


@dataclass
class Summary:
    """`traffic` is by hour, in UTC. `keywords` is by (parameter, value, item_id)."""

    traffic: defaultdict[datetime, Traffic] = field(default_factory=lambda: defaultdict(Traffic))
    results: defaultdict[Placement, ItemCounts] = field(default_factory=lambda: defaultdict(ItemCounts))
    tallies: defaultdict[Kind, Counter[Key]] = field(default_factory=lambda: defaultdict(Counter))
    keywords: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def add(self, facts: Facts) -> None:
        self.traffic[facts.hour].add(facts.traffic)
        for placement, result in facts.results.items():
            self.results[placement].add(result)
        for kind, key in facts.tallies:
            self.tallies[kind][key] += 1
        if facts.keywords:
            self.keywords.update(facts.keywords)

    def trim(self, keep: int = 50_000) -> None:
        """Forgets rare keys. Call it now and then to summarise any amount of traffic in bounded memory."""
        for counts in self.tallies.values():
            _trim(counts, keep)
        _trim(self.keywords, keep)

    def total(self) -> Traffic:
        total = Traffic()
        for traffic in self.traffic.values():
            total.add(traffic)
        return total

    def top(self, kind: Kind, count: int = 10) -> list[tuple[Key, int]]:
        return _commonest(self.tallies[kind], count)

    def results_by(self, *names: str, seen_only: bool = False) -> dict[Key, ItemCounts]:
        """Grouped by fields of `Placement`, the most shown first."""
        groups: defaultdict[Key, ItemCounts] = defaultdict(ItemCounts)
        for placement, result in self.results.items():
            if placement.was_seen or not seen_only:
                groups[tuple(getattr(placement, name) for name in names)].add(result)
        return dict(sorted(groups.items(), key=lambda group: (-group[1].shown, group[0])))


def _commonest(counts: Counter[K], count: int) -> list[tuple[K, int]]:
    return nsmallest(count, counts.items(), key=lambda entry: (-entry[1], entry[0]))


def _trim(counts: Counter[K], keep: int) -> None:
    if len(counts) > 2 * keep:
        for key, _ in counts.most_common()[keep:]:
            del counts[key]
