"""Long lists, a page at a time. `widgets.pager` draws the links."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from nextclick.console.call import PageCall

T = TypeVar("T")


@dataclass
class Paged(Generic[T]):
    """`start` counts the rows before these. `previous` and `following` are links, or "" at either end."""

    rows: Sequence[T]
    start: int
    total: int | None
    previous: str
    following: str


def page_start(call: PageCall, size: int, name: str = "page") -> int:
    """`name` is that of the page's number in the query, so that several lists can page apart."""
    given = call.query(name)
    return size * max(int(given) - 1, 0) if given.isdecimal() and len(given) < 7 else 0


def page_of(call: PageCall, rows: Sequence[T], size: int = 50, name: str = "page") -> Paged[T]:
    start = min(page_start(call, size, name), max(len(rows) - 1, 0) // size * size)
    return page_from(call, rows[start : start + size + 1], start, size, name, len(rows))


def page_from(
    call: PageCall, rows: Sequence[T], start: int, size: int, name: str = "page", total: int | None = None
) -> Paged[T]:
    """For rows that were read from `start`. One more than `size` says that another page follows."""

    def link(step: int) -> str:
        return "?" + urlencode({**call.request.query_params, name: start // size + 1 + step})

    return Paged(rows[:size], start, total, link(-1) if start else "", link(1) if len(rows) > size else "")
