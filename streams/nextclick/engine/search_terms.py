"""An event's search, as the keywords and words that the models take."""

from functools import lru_cache
from itertools import islice

from nextclick.catalog.text import code_of
from nextclick.engine.sessions import profiles
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import (
    MOST_SHARED,
    NO_SEARCHES,
    QUERY,
    SPELLING,
    Search,
    Searches,
    after,
    weighted,
)
from nextclick.engine.state import State
from nextclick.events.contract import Event
from nextclick.events.private_text import is_private
from nextclick_models.base import steps
from nextclick_models.base.compiled import packer

_pack_term = packer(steps.TERM).pack
_code_of = lru_cache(maxsize=1 << 12)(code_of)
_SENDERS_TO_LEARN = 2


def search_terms(
    state: State,
    current: OpenSession,
    event: Event,
    referrer: str | None,
    flags: int,
    witness: str | None,
) -> tuple[list[bytes], list[bytes]]:
    """Notes the search in the profile. `witness` is a sender whose word alone brings in no keyword."""
    search = profiles.new_search(current, event, referrer)
    if search is None:
        return [], []
    model, known, query = state.model, state.model.keywords.numbers, search.query
    searches = after(current.searches or NO_SEARCHES, search)
    if event.type != "request":
        profiles.note_search(current, searches)
    equal_facets = [name for name in model.facet_names if (name, query) in known] if query else ()
    teaches, person, terms = flags & steps.TEACHES and not _about(search)[1], current.person, []
    for key, code, weight, kind in _terms(searches, *equal_facets):
        number = known.get(key, 0)
        if teaches and kind != steps.EARLIER:
            if number:
                model.note_typist(number, person)
            elif not witness or state.influence.is_confirmed(repr(key), witness, _SENDERS_TO_LEARN):
                number = model.add_keyword(*key, person)
        terms.append(_pack_term(number, code, weight, kind))
    if not (query and model.catalog.packed):
        return terms, []
    return terms, [_pack_term(0, word, 0, 0) for word in model.stems.of_query(query, steps.WORDS)]


@lru_cache(maxsize=MOST_SHARED)
def _terms(searches: Searches, *equal_facets: str) -> list[tuple[tuple[str, str], int, float, int]]:
    """The last search's own keywords, facet values that its query equals, its stems, then earlier keywords.

    Each has its code, its weight and its kind.
    """
    search = searches.recent[-1]
    weights = {(keyword.parameter, keyword.value): keyword.weight for keyword in weighted(searches)}
    kinds = dict(search.keywords())
    for name in equal_facets:
        if (name, search.query) not in kinds:
            kinds[name, search.query] = steps.EQUAL_FACET
            weights.setdefault((name, search.query), weights.get((QUERY, search.query), 0))
    kinds |= _about(search)[0]
    for key in weights:
        kinds.setdefault(key, steps.EARLIER)
    return [
        (key, 0 if kind == steps.STEM else _code_of(*key), weights.get(key, 0), kind)
        for key, kind in islice(kinds.items(), steps.TERMS)
    ]


@lru_cache(maxsize=MOST_SHARED)
def _about(search: Search) -> tuple[dict[tuple[str, str], int], bool]:
    """Its stems as terms, and whether it holds an address or a phone number."""
    text = " \n ".join([search.query, *(value for _, value in search.facets)])
    return {(SPELLING, stem): steps.STEM for stem in search.stems()}, is_private(text)
