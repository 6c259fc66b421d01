"""Single values, as feeds spell them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import lru_cache

from lxml import etree

from nextclick.events import values
from nextclick.events.names import normalised
from nextclick.events.times import AmbiguousDate, moment
from nextclick.events.values import Invalid, shown

DESCRIPTION_LENGTH = 5000  # Google Merchant's own limit

PLAIN_PRICE = re.compile(r"(\d{1,12}(?:\.\d{1,2})?)(?: [A-Z]{3})?", re.ASCII)
_FOR_SALE = (
    "true t yes y 1 instock available backorder onbackorder preorder presale buildtoorder madetoorder "
    "availablefororder limitedavailability onlineonly lowstock"
)
_NOT_FOR_SALE = "false f no n 0 outofstock unavailable notavailable soldout discontinued instoreonly"
_STOCK = dict.fromkeys(_FOR_SALE.split(), True) | dict.fromkeys(_NOT_FOR_SALE.split(), False)
_COUNT = re.compile(r"-?\d{1,15}(\.\d{1,15})?", re.ASCII)
_NAMED_ZONE = re.compile(r":\d\d\s[A-Z]{2,5}$")
_HTML = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
_INLINE = ("a", "b", "em", "i", "span", "strong", "sub", "sup", "u")


def stock_of(value: object) -> bool | None:
    """Whether it can be ordered, or None if the value does not say.

    >>> [stock_of(value) for value in ("out_of_stock", "https://schema.org/PreOrder", "12", -1, "soon")]
    [False, True, True, False, None]
    """
    if isinstance(value, str):
        return _spelled_stock(value[:100])
    return value > 0 if isinstance(value, (int, float, Decimal)) and value == value else None


@lru_cache(maxsize=1024)
def _spelled_stock(text: str) -> bool | None:
    if _COUNT.fullmatch(text):
        return float(text) > 0
    return _STOCK.get(normalised(text.rpartition("schema.org/")[2]))


def availability(name: str, value: object) -> bool:
    if (found := stock_of(value)) is None:
        raise Invalid(f"{name} must be true or false, a count, or a word like in_stock", shown(value))
    return found


def amount(name: str, value: object) -> float | None:
    if value is None or (type(value) is float and 0 <= value < values.LARGEST_NUMBER):
        return value
    plain = type(value) is str and PLAIN_PRICE.fullmatch(value)
    return float(plain[1]) if plain else values.number(name, value)


def date_of(name: str, value: object, day_first: bool | None = None) -> datetime:
    """
    >>> str(date_of("published_at", "Sat, 02 Jan 2027 03:00:00 EST"))
    '2027-01-02 08:00:00+00:00'
    """
    if isinstance(value, str) and _NAMED_ZONE.search(value) and not value[:4].isdecimal():
        with suppress(ValueError, OverflowError):
            value = parsedate_to_datetime(value)
    try:
        return moment(value, day_first)
    except Invalid as why:
        problem = "is ambiguous" if isinstance(why, AmbiguousDate) else "is not a date"
        raise Invalid(f"{name} {problem}", why.detail) from None


@lru_cache(maxsize=1)  # variants follow each other, with one description
def plain_text(markup: str) -> str:
    """
    >>> plain_text("<style>p {}</style><p>Warm &amp; <b>dr</b>y</p><p>2 < 3</p>")
    'Warm & dry 2 < 3'
    """
    if "<" in markup or "&" in markup:
        page = etree.fromstring(f"<body>{markup}".encode(errors="replace"), _HTML)
        etree.strip_elements(page, "script", "style", with_tail=False)
        etree.strip_tags(page, *_INLINE)
        markup = " ".join(page.itertext())
    if "  " in markup or not markup.isprintable():
        markup = " ".join(markup.split())
    return markup.strip()[:DESCRIPTION_LENGTH]


@lru_cache(maxsize=4096)
def category_path(text: str) -> str:
    """
    >>> category_path("Home>Camping  >  Tents")
    'Home > Camping > Tents'
    """
    return " > ".join(filter(None, map(str.strip, text.split(">"))))


def one_or_list(found: list[str]) -> str | list[str]:
    return found[0] if len(found) == 1 else found


class FeedClock:
    """Sales and offers have dates. `next_change` is when the same feed would first give other rows."""

    def __init__(self, day_first: bool | None) -> None:
        self.next_change: datetime | None = None
        self._now, self._day_first = datetime.now(UTC), day_first

    def has_passed(self, name: str, value: str, *, whole_day: bool = False) -> bool:
        """With `whole_day`, a date with no time of day passes when that day ends."""
        when = date_of(name, value, self._day_first)
        if whole_day and ":" not in value:
            when = when.replace(hour=23, minute=59, second=59)
        if when > self._now:
            self.next_change = min(when, self.next_change or when)
        return when <= self._now

    def is_within(self, name: str, start: str | None, end: str | None) -> bool:
        begun = not start or self.has_passed(name, start)
        return begun and not (end and self.has_passed(name, end, whole_day=True))
