"""Crawlers, by the maintained crawler-user-agents list."""

import re
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import msgspec

# Crawlers name themselves early, and a longer text only slows the search and fills the cache.
_LONGEST = 512
_LITERAL = re.compile(r"(?:[^\\\[\]().*+?|^${}]|\\\W)+")


class _Crawler(msgspec.Struct):
    pattern: str


def is_bot(user_agent: str | None) -> bool:
    """
    >>> is_bot("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")
    True
    """
    return _is_listed(user_agent[:_LONGEST]) if user_agent else False


@lru_cache(maxsize=20_000)
def _is_listed(user_agent: str) -> bool:
    names, patterns = _crawlers()
    return any(map(user_agent.__contains__, names)) or any(each.search(user_agent) for each in patterns)


@cache
def _crawlers() -> tuple[list[str], list[re.Pattern[str]]]:
    """Most patterns are plain names, which need no compiling."""
    # Importing the package would read its list in the locale's encoding, and fail under some.
    file = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    patterns = [
        each.pattern for each in msgspec.json.decode(Path(str(file)).read_bytes(), type=list[_Crawler])
    ]
    return (
        [re.sub(r"\\(.)", r"\1", each) for each in patterns if _LITERAL.fullmatch(each)],
        [re.compile(each) for each in patterns if not _LITERAL.fullmatch(each)],
    )
