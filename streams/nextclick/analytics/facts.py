"""What one session adds to the statistics. Pure, so it serves stored, open and replayed sessions alike."""

from bisect import bisect_right
from collections.abc import Set
from datetime import UTC, datetime
from itertools import groupby
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Struct, field

from nextclick.analytics import definitions
from nextclick.analytics.outcomes import ListOutcome, list_outcomes
from nextclick.catalog.text import ranged
from nextclick.engine.sessions.searches import Search
from nextclick.engine.sessions.totals import whole_ledger
from nextclick.events.contract import FUNNEL, Event, Session
from nextclick.events.counting import is_action, items_of, opens_item
from nextclick.events.private_text import is_private
from nextclick.events.trimmed import SessionTotals

Kind = Literal[
    "length",  # (the least number of events in its class, one of LENGTHS)
    "duration",  # (the least seconds in its class, one of DURATIONS)
    "referrer",  # (host, or "" for none)
    "search",  # (query)
    "facet",  # (name, value)
    "no_results",  # (query, or the facets in words): the site found nothing
    "dead_end",  # the same: no item was opened before the next search or the session's end
    "item",  # (item_id), once a session
    "step",  # (a step of the funnel that the session itself reported)
    "steps",  # the first event types of a session, repeats merged
    "path",  # three items in a row
    "reject",  # (reason); not of sessions, but counted in the same way
]
Key = tuple[str, ...]
TYPED = frozenset({"search", "facet", "no_results", "dead_end", "referrer"})  # the kinds that a visitor wrote

LENGTHS = (0, 1, 2, 3, 4, 5, 6, 11, 21, 51, 101)
DURATIONS = (0, 10, 30, 60, 180, 600, 1800, 3600)
FIRST_STEPS = 6
FIRST_ITEMS = 10
MOST_PAIRS = 500  # of keyword and item, in one session


class Counts(Struct, gc=False):
    def add(self, other: Self) -> None:
        for name in self.__struct_fields__:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount)


class Traffic(Counts):
    """`sessions` are visits, and `view` to `purchase` those that got at least so far.

    Bots count in `bots` alone. `earlier` are those of `sessions` that release 0.1 counted, by its method.
    """

    sessions: int = 0
    bots: int = 0
    events: int = 0
    seconds: float = 0.0
    searches: int = 0
    view: int = 0
    price_check: int = 0
    add_to_cart: int = 0
    booking: int = 0
    checkout: int = 0
    purchase: int = 0
    revenue: float = 0.0
    lists: int = 0
    lists_seen: int = 0
    lists_clicked: int = 0
    lists_judged: int = 0
    hits: int = 0
    refunded: float = 0.0
    implausible: int = 0
    held_back: int = 0
    earlier: int = 0
    surplus: int = 0


class Placement(NamedTuple):
    """Where a listed item came from, and whether its list was seen. What does not apply is ""."""

    scenario: str
    source: str
    rule_id: str
    experiment: str
    variant: str
    was_seen: bool


class ItemCounts(Counts):
    """Counts of listed items, not of lists."""

    shown: int = 0
    seen: int = 0
    clicked: int = 0
    price_checked: int = 0
    bought: int = 0
    revenue: float = 0.0


class Facts(Struct):
    """All of a session counts in the `hour` in which it began."""

    hour: datetime
    traffic: Traffic
    totals: SessionTotals = field(default_factory=SessionTotals)
    lists: list[ListOutcome] = field(default_factory=list)
    results: dict[Placement, ItemCounts] = field(default_factory=dict)
    tallies: list[tuple[Kind, Key]] = field(default_factory=list)
    keywords: list[tuple[str, str, str]] = field(default_factory=list)


def analyse(session: Session) -> Facts:
    hour = session.started_at.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    if not definitions.counts(session):
        return Facts(hour, Traffic(bots=1))
    ledger = whole_ledger(session)
    totals = ledger.totals
    if session.surplus:
        traffic = Traffic(
            revenue=totals.revenue, refunded=totals.refunded, implausible=totals.implausible, surplus=1
        )
        return Facts(hour, traffic, totals)
    facts = Facts(hour, _traffic(session, totals), totals, list_outcomes(session, ledger))
    for each in totals.listed:
        placement = Placement(*each.placement)
        seen = each.shown * placement.was_seen
        facts.results[placement] = ItemCounts(
            each.shown, seen, each.clicked, each.price_checked, each.bought, each.revenue
        )
    if facts.traffic.sessions:
        acts = list(filter(is_action, definitions.believed_events(session)))
        _tally_visit(session, acts, facts)
        _tally_searches(acts, facts)
    return facts


def day_of(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def steps_reported(totals: SessionTotals) -> list[str]:
    """The steps of the funnel, in its order. An arrival on an item's page is a view."""
    steps = [step for step in FUNNEL if step in totals.types]
    return steps or (["view"] if totals.last_item else [])


def _traffic(session: Session, totals: SessionTotals) -> Traffic:
    traffic = Traffic(
        revenue=totals.revenue,
        refunded=totals.refunded,
        implausible=totals.implausible,
        lists=totals.lists,
        lists_seen=totals.lists_seen,
        lists_clicked=totals.lists_clicked,
        lists_judged=totals.lists_judged,
        hits=totals.hits,
    )
    if definitions.actions(totals):
        traffic.sessions, traffic.events, traffic.held_back = 1, session.event_count, int(session.held_back)
        traffic.seconds = (session.ended_at - session.started_at).total_seconds()
        traffic.searches = totals.types.get("search", 0)
        deepest = max((FUNNEL[step] for step in steps_reported(totals)), default=0)
        for name, step in FUNNEL.items():
            setattr(traffic, name, int(step <= deepest))
    return traffic


def _tally_visit(session: Session, acts: list[Event], facts: Facts) -> None:
    steps = [step for step, _ in groupby(event.type for event in acts)]
    items = [item for item, _ in groupby(e.item_id for e in acts if e.item_id and opens_item(e))]
    first = items[:FIRST_ITEMS]
    facts.tallies += [
        ("length", (_class(LENGTHS, definitions.actions(facts.totals)),)),
        ("duration", (_class(DURATIONS, facts.traffic.seconds),)),
        ("referrer", (_host(session.profile.referrer or ""),)),
    ]
    if steps:
        facts.tallies.append(("steps", tuple(steps[:FIRST_STEPS])))
    facts.tallies += [("step", (step,)) for step in steps_reported(facts.totals)]
    facts.tallies += [("item", (item,)) for item in dict.fromkeys(items)]
    facts.tallies += [
        ("path", path) for path in dict.fromkeys(zip(first, first[1:], first[2:], strict=False))
    ]


def _tally_searches(events: list[Event], facts: Facts) -> None:
    keywords: Set[tuple[str, str]] = frozenset()
    paired: set[tuple[str, str, str]] = set()
    referrer = unanswered = None
    for event in events:
        new_referrer = event.referrer if event.referrer != referrer else None
        referrer = event.referrer or referrer
        search = Search.of(event, new_referrer) if event.query or event.facets or new_referrer else None
        if search:
            search = _without_private_text(search)
            # Trackers repeat a search, or part of it, on the clicks that follow.
            brought = search.keywords().keys()
            keywords = keywords if event.type != "search" and brought <= keywords else brought
        if search and event.type == "search":
            if unanswered:
                facts.tallies.append(("dead_end", (unanswered,)))
            facets = dict.fromkeys((name, ranged(name, value)) for name, value in search.facets)
            unanswered = search.query or ", ".join(f"{name}: {value}" for name, value in facets)
            facts.tallies += [("facet", facet) for facet in facets]
            if search.query:
                facts.tallies.append(("search", (search.query,)))
            if event.result_count == 0 and unanswered:
                facts.tallies.append(("no_results", (unanswered,)))
        elif opens_item(event):
            unanswered = None
            if len(paired) < MOST_PAIRS:
                items = items_of(event)[:FIRST_ITEMS]
                paired.update((parameter, value, item) for parameter, value in keywords for item in items)
    if unanswered:
        facts.tallies.append(("dead_end", (unanswered,)))
    facts.keywords = sorted(paired)


def _without_private_text(search: Search) -> Search:
    facets = tuple(facet for facet in search.facets if not any(map(is_private, facet)))
    return Search("" if is_private(search.query) else search.query, facets)


def _class(bounds: tuple[int, ...], amount: float) -> str:
    return str(bounds[bisect_right(bounds, max(amount, 0)) - 1])


def _host(referrer: str) -> str:
    try:
        host = urlsplit(referrer).hostname
    except ValueError:
        host = None
    return "" if not host and is_private(referrer) else (host or referrer).removeprefix("www.")
