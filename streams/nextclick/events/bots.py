"""Crawlers, by the maintained crawler-user-agents list."""

from functools import lru_cache

# Crawlers name themselves early, and a longer text only makes the search and the cache dearer.
_LONGEST = 512


def is_bot(user_agent: str | None) -> bool:
    """
    >>> is_bot("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")
    True
    """
    return _is_listed(user_agent[:_LONGEST]) if user_agent else False


@lru_cache(maxsize=20_000)
def _is_listed(user_agent: str) -> bool:
    import crawleruseragents  # type: ignore[import-untyped]

    return bool(crawleruseragents.is_crawler(user_agent))
