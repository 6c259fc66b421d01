"""Tiny logs, written as text."""

from datetime import UTC, datetime, timedelta

from nextclick.events.contract import Event

MONDAY = datetime(2025, 3, 3, 12, tzinfo=UTC)
LATER = MONDAY + timedelta(minutes=1)
_TYPES = {"$": "price_check", "+": "add_to_cart", "-": "remove_from_cart", "!": "purchase", "~": "dismiss"}


def visit(visitor, text, start=MONDAY):
    """`? A A$ A!` is a search, then a view, a price check and a purchase of A. Ids are `<visitor>0` on.

    `A+` puts A in the cart, `A-` takes it out, and `A~` dismisses it.
    """
    return [
        Event(
            visitor,
            "search" if word == "?" else _TYPES.get(word[-1], "view"),
            start + timedelta(seconds=index),
            item_id=word.rstrip("?$+-!~") or None,
            event_id=f"{visitor}{index}",
            query="sun" if word == "?" else None,
        )
        for index, word in enumerate(text.split())
    ]


def order(visitor, text, time=MONDAY, **fields):
    return Event(visitor, "purchase", time, item_ids=tuple(text.split()), **fields)


def scoring(events, history=()):
    """A log whose last fifth is exactly `events`."""
    early = MONDAY - timedelta(days=30)
    padding = [Event(f"idle{n}", "enter", early) for n in range(4 * len(events) - len(history))]
    return [*padding, *history, *events]
