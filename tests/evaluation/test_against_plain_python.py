"""The vectorised and compiled code against the definitions, written out slowly."""

import math
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nextclick.evaluation import score_lists, vstan
from nextclick.evaluation.compare import Trial
from nextclick.evaluation.vstan import UNTUNED
from nextclick.events.contract import Event
from tests.evaluation.logs import MONDAY, scoring

ITEMS = "ABCDEF"
ROWS = st.tuples(
    st.sampled_from("uvw"),
    st.sampled_from([None, *ITEMS]),
    st.sampled_from([0, 1, 1, 5, 5, 900, 1800, 50_000]),
    st.builds(
        list.__add__,
        *[st.lists(st.sampled_from(ids), unique=ids != ITEMS, max_size=5) for ids in ("XYZ", ITEMS)],
    ),
)
LOGS = st.lists(ROWS, min_size=15, max_size=40)


def events_of(rows):
    now, events = MONDAY, []
    for index, (visitor, item, pause, _) in enumerate(rows):
        now += timedelta(seconds=pause)
        events.append(Event(visitor, "view" if item else "search", now, item, event_id=str(index)))
    return events


def sessions_of(events):
    sessions, latest = [], {}
    for event in events:
        session = latest.get(event.visitor_id)
        if not session or event.timestamp - session[-1].timestamp > timedelta(minutes=30):
            sessions.append(session := [])
            latest[event.visitor_id] = session
        session.append(event)
    return sessions


def steps_of(session):
    clicks = [event for event in session if event.item_id]
    return [click for at, click in enumerate(clicks) if not at or click.item_id != clicks[at - 1].item_id]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(LOGS)
def test_ranks(rows):
    events, lists = events_of(rows), {str(index): row[3] for index, row in enumerate(rows)}
    credits = defaultdict(list)

    def case(task, event, target, hidden):
        shown = [item for item in dict.fromkeys(lists[event.event_id]) if item not in hidden]
        credits[task].append(1 / (shown.index(target) + 1) if target in shown else 0)

    for session in sessions_of(events):
        steps = steps_of(session)
        for at in range(1, len(steps)):
            seen, target = [step.item_id for step in steps[:at]], steps[at].item_id
            case("next", steps[at - 1], target, seen[-1:])
            if target not in seen:
                case("new", steps[at - 1], target, seen)
        for at in range(1, len(session)):
            if session[at - 1].type == "search" and session[at].item_id:
                case("search", session[at - 1], session[at].item_id, [])
    assume(credits and {event.item_id for event in events} & {item for row in rows for item in row[3]})
    tasks = score_lists(scoring(events), lists.items()).scores.tasks
    found = {task: (metrics["mrr@20"].cases, metrics["mrr@20"].value) for task, metrics in tasks.items()}
    assert found == {task: (len(each), pytest.approx(np.mean(each))) for task, each in credits.items()}


def vstan_scores(events, nightly):
    """For the last event, by the formula at the top of vstan.py."""
    now = events[-1]
    own = next(session for session in sessions_of(events) if session[-1] is now)
    latest = [step.item_id for step in reversed(steps_of(own))][:10]
    known = [event for event in events if not nightly or event.timestamp.date() < now.timestamp.date()]
    learned = [steps for session in sessions_of(known) if (steps := steps_of(session))]
    scores = defaultdict(float)
    for steps in learned:
        places = {step.item_id: at for at, step in enumerate(steps)}
        shared = [latest.index(item) for item in places if item in latest]
        if shared and not any(steps[0] is event for event in own):
            age = (now.timestamp - steps[-1].timestamp).total_seconds()
            similarity = sum(math.exp(-ago / UNTUNED.recency) for ago in shared) / math.sqrt(len(places))
            weight = similarity * math.exp(-age / UNTUNED.freshness_seconds - min(shared) / UNTUNED.match)
            for item in places.keys() - {latest[0]}:
                holding = sum(any(step.item_id == item for step in other) for other in learned)
                nearness = math.exp(-abs(places[item] - places[latest[min(shared)]]) / UNTUNED.nearness)
                scores[item] += weight * nearness * (1 + UNTUNED.idf * math.log(len(learned) / holding))
    return scores


@settings(max_examples=30, derandomize=True, deadline=None)
@given(LOGS, st.booleans())
def test_vstan(rows, nightly):
    events = events_of([*rows, ("x", "A", 1, []), ("x", "B", 1, [])])  # so that there is a case
    scorer = Trial(events).scorer
    model = vstan.Vstan(scorer.encoded, scorer.tasks, np.ones(len(events), dtype=bool), nightly)
    ids = list(scorer.encoded.products.codes)
    for row, codes in enumerate(model.lists(np.arange(len(events), dtype=np.int32), 3)):
        scores = vstan_scores(events[: row + 1], nightly)
        best = sorted(scores.values(), reverse=True)[:3]
        assert [scores[ids[code]] for code in codes if code >= 0] == pytest.approx(best)
