"""Recognises text that identifies a person, so that it is never kept as a keyword."""

import re

_ADDRESS = re.compile(r"\w(@|%40)\w")
_NUMBER = re.compile(r"(?<![\w+])(\+|00)?\(?\d(?:[ ().\-/]{0,2}\d)+(?!\w)")


def is_private(text: str) -> bool:
    """Whether it holds an e-mail address or what may be a phone number. Dates and barcodes are neither.

    >>> [is_private(text) for text in ("ann@example.org", "call +44 20 7946 0958", "(212) 555-0123")]
    [True, True, True]
    >>> [is_private(text) for text in ("2026-05-04", "9780141036144", "500-1000", "tv 55 2024")]
    [False, False, False, False]
    """
    return bool(_ADDRESS.search(text)) or any(map(_is_phone, _NUMBER.finditer(text)))


def _is_phone(number: re.Match[str]) -> bool:
    digits = sum(map(str.isdigit, number[0]))
    gaps = len(number[0]) - digits
    if number[1]:
        return digits >= 8
    return 9 <= digits <= 11 or (digits == 8 and gaps >= 3) or (digits == 12 and gaps >= 2)
