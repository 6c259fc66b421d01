"""Keeps a long session small. Its first events and lists stay, and its latest, and the totals of all."""

from bisect import bisect_right
from itertools import groupby

from msgspec.structs import replace

from nextclick.engine.sessions.totals import Ledger, answers, whole_ledger
from nextclick.events.contract import Session
from nextclick.events.trimmed import SessionTotals, TimedCounts, Trimmed

MOST_STORED = 500  # events of one session, each with its list
KEPT_FIRST = 100
DROPPED_AT_ONCE = 100
MOST_IMPLAUSIBLE = 5000  # numbers of such events, which an evaluation needs for the dropped ones too
MOST_CREDITED = 2000  # items that a dropped list may still earn credit for


def trim(session: Session) -> None:
    """Call it only when every event of the session has its list. How often makes no difference."""
    while len(session.events) > MOST_STORED:
        _drop(session, KEPT_FIRST, DROPPED_AT_ONCE, MOST_STORED, MOST_CREDITED)


def halved(session: Session) -> Session:
    """A smaller copy with the same totals, for a record that is too large.

    Once no event or list is left, it gives up the credit of the lists and the part in experiments.
    """
    copy, kept = replace(session), len(session.events) // 2
    if session.events:
        _drop(copy, kept // 2, len(session.events) - kept, len(session.events), 4 * kept)
    elif session.lists:  # whose events an earlier release had dropped
        ledger = whole_ledger(session)
        copy.lists, copy.trimmed = [], Trimmed(totals=ledger.totals)
    else:
        sums = replace((session.trimmed or Trimmed()).totals, listed=[], exposures=[], progress=[], users=[])
        copy.trimmed = Trimmed(
            totals=replace(sums, seen={}, seen_in={}, credited={}, last_item=None, last_list=None)
        )
        copy.prices = copy.experiments = None
    return copy


def _drop(session: Session, first: int, count: int, added: int, most_items: int) -> None:
    """Drops `count` events after the `first`, with their lists. It changes no list or totals in place.

    The totals then cover `added` events, more than are dropped, since later ones name the dropped lists.
    """
    ledger, stop = Ledger(session), first + count
    ledger.add_events(added)
    lists = answers(session.events[:added], session.lists)
    dropped = list(filter(None, lists[first:stop]))
    ledger.add_lists(dropped)
    gone = set(map(id, dropped))
    session.events = session.events[:first] + session.events[stop:]
    session.lists = [shown for shown in session.lists if id(shown) not in gone]
    session.trimmed = Trimmed(first, added - count, sum(map(bool, lists)) - len(dropped), ledger.totals)
    if len(numbers := session.implausible or []) > MOST_IMPLAUSIBLE:
        session.implausible = numbers[:KEPT_FIRST] + numbers[KEPT_FIRST - MOST_IMPLAUSIBLE :]
    _forget_lists(ledger.totals, {shown.recommendation_id for shown in session.lists}, most_items)
    _merge_progress(ledger.totals, most_items // 10)


def _forget_lists(totals: SessionTotals, kept: set[str], most_items: int) -> None:
    """Of a dropped list, only the items that can still earn it credit stay."""
    totals.seen_in = dict(list(totals.seen_in.items())[-most_items:]) if most_items else {}
    totals.credited = dict(list(totals.credited.items())[-most_items:]) if most_items else {}
    for list_id in totals.seen.keys() - kept:
        seen = totals.seen[list_id]
        seen.items = {
            item: place
            for item, place in seen.items.items()
            if list_id in (totals.seen_in.get(item), totals.credited.get(item))
        }
        seen.clicks = {item: click for item, click in seen.clicks.items() if item in seen.items}
        if not seen.items:
            del totals.seen[list_id]


def _merge_progress(totals: SessionTotals, most: int) -> None:
    """Joins steps that are close in time, but never those before an exposure with those after it."""
    exposures = sorted(each.number for each in totals.exposures)
    for seconds in (10, 60, 600, 3600, 86_400, 1e12):
        if len(totals.progress) <= most:
            return
        keyed = [((bisect_right(exposures, s.number), s.time // seconds), s) for s in totals.progress]
        totals.progress = [_sum([step for _, step in run]) for _, run in groupby(keyed, lambda pair: pair[0])]


def _sum(steps: list[TimedCounts]) -> TimedCounts:
    return replace(
        steps[0],
        views=sum(step.views for step in steps),
        price_checks=sum(step.price_checks for step in steps),
        purchases=sum(step.purchases for step in steps),
        revenue=sum(step.revenue for step in steps),
    )
