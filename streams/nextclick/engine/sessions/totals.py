"""Adds up a session, one event after another, and credits its lists.

`nextclick.analytics.definitions` says what the totals mean. They are kept here, so that trimming loses none.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

import msgspec

from nextclick.events.contract import Event, Session, ShownList
from nextclick.events.counting import (
    LARGEST_VALUE,
    items_of,
    kind_of,
    opens_item,
    revenue_by_item,
    revenue_of,
)
from nextclick.events.trimmed import Click, Exposure, Listed, SeenList, SessionTotals, TimedCounts, Trimmed

MOST_PLACEMENTS = 500
MOST_USERS = 20

_PlacementKey = tuple[str, str, str, str, str, bool]
_OTHER = ("other", "other", "", "", "")
_decode_totals = msgspec.msgpack.Decoder(SessionTotals).decode


def answers(events: Iterable[Event], lists: Iterable[ShownList]) -> list[ShownList | None]:
    """The list that answered each event."""
    waiting: defaultdict[str | None, deque[ShownList]] = defaultdict(deque)  # event ids may repeat
    for shown in lists:
        waiting[shown.event_id].append(shown)
    queues = (None if event.type == "impression" else waiting.get(event.event_id) for event in events)
    return [queue.popleft() if queue else None for queue in queues]


class Ledger:
    """Goes on from the totals that the session has kept, in a copy. `hits` is by the id of a judged list."""

    def __init__(self, session: Session) -> None:
        self._session, self._trimmed = session, session.trimmed or Trimmed()
        kept = self._trimmed.totals
        self.totals = _decode_totals(msgspec.msgpack.encode(kept)) if session.trimmed else kept
        self.hits: dict[str, bool] = {}
        self._lists = {shown.recommendation_id: shown for shown in session.lists}
        self._places = {each.placement: place for place, each in enumerate(self.totals.listed)}

    def add_events(self, stop: int | None = None) -> None:
        """Adds the events before `stop` that the kept totals lack."""
        session, first = self._session, self._trimmed.events
        events, implausible = session.events[first:stop], set(session.implausible or ())
        lists = answers(events, session.lists[self._trimmed.lists :])
        number = session.event_count - len(session.events) + first
        for event, shown in zip(events, lists, strict=True):
            number += 1
            revenue = revenue_of(event) if event.value else 0.0
            if number in implausible or not abs(revenue) <= LARGEST_VALUE:
                self.totals.implausible += 1
            else:
                self._add(event, number, revenue)
            if shown:
                self.totals.last_list = (shown.recommendation_id, shown.item_ids)

    def add_lists(self, lists: Sequence[ShownList]) -> None:
        """Counts what the lists held. Each is added once, when no later event can name it."""
        totals, unseen = self.totals, Counter[_PlacementKey]()
        totals.lists += len(lists)
        for shown in lists:
            if shown.experiment:
                self._exposure(shown)
            if shown.recommendation_id not in totals.seen:
                unseen.update(_placements(shown, shown.item_ids, seen=False))
        for placement, count in unseen.items():
            totals.listed[self._place(placement)].shown += count

    def _add(self, event: Event, number: int, revenue: float) -> None:
        totals, kind, opens = self.totals, kind_of(event), opens_item(event)
        time = (event.timestamp or self._session.started_at).timestamp()
        totals.types[kind] = totals.types.get(kind, 0) + 1
        if event.user_id and event.user_id not in totals.users and len(totals.users) < MOST_USERS:
            totals.users.append(event.user_id)
        if kind in ("view", "price_check", "purchase", "refund"):
            counts = (int(kind == "view"), int(kind == "price_check"), int(kind == "purchase"))
            totals.progress.append(TimedCounts(number, time, *counts, revenue))
            totals.revenue += revenue
            totals.refunded -= min(revenue, 0)
        named = self._lists.get(event.recommendation_id) if event.recommendation_id else None
        if named and (opens or kind == "impression"):
            self._see(named, event, number, time)
        if opens:
            self._open(event, named.recommendation_id if named else None)
        if revenue or kind in ("price_check", "purchase"):
            self._credit(event, kind)
        if kind not in ("impression", "request"):
            totals.last_list = None

    def _see(self, shown: ShownList, event: Event, number: int, time: float) -> None:
        totals, list_id = self.totals, shown.recommendation_id
        if list_id not in totals.seen:
            totals.seen[list_id] = SeenList({})
            totals.lists_seen += 1
            if shown.experiment:
                exposure = self._exposure(shown)
                exposure.impressions += 1
                if not exposure.number:
                    exposure.number, exposure.time = number, time
        seen = totals.seen[list_id]
        if not seen.items:
            # Where our list was empty the site filled the place itself, and its impression says with what.
            items = shown.item_ids or (items_of(event) if event.type == "impression" else ())
            for item, placement in zip(items, _placements(shown, items, seen=True), strict=True):
                seen.items[item] = place = self._place(placement)
                totals.listed[place].shown += 1
        for item in seen.items:
            totals.seen_in.pop(item, None)  # the latest go last
            totals.seen_in[item] = list_id

    def _open(self, event: Event, named: str | None) -> None:
        totals, items = self.totals, items_of(event)
        if items and items[-1] != totals.last_item:
            totals.last_item = items[-1]
            if totals.last_list and totals.last_list[1]:
                self.hits[totals.last_list[0]] = hit = items[-1] in totals.last_list[1]
                totals.lists_judged += 1
                totals.hits += hit
        for item in items:
            list_id = totals.credited.pop(item, None)
            if named and item in totals.seen[named].items:
                list_id = named
            elif list_id is None or (not list_id and event.type in ("view", "enter")):
                list_id = totals.seen_in.get(item, "")
            totals.credited[item] = list_id
            if list_id and item not in (seen := totals.seen[list_id]).clicks:
                seen.clicks[item] = Click()
                totals.listed[seen.items[item]].clicked += 1
                totals.lists_clicked += not seen.clicked
                seen.clicked = True

    def _credit(self, event: Event, kind: str) -> None:
        totals = self.totals
        for item, revenue in revenue_by_item(event, self._session.prices or {}).items():
            if list_id := totals.credited.get(item):
                seen = totals.seen[list_id]
                click, listed = seen.clicks[item], totals.listed[seen.items[item]]
                listed.price_checked += kind == "price_check" and not click.price_checked
                listed.bought += kind == "purchase" and not click.bought
                click.price_checked |= kind == "price_check"
                click.bought |= kind == "purchase"
                earned = max(revenue, -click.revenue)  # a refund takes back only what this list earned
                click.revenue += earned
                listed.revenue += earned

    def _exposure(self, shown: ShownList) -> Exposure:
        experiment, variant = shown.experiment or "", shown.variant or ""
        for exposure in self.totals.exposures:
            if (exposure.experiment, exposure.variant) == (experiment, variant):
                return exposure
        self.totals.exposures.append(exposure := Exposure(experiment, variant))
        return exposure

    def _place(self, placement: _PlacementKey) -> int:
        if placement not in self._places and len(self._places) >= MOST_PLACEMENTS:
            placement = (*_OTHER, placement[-1])
        if placement not in self._places:
            self._places[placement] = len(self.totals.listed)
            self.totals.listed.append(Listed(placement))
        return self._places[placement]


def whole_ledger(session: Session) -> Ledger:
    """With every event and list of the session."""
    ledger = Ledger(session)
    ledger.add_events()
    ledger.add_lists(session.lists)
    return ledger


def _placements(shown: ShownList, items: Sequence[str], seen: bool) -> list[_PlacementKey]:
    rules, experiment, variant = shown.rule_ids or {}, shown.experiment or "", shown.variant or ""
    return [
        (shown.scenario, source, rules.get(item, ""), experiment, variant, seen)
        for item, source in zip(items, shown.sources or ("site",) * len(items), strict=True)
    ]
