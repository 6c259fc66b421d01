"""What an event adds to its session's profile, and when a session stops looking human."""

from collections.abc import Iterable

from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import QUERY, WORD, Search, Searches
from nextclick.events.bots import is_bot
from nextclick.events.contract import FUNNEL, Event, Profile

MOST_ITEMS = 250
_MOST_MOVES = 500
_HURRIED_MOVES, _MOVES_A_SECOND = 40, 2


def new_search(current: OpenSession, event: Event, referrer: str | None) -> Search | None:
    """The search that an event brings: its own query and facets, or a new referrer's term.

    Trackers repeat a search on the clicks that follow it. That is not another search.
    """
    search = Search.of(event, referrer) if event.query or event.facets or "=" in (referrer or "") else None
    if search is None or event.type == "search" or current.searches is None:
        return search
    latest = current.searches.recent[-1]
    repeats = search.query in ("", latest.query) and set(search.facets) <= set(latest.facets)
    return None if repeats else search


def note_search(current: OpenSession, search: Search) -> None:
    profile = current.profile
    current.searches = (current.searches or Searches()).after(search)
    profile.keywords = current.searches.weighted()
    profile.searches += 1
    steadiest = profile.keywords[0].parameter
    profile.visitor_type = QUERY if steadiest == WORD else steadiest
    current.moves += 1
    _check_pace(current)


def note_click(current: OpenSession, item_id: str) -> bool:
    """Whether it is a move to another item."""
    current.profile.clicks += 1
    if item_id == current.last_item:
        return False
    current.last_item, current.moves = item_id, current.moves + 1
    if current.moves >= _HURRIED_MOVES:
        _check_pace(current)
    return True


def in_cart(profile: Profile) -> list[str]:
    return [item_id for item_id, step in profile.items.items() if step >= FUNNEL["add_to_cart"]]


def take_from_cart(profile: Profile, item_ids: Iterable[str]) -> None:
    for item_id in item_ids:
        if FUNNEL["add_to_cart"] <= profile.items.get(item_id, 0) < FUNNEL["purchase"]:
            profile.items[item_id] = FUNNEL["view"]


def _check_pace(current: OpenSession) -> None:
    """A move is a search, or a click on another item than the last."""
    moves, seconds = current.moves, current.latest - current.started
    if moves > _MOST_MOVES or (moves >= _HURRIED_MOVES and moves > _MOVES_A_SECOND * seconds):
        current.bot = True


def note_origin(current: OpenSession, event: Event) -> None:
    if event.referrer:
        current.last_referrer = event.referrer
        current.profile.referrer = current.profile.referrer or event.referrer
    if event.user_agent and is_bot(event.user_agent):
        current.bot = True
