"""The latest sessions, and one session step by step."""

from heapq import nlargest
from typing import NamedTuple

from starlette.responses import Response

from nextclick.analytics.definitions import believed_events, is_visit
from nextclick.analytics.facts import steps_reported
from nextclick.analytics.outcomes import ListOutcome, list_outcomes
from nextclick.console.call import NotFound, PageCall
from nextclick.console.paging import page_from, page_of, page_start
from nextclick.engine.sessions.searches import QUERY, WORD
from nextclick.engine.sessions.totals import answers, whole_ledger
from nextclick.errors import NextclickError
from nextclick.events.contract import Event, Session

ROWS = 20
STEPS_ON_A_PAGE = 100


class SessionStep(NamedTuple):
    event: Event
    outcome: ListOutcome | None
    implausible: bool


async def sessions(call: PageCall) -> Response:
    visitor = call.query("visitor")
    await call.figures.refresh()
    visitors, first_open, first_closed = [visitor], 0, page_start(call, ROWS)
    if not visitor:
        counts, first_open = call.figures.open, page_start(call, ROWS, "open")
        still_open = (each for key, each in counts.counted.items() if key not in counts.closed_at)
        latest = nlargest(first_open + ROWS + 1, still_open, key=lambda each: each.ended_at)
        visitors = [each.visitor_id for each in latest[first_open:]]
    closed = await call.figures.read(
        lambda sql: sql.sessions(visitor or None, ROWS + 1, skip=first_closed), list[Session]()
    )
    return await call.render(
        "sessions.html",
        visitor=visitor,
        open_sessions=page_from(call, await _open(call, visitors), first_open, ROWS, "open"),
        open_count=call.figures.open.open_count,
        closed_sessions=page_from(call, closed, first_closed, ROWS),
        looking_for=_looking_for,
        furthest_step=_furthest_step,
        is_visit=is_visit,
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
    return await call.render(
        "session.html",
        session=found[0],
        is_open=is_open,
        steps=page_of(call, _steps(found[0])[::-1], STEPS_ON_A_PAGE),
        latest=latest if latest and latest.session_id == found[0].session_id else None,
        rules=dict(call.backend.rules),
    )


async def _open(call: PageCall, visitors: list[str]) -> list[Session]:
    if not visitors:
        return []
    try:
        return await call.backend.inspect(lambda engine: list(filter(None, map(engine.session, visitors))))
    except NextclickError as error:
        call.figures.warn(f"Open sessions are not up to date. {error}")
        return []


def _looking_for(session: Session) -> str:
    heaviest = [each for each in session.profile.keywords if each.parameter != WORD][:3]
    return ", ".join(
        f"“{each.value}”" if each.parameter == QUERY else f"{each.parameter}: {each.value}"
        for each in heaviest
    )


def _furthest_step(session: Session) -> str:
    totals = whole_ledger(session).totals
    others = [kind for kind in ("search", "enter") if kind in totals.types]
    return [*steps_reported(totals)[-1:], *others, *totals.types, ""][0]


def _steps(session: Session) -> list[SessionStep]:
    outcomes = {id(each.shown): each for each in list_outcomes(session, whole_ledger(session))}
    believed = set(map(id, believed_events(session)))
    return [
        SessionStep(event, outcomes.get(id(shown)), id(event) not in believed)
        for event, shown in zip(session.events, answers(session.events, session.lists), strict=True)
        if event.type != "impression"
    ]
