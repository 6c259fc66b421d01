"""The latest sessions, and one session step by step."""

from collections import defaultdict, deque
from heapq import nlargest
from typing import NamedTuple

from starlette.responses import Response

from nextclick.analytics.outcomes import ListOutcome, list_outcomes
from nextclick.console.call import NotFound, PageCall
from nextclick.console.open_sessions import copy_of
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Session

ROWS = 20
MOST_STEPS = 100


class SessionStep(NamedTuple):
    event: Event
    outcome: ListOutcome | None


async def sessions(call: PageCall) -> Response:
    visitor = call.query("visitor")
    await call.figures.refresh()
    visitors = [visitor]
    if not visitor:
        latest = nlargest(ROWS, call.figures.open.counted.values(), key=lambda each: each.ended_at)
        visitors = list(dict.fromkeys(each.visitor_id for each in latest))
    return await call.render(
        "sessions.html",
        visitor=visitor,
        open_sessions=await _open(call, visitors),
        open_count=call.figures.open.open_count,
        closed_sessions=await call.figures.read(lambda sql: sql.sessions(visitor or None, ROWS), []),
    )


async def session(call: PageCall) -> Response:
    """Without an id, the visitor's latest."""
    visitor, session_id = call.query("visitor"), call.query("id")
    found = [each for each in await _open(call, [visitor]) if session_id in ("", each.session_id)]
    is_open = bool(found)
    if not found and session_id:
        found = list(filter(None, [await call.figures.read(lambda sql: sql.session(session_id), None)]))
    elif not found:
        found = await call.figures.read(lambda sql: sql.sessions(visitor, 1), [])
    if not found:
        raise NotFound(
            "There is no such session. It may be closing just now, or have expired or been erased."
        )
    latest = (await call.backend.stored(found[0].visitor_id)).recommendation
    steps = _steps(found[0])
    return await call.render(
        "session.html",
        session=found[0],
        is_open=is_open,
        steps=steps[::-1][:MOST_STEPS],
        step_count=len(steps),
        latest=latest if latest and latest.session_id == found[0].session_id else None,
        rules=dict(call.backend.rules),
    )


async def _open(call: PageCall, visitors: list[str]) -> list[Session]:
    try:
        return await call.backend.inspect(
            lambda engine: [copy_of(found) for found in map(engine.session, visitors) if found]
        )
    except NextclickError as error:
        call.figures.warn(f"Open sessions are not up to date. {error}")
        return []


def _steps(session: Session) -> list[SessionStep]:
    answers: defaultdict[str | None, deque[ListOutcome]] = defaultdict(deque)  # event ids may repeat
    for outcome in list_outcomes(session):
        answers[outcome.shown.event_id].append(outcome)
    return [
        SessionStep(event, answers[event.event_id].popleft() if answers[event.event_id] else None)
        for event in session.events
        if event.type != "impression"
    ]
