"""What the figures mean. The console, `report`, `evaluate` and the SQL tables all take it from here.

What counts: an event with consent, once, in a session that is not a bot's. The engine has dropped
redeliveries and repeated order lines, and keeps no session without consent. An implausible purchase or
refund counts for nothing (`engine/sessions/revenue.py`).

A visit: a session that counts, with at least one action. Requests, impressions, refunds and sign-outs are
not actions. A surplus session, one of too many from one sender, is no visit (`engine/sessions/visits.py`).
Only its revenue counts, and what it adds for a visitor who is in an experiment already.

A conversion: a visit with a purchase.

Revenue: the value of purchases, less that of refunds, each in the session where it came.

Credit: an opened item goes to the list that the event names, or else to the latest seen list that holds it.
A list is seen once an impression or a click names it; no other earns credit. The item's price check,
purchase and share of the order follow it for the rest of the session. The share is by line, or else by
catalog price.

The engine keeps the totals of the sessions that it trims, so the sums are made below it: for one event in
`events/counting.py`, and for a session in `engine/sessions/totals.py`.
"""

from nextclick.engine.sessions.totals import whole_ledger
from nextclick.events.contract import Event, Session
from nextclick.events.counting import NOT_ACTIONS, is_action
from nextclick.events.trimmed import SessionTotals


def counts(session: Session) -> bool:
    return not session.bot


def believed_events(session: Session) -> list[Event]:
    """The events that the session still holds, without the implausible ones."""
    if not session.implausible:
        return session.events
    first = session.trimmed.first if session.trimmed else 0
    dropped, implausible = session.event_count - len(session.events), set(session.implausible)
    numbers = (place + 1 + (dropped if place >= first else 0) for place in range(len(session.events)))
    return [event for event, number in zip(session.events, numbers, strict=True) if number not in implausible]


def actions(totals: SessionTotals) -> int:
    return sum(count for kind, count in totals.types.items() if kind not in NOT_ACTIONS)


def is_visit(session: Session) -> bool:
    if not counts(session) or session.surplus:
        return False
    return any(map(is_action, believed_events(session))) or bool(
        session.trimmed and actions(session.trimmed.totals)
    )


def totals_of(session: Session) -> SessionTotals:
    """Its `revenue`, its purchases in `types`, and the credit of its lists in `listed`."""
    return whole_ledger(session).totals if counts(session) else SessionTotals()
