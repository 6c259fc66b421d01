"""Catalog rows as documents of the text index."""

from array import array
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.analysis import MOST_WORDS, folded, stems_in, term_of, words_of
from nextclick.catalog.text import as_text
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute
from nextclick_models.base.compiled import Array
from nextclick_models.signals.text_index import DIMENSIONS, VECTOR, VECTOR_CODES, TextIndex, index_rows

_LONGEST_VALUE = 80  # a longer one is prose, and counts by its words alone
_DIRECTIONS = 2048
_TERM_BYTES = 4


def index_documents(index: TextIndex, language: str, rows: Sequence[CatalogRow | None], items: Array) -> None:
    """None removes an item's document."""
    terms, sizes, digests = [], [], []
    vectors = _vectors([row.embedding if row else None for row in rows])
    for place, row in enumerate(rows):
        fields = _fields(row, language) if row else [b""] * 4
        terms.append(own := b"".join(fields))
        sizes.append(counts := [len(field) // _TERM_BYTES for field in fields])
        if row and (own or row.embedding):
            vector = vectors[place].tobytes() if row.embedding else b""
            digests.append(xxh3_64_intdigest(own + f"{counts}{row.group}".encode() + vector) or 1)
        else:
            digests.append(0)
    hashes = np.frombuffer(bytearray().join(terms), np.uint32)
    index_rows(index, items, np.array(digests, np.uint64), hashes, np.array(sizes, np.intp), vectors)


def _fields(row: CatalogRow, language: str) -> list[bytes]:
    """The terms of the title, of whole values, of their words and of prose, in the order of their weight."""
    values = short = prose = b""
    for name, value in row.attributes.items():
        whole, words, text = _attribute_terms(language, name, value)
        values, short, prose = values + whole, short + words, prose + text
    most = MOST_WORDS * _TERM_BYTES
    return [_title_terms(language, row.title or ""), values[:most], short[:most], prose[:most]]


@lru_cache(maxsize=1 << 12, typed=True)  # values repeat, and so does the text of variants
def _attribute_terms(language: str, name: str, value: Attribute) -> tuple[bytes, bytes, bytes]:
    values = short = prose = b""
    for each in value if isinstance(value, tuple) else (value,):
        if not isinstance(each, str):
            values += _value_terms(name, each)
        elif each.startswith("http"):
            continue
        elif len(each) > _LONGEST_VALUE or name.casefold() == "description":
            prose += stems_in(language).of_text(each)
        else:
            values += _value_terms(name, each)
            short += stems_in(language).of_text(each)
    return values, short, prose


@lru_cache(maxsize=64)
def _title_terms(language: str, title: str) -> bytes:
    words = words_of(title, singly=True)[:MOST_WORDS]
    return array("I", [*map(stems_in(language).__getitem__, words), *map(_exact_term, words)]).tobytes()


def _exact_term(word: str) -> int:
    return term_of(folded(word), exact=True)


def _value_terms(name: str, value: str | float | bool) -> bytes:
    """`A > B` is also an `A`."""
    parts = [part.strip() for part in as_text(value).split(">")]
    paths = (">".join(parts[: end + 1]) for end in range(len(parts)))
    return array("I", [term_of(f"{name.casefold()}={path}") for path in paths]).tobytes()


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
        # The direction's number breaks ties, which argpartition would break by the kind of processor.
        keys = np.abs(products).astype(np.int32) * _DIRECTIONS + np.arange(_DIRECTIONS, dtype=np.int32)
        nearest: Array = np.sort(np.partition(keys, -VECTOR_CODES)[:, -VECTOR_CODES:] % _DIRECTIONS)
        sides = np.take_along_axis(products, nearest, axis=1) > 0
        # Small numbers, which no word is likely to hash to.
        vectors["codes"][some] = (nearest * 2 + sides + 1) * 2
        vectors["length"][some] = np.sqrt((values * values).sum(axis=1))
    return vectors


@cache
def _directions() -> Array:
    bits = np.random.PCG64(0).random_raw((DIMENSIONS, _DIRECTIONS)) & np.uint64(1)
    return bits.astype(np.float32) * 2 - 1
