"""Which pins and campaigns want a place in a list, given the session's searches."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nextclick.catalog.text import as_number, as_text, normalise, ranged, words
from nextclick.engine.reasons import CAMPAIGN, PINNED
from nextclick.engine.sessions.searches import QUERY, Searches
from nextclick.engine.sessions.tracker import OpenSession
from nextclick.events.contract import Keyword
from nextclick.events.rules import Campaign, Pin, Range

_CAMPAIGNS_TRIED = 4  # the best match may be the very item in view


class WantedPlace(NamedTuple):
    position: int
    choice: int  # as in a PLACEMENT
    reason: int
    rule_id: str
    rule: Pin | Campaign


class Promotions:
    def __init__(self, rules: Mapping[str, Pin | Campaign]) -> None:
        self._pins: list[WantedPlace] = []
        self._campaigns: dict[str, tuple[Campaign, Trigger]] = {}
        self._by_hint: dict[str, list[str]] = {}
        for rule_id, rule in rules.items():
            if isinstance(rule, Pin):
                self._pins.append(WantedPlace(rule.position - 1, len(self._pins) + 2, PINNED, rule_id, rule))
            else:
                self._campaigns[rule_id] = rule, (trigger := Trigger(rule))
                for hint in trigger.hints:
                    self._by_hint.setdefault(hint, []).append(rule_id)
        self._position = min(set(range(len(self._pins) + 1)) - {pin.position for pin in self._pins})
        always = (
            (-rule.importance, 0.0, key) for key, (rule, each) in self._campaigns.items() if each.always
        )
        self._always = sorted(always)[:_CAMPAIGNS_TRIED]

    def wanted(self, current: OpenSession) -> list[WantedPlace]:
        """All pins, and as alternatives for one place the campaigns that match best."""
        matches, searches = self._always[:], current.searches
        if searches and self._by_hint:
            for key in {key for hint in hints_of(searches) for key in self._by_hint.get(hint, ())}:
                rule, trigger = self._campaigns[key]
                preference = trigger.preference(searches, current.session.profile.keywords)
                if preference is not None:
                    matches.append((-rule.importance, -preference, key))
        best = (key for *_, key in sorted(matches)[:_CAMPAIGNS_TRIED])
        return self._pins + [
            WantedPlace(self._position, 1, CAMPAIGN, key, self._campaigns[key][0]) for key in best
        ]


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
