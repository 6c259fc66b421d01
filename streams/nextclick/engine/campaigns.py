"""Which of a session's searches trigger a campaign."""

from collections.abc import Iterable

from nextclick.catalog.text import as_number, as_text, normalise, ranged, words
from nextclick.engine.sessions.searches import QUERY, Searches
from nextclick.events.contract import Keyword
from nextclick.events.rules import Campaign, Range


class Trigger:
    """A campaign is shown after a search for any of its keywords, or for all of its facets."""

    def __init__(self, campaign: Campaign) -> None:
        self._phrases = {phrase: set(words(phrase)) for phrase in map(normalise, campaign.keywords)}
        self._facets: dict[str, Range | set[str]] = {}
        for name, wanted in campaign.facets.items():
            values = wanted if isinstance(wanted, tuple) else (wanted,)
            texts = {as_text(value) for value in values if not isinstance(value, Range)}
            self._facets[normalise(name)] = wanted if isinstance(wanted, Range) else texts
        self.always = not (self._phrases or self._facets)
        # Searches that share none of these with `hints_of` cannot match, which is quick to see.
        self.hints = set(self._phrases).union(*self._phrases.values())
        for name, accepted in self._facets.items():
            self.hints |= accepted if isinstance(accepted, set) else {name}

    def preference(self, searches: Searches, keywords: Iterable[Keyword]) -> float | None:
        """The profile's weight on what triggers the campaign, or None if nothing does."""
        matched: set[tuple[str, str]] = set()
        by_facet: dict[str, set[tuple[str, str]]] = {}
        for search in searches.recent:
            typed = set(words(search.query))
            if search.query in self._phrases or any(
                phrase and phrase <= typed for phrase in self._phrases.values()
            ):
                matched.add((QUERY, search.query))
            for name, wanted in self._facets.items():
                if isinstance(wanted, set) and search.query in wanted:
                    by_facet.setdefault(name, set()).add((QUERY, search.query))
            for name, value in search.facets:
                if value in self._phrases:
                    matched.add((name, ranged(name, value)))
                wanted = self._facets.get(name, set())
                if wanted.holds(as_number(value)) if isinstance(wanted, Range) else value in wanted:
                    by_facet.setdefault(name, set()).add((name, ranged(name, value)))
        if len(by_facet) == len(self._facets):
            matched.update(*by_facet.values())
        if not matched:
            return None
        return sum(keyword.weight for keyword in keywords if (keyword.parameter, keyword.value) in matched)


def hints_of(searches: Searches) -> set[str]:
    hints: set[str] = set()
    for search in searches.recent:
        hints.update((search.query,), words(search.query), *search.facets)
    return hints
