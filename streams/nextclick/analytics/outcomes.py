"""Attribution: which list of a session led to each click, price check and purchase.

An item's click, price check and purchase go to one list: the one that the event names, or else the latest
seen list that holds the item, or else a list of the page that the visitor was on.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, field

from nextclick.events.contract import FUNNEL, Event, Session, ShownList

LARGEST_VALUE = 1e12


class Click(Struct, gc=False):
    """What followed a click on a listed item."""

    price_checked: bool = False
    bought: bool = False
    revenue: float = 0.0


class ListOutcome(Struct, gc=False):
    """A list is `seen` if an impression or a click names it, first the event at `seen_from`.

    The last list before the visitor opens another item is scored: `hit` says whether it held that item.
    """

    shown: ShownList
    at: datetime
    item_ids: tuple[str, ...]
    seen: bool = False
    seen_from: int = 0
    hit: bool | None = None
    clicks: dict[str, Click] = field(default_factory=dict)


def items_of(event: Event) -> tuple[str, ...]:
    own = (event.item_id,) if event.item_id else ()
    return tuple(dict.fromkeys((*event.item_ids, *own))) if event.item_ids else own


def opens_item(event: Event) -> bool:
    """A step of the funnel, or an arrival on an item's page."""
    return event.type in FUNNEL or (event.type == "enter" and event.item_id is not None)


def revenue_of(event: Event) -> float:
    """A purchase's value. An absurd one counts as nothing, or it would spoil every sum that it joins."""
    value = event.value
    return round(value, 4) if event.type == "purchase" and value and abs(value) <= LARGEST_VALUE else 0.0


def list_outcomes(session: Session) -> list[ListOutcome]:
    """One for each of the session's lists, in their order."""
    outcomes = [ListOutcome(shown, session.started_at, shown.item_ids) for shown in session.lists]
    by_id = {outcome.shown.recommendation_id: outcome for outcome in outcomes}
    answers: defaultdict[str | None, deque[ListOutcome]] = defaultdict(deque)  # event ids may repeat
    for outcome in outcomes:
        answers[outcome.shown.event_id].append(outcome)

    page: list[ListOutcome] = []
    seen_in: dict[str, ListOutcome] = {}
    credited: dict[str, Click] = {}
    known: set[str] = set()
    last_item: str | None = None
    for place, event in enumerate(session.events):
        named = by_id.get(event.recommendation_id) if event.recommendation_id else None
        items, opens = items_of(event), opens_item(event)
        if named and (opens or event.type == "impression"):
            if not named.seen:
                named.seen, named.seen_from = True, place
            if event.type == "impression" and not named.shown.item_ids:
                named.item_ids = items  # the site filled this place itself, and says with what
            seen_in.update(dict.fromkeys(named.item_ids, named))
        if event.type == "impression":
            continue
        if opens:
            if items and items[-1] != last_item:
                last_item = items[-1]
                if page and page[-1].shown.item_ids:
                    page[-1].hit = last_item in page[-1].shown.item_ids
            for item in items:
                if named and item in named.item_ids:
                    credited[item] = named.clicks.setdefault(item, Click())
                elif item not in credited and (event.type in ("view", "enter") or item not in known):
                    lead = seen_in.get(item) or _holding(item, reversed(page))
                    if lead:
                        credited[item] = lead.clicks.setdefault(item, Click())
                if click := credited.get(item):
                    click.price_checked |= event.type == "price_check"
                    click.bought |= event.type == "purchase"
                    click.revenue += revenue_of(event) / len(items)
            known.update(items)
        if event.type != "request":
            page = []
        if waiting := answers.get(event.event_id):
            page.append(waiting.popleft())
            page[-1].at = event.timestamp or session.started_at
    return outcomes


def _holding(item: str, outcomes: Iterable[ListOutcome]) -> ListOutcome | None:
    for outcome in outcomes:
        if item in outcome.item_ids:
            return outcome
    return None
