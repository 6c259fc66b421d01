"""An event's search, as the keywords and words that the models take."""

from functools import lru_cache

from nextclick.catalog.text import code_of
from nextclick.engine.sessions import profiles
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import QUERY, SPELLING, Search, Searches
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
    """Notes the search in the profile. `witness` is a sender whose word alone brings in no keyword.

    The terms are its own keywords, facet values that its query equals, its stems, then earlier keywords.
    """
    search = profiles.new_search(current, event, referrer)
    if search is None:
        return [], []
    model, known = state.model, state.model.keywords.numbers
    if event.type == "request":
        weighted = (current.searches or Searches()).after(search).weighted()
    else:
        profiles.note_search(current, search)
        weighted = current.profile.keywords
    weights = {(keyword.parameter, keyword.value): keyword.weight for keyword in weighted}
    kinds = search.keywords()
    for name in model.facet_names if search.query else ():
        if (name, search.query) in known and (name, search.query) not in kinds:
            kinds[name, search.query] = steps.EQUAL_FACET
            weights.setdefault((name, search.query), weights.get((QUERY, search.query), 0))
    stems, is_personal = _about(search)
    kinds |= stems
    for key in weights:
        kinds.setdefault(key, steps.EARLIER)
    teaches, person, terms = flags & steps.TEACHES and not is_personal, current.person, []
    for key, kind in list(kinds.items())[: steps.TERMS]:
        number = known.get(key, 0)
        if teaches and kind != steps.EARLIER:
            if number:
                model.note_typist(number, person)
            elif not witness or state.influence.is_confirmed(repr(key), witness, _SENDERS_TO_LEARN):
                number = model.add_keyword(*key, person)
        terms.append(
            _pack_term(number, 0 if kind == steps.STEM else _code_of(*key), weights.get(key, 0), kind)
        )
    words = model.stems.of_query(search.query, steps.WORDS) if search.query and model.catalog.packed else []
    return terms, [_pack_term(0, word, 0, 0) for word in words]


@lru_cache(maxsize=1 << 12)
def _about(search: Search) -> tuple[dict[tuple[str, str], int], bool]:
    """Its stems as terms, and whether it holds an address or a phone number."""
    text = " \n ".join([search.query, *(value for _, value in search.facets)])
    return {(SPELLING, stem): steps.STEM for stem in search.stems()}, is_private(text)
