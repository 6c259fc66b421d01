"""The rows that the facts of new sessions add to the SQL totals."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

import msgspec
from msgspec.structs import asdict

from nextclick.analytics.facts import Facts, ItemCounts, Key, Kind, Placement, Traffic, day_of
from nextclick.stores.database import Row
from nextclick.stores.tables import key_text

Visits = list[tuple[str, Facts]]  # each session's facts, after its visitor's hash


def rollup_rows(visits: Visits, now: datetime) -> dict[str, list[Row]]:
    """What to add to each table, by its name."""
    traffic: defaultdict[datetime, Traffic] = defaultdict(Traffic)
    given: defaultdict[tuple[datetime, Placement], ItemCounts] = defaultdict(ItemCounts)
    for _, facts in visits:
        traffic[facts.hour].add(facts.traffic)
        for placement, result in facts.results.items():
            given[facts.hour, placement].add(result)
    # Keys that differ may be equal once made fit for SQL, and one statement may change a row only once.
    hourly: defaultdict[tuple[datetime, Placement], ItemCounts] = defaultdict(ItemCounts)
    daily: defaultdict[tuple[datetime, Placement], ItemCounts] = defaultdict(ItemCounts)
    for (hour, placement), result in given.items():
        scenario, source, rule_id, experiment, variant = map(key_text, placement[:-1])
        fit = Placement(scenario, source, rule_id, experiment, variant, placement.was_seen)
        hourly[hour, fit].add(result)
        daily[day_of(hour), fit].add(result)
    return {
        "item_keywords": keyword_rows(visits, now),
        "tallies": tally_rows_of(visits, now),
        "results": _result_rows("hour", hourly, now),
        "daily_results": _result_rows("day", daily, now),
        "traffic": [{"hour": hour, **asdict(counts), "stored_at": now} for hour, counts in traffic.items()],
    }


def keyword_rows(visits: Visits, now: datetime) -> list[Row]:
    visitors: defaultdict[Key, list[str]] = defaultdict(list)
    for visitor, facts in visits:
        for keyword in facts.keywords:
            visitors[tuple(map(key_text, keyword))].append(visitor)
    return [
        {
            "parameter": parameter,
            "value": value,
            "item_id": item,
            "count": len(who),
            "only_visitor": who[0] if len(set(who)) == 1 else "",
            "stored_at": now,
        }
        for (parameter, value, item), who in visitors.items()
    ]


def tally_rows_of(visits: Visits, now: datetime) -> list[Row]:
    given = Counter((facts.hour, tally) for _, facts in visits for tally in facts.tallies)
    tallies: Counter[tuple[Kind, datetime, Key]] = Counter()
    for (hour, (kind, key)), count in given.items():
        tallies[kind, day_of(hour), tuple(map(key_text, key))] += count
    return tally_rows(tallies, now)


def tally_rows(tallies: Mapping[tuple[Kind, datetime, Key], int], now: datetime) -> list[Row]:
    return [
        {"kind": kind, "day": day, "key": msgspec.json.encode(key).decode(), "count": count, "stored_at": now}
        for (kind, day, key), count in tallies.items()
    ]


def _result_rows(
    period: str, results: Mapping[tuple[datetime, Placement], ItemCounts], now: datetime
) -> list[Row]:
    return [
        {period: start, **placement._asdict(), **asdict(result), "stored_at": now}
        for (start, placement), result in results.items()
    ]
