"""Adds the facts of new sessions to the SQL totals."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection

from nextclick.analytics.facts import Activity, Facts, ItemCounts, Key, Kind, Placement
from nextclick.analytics.summary import Summary, VariantSums
from nextclick.stores import tables
from nextclick.stores.database import Row, insert
from nextclick.stores.tables import key_text


def add_facts(connection: Connection, visits: list[tuple[str, Facts]], now: datetime) -> None:
    """`visits` pairs each session's facts with its visitor's hash."""
    hours: defaultdict[datetime, Summary] = defaultdict(Summary)
    for _, facts in visits:
        hours[facts.hour].add(facts)

    # Keys that differ may be equal once made fit for SQL, and one statement may change a row only once.
    results: defaultdict[tuple[datetime, Placement], ItemCounts] = defaultdict(ItemCounts)
    daily: defaultdict[tuple[datetime, Placement], ItemCounts] = defaultdict(ItemCounts)
    tallies: Counter[tuple[Kind, datetime, Key]] = Counter()
    keywords: Counter[Key] = Counter()
    for hour, summary in hours.items():
        day = day_of(hour)
        for placement, result in summary.results.items():
            scenario, source, rule_id, experiment, variant = map(key_text, placement[:-1])
            fit = Placement(scenario, source, rule_id, experiment, variant, placement.was_seen)
            results[hour, fit].add(result)
            daily[day, fit].add(result)
        for kind, counts in summary.tallies.items():
            for key, count in counts.items():
                tallies[kind, day, tuple(map(key_text, key))] += count
        for keyword, count in summary.keywords.items():
            keywords[tuple(map(key_text, keyword))] += count

    # From the first of these statements to the commit other agents may wait for us, so the rows come first.
    rows: dict[str, list[Row]] = {
        "item_keywords": [
            {"parameter": parameter, "value": value, "item_id": item, "count": count, "stored_at": now}
            for (parameter, value, item), count in keywords.items()
        ],
        "tallies": tally_rows(tallies, now),
        "results": _result_rows("hour", results, now),
        "daily_results": _result_rows("day", daily, now),
        "traffic": [
            {"hour": hour, **asdict(summary.traffic[hour]), "stored_at": now}
            for hour, summary in hours.items()
        ],
    }
    _add_activity(connection, visits, now)
    for name, additions in rows.items():
        insert(connection, tables.metadata.tables[name], additions, "add")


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


def day_of(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _add_activity(connection: Connection, visits: list[tuple[str, Facts]], now: datetime) -> None:
    added: defaultdict[Key, Activity] = defaultdict(Activity)
    sessions: Counter[Key] = Counter()
    for visitor, facts in visits:
        for (experiment, variant), activity in facts.activity.items():
            key: Key = (visitor, key_text(experiment), key_text(variant))
            added[key].add(activity)
            sessions[key] += 1

    table = tables.experiment_visitors
    names = table.primary_key.columns.keys()
    rows = [
        {
            **dict(zip(names, key, strict=True)),
            "sessions": sessions[key],
            **asdict(activity),
            "stored_at": now,
        }
        for key, activity in added.items()
    ]
    # A sum of squares needs each visitor's total before and after, and the statement returns the latter.
    variants: defaultdict[Key, VariantSums] = defaultdict(VariantSums)
    for row in insert(connection, table, rows, "add", returning=list(table.c)):
        key = (row.visitor_hash, row.experiment, row.variant)
        after = Activity(*(getattr(row, name) for name in Activity.__struct_fields__))
        before = Activity(*(getattr(after, name) - amount for name, amount in asdict(added[key]).items()))
        variants[key[1:]].count(before if row.sessions > sessions[key] else None, after)
    totals = [
        {"experiment": experiment, "variant": variant, **asdict(sums), "stored_at": now}
        for (experiment, variant), sums in variants.items()
    ]
    insert(connection, tables.experiments, totals, "add")
