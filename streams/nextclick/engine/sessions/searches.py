"""A session's searches, and the weighted keywords that follow from them."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import TypeVar
from urllib.parse import parse_qsl

from msgspec import Struct

from nextclick.catalog.text import as_text, normalise, ranged, words
from nextclick.events.contract import Event, Keyword
from nextclick_models.base import steps

V = TypeVar("V")

QUERY, WORD = "query", "word"
SPELLING = ""  # the parameter of `stems`; no facet can have this name

_REFERRER_TERMS = ("q", "query", "utm_term")
_MOST_WORDS = 8
_MOST_PARAMETERS = _MOST_VALUES = 32
_PROFILE_KEYWORDS = 32
_weight = attrgetter("weight")


class Search(Struct, frozen=True, cache_hash=True, gc=False):
    """Normalised, with numbers as they were given."""

    query: str
    facets: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, event: Event, referrer: str | None) -> "Search | None":
        query, facets = event.query or (referrer and _search_term(referrer)) or "", event.facets or {}
        return _normalised(query, *[(name, tuple(values)) for name, values in facets.items()])

    def keywords(self) -> Mapping[tuple[str, str], int]:
        """Each (parameter, value) with its kind, the most telling first."""
        return _keywords(self)

    def stems(self) -> Iterator[str]:
        """Keys that misspellings of the query are likely to share with it."""
        letters = "".join(words(self.query))
        if len(letters) > 3:
            yield "".join(sorted(set(letters) - set("aeiouy")))
            yield f"{letters[:5]}*"
            yield f"*{letters[-5:]}"


@lru_cache(maxsize=1 << 12)
def _normalised(query: str, *facets: tuple[str, tuple[str, ...]]) -> Search | None:
    pairs = {(normalise(name), as_text(value)) for name, values in facets for value in values}
    search = Search(normalise(query), tuple(sorted(filter(all, pairs))))
    return search if search.query or search.facets else None


@lru_cache(maxsize=1 << 12)
def _keywords(search: Search) -> dict[tuple[str, str], int]:
    found = {(QUERY, search.query): steps.QUERY} if search.query else {}
    found |= {(name, ranged(name, value)): steps.FACET for name, value in search.facets}
    return found | {(WORD, word): steps.WORD for word in words(search.query)[:_MOST_WORDS]}


@lru_cache(maxsize=1 << 12)
def _shares(search: Search) -> dict[str, dict[str, float]]:
    """By parameter, each value's share of this one use."""
    given: dict[str, list[str]] = {}
    for parameter, value in search.keywords():
        given.setdefault(parameter, []).append(value)
    return {parameter: dict.fromkeys(values, 1 / len(values)) for parameter, values in given.items()}


class Searches(Struct, gc=False):
    """
    A parameter weighs by how often it was used, and shares that weight among its values:

    >>> searches = Searches()
    >>> for city in ("oslo", "riga", "rome"):
    ...     searches = searches.after(Search("", (("city", city), ("price", "120"))))
    >>> [(keyword.value, round(keyword.weight, 2)) for keyword in searches.weighted()]
    [('100–150', 0.5), ('oslo', 0.17), ('riga', 0.17), ('rome', 0.17)]
    """

    recent: tuple[Search, ...] = ()
    uses: dict[str, dict[str, float]] = {}

    def after(self, search: Search) -> "Searches":
        uses = self.uses.copy()
        for parameter, given in _shares(search).items():
            if parameter not in uses:
                uses[parameter] = _latest(given, _MOST_VALUES)  # shared, as none is changed in place
                continue
            shares = uses.pop(parameter).copy()
            for value, share in given.items():
                shares[value] = shares.pop(value, 0) + share
            uses[parameter] = _latest(shares, _MOST_VALUES)
        return Searches((*self.recent[-7:], search), _latest(uses, _MOST_PARAMETERS))

    def weighted(self) -> tuple[Keyword, ...]:
        """The heaviest first. They add up to 1, less any that are cut off."""
        total = sum(map(sum, map(dict.values, self.uses.values())))
        keywords = [
            Keyword(parameter, value, share / total)
            for parameter, shares in self.uses.items()
            for value, share in shares.items()
        ]
        keywords.sort(key=_weight, reverse=True)
        return tuple(keywords[:_PROFILE_KEYWORDS])


def _latest(entries: dict[str, V], most: int) -> dict[str, V]:
    return entries if len(entries) <= most else dict(list(entries.items())[-most:])


def _search_term(referrer: str) -> str:
    parameters = parse_qsl(referrer.partition("?")[2].partition("#")[0])
    return next((value for name, value in parameters if name in _REFERRER_TERMS), "")
