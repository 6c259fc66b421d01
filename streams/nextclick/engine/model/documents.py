"""Catalog rows as documents of the text index."""

from array import array
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from xxhash import xxh3_64

from nextclick.catalog.analysis import MOST_WORDS, Stems, folded, term_of, words_of
from nextclick.catalog.text import as_text
from nextclick.events.contract import CatalogRow
from nextclick_models.base.compiled import Array
from nextclick_models.signals.text_index import DIMENSIONS, VECTOR, VECTOR_CODES, TextIndex, index_rows

_LONGEST_VALUE = 80  # a longer one is prose, and counts by its words alone
_DIRECTIONS = 2048


def index_documents(index: TextIndex, stems: Stems, rows: Sequence[CatalogRow | None], items: Array) -> None:
    """None removes an item's document."""
    hashes, sizes, digests = array("I"), [], np.zeros(len(rows), np.uint64)
    vectors = _vectors([row.embedding if row else None for row in rows])
    for place, row in enumerate(rows):
        fields = _fields(row, stems) if row else [[]] * 4
        own = array("I", sum(fields, []))  # noqa: RUF017
        sizes.append([len(field) for field in fields])
        if row and (own or row.embedding):
            digest = xxh3_64(own.tobytes() + f"{sizes[-1]}{row.group}".encode())
            digest.update(vectors[place].tobytes() if row.embedding else b"")
            digests[place] = digest.intdigest() or 1
        hashes += own
    index_rows(index, items, digests, np.array(hashes, np.uint32), np.array(sizes, np.intp), vectors)


def _fields(row: CatalogRow, stems: Stems) -> list[list[int]]:
    """The terms of the title, of whole values, of their words and of prose, in the order of their weight."""
    title, values, short, prose = words_of(row.title or "", singly=True), list[int](), [], []
    for name, value in row.attributes.items():
        for each in value if isinstance(value, tuple) else (value,):
            if isinstance(each, str) and (len(each) > _LONGEST_VALUE or name.casefold() == "description"):
                prose += [] if each.startswith("http") else [each]
            elif not (isinstance(each, str) and each.startswith("http")):
                values += _value_terms(name, each)
                short += [each] if isinstance(each, str) else []
    title = title[:MOST_WORDS]
    of_title = [*map(stems.__getitem__, title), *map(_exact_term, title)]
    return [of_title, values[:MOST_WORDS], stems.of_text(" ".join(short)), stems.of_text(" ".join(prose))]


@lru_cache(maxsize=1 << 16)
def _exact_term(word: str) -> int:
    return term_of(folded(word), exact=True)


@lru_cache(maxsize=1 << 16, typed=True)
def _value_terms(name: str, value: str | float | bool) -> list[int]:
    """`A > B` is also an `A`."""
    parts = [part.strip() for part in as_text(value).split(">")]
    return [term_of(f"{name.casefold()}={'>'.join(parts[: end + 1])}") for end in range(len(parts))]


def _vectors(embeddings: Sequence[Sequence[float] | None]) -> Array:
    """Each as bytes, and as codes that like vectors tend to share: the random directions it is nearest to."""
    given = [place for place, embedding in enumerate(embeddings) if embedding]
    vectors = np.zeros(len(embeddings) if given else 1, VECTOR)
    for place in given:
        whole = np.array(embeddings[place])
        if len(whole) > DIMENSIONS:  # folding with random signs keeps cosines, roughly
            signed = whole * np.resize(_directions().ravel()[: 1 << 16], len(whole))
            whole = np.bincount(np.arange(len(whole)) % DIMENSIONS, signed)
        vectors["values"][place, : len(whole)] = np.rint(whole * 127 / (np.abs(whole).max() or 1))
    for start in range(0, len(given), 1024):
        # Whole numbers, so the products are exact in any batch.
        values = vectors["values"][some := given[start : start + 1024]].astype(np.float32)
        products = values @ _directions()
        nearest = np.sort(np.argpartition(-np.abs(products), VECTOR_CODES)[:, :VECTOR_CODES])
        sides = np.take_along_axis(products, nearest, axis=1) > 0
        vectors["codes"][some] = (
            nearest * 2 + sides + 1
        ) * 2  # small numbers, which no word is likely to hash to
        vectors["length"][some] = np.sqrt((values * values).sum(axis=1))
    return vectors


@cache
def _directions() -> Array:
    bits = np.random.PCG64(0).random_raw((DIMENSIONS, _DIRECTIONS)) & np.uint64(1)
    return bits.astype(np.float32) * 2 - 1
