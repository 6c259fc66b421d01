"""What one session adds to the statistics. Pure, so it serves stored, open and replayed sessions alike."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Set
from datetime import UTC, datetime
from itertools import groupby
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Struct, field

from nextclick.analytics.outcomes import ListOutcome, items_of, list_outcomes, opens_item, revenue_of
from nextclick.catalog.text import ranged
from nextclick.engine.sessions.searches import Search
from nextclick.events.contract import FUNNEL, Event, Session

Kind = Literal[
    "length",  # (the least number of events in its class, one of LENGTHS)
    "duration",  # (the least seconds in its class, one of DURATIONS)
    "referrer",  # (host, or "" for none)
    "search",  # (query)
    "facet",  # (name, value)
    "no_results",  # (query, or the facets in words): the site found nothing
    "dead_end",  # the same: no item was opened before the next search or the session's end
    "item",  # (item_id), once a session
    "steps",  # the first event types of a session, repeats merged
    "path",  # three items in a row
    "reject",  # (reason); not of sessions, but counted in the same way
]
Key = tuple[str, ...]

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
    """Bots count in `bots` alone. `view` to `purchase` count sessions that got at least so far."""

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


class Activity(Counts):
    """What a visitor did in a variant, from their first sight of it in a session.

    `clicks` are on its seen lists. The others count whatever the item, so that a holdout has them too.
    """

    impressions: int = 0
    clicks: int = 0
    views: int = 0
    price_checks: int = 0
    purchases: int = 0
    revenue: float = 0.0


class Facts(Struct):
    """All of a session counts in the `hour` in which it began. `activity` is by experiment and variant."""

    hour: datetime
    traffic: Traffic
    lists: list[ListOutcome] = field(default_factory=list)
    results: dict[Placement, ItemCounts] = field(default_factory=dict)
    tallies: list[tuple[Kind, Key]] = field(default_factory=list)
    keywords: list[tuple[str, str, str]] = field(default_factory=list)
    activity: dict[tuple[str, str], Activity] = field(default_factory=dict)


def analyse(session: Session) -> Facts:
    hour = session.started_at.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    if session.bot:
        return Facts(hour, Traffic(bots=1))
    lists = list_outcomes(session)
    facts = Facts(hour, _traffic(session, lists), lists, _results(lists), activity=_activity(session, lists))
    _tally_visit(session, facts)
    _tally_searches(session.events, facts)
    return facts


def _traffic(session: Session, lists: list[ListOutcome]) -> Traffic:
    # The profile remembers steps whose events a long session no longer holds.
    steps = [0, *session.profile.items.values(), *(FUNNEL.get(event.type, 0) for event in session.events)]
    deepest = max(steps)
    return Traffic(
        sessions=1,
        events=session.event_count,
        seconds=(session.ended_at - session.started_at).total_seconds(),
        searches=session.profile.searches,
        revenue=sum(map(revenue_of, session.events)),
        lists=len(lists),
        lists_seen=sum(outcome.seen for outcome in lists),
        lists_clicked=sum(bool(outcome.clicks) for outcome in lists),
        lists_judged=sum(outcome.hit is not None for outcome in lists),
        hits=sum(outcome.hit is True for outcome in lists),
        **{name: int(step <= deepest) for name, step in FUNNEL.items()},
    )


def _results(lists: list[ListOutcome]) -> dict[Placement, ItemCounts]:
    shown: Counter[tuple[str, str, str, str, str, bool]] = Counter()
    clicked = []
    for outcome in lists:
        listed, rules = outcome.shown, outcome.shown.rule_ids or {}
        scenario, experiment, variant = listed.scenario, listed.experiment or "", listed.variant or ""
        sources = listed.sources or ("site",) * len(outcome.item_ids)
        places = {
            item: (scenario, source, rules.get(item, ""), experiment, variant, outcome.seen)
            for item, source in zip(outcome.item_ids, sources, strict=True)
        }
        shown.update(places.values())
        clicked += [(places[item], click) for item, click in outcome.clicks.items() if item in places]
    results = {Placement(*place): ItemCounts(count, count * place[-1]) for place, count in shown.items()}
    for place, click in clicked:
        results[Placement(*place)].add(ItemCounts(0, 0, 1, click.price_checked, click.bought, click.revenue))
    return results


def _activity(session: Session, lists: list[ListOutcome]) -> dict[tuple[str, str], Activity]:
    variants: dict[tuple[str, str], list[ListOutcome]] = {}
    for outcome in lists:
        if outcome.shown.experiment:
            seen = variants.setdefault((outcome.shown.experiment, outcome.shown.variant or ""), [])
            if outcome.seen:
                seen.append(outcome)
    activity = {}
    for variant, seen in variants.items():
        since = session.events[min(outcome.seen_from for outcome in seen) :] if seen else []
        types = Counter(event.type for event in since)
        activity[variant] = Activity(
            impressions=len(seen),
            clicks=sum(len(outcome.clicks) for outcome in seen),
            views=types["view"],
            price_checks=types["price_check"],
            purchases=types["purchase"],
            revenue=sum(map(revenue_of, since)),
        )
    return activity


def _tally_visit(session: Session, facts: Facts) -> None:
    acts = [event for event in session.events if event.type not in ("impression", "request")]
    steps = [step for step, _ in groupby(event.type for event in acts)]
    items = [item for item, _ in groupby(e.item_id for e in acts if e.item_id and opens_item(e))]
    first = items[:FIRST_ITEMS]
    facts.tallies += [
        ("length", (_class(LENGTHS, session.event_count - len(session.events) + len(acts)),)),
        ("duration", (_class(DURATIONS, facts.traffic.seconds),)),
        ("referrer", (_host(session.profile.referrer or ""),)),
    ]
    if steps:
        facts.tallies.append(("steps", tuple(steps[:FIRST_STEPS])))
    facts.tallies += [("item", (item,)) for item in dict.fromkeys(items)]
    facts.tallies += [
        ("path", path) for path in dict.fromkeys(zip(first, first[1:], first[2:], strict=False))
    ]


def _tally_searches(events: list[Event], facts: Facts) -> None:
    keywords: Set[tuple[str, str]] = frozenset()
    paired: set[tuple[str, str, str]] = set()
    referrer = unanswered = None
    for event in events:
        if event.type in ("impression", "request"):
            continue
        new_referrer = event.referrer if event.referrer != referrer else None
        referrer = event.referrer or referrer
        search = Search.of(event, new_referrer) if event.query or event.facets or new_referrer else None
        if search:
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
            if event.result_count == 0:
                facts.tallies.append(("no_results", (unanswered,)))
        elif opens_item(event):
            unanswered = None
            if len(paired) < MOST_PAIRS:
                items = items_of(event)[:FIRST_ITEMS]
                paired.update((parameter, value, item) for parameter, value in keywords for item in items)
    if unanswered:
        facts.tallies.append(("dead_end", (unanswered,)))
    facts.keywords = sorted(paired)


def _class(bounds: tuple[int, ...], amount: float) -> str:
    return str(bounds[bisect_right(bounds, max(amount, 0)) - 1])


def _host(referrer: str) -> str:
    try:
        host = urlsplit(referrer).hostname
    except ValueError:
        host = None
    return (host or referrer).removeprefix("www.")
