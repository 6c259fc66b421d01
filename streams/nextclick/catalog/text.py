"""How queries, facets and attribute values are made comparable."""

import math
import re
import unicodedata
from bisect import bisect_right
from functools import cache, lru_cache

from xxhash import xxh32_intdigest

from nextclick.events.rules import Attribute

LONGEST_VALUE = 200

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_NAMES_A_THING = re.compile(r"(id|code|zip|year|category|size|sku)s?$")
_RANGE_STARTS = (10, 15, 20, 30, 50, 70, 100)


def normalise(text: str) -> str:
    """
    >>> normalise("  Straße   ＮＯ 5 ")
    'strasse no 5'
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())[:LONGEST_VALUE]


def as_text(value: str | float | bool) -> str:
    """One spelling for a value, whether it came as text, a number or a truth value.

    >>> as_text(4.0), as_text("4.0"), as_text(True), as_text("007")
    ('4', '4', 'true', '007')
    """
    text = normalise(str(value))
    return text.rstrip("0").removesuffix(".") if "." in text and _NUMBER.fullmatch(text) else text


def as_texts(value: Attribute | None) -> tuple[str, ...]:
    """An attribute's values, of which it may have none, one or several."""
    return () if value is None else tuple(map(as_text, value if isinstance(value, tuple) else (value,)))


def as_number(text: str) -> float:
    """NaN for anything that is not plainly a number."""
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def words(text: str, shortest: int = 1) -> list[str]:
    return list(dict.fromkeys(_word_pattern(shortest).findall(text)))


@cache
def _word_pattern(shortest: int) -> re.Pattern[str]:
    return re.compile(rf"\w{{{shortest},}}")


@lru_cache(maxsize=1 << 12)
def ranged(name: str, text: str) -> str:
    """Quantities from 10 up fall into six ranges to each power of ten.

    >>> ranged("price", "129.5"), ranged("stars", "4"), ranged("brand_id", "129")
    ('100–150', '4', '129')
    """
    number = as_number(text)
    if not number >= 10 or _NAMES_A_THING.search(name):
        return text
    scale = 10 ** (len(str(int(number))) - 2)
    step = bisect_right(_RANGE_STARTS, int(number) // scale)
    return f"{_RANGE_STARTS[step - 1] * scale}–{_RANGE_STARTS[step] * scale}"


def code_of(name: str, value: str) -> int:
    """Never 0. A word has one code under any name, so that a query meets an attribute; "4" does not."""
    speaks_for_itself = value[:1].isalpha() and value not in ("true", "false", "yes", "no")
    return xxh32_intdigest(value.encode(), 0 if speaks_for_itself else xxh32_intdigest(name.encode())) or 1
