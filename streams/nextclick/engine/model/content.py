"""A catalog row as the content signal takes it: codes for its attribute values and words."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import filterfalse

from nextclick.catalog.text import as_text, as_texts, code_of, normalise, ranged, words
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import Attribute
from nextclick_models.signals.content import ATTRIBUTES, CODES

_LONG_TEXT = 40  # an attribute longer than this is prose, and counts by its words
_NO_CODES = [0] * CODES


def facts_of(
    row: CatalogRow, places: Mapping[str, int], listed: bool
) -> tuple[list[int], float, int, bool, bool]:
    """A record of FACTS. `places` numbers the catalog's attributes."""
    codes = _codes(row, places)
    return (
        codes,
        math.log(1 + row.price) if row.price and row.price > 0 else 0,
        _kind(row),
        listed,
        any(codes),
    )


def _kind(row: CatalogRow) -> int:
    for name, value in row.attributes.items():
        if name.casefold() == "category":
            return _kind_code(value)
    return 0


@lru_cache(maxsize=1 << 13, typed=True)
def _kind_code(category: Attribute) -> int:
    kinds = as_texts(category)
    return code_of("category", kinds[0]) if kinds else 0


def _codes(row: CatalogRow, places: Mapping[str, int]) -> list[int]:
    own, prose = [0] * ATTRIBUTES, []
    further = [] if row.price is None else [_attribute_code("price", row.price)]
    for name, value in row.attributes.items():
        for each in value if isinstance(value, tuple) else (value,):
            if isinstance(each, str) and len(each) > _LONG_TEXT:
                prose.append(each)
            elif each is value and places[name] < ATTRIBUTES:
                own[places[name]] = _attribute_code(name, each)
            else:
                further.append(_attribute_code(name, each))
    named = _word_codes(row.title or "", 2, CODES)
    rest = dict.fromkeys([*named[:4], *further, *named[4:]])
    for text in () if named else prose:  # the text index has all of it
        if (room := CODES - ATTRIBUTES - len(rest)) > 0:
            rest |= dict.fromkeys(_word_codes(text, 4, room))
    return [*own, *filterfalse(own.__contains__, rest), *_NO_CODES][:CODES]


@lru_cache(maxsize=1 << 12, typed=True)
def _attribute_code(name: str, value: str | float | bool) -> int:
    name, text = normalise(name), as_text(value)
    return code_of(name, ranged(name, text)) if text else 0


@lru_cache(maxsize=64)  # variants repeat their text
def _word_codes(text: str, shortest: int, most: int) -> list[int]:
    return [code_of("word", word) for word in words(normalise(text), shortest)[:most]]
