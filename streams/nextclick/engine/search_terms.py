"""An event's search, as the keywords and words that the models take."""

from functools import lru_cache
from itertools import islice

from nextclick.catalog.text import code_of
from nextclick.engine.effects.records import Searched, Term
from nextclick.engine.model.model import Model
from nextclick.engine.sessions import profiles
from nextclick.engine.sessions.open_session import OpenSession
from nextclick.engine.sessions.searches import QUERY, SPELLING, Search, Searches
from nextclick.engine.state import State
from nextclick.events.contract import Event
from nextclick.events.private_text import is_private
from nextclick_models.base import steps
from nextclick_models.base.compiled import packer

_pack_term = packer(steps.TERM).pack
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
    model, known, query = state.model, state.model.keywords.numbers, search.query
    if event.type == "request":
        weighted = (current.searches or Searches()).after(search).weighted()
    else:
        profiles.note_search(current, search)
        weighted = current.profile.keywords
    weights = {(keyword.parameter, keyword.value): keyword.weight for keyword in weighted}
    equal_facets = [name for name in model.facet_names if (name, query) in known] if query else ()
    own, is_personal = _own_terms(search, *equal_facets)
    of_query, terms = weights.get((QUERY, query), 0), list[Term]()
    teaches = bool(flags & steps.TEACHES) and not is_personal
    for key, code, kind in own:
        brings = teaches and (
            not witness or key in known or state.is_confirmed(repr(key), witness, _SENDERS_TO_LEARN)
        )
        terms.append(
            (key, code, weights.pop(key, of_query if kind == steps.EQUAL_FACET else 0), kind, brings)
        )
    for key, weight in islice(weights.items(), steps.TERMS - len(terms)):
        terms.append((key, 0, weight, steps.EARLIER, False))
    if (draft := state.recorder.draft) and not flags & steps.PASSING:
        draft.note(Searched(current.session_id, draft.at, current.person, query, terms))
    return pack_search(model, current.person, query, terms)


def pack_search(model: Model, person: str, query: str, terms: list[Term]) -> tuple[list[bytes], list[bytes]]:
    """Numbers the keywords that the person brings in. Gives the terms, and the query's words."""
    known, packed = model.keywords.numbers, []
    for key, code, weight, kind, brings in terms:
        number = known.get(key, 0)
        if brings and number:
            model.note_typist(number, person)
        elif brings:
            number = model.add_keyword(*key, person)
        packed.append(_pack_term(number, code, weight, kind))
    if not (query and model.catalog.packed):
        return packed, []
    return packed, [_pack_term(0, word, 0, 0) for word in model.stems.of_query(query, steps.WORDS)]


@lru_cache(maxsize=1 << 12)
def _own_terms(search: Search, *equal_facets: str) -> tuple[list[tuple[tuple[str, str], int, int]], bool]:
    """Each with its code and its kind; and whether the search holds an address or a phone number."""
    kinds = dict(search.keywords())
    for name in equal_facets:
        kinds.setdefault((name, search.query), steps.EQUAL_FACET)
    terms = [(key, code_of(*key), kind) for key, kind in kinds.items()]
    terms += [((SPELLING, stem), 0, steps.STEM) for stem in dict.fromkeys(search.stems())]
    text = " \n ".join([search.query, *(value for _, value in search.facets)])
    return terms[: steps.TERMS], is_private(text)
