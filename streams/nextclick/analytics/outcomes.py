"""What became of each list that a session still holds."""

from datetime import datetime

from msgspec import Struct

from nextclick.engine.sessions.totals import Ledger, answers
from nextclick.events.contract import Session, ShownList
from nextclick.events.trimmed import Click


class ListOutcome(Struct, gc=False):
    """The last list before the visitor opens another item is scored: `hit` says whether it held that item."""

    shown: ShownList
    at: datetime
    item_ids: tuple[str, ...]
    seen: bool
    hit: bool | None
    clicks: dict[str, Click]


def list_outcomes(session: Session, ledger: Ledger) -> list[ListOutcome]:
    """One for each of the session's lists, in their order."""
    answered = zip(answers(session.events, session.lists), session.events, strict=True)
    times = {shown.recommendation_id: event.timestamp for shown, event in answered if shown}
    outcomes = []
    for shown in session.lists:
        list_id = shown.recommendation_id
        at, hit = times.get(list_id) or session.started_at, ledger.hits.get(list_id)
        if seen := ledger.totals.seen.get(list_id):
            outcomes.append(
                ListOutcome(shown, at, shown.item_ids or tuple(seen.items), True, hit, seen.clicks)
            )
        else:
            outcomes.append(ListOutcome(shown, at, shown.item_ids, False, hit, {}))
    return outcomes
