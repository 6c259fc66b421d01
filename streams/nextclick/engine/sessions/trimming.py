"""Keeps a long session small. Its first events and lists stay, and its latest."""

from nextclick.events.contract import Session
from nextclick.events.trimmed import Trimmed

MOST_STORED = 500  # events, and lists, of one session
KEPT_FIRST = 100


def trim_events(session: Session) -> None:
    """Called after each event that makes them too many."""
    session.trimmed = session.trimmed or Trimmed()
    session.trimmed.events += 1
    del session.events[KEPT_FIRST]


def trim_lists(session: Session) -> None:
    del session.lists[KEPT_FIRST]
