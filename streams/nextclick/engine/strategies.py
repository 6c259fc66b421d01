"""A strategy says which sources make a list, and how their candidates are combined."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import lru_cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import NamedTuple

from nextclick.engine.hybrids import HYBRIDS
from nextclick.engine.plain import adapted
from nextclick.engine.sources import Batch, PlainSource, Source
from nextclick.errors import NextclickError
from nextclick.events.rules import EXTERNAL, HOLDOUT, Rule
from nextclick.rules.rulebook import SHIPPED_SCENARIOS, strategies_named
from nextclick.settings import EngineSettings
from nextclick_models.base.compiled import Array
from nextclick_models.pipeline import OUTPUTS

# From a batch, its steps that want this strategy, and each source's candidates: one row of candidates a step.
Combine = Callable[[Batch, Array, Sequence[Array]], Array]

MOST_PARTS = 8

_HYBRID = re.compile(r"(\w+) *\((.*)\)")
_PART = re.compile(r" *([\w-]+) *(?:: *([0-9]{0,3}\.?[0-9]{1,3}) *)?")


class Strategy(NamedTuple):
    sources: tuple[str | type[Source], ...]  # a name stands for an output of the built-in signals
    combine: Combine | None = None  # needed for more than one source
    closed: bool = False  # holds only its own candidates: no popular items, campaigns or new items
    reranks: bool = False  # a request's `item_ids` are its candidates, not a cart
    skips_cart: bool = False  # never offers what the session has put in its cart


def one_table(source: type[Source], index: int) -> Strategy:
    """One of the methods that share a source's counts."""
    return Strategy((source,), lambda batch, wanted, parts: parts[0][index])


class _StrategyTable(Mapping[str, Strategy]):
    """The built-in strategies, and those of packages and the settings, imported when first named."""

    def __init__(self) -> None:
        self.loaded = {name: Strategy((name,)) for name in (*OUTPUTS, "popular")}
        self.paths: dict[str, str] = {}
        self.always_running = [entry.name for entry in entry_points(group="nextclick.always_running")]
        self._taken = {*self.loaded, HOLDOUT, EXTERNAL}
        for entry in entry_points(group="nextclick.sources"):
            self.add(entry.name, entry.value)
            if entry.dist and entry.dist.name == "nextclick":
                self._taken.add(entry.name)

    def add(self, name: str, path: str) -> None:
        if name in self._taken or not re.fullmatch(r"[\w-]+", name):
            raise NextclickError(
                f"A source cannot be called {name!r}. Use a new name of letters, digits and _."
            )
        self.paths[name] = path
        self.loaded.pop(name, None)

    def __getitem__(self, name: str) -> Strategy:
        if name not in self.loaded:
            self.loaded[name] = _imported(name, self.paths[name])
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.loaded | self.paths)

    def __len__(self) -> int:
        return len(self.loaded | self.paths)


def _imported(name: str, path: str) -> Strategy:
    try:
        found = resolve_name(path)
    except Exception as error:
        raise NextclickError(
            f"Cannot load the source {name} from {path}: {error}. Check its name and package."
        ) from None
    if isinstance(found, Strategy):
        return found
    if isinstance(found, type) and issubclass(found, PlainSource):
        return Strategy((adapted(name, found),))
    raise NextclickError(f"{path} is not a subclass of PlainSource, nor a Strategy. See docs/extending.md.")


STRATEGIES = _StrategyTable()


def register_sources(paths: Mapping[str, str]) -> None:
    """Makes each `module:name` of the settings a strategy. A wrong one fails now, used or not."""
    for name, path in paths.items():
        strategy = _imported(name, path)
        STRATEGIES.add(name, path)
        STRATEGIES.loaded[name] = strategy


def find_strategy(name: str) -> Strategy:
    """By its name, or written as a hybrid: `weighted(learned:3, content)`."""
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
    return hybrid(kind, parts, [float(part[2] or 1) for part in found])


def hybrid(kind: str, parts: Sequence[Strategy], weights: Sequence[float]) -> Strategy:
    sources = tuple(dict.fromkeys(source for part in parts for source in part.sources))

    def combine(batch: Batch, wanted: Array, proposals: Sequence[Array]) -> Array:
        rows = []
        for part in parts:
            own = [proposals[sources.index(source)] for source in part.sources]
            rows.append(part.combine(batch, wanted, own) if part.combine else own[0])
        return HYBRIDS[kind](batch, wanted, rows, weights)

    closed, skips_cart = all(part.closed for part in parts), any(part.skips_cart for part in parts)
    return Strategy(sources, combine, closed, skips_cart=skips_cart)


def sources_in_use(settings: EngineSettings, rules: Mapping[str, Rule]) -> set[type[Source]]:
    """Those that learn, because the settings or the rules name a strategy that has them."""
    names = [
        settings.strategy,
        *settings.also_run,
        *STRATEGIES.always_running,
        *strategies_named([*SHIPPED_SCENARIOS.values(), *rules.values()]),
    ]
    sources = (source for name in names for source in find_strategy(name).sources)
    return {source for source in sources if not isinstance(source, str) and source.learns}


def running_strategy(learning: Container[type[Source]], name: str) -> Strategy | None:
    """The strategy, unless one of its sources would have had to learn and is not `learning`."""
    strategy = find_strategy(name)
    ready = all(isinstance(each, str) or not each.learns or each in learning for each in strategy.sources)
    return strategy if ready else None
