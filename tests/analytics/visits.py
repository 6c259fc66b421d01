"""Closed sessions for tests, written by hand or drawn at random."""

import random
from datetime import UTC, datetime, timedelta

from nextclick.analytics.facts import analyse
from nextclick.analytics.summary import Summary
from nextclick.events.contract import Event, Profile, Session, ShownList

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def step(type, item=None, *, shows=None, names=None, rules=None, **fields):
    """An event and the items that answer it. `names` is the place of the step whose list it names."""
    return type, item, shows, names, rules, fields


def visit(*steps, visitor="ann", start=NOON, variant=None, referrer=None, bot=False, **more):
    session_id = f"{start.timestamp()}-{visitor.encode().hex()[:40]}"
    events, lists = [], []
    for place, (type, item, shows, names, rules, fields) in enumerate(steps):
        named = None if names is None else f"{session_id}-{names}"
        at = start + timedelta(seconds=10 * place)
        events.append(Event(visitor, type, at, item, f"e{place}", recommendation_id=named, **fields))
        if shows is not None:
            sources = tuple("campaign" if shown in (rules or ()) else "neighbours" for shown in shows)
            experiment = variant and "trial"
            lists.append(
                ShownList(
                    f"{session_id}-{place}",
                    f"e{place}",
                    "default",
                    tuple(shows),
                    sources,
                    rules,
                    experiment,
                    variant,
                )
            )
    profile = Profile({}, referrer=referrer, searches=sum(event.type == "search" for event in events))
    return Session(
        session_id, visitor, start, events[-1].timestamp, len(events), events, profile, lists, bot, **more
    )


def random_visits(count, seed=0, start=NOON):
    draw, items = random.Random(seed), [f"item{number}" for number in range(12)]
    visits = []
    for number in range(count):
        query, facets = draw.choice(["sea", "ski", "spa"]), {"stars": (draw.choice("345"),)}
        steps = [step("search", query=query, facets=facets, shows=draw.sample(items, 3))]
        for place in range(draw.randrange(8)):
            type = draw.choice(["view", "view", "view", "impression", "price_check", "purchase"])
            if type == "impression":
                steps.append(step(type, names=place))
            else:
                value = draw.randrange(400) / 4
                steps.append(step(type, draw.choice(items), shows=draw.sample(items, 3), value=value))
        visitor = draw.randrange(count // 2 + 1)
        at = start + timedelta(minutes=number)
        visits.append(visit(*steps, visitor=f"v{visitor}", start=at, variant="ab"[visitor % 2]))
    return visits


def summarise(sessions):
    summary = Summary()
    for session in sessions:
        summary.add(analyse(session))
    return summary


def assert_holds_exactly(reader, sessions):
    """The SQL totals are those of the sessions, each counted once."""
    stored, expected = reader.summary(top=10**6), summarise(sessions)
    assert stored.traffic == expected.traffic
    assert stored.results == expected.results
    assert {
        kind: keys for kind, keys in stored.tallies.items() if keys and kind != "reject"
    } == expected.tallies
    assert {row[:3]: row[3] for row in reader.top_keywords(10**6)} == expected.keywords
    assert {each.session_id for each in reader.sessions(count=10**6)} == {
        each.session_id for each in sessions
    }
