"""Trimming changes no total."""

import random

import msgspec
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick.analytics.enrolment import Enrolments, Participation
from nextclick.analytics.facts import analyse
from nextclick.engine.sessions.trimming import MOST_STORED, halved, trim
from nextclick.events.contract import Session
from tests.analytics.visits import step, visit

KINDS = ["view"] * 6 + ["impression"] * 3 + ["search", "price_check", "purchase", "refund", "request"]


def long_session(seed, length):
    draw, items, steps = random.Random(seed), [f"i{number}" for number in range(60)], []
    first_seen = draw.randrange(length)
    for place in range(length):
        kind = draw.choice(KINDS)
        names = max(place - draw.randrange(1, 9), 0) if place > first_seen and draw.random() < 0.5 else None
        shows = None if kind == "impression" else draw.sample(items, 3)
        value, user = draw.randrange(400) / 4, "u1" if place == length // 3 else None
        steps.append(step(kind, draw.choice(items), shows=shows, names=names, value=value, user_id=user))
    session = visit(*steps, variant="a")
    session.implausible = [n for n, e in enumerate(session.events, 1) if e.type == "purchase" and n % 5 == 0]
    return session


def figures(session):
    facts, people = analyse(msgspec.json.decode(msgspec.json.encode(session), type=Session)), Enrolments(())
    people.add([part := Participation.of(session, facts.totals)])
    return facts.traffic, facts.results, people.sums["trial"].totals(), part.user


@settings(max_examples=5, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.integers(MOST_STORED + 1, 1300))
def test_a_trimmed_or_halved_session_has_the_figures_of_the_whole(seed, length):
    whole = long_session(seed, length)
    trim(trimmed := replace(whole))
    assert len(trimmed.lists) <= len(trimmed.events) <= MOST_STORED
    assert figures(trimmed) == figures(halved(trimmed)) == figures(halved(halved(whole))) == figures(whole)


def test_halving_ends_in_a_small_session_with_the_same_traffic():
    session = whole = long_session(1, 400)
    for _ in range(12):
        session = halved(session)
    assert len(msgspec.json.encode(session)) < 700 and analyse(session).traffic == analyse(whole).traffic


def test_the_totals_of_an_endless_session_are_bounded():
    steps = [step("view", f"{n}-0", shows=[f"{n + 1}-0", f"{n}-1"], names=n - 1) for n in range(6000)]
    trim(shorter := visit(*steps[:3000]))
    trim(longer := visit(*steps))
    assert len(msgspec.json.encode(longer.trimmed)) < 1.2 * len(msgspec.json.encode(shorter.trimmed))
    assert analyse(longer).traffic.lists_clicked == len(steps) - 1
