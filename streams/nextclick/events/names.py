"""Matches the names of fields regardless of case and punctuation."""

import re
from collections.abc import Collection
from functools import lru_cache

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_PREFIXED = re.compile(r"\s*(facet|trait)s?\s*[.:]\s*(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
_LONGEST = 256


def normalised(name: str) -> str:
    """`Visitor ID`, `visitorId` and `visitor_id` all give `visitorid`."""
    return _normalised(name[:_LONGEST])


@lru_cache(maxsize=4096)
def _normalised(name: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", name).casefold()


class Names:
    """Finds the contract's name for a column or key, and leaves other names as they are."""

    def __init__(self, known: Collection[str]) -> None:
        """Of names with the same letters, the later wins."""
        self.known = frozenset(known)
        self._by_letters = {normalised(name): name for name in known}
        self._find = lru_cache(maxsize=4096)(self._find_uncached)

    def __call__(self, name: str) -> str:
        return self._find(name) if len(name) <= _LONGEST else name

    def _find_uncached(self, name: str) -> str:
        if prefixed := _PREFIXED.fullmatch(name):
            return f"{prefixed[1].lower()}.{prefixed[2]}"
        # A dot leads into another object: `item.id` is a path, for the settings to map.
        return name if "." in name else self._by_letters.get(normalised(name), name)
