"""What the text index finds: the items that match a query, and those most like an item."""

import numpy as np

from nextclick_models.base.arena import span
from nextclick_models.base.arithmetic import ONE, ZERO, as_int, squash
from nextclick_models.base.candidates import MATCHES_SEARCH, SIMILAR, keep_best
from nextclick_models.base.compiled import Array, Float, Record, glue, inline, inner
from nextclick_models.base.pool import CandidatePool, offer
from nextclick_models.base.specs import ListSpecs, passes, product_of
from nextclick_models.base.steps import IS_EXAMPLE
from nextclick_models.signals.text_index import (
    DIMENSIONS,
    EXACT,
    MOST_HELD,
    NEAREST,
    TITLE,
    VECTOR_CODES,
    TextIndex,
    find_term,
    holds_term,
    orderliness,
    seek,
    terms_of,
)

# By field: title, whole value, a value's word, description.
_IN_SEARCH = tuple(map(np.float32, (1.0, 0.7, 0.7, 0.4)))
_IN_LIKENESS = tuple(map(np.float32, (1.0, 1.0, 0.5, 0.5)))
_MATCHES = 32
_SEARCH_WORK = 60_000  # for one search, in units of reading a posting
_POSTINGS_READ = 16_000  # for one item's neighbours
LARGE_CATALOG = 200_000  # beyond it each posting read misses the processor's cache, so a quarter are read
_NEARLY_ALL = 0.9  # a term that so many items have is no likeness
_HELD_SECONDS, _HELD_SHARE = 600.0, 0.05  # for held neighbours: their age, and the share of rows edited since
_VECTOR_SHARE = np.float32(0.75)
_IF_ADJACENT, _IF_GENERAL = np.float32(0.7), np.float32(0.5)
_IF_IN_LINE = np.float32(0.5)  # added between adjacent rows of an orderly catalog, however little they share
_ROWS_SAMPLED = 4  # to tell how many rows name a title


@inline
def _rarity(index: TextIndex, term: int) -> Float:
    """An inverse document frequency."""
    return squash(np.float32(index.counts[0].documents) / np.float32(index.terms[term].size))


@inline
def _add_term(index: TextIndex, count: int, term: int, weight: Float) -> int:
    """Keeps the query in order, the rarest term first."""
    place = count
    while place and index.terms[index.query[place - 1].term].size > index.terms[term].size:
        index.query[place] = index.query[place - 1]
        place -= 1
    index.query[place].term, index.query[place].weight, index.query[place].at = term, weight, 0
    return count + 1


@inner
def read_query(index: TextIndex, state: Record) -> tuple[int, int]:
    """Fills `query` with the known stems and then the known exact words, and says where each kind ends.

    The weights of each kind are shares of the whole query, in which an unknown word is the rarest.
    """
    stems = count = 0
    for exact in (0, EXACT):
        total = np.float32(1e-9)
        for hashed in state.words[: state.word_count]:
            if hashed & EXACT == exact:
                term = find_term(index, as_int(hashed))
                known = term != 0 and index.terms[term].size != 0
                weight = (
                    ONE if exact else _rarity(index, term) if known else squash(index.counts[0].documents)
                )
                total += weight
                if known and exact:
                    index.query[count].term, index.query[count].weight = term, weight
                    count += 1
                elif known:
                    count = _add_term(index, count, term, weight)
        for entry in index.query[stems:count]:
            entry.weight /= total
        stems = stems if exact else count
    return stems, count


@inner
def match(
    index: TextIndex, stems: int, count: int, document: int, onward: bool
) -> tuple[Float, Float, Float, Float]:
    """Shares: of the query that it holds; that, weighed by field; of the exact words; and of its own title.

    With `onward`, documents come in order.
    """
    held = weighed = exact = in_title = ZERO
    for place in range(count):
        entry = index.query[place]
        postings = index.postings.cells[span(index.terms[entry.term])]
        entry.at = at = seek(postings, entry.at if onward else as_int(0), document)
        if at < len(postings) and postings[at].item >> 2 == document:
            if place < stems:
                held, weighed = (
                    held + entry.weight,
                    weighed + entry.weight * _IN_SEARCH[postings[at].item & 3],
                )
                in_title += np.float32(postings[at].item & 3 == 0)
            else:
                exact += entry.weight
    return held, weighed, exact, in_title / np.float32(max(index.documents[document].title_size, 1))


@inner
def propose_matches(
    index: TextIndex, state: Record, specs: ListSpecs, spec: Record, pool: CandidatePool
) -> None:
    """Intersects the query's terms. While too few items match, the commonest term is no longer required."""
    stems, count = read_query(index, state)
    best, size = index.best[:_MATCHES], 0
    for required in range(stems, 0, -1):
        for entry in index.query[:count]:
            entry.at = 0
        rarest, at = index.postings.cells[span(index.terms[index.query[0].term])], as_int(0)
        work = _SEARCH_WORK // max(stems - 1, 1)
        while at < len(rarest) and work > 0:
            document = later = as_int(rarest[at].item >> 2)
            if (
                size == _MATCHES and rarest[at].item & 3 != TITLE
            ):  # with enough matches, only titles can improve
                at, work = at + 1, work - 1
                continue
            for entry in index.query[1:required]:
                postings = index.postings.cells[span(index.terms[entry.term])]
                entry.at, work = seek(postings, entry.at, document), work - 4
                later = as_int(postings[entry.at].item >> 2) if entry.at < len(postings) else 1 << 31
                if later != document:
                    break
            at = seek(rarest, at + 1, later)
            item = as_int(index.documents[document].item) if later == document else 0
            work -= 8 * (later == document)
            if item and passes(specs, spec, item):
                held, weighed, exact, of_title = match(index, stems, count, document, True)
                score = held * held * (weighed + exact / np.float32(2) + of_title / np.float32(8))
                size, work = keep_best(best, size, product_of(specs, item), score, item), work - 16
        if size == _MATCHES:
            break
    for found in best[:size]:
        offer(pool, found.item, found.score, MATCHES_SEARCH, found.cause)


@inline
def document_of(index: TextIndex, specs: ListSpecs, item: int) -> int:
    """A product's is that of its first variant that has one."""
    while item and specs.products[item] and not index.items[item].document:
        item = as_int(specs.next_variant[item])
    return as_int(index.items[item].document)


@inline
def _weight_in_likeness(index: TextIndex, own_term: int) -> Float:
    common = index.terms[own_term >> 2].size >= _NEARLY_ALL * index.counts[0].documents
    return ZERO if common else _rarity(index, own_term >> 2) * _IN_LIKENESS[own_term & 3]


@glue
def _title_of(index: TextIndex, document: int) -> Array:
    return terms_of(index, document)[: index.documents[document].title_size]


@inner
def _same_title(index: TextIndex, one: int, other: int) -> bool:
    ones, others = _title_of(index, one), _title_of(index, other)
    same = len(ones) == len(others)
    for place in range(len(ones) if same else 0):
        same &= ones[place] == others[place]
    return same


@inner
def _generality(index: TextIndex, document: int, by_name: bool) -> Float:
    """From 1 up, by how many other rows hold all of its title or, if not `by_name`, its rarest word."""
    title, rarest, fewest = _title_of(index, document), as_int(0), as_int(0)
    for term in title:
        if not rarest or index.terms[term >> 2].size <= fewest:
            rarest, fewest = as_int(term >> 2), as_int(index.terms[term >> 2].size)
    if not (by_name and fewest):
        return ONE + _IF_GENERAL * squash(fewest)
    postings, sampled, naming = index.postings.cells[span(index.terms[rarest])], min(fewest, _ROWS_SAMPLED), 0
    for turn in range(sampled):
        other = as_int(postings[turn * fewest // sampled].item >> 2)
        for term in title:
            if term >> 2 != rarest and not holds_term(terms_of(index, other), term):
                break
        else:
            naming += not _same_title(index, document, other)
    return ONE + squash(naming * fewest / sampled)


@inline
def _titles_are_names(index: TextIndex, document: int, candidates: Array) -> bool:
    """Not if another product has the same one: such titles are kinds, and a broader kind is no better."""
    if index.counts[0].alive > LARGE_CATALOG:  # each row sampled would miss the processor's cache
        return False
    for found in candidates:
        if _same_title(index, document, as_int(index.items[found.cause].document)):
            return False
    return True


@inner
def _square_of(index: TextIndex, document: int) -> Float:
    square = np.float32(1e-12)
    for term in terms_of(index, document):
        square += _weight_in_likeness(index, term) ** 2
    return square


@inner
def _likeness(index: TextIndex, one: int, own_square: Float, other: int, generality: Float) -> Float:
    """The cosine of two items' terms, weighted by rarity; and of their embeddings, where both have one.

    Terms count for more between rows that stand close in the catalog, as those of one product line do, and
    by the `generality` of the other's title beside this one's.
    """
    ones = terms_of(index, as_int(index.items[one].document))
    others = terms_of(index, as_int(index.items[other].document))
    shared = other_square = np.float32(1e-12)
    for term in others:
        weight = _weight_in_likeness(index, term)
        other_square += weight * weight
        for own in ones[: len(ones) * holds_term(ones, term)]:  # that test is far quicker, and mostly fails
            if own >> 2 == term >> 2:
                shared += weight * _weight_in_likeness(index, own)
    cosine = (shared - np.float32(1e-12)) / np.sqrt(own_square * other_square)
    rows_apart = abs(as_int(index.items[one].document) - as_int(index.items[other].document))
    if cosine > 0:
        cosine += (_IF_ADJACENT * cosine + _IF_IN_LINE * orderliness(index)) / np.sqrt(
            np.float32(1 + rows_apart)
        )
    cosine *= generality
    if not (index.counts[0].vectors and index.vectors[one].length and index.vectors[other].length):
        return cosine
    first, second, dot = index.vectors[one], index.vectors[other], np.int32(0)
    for axis in range(DIMENSIONS):
        dot += np.int32(first.values[axis]) * np.int32(second.values[axis])
    return (ONE - _VECTOR_SHARE) * cosine + _VECTOR_SHARE * np.float32(dot) / (first.length * second.length)


@inner
def _gather(index: TextIndex, specs: ListSpecs, document: int, count: int, by_length: bool) -> int:
    """Puts in `best` the other products that share most of `query`. Long lists are read near the document."""
    left, touched = _POSTINGS_READ // (4 if index.counts[0].alive > LARGE_CATALOG else 1), 0
    for place in range(count):
        postings = index.postings.cells[span(index.terms[index.query[place].term])]
        most = left // min(count - place, 4)
        first = min(max(seek(postings, as_int(0), document) - most // 2, 0), max(len(postings) - most, 0))
        for posting in postings[first : first + most]:
            other = posting.item >> 2
            index.touched[touched] = other
            touched += index.sums[other] == 0
            index.sums[other] += index.query[place].weight * _IN_LIKENESS[posting.item & 3]
            left -= 1
    own, size = product_of(specs, as_int(index.documents[document].item)), 0
    for other in index.touched[:touched]:
        # Of equals, those that stand near it in the catalog come first, so that each page has its own.
        score = index.sums[other] * (ONE + np.float32(1e-3) / np.float32(1 + abs(as_int(other) - document)))
        found, index.sums[other] = index.documents[other], ZERO
        score /= np.sqrt(np.float32(found.size + 1)) if by_length else ONE
        if found.item and (size < len(index.best) or score > index.best[size - 1].score):
            product = product_of(specs, as_int(found.item))
            size = keep_best(index.best, size, product, score, as_int(found.item)) if product != own else size
    return size


@inner
def neighbours_of(index: TextIndex, specs: ListSpecs, product: int) -> Record:
    """Worked out when first needed, and kept until the index changes."""
    kept = index.neighbours[product]
    if kept.edits == index.counts[0].edits:
        return kept
    document, size = document_of(index, specs, product), 0
    item, by_name = as_int(index.documents[document].item), False
    for by_words in (True, False):
        count = 0
        for term in index.items[item].terms[: index.documents[document].size if by_words else 0]:
            weight = _weight_in_likeness(index, term)
            if weight:
                count = _add_term(index, count, as_int(term >> 2), weight * _rarity(index, term >> 2))
        has_vector = index.counts[0].vectors and index.vectors[item].length and not by_words
        for hashed in index.vectors[item].codes[: VECTOR_CODES if has_vector else 0]:
            code = find_term(index, as_int(hashed))
            if code:
                count = _add_term(index, count, code, _rarity(index, code))
        candidates = index.best[: _gather(index, specs, document, count, by_words)]
        if by_words:
            by_name = _titles_are_names(index, document, candidates)
        own_square, own_generality = _square_of(index, document), _generality(index, document, by_name)
        for found in candidates:
            generality = _generality(index, as_int(index.items[found.cause].document), by_name)
            likeness = _likeness(index, item, own_square, as_int(found.cause), generality / own_generality)
            size = (
                keep_best(index.nearest, size, as_int(found.item), likeness, as_int(0))
                if likeness > 0
                else size
            )
    kept.edits, kept.size = index.counts[0].edits, size
    for place in range(min(size, NEAREST)):
        kept.items[place], kept.likeness[place] = index.nearest[place].item, index.nearest[place].score
    return kept


@inner
def _recent_neighbours(index: TextIndex, specs: ListSpecs, item: int, now: float, trains: bool) -> Record:
    """They outlast a few edits, or each edit of the catalog would have all neighbours worked out again.

    Only an example has them held. Every worker has the same examples, and so the same neighbours.
    """
    held, counts = index.held[item % MOST_HELD], index.counts[0]
    digest = index.items[index.documents[document_of(index, specs, item)].item].digest
    is_recent = (
        counts.edits - held.found.edits <= _HELD_SHARE * counts.alive and now - held.at <= _HELD_SECONDS
    )
    if held.item == item and held.digest == digest and is_recent:
        return held.found
    found = neighbours_of(index, specs, item)
    if trains:
        held.item, held.digest, held.at, held.found = item, digest, now, found
    return found


@inner
def propose_similar(
    index: TextIndex,
    specs: ListSpecs,
    state: Record,
    item: int,
    weight: Float,
    column: int,
    pool: CandidatePool,
) -> None:
    if not (index.counts[0].alive and document_of(index, specs, item)):
        return
    found = _recent_neighbours(index, specs, item, state.now, state.flags & IS_EXAMPLE != 0)
    for place in range(found.size):
        likeness = found.likeness[place]
        at = offer(pool, found.items[place], weight * likeness * likeness, SIMILAR, item)
        pool.evidence[at, column] = max(pool.evidence[at, column], likeness)
