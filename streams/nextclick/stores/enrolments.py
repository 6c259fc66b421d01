"""Counts sessions into experiments, going on from what SQL holds of their visitors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, select

from nextclick.analytics.definitions import counts, totals_of
from nextclick.analytics.enrolment import Enrolment, Enrolments, Participation
from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.events.contract import Session
from nextclick.stores import tables
from nextclick.stores.database import Row, insert, rows_with
from nextclick.stores.retention import sessions_of
from nextclick.stores.tables import key_text

_visitors = tables.experiment_visitors.c
_WHO = ("visitor_hash", "experiment", "variant", "user_hash", "exposed_at", "sessions")


def fit_for_sql(session: Participation) -> Participation:
    """With the names of experiments and variants as the tables hold them."""
    exposures = [
        msgspec.structs.replace(each, experiment=key_text(each.experiment), variant=key_text(each.variant))
        for each in session.exposures
    ]
    ends = {key_text(name): end for name, end in session.ends.items()}
    clicks = {key_text(name): count for name, count in session.clicks.items()}
    return msgspec.structs.replace(session, ends=ends, exposures=exposures, clicks=clicks)


def count_in(connection: Connection, sessions: list[Participation]) -> Enrolments:
    """What the sessions would change. It writes nothing, so it serves for open sessions too."""
    people = {each.device for each in sessions} | {each.user for each in sessions if each.user}
    query = select(*(_visitors[name] for name in (*_WHO, *Activity.__struct_fields__)))
    rows = {
        *rows_with(connection, query, _visitors.visitor_hash, people),
        *rows_with(connection, query, _visitors.user_hash, {each.user for each in sessions if each.user}),
    }
    enrolments = Enrolments(Enrolment(*row[: len(_WHO)], Activity(*row[len(_WHO) :])) for row in rows)  # type: ignore[call-arg]
    enrolments.add([fit_for_sql(each) for each in sessions])
    for session in _stored_since(connection, enrolments.newly_exposed(), {s.session_id for s in sessions}):
        enrolments.add_again(fit_for_sql(Participation.of(session, totals_of(session))))
    return enrolments


def save(connection: Connection, enrolments: Enrolments, now: datetime) -> None:
    changed = enrolments.changed.values()
    moved = [
        {"who": each.visitor_hash, "where": each.experiment, "old": variant}
        for each, variant in changed
        if variant not in (None, each.variant)
    ]
    if moved:
        old = (_visitors.experiment == bindparam("where")) & (_visitors.variant == bindparam("old"))
        connection.execute(
            delete(tables.experiment_visitors).where(_visitors.visitor_hash == bindparam("who"), old), moved
        )
    rows = [
        {**{name: getattr(each, name) for name in _WHO}, **asdict(each.activity), "stored_at": now}
        for each, _ in changed
    ]
    insert(connection, tables.experiment_visitors, rows, "replace")
    for name, additions in sum_rows(enrolments.sums, now).items():
        insert(connection, tables.metadata.tables[name], additions, "add")


def sum_rows(experiments: Mapping[str, ExperimentSums], now: datetime) -> dict[str, list[Row]]:
    """By the name of their table."""
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for experiment, sums in experiments.items():
        common = {"experiment": experiment, "stored_at": now}
        for variant, total in sums.totals().items():
            rows["experiments"].append({**common, "variant": variant, **asdict(total)})
        for (variant, day), change in sums.days.items():
            rows["experiment_days"].append({**common, "variant": variant, "day": day, **asdict(change)})
        for (variant, day, size), part in sums.sizes.items():
            rows["experiment_revenue"].append(
                {**common, "variant": variant, "day": day, "size": size, **asdict(part)}
            )
    return rows


def _stored_since(connection: Connection, exposed: list[Enrolment], skipped: set[str]) -> Iterator[Session]:
    """These people's sessions that ended after their exposure, and yet were stored before it."""
    since = {
        key: each.exposed_at
        for each in sorted(exposed, key=lambda each: each.exposed_at or 0, reverse=True)
        for key in (each.visitor_hash, each.user_hash)
        if key and each.exposed_at
    }
    sessions, users = tables.sessions.c, {each.user_hash for each in exposed if each.user_hash}
    found = sessions_of(connection, since, users, sessions.ended_at)
    late = {session_id for key, session_id, ended_at in found if ended_at >= since[key]}
    late -= set(map(key_text, skipped))
    for row in rows_with(connection, select(sessions.document), sessions.session_id, late):
        if counts(session := msgspec.json.decode(row.document, type=Session)):
            yield session
