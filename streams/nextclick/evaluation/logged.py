"""Lists that another recommender made: reading them, and finding the events that they answered."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from nextclick.engine.sessions.open_session import TIMEOUT
from nextclick.errors import NextclickError
from nextclick.evaluation.counting import ABOUT_LISTS, CountedLog
from nextclick.evaluation.encoding import EncodedLog, Mask
from nextclick.evaluation.questions import CART, HOME, Question
from nextclick.events import limits, values
from nextclick.events.counting import opens_item
from nextclick.events.files.records import read_records
from nextclick.events.files.table import Layout
from nextclick.events.frames import records
from nextclick.events.names import Names
from nextclick.events.settings import InputSettings
from nextclick.events.times import moment
from nextclick.events.values import Invalid

EVENT = "event"  # the list that answers an event, as opposed to a placement's question
_CLOCK_SLACK = 1.0  # seconds by which a list may seem to come before its own event
_names = Names(
    ["event_id", "visitor_id", "timestamp", "scenario", "item_ids", "items", "item_id", "rank", "position"]
)
_LAYOUT = Layout(
    _names,
    keys=("event_id", "visitor_id"),
    advice="A logged list needs its event's event_id, or a visitor_id and a timestamp.",
    ids=frozenset({"event_id", "visitor_id", "item_id"}),
    numbers=frozenset({"rank", "position"}),
    times=frozenset({"timestamp"}),
)


class LoggedList(NamedTuple):
    """A whole list or, with a `rank`, one item of it."""

    event_id: str | None
    visitor_id: str | None
    seconds: float | None
    scenario: str | None
    item_ids: list[str]
    rank: float | None


class MatchedLists(NamedTuple):
    """`by_row[EVENT]` has the list after each row; a placement's lists are by the row of their question."""

    by_row: dict[str, dict[int, list[str]]]
    unmatched: int


def read_lists(given: Any, settings: InputSettings | None = None) -> Iterator[LoggedList]:
    """From a file, a data frame, mappings with a file's columns, or item ids by `event_id`."""
    settings = settings or InputSettings()
    if isinstance(given, (str, PathLike)):
        rows = _file_rows(Path(given), settings)
    else:
        each = given.items() if isinstance(given, Mapping) else records(given)
        rows = ((f"list {number}", row) for number, row in enumerate(each, 1))
    for origin, row in rows:
        try:
            yield _logged_list(row, settings.day_first)
        except Invalid as why:
            raise _wrong(origin, why) from None


def _file_rows(path: Path, settings: InputSettings) -> Iterator[tuple[str, Any]]:
    """Stops at a wrong row: to skip it would change the comparison."""
    for block in read_records([path], _LAYOUT, settings):
        for rejected in block.rejects:
            raise _wrong(rejected.origin, Invalid(rejected.reason, rejected.detail))
        yield from ((block.origin(index), record) for index, record in enumerate(block.records))


def _wrong(origin: str, why: Invalid) -> NextclickError:
    return NextclickError(f"Wrong logged list at {origin}: {why}. Correct it.")


def _logged_list(given: Any, day_first: bool | None) -> LoggedList:
    if isinstance(given, LoggedList):
        return given
    if isinstance(given, bytes):
        given = values.decode_json(given)
    if isinstance(given, (tuple, list)) and len(given) == 2:
        given = {"event_id": given[0], "item_ids": given[1]}
    if not isinstance(given, Mapping):
        raise Invalid("a list must be an object", values.shown(given))
    row = {_names(str(key)): value for key, value in given.items()}
    event_id, visitor_id = (values.identifier(name, row.get(name)) for name in ("event_id", "visitor_id"))
    seconds = moment(row["timestamp"], day_first).timestamp() if row.get("timestamp") else None
    if event_id is None and (visitor_id is None or seconds is None):
        raise Invalid(
            "it needs an event_id, or a visitor_id and a timestamp", f"it has {values.shown(list(row))}"
        )
    listed, rank = row.get("item_ids", row.get("items")), None
    if listed is None and (rank := values.number("rank", row.get("rank", row.get("position")))) is not None:
        listed = [row.get("item_id")]
    elif listed is None and row.get("item_id") is not None:
        raise Invalid("item_id has no rank", "give a rank with each item_id, or the whole list as item_ids")
    scenario = values.text("scenario", row.get("scenario"))
    return LoggedList(event_id, visitor_id, seconds, scenario, _item_ids(listed), rank)


def _item_ids(listed: Any) -> list[str]:
    listed = values.unpacked(listed)
    if isinstance(listed, str):
        listed = [part.strip() for part in re.split("[|,;]", listed)]
    listed = list(listed) if isinstance(listed, Iterable) and not isinstance(listed, Mapping) else [listed]
    values.check_count("items in a list", len(listed), limits.ITEM_IDS)
    if not all("item_id" in each for each in listed if isinstance(each, Mapping)):
        raise Invalid("an item has no item_id", values.shown(listed))
    ids = (each["item_id"] if isinstance(each, Mapping) else each for each in listed)
    return [found for each in ids if (found := values.identifier("item_id", each))]


class _Moment(NamedTuple):
    """Where in its visit an event stands. A request or impression stands with the event before it."""

    seconds: float
    visit: int
    row: int | None
    opening: bool  # the visit has reached no item and made no search
    scenario: str | None


class ListMatcher:
    def __init__(self, log: CountedLog, encoded: EncodedLog, questions: Sequence[Question]) -> None:
        self._log, self._encoded = log, encoded
        self._carts = {each.asked_at: each.row for each in questions if each.task == CART and each.after}
        self._home_questions = {each.asked_at: each.row for each in questions if each.task == HOME}
        self._homes: dict[int, int] = {}  # by visit; `_moments` fills it

    def match(self, lists: Iterable[LoggedList], wanted: Mapping[str, Mask]) -> MatchedLists:
        """Keeps the first list for each row that is `wanted`."""
        found: dict[tuple[str, int], list[LoggedList]] = {}
        example, unmatched = None, set()
        for logged in lists:
            example, where = example or logged, self._moment_of(logged)
            if where is None:
                unmatched.add(logged[:4])
                continue
            for kind, row in self._places(where, logged.scenario or where.scenario):
                if row is not None and wanted[kind][row]:
                    parts = found.setdefault((kind, row), [])
                    if not parts or (logged.rank is not None and logged[:4] == parts[0][:4]):
                        parts.append(logged)
        by_row: dict[str, dict[int, list[str]]] = defaultdict(dict)
        for (kind, row), parts in found.items():
            parts.sort(key=lambda part: part.rank or 0)
            by_row[kind][row] = [item_id for part in parts for item_id in part.item_ids]
        self._check(by_row, example)
        return MatchedLists(dict(by_row), len(unmatched))

    def _places(self, where: _Moment, scenario: str | None) -> Iterator[tuple[str, int | None]]:
        yield EVENT, where.row
        if where.opening:
            yield HOME, self._homes.get(where.visit)
        elif scenario == CART and where.row is not None:
            yield CART, self._carts.get(where.row)

    def _moment_of(self, logged: LoggedList) -> _Moment | None:
        if logged.event_id and self._by_id:
            return self._by_id.get(logged.event_id)
        if logged.visitor_id is None or (seconds := logged.seconds) is None:
            return None
        own = self._by_visitor.get(logged.visitor_id, [])
        at = bisect_left(own, seconds, key=lambda each: each.seconds)
        before, after = own[at - 1] if at else None, own[at] if at < len(own) else None
        since = seconds - before.seconds if before else TIMEOUT + 1
        until = after.seconds - seconds if after else TIMEOUT + 1
        if until <= min(since, _CLOCK_SLACK):
            return after
        if since <= TIMEOUT:
            return before
        # A home page that sent no event of its own.
        return _Moment(seconds, after.visit, None, True, None) if after and until <= TIMEOUT else None

    @cached_property
    def _by_id(self) -> dict[str, _Moment]:
        found: dict[str, _Moment] = {}
        for event_id, _, where in self._moments():
            if event_id:
                found.setdefault(event_id, where)
        return found

    @cached_property
    def _by_visitor(self) -> dict[str, list[_Moment]]:
        found = defaultdict(list)
        for _, visitor_id, where in self._moments():
            found[visitor_id].append(where)
        return found

    def _moments(self) -> Iterator[tuple[str | None, str, _Moment]]:
        latest: dict[int, int] = {}
        begun: set[int] = set()
        row = -1
        for visit, event in self._log:
            if event.type not in ABOUT_LISTS:
                latest[visit] = row = row + 1
                if row in self._home_questions:
                    self._homes[visit] = self._home_questions[row]
                if event.type == "search" or opens_item(event):
                    begun.add(visit)
            assert event.timestamp is not None
            seconds, opening = event.timestamp.timestamp(), visit not in begun
            where = _Moment(seconds, visit, latest.get(visit), opening, event.scenario)
            yield event.event_id, event.visitor_id, where

    def _check(self, by_row: Mapping[str, Mapping[int, list[str]]], example: LoggedList | None) -> None:
        """Each of these would score nothing, and look like a poor recommender."""
        encoded = self._encoded
        if example is None:
            raise NextclickError("There are no lists to score. Check the lists.")
        scored = [
            ids for lists in by_row.values() for row, ids in lists.items() if row >= encoded.first_scored
        ]
        if not scored:
            start, end = (
                f"{encoded.events['time'][row]:%Y-%m-%d %H:%M}" for row in (encoded.first_scored, -1)
            )
            name = "event_id" if example.event_id else "visitor_id"
            raise NextclickError(
                f"No list matches an event in the last fifth of the log, which is scored: {start} to {end}. "
                f"The first list has the {name} {values.shown(getattr(example, name))}. "
                "Check that the lists cover that time, and use the same ids as the log."
            )
        listed = (item_id for ids in scored for item_id in ids)
        first = next(listed, None)
        if first is None:
            raise NextclickError("All the scored lists are empty. Give each list's items as item_ids.")
        if first not in encoded.products.codes and encoded.products.codes.keys().isdisjoint(listed):
            raise NextclickError(
                f"None of the listed items, such as {values.shown(first)}, is in the log or the catalog. "
                "Use the same item ids in all."
            )
