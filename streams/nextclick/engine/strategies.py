"""A strategy says which sources make a list, and how their candidates are combined."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nextclick.errors import NextclickError
from nextclick.events.rules import EXTERNAL, HOLDOUT
from nextclick_models.compiled import Array

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch

# From a batch, its rows that want this strategy, and each source's candidates: one row of candidates a visit.
Combine = Callable[["Batch", Array, Sequence[Array]], Array]


class Strategy(NamedTuple):
    sources: tuple[str, ...]
    combine: Combine | None = None  # needed for more than one source
    closed: bool = False  # holds only its own candidates: no popular items, campaigns or new items
    reranks: bool = False  # a request's `item_ids` are its candidates, not a cart


STRATEGIES = {
    "learned": Strategy(("learned",)),
    "neighbours": Strategy(("neighbours",)),
    "keywords": Strategy(("keywords",)),
    "content": Strategy(("content",)),
    "popular": Strategy(("popular",)),
    "recent": Strategy(("recent",), closed=True),
}


def find_strategy(name: str) -> Strategy:
    if name in (HOLDOUT, EXTERNAL):
        return Strategy((), closed=True)
    if name not in STRATEGIES:
        raise NextclickError(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
