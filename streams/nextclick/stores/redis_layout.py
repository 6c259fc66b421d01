"""What Redis holds. Outside text comes last in a key, so two keys never meet."""

from typing import Any, TypeVar
from urllib.parse import urlsplit

from redis import Redis
from redis.asyncio import Redis as AsyncRedis

from nextclick.errors import NextclickError

Client = TypeVar("Client", Redis, AsyncRedis)

FORMAT = "v1"
TIMEOUT_SECONDS = 2
ERASED = "erased"
ERASED_SECONDS = 3600
EXCLUDED_SECONDS = 30 * 86_400
POPULAR_SECONDS = 7 * 86_400


class Keys:
    """`popular` is a key; the others begin a key or a channel."""

    def __init__(self, prefix: str) -> None:
        self.visitor = f"{prefix}:{FORMAT}:visitor:"
        self.excluded = f"{prefix}:{FORMAT}:excluded:"
        self.written = f"{prefix}:{FORMAT}:written:"
        self.lists = f"{prefix}:{FORMAT}:lists:"
        self.popular = f"{prefix}:{FORMAT}:popular"


def open_redis(kind: type[Client], url: str) -> Client:
    """A client that fails soon, and never tries again by itself: its callers must know of a lost write."""
    options: dict[str, Any] = {
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "retry": None,
        "protocol": 2,
        "max_connections": 4096,
    }
    try:
        return kind.from_url(url, **options)
    except ValueError as error:
        raise NextclickError(
            f"NEXTCLICK_REDIS is no Redis URL: {error}. Write it as redis://host:6379/0."
        ) from None


def unreachable(url: str, error: Exception) -> str:
    place = urlsplit(url)
    return (
        f"Cannot use Redis at {place.netloc.rpartition('@')[2] or place.path}: {str(error).rstrip('.')}. "
        "Check NEXTCLICK_REDIS, or start one with `nextclick stack up`."
    )
