"""An inverted index of the catalog's words and values.

A row's text is a document. A changed row gets a new number, so posting lists only ever grow at their ends, in
order. They are compacted when most documents are dead.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arena import LIST_FIELDS, Arena, extend, release, span
from nextclick_models.base.arithmetic import ZERO, as_int, squash
from nextclick_models.base.candidates import CANDIDATE
from nextclick_models.base.compiled import Array, Float, Record, glue, inline, inner, kernel, record, zero
from nextclick_models.base.signal import Expired, Sizes

# Where a term stands. A posting is document << 2 | field, and an item's own term is term << 2 | field.
TITLE, VALUE, ATTRIBUTE, DESCRIPTION = range(4)
EXACT = 1  # the lowest bit of a term's hash: a title's word as written, not its stem. Only searches use them.
OWN_TERMS = 32
NEAREST = 24
DIMENSIONS, VECTOR_CODES = 384, 24

_COUNTS = record(
    terms="i8",
    free_term="i8",
    buckets="i8",
    documents="i8",
    alive="i8",
    vectors="i8",
    edits="i8",
    # What each document shared, as it came, with the one before and with one far off.
    shared_near="f8",
    shared_far="f8",
)
_TERM = record(hash="u4", next="u4", **LIST_FIELDS)
_DOCUMENT = record(item="u4", size="u1", title_size="u1")  # item 0 once it is dead
_ITEM = record(digest="u8", document="u4", terms=("u4", OWN_TERMS))
VECTOR = record(values=("i1", DIMENSIONS), length="f4", codes=("u4", VECTOR_CODES))  # codes are terms' hashes
_NEIGHBOURS = record(edits="i8", size="u4", items=("u4", NEAREST), likeness=("f4", NEAREST))
_HELD = record(item="u4", digest="u8", at="f8", found=_NEIGHBOURS)
MOST_HELD = 1 << 16
QUERY_TERM = record(term="u4", weight="f4", at="i8")


class TextIndex(NamedTuple):
    counts: Array
    terms: Array
    buckets: Array
    postings: Arena
    documents: Array
    items: Array
    vectors: Array  # by item
    held: Array  # by item modulo its length: neighbours that an example used, which outlast a few edits
    # Not stored:
    neighbours: Array  # by item; good until the next edit
    sums: Array  # by document
    touched: Array
    query: Array
    best: Array
    nearest: Array

    @classmethod
    def empty(cls, max_items: int) -> "TextIndex":
        counts, terms = np.zeros(1, _COUNTS), 4 * max_items + (1 << 17)
        counts["buckets"], counts["edits"] = 1024, 1
        return cls(
            counts,
            np.zeros(terms, _TERM),
            np.zeros(2 * terms, np.uint32),
            Arena.empty(max(320 * max_items, 1 << 21), record(item="u4")),
            np.zeros(2 * max_items, _DOCUMENT),
            np.zeros(max_items, _ITEM),
            np.zeros(max_items, VECTOR),
            np.zeros(MOST_HELD, _HELD),
            np.zeros(max_items, _NEIGHBOURS),
            np.zeros(2 * max_items, np.float32),
            np.zeros(1 << 15, np.uint32),
            np.zeros(OWN_TERMS, QUERY_TERM),
            np.zeros(96, CANDIDATE),
            np.zeros(NEAREST, CANDIDATE),
        )

    def arrays(self, used: Sizes) -> dict[str, Array]:
        counts = self.counts[0]
        lists = {
            name: used.part(getattr(self, name), counts[name] + 1)
            for name in ("terms", "buckets", "documents")
        }
        by_item = {
            "items": used.part(self.items, used.items if counts["documents"] else 0),
            "vectors": used.part(self.vectors, used.items if counts["vectors"] else 0),
            "held": used.part(self.held, used.items if counts["documents"] else 0),
        }
        return {"counts": self.counts} | lists | by_item | self.postings.arrays("postings", used)

    def sweep(self, expired: Expired) -> None:
        """Only an item that has left the catalog can expire, and its document died then."""
        if self.counts["documents"][0]:
            zero(self.items, np.flatnonzero(expired.items))
            zero(self.held, np.flatnonzero(self.held["item"]))

    def erase(self, key: str, slot: int) -> None:
        """It holds nothing by visitor."""


@inline
def find_term(index: TextIndex, hashed: int) -> int:
    term = index.buckets[(hashed >> 1) & (index.counts[0].buckets - 1)]
    while term and index.terms[term].hash != hashed:
        term = index.terms[term].next
    return as_int(term)


@inline
def seek(postings: Array, at: int, document: int) -> int:
    """The first place from `at` on whose document is this one or later, by galloping."""
    wanted, step, high = document << 2, 1, at
    while high < len(postings) and postings[high].item < wanted:
        at, high, step = high + 1, high + step, step * 2
    high = min(high, len(postings))
    while at < high:
        middle = (at + high) >> 1
        at, high = (middle + 1, high) if postings[middle].item < wanted else (at, middle)
    return at


@inner
def _rehash(index: TextIndex) -> None:
    """Also frees the terms that no document has."""
    counts = index.counts[0]
    for bucket in range(counts.buckets):
        index.buckets[bucket] = 0
    counts.free_term = 0
    for number in range(1, counts.terms + 1):
        term = index.terms[number]
        if term.size:
            bucket = (term.hash >> 1) & (counts.buckets - 1)
            term.next, index.buckets[bucket] = index.buckets[bucket], number
        else:
            term.next, counts.free_term = counts.free_term, number


@inner
def _post(index: TextIndex, hashed: int, posting: int) -> int:
    """The term's number, or 0 if the document has it already or there is no room for it."""
    counts, number = index.counts[0], find_term(index, hashed)
    if not number:
        if counts.terms >= counts.buckets:
            counts.buckets *= 2
            _rehash(index)
        if counts.free_term:
            number, counts.free_term = counts.free_term, index.terms[counts.free_term].next
        elif counts.terms + 1 < len(index.terms):
            number = counts.terms = counts.terms + 1
        else:
            return 0
        bucket, term = (hashed >> 1) & (counts.buckets - 1), index.terms[number]
        term.hash, term.next, index.buckets[bucket] = hashed, index.buckets[bucket], number
    term = index.terms[number]
    if term.size and index.postings.cells[term.start + term.size - 1].item >> 2 == posting >> 2:
        return 0
    if not extend(index.postings, term):
        return 0
    index.postings.cells[term.start + term.size - 1].item = posting
    return number


@inner
def _compact(index: TextIndex) -> None:
    counts = index.counts[0]
    alive = 0
    for document in index.documents[1 : counts.documents + 1]:
        if document.item:
            alive += 1
            index.items[document.item].document = alive
    for term in index.terms[1 : counts.terms + 1]:
        postings, kept = index.postings.cells[span(term)], 0
        for posting in postings:
            item = index.documents[posting.item >> 2].item
            if item:
                postings[kept].item = index.items[item].document << 2 | posting.item & 3
                kept += 1
        term.size = kept
        if not kept:
            release(index.postings, term)
    for number in range(1, counts.documents + 1):
        item = index.documents[number].item
        if item:
            index.documents[index.items[item].document] = index.documents[number]
    counts.documents = alive
    _rehash(index)


@inner
def _touch_terms(index: TextIndex, hashes: Array) -> None:
    """Reads what `_post` will. Here no read waits for the last, so the processor fetches them together."""
    seen, last_bucket = 0, index.counts[0].buckets - 1
    for hashed in hashes:
        term = index.terms[index.buckets[(hashed >> 1) & last_bucket]]
        seen += (
            index.postings.cells[term.start + term.size - (term.size > 0)].item + index.terms[term.next].size
        )
    index.terms[0].hash = seen & 1  # or the compiler would drop the reads


@glue  # as a compiled function may not return a view
def terms_of(index: TextIndex, document: int) -> Array:
    """Its title's come first. A dead document's are zeros."""
    found = index.documents[document]
    terms: Array = index.items[found.item].terms[: found.size]
    return terms


@inline
def holds_term(terms: Array, own_term: int) -> bool:
    """In any field."""
    found = False
    for term in terms:
        found |= term >> 2 == own_term >> 2
    return found


@inner
def _shared(index: TextIndex, one: int, other: int) -> Float:
    total, ones = ZERO, terms_of(index, one)
    for term in terms_of(index, other):
        if holds_term(ones, term):
            total += squash(index.counts[0].documents / index.terms[term >> 2].size - 1) ** 2
    return total


@inline
def _note_order(index: TextIndex) -> None:
    counts, latest = index.counts[0], as_int(index.counts[0].documents)
    own, before = index.documents[latest], index.documents[latest - 1]
    # Or the order of the alphabet would pass for that of product lines.
    begins_alike = own.title_size and index.items[own.item].terms[0] == index.items[before.item].terms[0]
    if latest > 2 and not begins_alike:
        counts.shared_near += _shared(index, latest, latest - 1)
        counts.shared_far += _shared(index, latest, latest // 2)


@inline
def orderliness(index: TextIndex) -> Float:
    """Near 1 if the catalog keeps like rows together, and near 0 if its order is one of chance."""
    counts = index.counts[0]
    return np.float32(max(1 - (counts.shared_far + 1) / (counts.shared_near + 1), 0.0) ** 3)


@inner
def _add_document(index: TextIndex, item: int, hashes: Array, sizes: Array, vector: Record) -> None:
    counts, own = index.counts[0], index.items[item]
    counts.documents, counts.alive = counts.documents + 1, counts.alive + 1
    own.document, document, start = counts.documents, index.documents[counts.documents], 0
    document.item, document.size, document.title_size = item, 0, 0
    for field in range(len(sizes)):
        for hashed in hashes[start : start + sizes[field]]:
            term = _post(index, as_int(hashed), counts.documents << 2 | field)
            if term and not hashed & EXACT and document.size < OWN_TERMS:
                own.terms[document.size] = term << 2 | field
                document.size += 1
                document.title_size += field == TITLE
        start += sizes[field]
    _note_order(index)
    if vector.length or index.vectors[item].length:
        index.vectors[item], counts.vectors = vector, 1
    for hashed in vector.codes[: VECTOR_CODES if vector.length else 0]:
        _post(index, as_int(hashed), counts.documents << 2)


@kernel
def index_rows(
    index: TextIndex, items: Array, digests: Array, hashes: Array, sizes: Array, vectors: Array
) -> None:
    """A row's `sizes` say how many `hashes` each field has. A digest of 0 removes it."""
    counts, end = index.counts[0], 0
    for row, item in enumerate(items):
        own, start = index.items[item], end
        for size in sizes[row]:
            end += size
        if own.digest == digests[row]:
            continue
        own.digest, counts.edits = digests[row], counts.edits + 1
        if own.document:
            index.documents[own.document].item, own.document = 0, 0
            counts.alive -= 1
        if counts.documents > 2 * counts.alive:
            _compact(index)
        if own.digest:
            _touch_terms(index, hashes[start:end])
            _add_document(
                index, as_int(item), hashes[start:end], sizes[row], vectors[min(row, len(vectors) - 1)]
            )
