"""Which pins and campaigns want a place in a list, given the session's searches."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from nextclick.catalog.text import as_number, as_text, normalise, ranged, words
from nextclick.engine.reasons import CAMPAIGN, PINNED
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import QUERY, Search, Searches
from nextclick.events.contract import Keyword
from nextclick.events.rules import Campaign, Pin, Range

_CAMPAIGNS_TRIED = 4  # the best match may be the very item in view
_MOST_SEARCHES, _MOST_SESSIONS = 4096, 50_000  # whose matches are kept

_Key = tuple[str, str]  # a keyword's parameter and value


class WantedPlace(NamedTuple):
    position: int
    choice: int  # as in a PLACEMENT
    reason: int
    rule_id: str


class _Match(NamedTuple):
    """Of one search and one campaign: keywords that trigger it, and by facet those that help to."""

    rule_id: str
    keywords: set[_Key]
    by_facet: dict[str, set[_Key]]


class Promotions:
    def __init__(self, rules: Mapping[str, Pin | Campaign]) -> None:
        self._pins: list[WantedPlace] = []
        self._triggers: dict[str, Trigger] = {}
        self._by_hint: dict[str, list[str]] = {}
        for rule_id, rule in rules.items():
            if isinstance(rule, Pin):
                self._pins.append(WantedPlace(rule.position - 1, len(self._pins) + 2, PINNED, rule_id))
            else:
                self._triggers[rule_id] = trigger = Trigger(rule)
                for hint in trigger.hints:
                    self._by_hint.setdefault(hint, []).append(rule_id)
        position = min(set(range(len(self._pins) + 1)) - {pin.position for pin in self._pins})
        self._places = {key: WantedPlace(position, 1, CAMPAIGN, key) for key in self._triggers}
        always = ((-each.importance, 0.0, key) for key, each in self._triggers.items() if each.always)
        self._always = sorted(always)[:_CAMPAIGNS_TRIED]
        self._before_any_search = self._with_best(self._always)
        self._matches = lru_cache(_MOST_SEARCHES)(self._find_matches)
        self._by_session: dict[str, tuple[Searches, tuple[WantedPlace, ...]]] = {}

    def wanted(self, current: OpenSession) -> tuple[WantedPlace, ...]:
        """All pins, and as alternatives for one place the campaigns that match best."""
        searches = current.searches
        if searches is None or not self._by_hint:
            return self._before_any_search
        known = self._by_session.get(current.session_id)
        if known is None or known[0] is not searches:
            if len(self._by_session) >= _MOST_SESSIONS:
                self._by_session.clear()
            triggered = self._triggered(searches, current.profile.keywords)
            known = self._by_session[current.session_id] = searches, self._with_best(self._always + triggered)
        return known[1]

    def _with_best(self, matches: list[tuple[float, float, str]]) -> tuple[WantedPlace, ...]:
        return (*self._pins, *[self._places[match[2]] for match in sorted(matches)[:_CAMPAIGNS_TRIED]])

    def _triggered(self, searches: Searches, keywords: Iterable[Keyword]) -> list[tuple[float, float, str]]:
        """Each campaign's importance, and the profile's weight on what triggers it, both negated."""
        matched: dict[str, set[_Key]] = {}
        by_facet: dict[str, dict[str, set[_Key]]] = {}
        for search in searches.recent:
            for rule_id, own, facets in self._matches(search):
                matched[rule_id] = matched[rule_id] | own if rule_id in matched else own
                for name, keys in facets.items():
                    by_facet.setdefault(rule_id, {}).setdefault(name, set()).update(keys)
        for rule_id, facets in by_facet.items():
            if len(facets) == len(self._triggers[rule_id].facets):
                matched[rule_id] = matched[rule_id].union(*facets.values())
        weights = (
            [((keyword.parameter, keyword.value), keyword.weight) for keyword in keywords] if matched else []
        )
        return [
            (-self._triggers[rule_id].importance, -sum([w for key, w in weights if key in keys]), rule_id)
            for rule_id, keys in matched.items()
            if keys
        ]

    def _find_matches(self, search: Search) -> list[_Match]:
        hints = {search.query}.union(words(search.query), *search.facets)
        rule_ids = {rule_id for hint in hints for rule_id in self._by_hint.get(hint, ())}
        return [_Match(rule_id, *self._triggers[rule_id].match(search)) for rule_id in rule_ids]


class Trigger:
    """A campaign is shown after a search for any of its keywords, or after searches for all of its facets."""

    def __init__(self, campaign: Campaign) -> None:
        self.importance = campaign.importance
        self._phrases = {phrase: set(words(phrase)) for phrase in map(normalise, campaign.keywords)}
        self.facets: dict[str, Range | set[str]] = {}
        for name, wanted in campaign.facets.items():
            values = wanted if isinstance(wanted, tuple) else (wanted,)
            texts = {as_text(value) for value in values if not isinstance(value, Range)}
            self.facets[normalise(name)] = wanted if isinstance(wanted, Range) else texts
        self.always = not (self._phrases or self.facets)
        # A search that has none of these as its query, a word, a facet or a value cannot match.
        self.hints = set(self._phrases).union(*self._phrases.values())
        for name, accepted in self.facets.items():
            self.hints |= accepted if isinstance(accepted, set) else {name}

    def match(self, search: Search) -> tuple[set[_Key], dict[str, set[_Key]]]:
        matched: set[_Key] = set()
        by_facet: dict[str, set[_Key]] = {}
        typed = set(words(search.query))
        if search.query in self._phrases or any(each and each <= typed for each in self._phrases.values()):
            matched.add((QUERY, search.query))
        for name, wanted in self.facets.items():
            if isinstance(wanted, set) and search.query in wanted:
                by_facet.setdefault(name, set()).add((QUERY, search.query))
        for name, value in search.facets:
            if value in self._phrases:
                matched.add((name, ranged(name, value)))
            wanted = self.facets.get(name, set())
            if wanted.holds(as_number(value)) if isinstance(wanted, Range) else value in wanted:
                by_facet.setdefault(name, set()).add((name, ranged(name, value)))
        return matched, by_facet
