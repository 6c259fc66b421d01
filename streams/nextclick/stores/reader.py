"""Reads the SQL store. Statistics come from the rollups alone, however many sessions there are."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import msgspec
from sqlalchemy import Column, ColumnElement, Select, case, cast, func, select, true

from nextclick.analytics.experiment_sums import ExperimentSums, SizeSums, VariantSums, capped_size
from nextclick.analytics.facts import ItemCounts, Key, Kind, Placement, Traffic, day_of
from nextclick.analytics.summary import Summary
from nextclick.events.contract import Reject, Session, visitor_hash
from nextclick.stores import tables
from nextclick.stores.database import Database
from nextclick.stores.rejects import LoggedReject, latest_of_each_reason
from nextclick.stores.tables import key_text

EVER = datetime.min.replace(tzinfo=UTC)
FOR_EVER = datetime.max.replace(tzinfo=UTC)
_QUERIES_AT_ONCE = 3


class SqlReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def summary(
        self,
        since: datetime = EVER,
        until: datetime = FOR_EVER,
        *,
        traffic: bool = True,
        results: bool = True,
        kinds: Iterable[Kind] = get_args(Kind),
        top: int = 100,
    ) -> Summary:
        """Covers the hours that begin from `since` and before `until`; for tallies, the days that hold them.

        Holds the `top` keys of each of `kinds`, and no keywords. Ask only for what a page shows.
        """
        summary = Summary()
        # Each ranking groups tens of thousands of rows, which both databases do without the interpreter.
        with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            rankings = {kind: pool.submit(self._tallies, kind, since, until, top) for kind in kinds}
            summary.traffic.update(self._traffic(since, until) if traffic else {})
            for part in _parts(since, until) if results else ():
                for placement, result in self._results(*part).items():
                    summary.results[placement].add(result)
        for kind, ranking in rankings.items():
            summary.tallies[kind].update(ranking.result())
        return summary

    def period(self) -> tuple[datetime, datetime] | None:
        """The first and the last hour that has traffic."""
        first, last = self._rows(select(func.min(tables.traffic.c.hour), func.max(tables.traffic.c.hour)))[0]
        return (first, last) if first else None

    def top_keywords(self, count: int = 100, item_id: str | None = None) -> list[tuple[str, str, str, int]]:
        """(parameter, value, item_id, sessions), the commonest first."""
        columns = tables.item_keywords.c
        key = (columns.parameter, columns.value, columns.item_id)
        query = select(*key, columns["count"]).order_by(columns["count"].desc(), *key).limit(count)
        if item_id is not None:
            query = query.where(columns.item_id == key_text(item_id))
        return [tuple(row) for row in self._rows(query)]

    def experiments(self) -> dict[str, dict[str, VariantSums]]:
        """By experiment, then by variant."""
        found: dict[str, dict[str, VariantSums]] = {}
        for row in self._rows(select(tables.experiments).order_by(*tables.experiments.primary_key)):
            sums = VariantSums(*(getattr(row, name) for name in VariantSums.__struct_fields__))
            found.setdefault(row.experiment, {})[row.variant] = sums
        return found

    def experiment_sums(self, experiment: str, to_come: ExperimentSums | None = None) -> ExperimentSums:
        """Sizes below the cap come as the cap's, in far fewer rows. Buyers `to_come` count for the cap."""
        sums, days, sizes = ExperimentSums(), tables.experiment_days.c, tables.experiment_revenue.c
        query = select(days.variant, days.day, *(days[name] for name in VariantSums.__struct_fields__))
        for variant, day, *counts in self._rows(query.where(days.experiment == key_text(experiment))):
            sums.days[variant, day] = VariantSums(*counts)

        ours, buyers = sizes.experiment == key_text(experiment), (to_come or sums).buyers()
        query = select(sizes["size"], _sum(sizes.visitors)).where(ours).group_by(sizes["size"])
        buyers.update(dict(self._rows(query)))
        if (cap := capped_size(buyers)) is None:
            return sums
        size = case((sizes["size"] > cap, sizes["size"]), else_=cap).label("part")
        query = select(
            sizes.variant, sizes.day, size, *(_sum(sizes[name]) for name in SizeSums.__struct_fields__)
        )
        for variant, day, part, *counts in self._rows(
            query.where(ours).group_by(sizes.variant, sizes.day, "part")
        ):
            sums.sizes[variant, day, part] = SizeSums(*counts)
        return sums

    def session(self, session_id: str) -> Session | None:
        found = self._sessions(tables.sessions.c.session_id == key_text(session_id), 1)
        return found[0] if found else None

    def sessions(
        self, visitor_id: str | None = None, count: int = 50, before: datetime = FOR_EVER, skip: int = 0
    ) -> list[Session]:
        """The latest first, of one visitor or of all, among those that ended `before`."""
        which = tables.sessions.c.ended_at < before
        if visitor_id is not None:
            which &= tables.sessions.c.visitor_hash == visitor_hash(visitor_id)
        return self._sessions(which, count, skip)

    def rejects(self, count: int = 100) -> list[LoggedReject]:
        """The latest first. Their counts by reason are the tallies of the kind "reject"."""
        return self._rejects(true(), count)

    def reject_examples(self) -> dict[str, LoggedReject]:
        """The latest of each reason."""
        latest = self._rejects(tables.rejects.c.number.in_(latest_of_each_reason()), None)
        return {key_text(each.reject.reason): each for each in latest}

    def _rejects(self, which: ColumnElement[bool], count: int | None) -> list[LoggedReject]:
        columns = tables.rejects.c
        query = select(columns.document, columns.rejected_at).where(which)
        rows = self._rows(query.order_by(columns.number.desc()).limit(count))
        return [LoggedReject(msgspec.json.decode(row.document, type=Reject), row.rejected_at) for row in rows]

    def _sessions(self, which: ColumnElement[bool], count: int, skip: int = 0) -> list[Session]:
        columns = tables.sessions.c
        order = (columns.ended_at.desc(), columns.session_id)
        ids = select(columns.session_id).where(which).order_by(*order).limit(count).offset(skip)
        query = select(columns.document).where(columns.session_id.in_(ids.correlate(None))).order_by(*order)
        return [msgspec.json.decode(row.document, type=Session) for row in self._rows(query)]

    def _traffic(self, since: datetime, until: datetime) -> dict[datetime, Traffic]:
        columns = tables.traffic.c
        query = select(columns.hour, *(columns[name] for name in Traffic.__struct_fields__))
        rows = self._rows(query.where(columns.hour >= since, columns.hour < until))
        return {hour: Traffic(*counts) for hour, *counts in rows}

    def _results(
        self, start: Column[datetime], since: datetime, until: datetime
    ) -> dict[Placement, ItemCounts]:
        columns = start.table.c
        key = [columns[name] for name in Placement._fields]
        sums = [_sum(columns[name]) for name in ItemCounts.__struct_fields__]
        query = select(*key, *sums).where(start >= since, start < until).group_by(*key)
        return {Placement(*row[: len(key)]): ItemCounts(*row[len(key) :]) for row in self._rows(query)}

    def _tallies(self, kind: Kind, since: datetime, until: datetime, top: int) -> dict[Key, int]:
        columns = tables.tallies.c
        total = _sum(columns["count"]).label("total")
        query = (
            select(columns["key"], total)
            .where(columns.kind == kind, columns.day >= day_of(since), columns.day < until)
            .group_by(columns["key"])
            .order_by(total.desc(), columns["key"])
            .limit(top)
        )
        return {msgspec.json.decode(key, type=Key): count for key, count in self._rows(query)}

    def _rows(self, query: Select[*tuple[Any, ...]]) -> list[Any]:
        with self._database.reading() as connection:
            return list(connection.execute(query).all())


def _sum(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """In the column's own type, where PostgreSQL would give a decimal."""
    return cast(func.sum(column), column.type)


def _parts(since: datetime, until: datetime) -> list[tuple[Column[datetime], datetime, datetime]]:
    """A period as its whole days, and the hours at either end."""
    hour, day = tables.results.c.hour, tables.daily_results.c.day
    if until - since < timedelta(days=2):
        return [(hour, since, until)]
    first, last = day_of(since) + timedelta(days=1), day_of(until)
    return [(hour, since, first), (day, first, last), (hour, last, until)]
