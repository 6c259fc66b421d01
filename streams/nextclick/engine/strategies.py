"""A strategy says which sources make a list, and how their candidates are combined."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, NamedTuple

from nextclick.engine.methods import classic, own_items
from nextclick.engine.methods.hybrids import HYBRIDS
from nextclick.engine.methods.plain import Adapter, import_source
from nextclick.engine.sources import SOURCES
from nextclick.errors import NextclickError
from nextclick.events.rules import CRITIQUE, EXTERNAL, HOLDOUT
from nextclick_models.compiled import Array
from nextclick_models.methods import cohorts, paths, people

if TYPE_CHECKING:
    from nextclick.engine.batch import Batch

# From a batch, its rows that want this strategy, and each source's candidates: one row of candidates a visit.
Combine = Callable[["Batch", Array, Sequence[Array]], Array]

MOST_PARTS = 8

_HYBRID = re.compile(r"(\w+) *\((.*)\)")
_PART = re.compile(r" *([\w-]+) *(?:: *([0-9]{0,3}\.?[0-9]{1,3}) *)?")


class Strategy(NamedTuple):
    sources: tuple[str, ...]
    combine: Combine | None = None  # needed for more than one source
    closed: bool = False  # holds only its own candidates: no popular items, campaigns or new items
    reranks: bool = False  # a request's `item_ids` are its candidates, not a cart
    skips_cart: bool = False  # never offers what the session has put in its cart


def _table(source: str, index: int) -> Strategy:
    """One of the methods that share a source's counts."""
    return Strategy((source,), lambda batch, wanted, parts: parts[0][index])


def _hybrid(kind: str, parts: Sequence[Strategy], weights: Sequence[float]) -> Strategy:
    sources = tuple(dict.fromkeys(name for part in parts for name in part.sources))

    def combine(batch: "Batch", wanted: Array, proposals: Sequence[Array]) -> Array:
        rows = []
        for part in parts:
            own = [proposals[sources.index(name)] for name in part.sources]
            rows.append(part.combine(batch, wanted, own) if part.combine else own[0])
        return HYBRIDS[kind](batch, wanted, rows, weights)

    closed, skips_cart = all(part.closed for part in parts), any(part.skips_cart for part in parts)
    return Strategy(sources, combine, closed, skips_cart=skips_cart)


_HISTORY, _SIMILAR_VISITORS = _table("people", people.OWN), _table("people", people.OF_NEIGHBOURS)

STRATEGIES = {
    "learned": Strategy(("learned",)),
    "neighbours": Strategy(("neighbours",)),
    "keywords": Strategy(("keywords",)),
    "content": Strategy(("content",)),
    "popular": Strategy(("popular",)),
    "recent": Strategy(("recent",), closed=True),
    "classic": Strategy(("cosine", "day_cosine", "keywords", "content", "cohorts"), classic.five_slots),
    "cosine": Strategy(("cosine",), classic.item_to_item),
    "day_cosine": Strategy(("day_cosine",), classic.item_to_item),
    "markov": _table("paths", paths.MARKOV),
    "best_path": _table("paths", paths.BEST_PATH),
    "top_paths": _table("paths", paths.TOP_PATHS),
    "next_search": Strategy(("next_search",), closed=True),
    "bought_together": Strategy(("baskets",), skips_cart=True),
    "missions": Strategy(("cosine", "content"), classic.by_mission),
    "linked": Strategy(("links",)),
    "factors": Strategy(("factors",)),
    "history": _HISTORY,
    "similar_visitors": _SIMILAR_VISITORS,
    "returning": _hybrid("mixed", (_HISTORY, _SIMILAR_VISITORS), (1, 1)),
    "cohorts": _table("cohorts", cohorts.ALL),
    "rerank": Strategy(("given", "learned"), own_items.reranked, closed=True, reranks=True),
    CRITIQUE: Strategy(("critique",), closed=True),
}
# These learn nothing of their own, so every engine can answer with them.
ALWAYS_READY = ("recent", "rerank", CRITIQUE)

_TAKEN = frozenset({*STRATEGIES, *SOURCES, HOLDOUT, EXTERNAL})
_OWN: dict[str, str] = {}  # users' sources, as module:Class


def find_strategy(name: str) -> Strategy:
    """By its name, or written as a hybrid: `weighted(learned:3, content)`. This imports nothing."""
    if name in (HOLDOUT, EXTERNAL):
        return Strategy((), closed=True)
    written = _HYBRID.fullmatch(name)
    return _written_hybrid(*written.groups()) if written else _named(name)


def _named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise NextclickError(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]


@lru_cache(maxsize=256)
def _written_hybrid(kind: str, listed: str) -> Strategy:
    if kind not in HYBRIDS:
        raise NextclickError(f"There is no hybrid {kind!r}. Choose from: {', '.join(HYBRIDS)}.")
    found = [part for part in map(_PART.fullmatch, listed.split(",")) if part and float(part[2] or 1) > 0]
    if not 2 <= len(found) == listed.count(",") + 1 <= MOST_PARTS:
        raise NextclickError(
            f"A hybrid lists 2 to {MOST_PARTS} strategies, with positive weights if any. "
            "Write it like weighted(learned:3, content)."
        )
    if kind == "switching" and any(part[2] for part in found):
        raise NextclickError("A switching hybrid takes its strategies in order. Leave out the weights.")
    parts = [_named(part[1]) for part in found]
    if any(part.reranks for part in parts):
        raise NextclickError(
            "rerank orders the caller's own items, so it cannot be part of a hybrid. Use it alone."
        )
    return _hybrid(kind, parts, [float(part[2] or 1) for part in found])


def register_sources(classes: Mapping[str, str]) -> None:
    """Makes each `module:Class` of the settings a source, and a strategy, under its name."""
    for name, path in classes.items():
        import_source(name, path)
        _register(name, path)


def check_strategy(name: str) -> None:
    """Raises NextclickError unless an engine could start the strategy."""
    for source in find_strategy(name).sources:
        if source in _OWN:
            import_source(source, _OWN[source])


def _register(name: str, path: str) -> None:
    if name in _TAKEN or not re.fullmatch(r"[\w-]+", name):
        raise NextclickError(f"A source cannot be called {name!r}. Use a new name of letters, digits and _.")
    _OWN[name], SOURCES[name], STRATEGIES[name] = (
        path,
        partial(Adapter, name=name, path=path),
        Strategy((name,)),
    )


# A package's source is imported only when something names it.
for _entry in entry_points(group="nextclick.sources"):
    _register(_entry.name, _entry.value)
