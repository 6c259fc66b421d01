"""What Redis holds. Outside text comes last in a key, so two keys never meet."""

from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from redis import Redis
from redis.asyncio import Redis as AsyncRedis
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterError, NoPermissionError, ReadOnlyError

from nextclick.errors import NextclickError
from nextclick.events.contract import Profile
from nextclick.events.rules import ListOptions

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
        self.device = f"{prefix}:{FORMAT}:device:"
        self.written = f"{prefix}:{FORMAT}:written:"
        self.lists = f"{prefix}:{FORMAT}:lists:"
        self.replies = f"{prefix}:{FORMAT}:replies:"
        self.popular = f"{prefix}:{FORMAT}:popular"


def erased_mark(at: datetime) -> str:
    """The value of an erased visitor's key."""
    return f"{ERASED} {msgspec.to_builtins(at.astimezone(UTC))}\n"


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
    place, cause = urlsplit(url), str(error).partition(" script: ")[0].rstrip(".")
    return f"Cannot use Redis at {place.netloc.rpartition('@')[2] or place.path}: {cause}. {_advice(error)}"


def _advice(error: Exception) -> str:
    # An error inside a script arrives as text alone.
    said = str(error).lower()
    if isinstance(error, ReadOnlyError) or "read only" in said:
        return "It is a replica: give NEXTCLICK_REDIS the primary's address."
    if (
        isinstance(error, ClusterError | AskError | ClusterCrossSlotError)
        or "cluster" in said
        or "slot" in said
    ):
        return "Redis Cluster is not supported: use one primary, with cluster mode off."
    if isinstance(error, NoPermissionError) or "permission" in said or "acl" in said.split():
        return "Give our user the keys, channels and commands that docs/managed.md lists."
    if "unknown command" in said:
        return "If it is a Sentinel, give NEXTCLICK_REDIS an address that follows the primary."
    return "Check NEXTCLICK_REDIS, or start one with `nextclick stack up`."


def profile_line(profile: Profile | None, options: ListOptions | None) -> object:
    """With the options that the latest list was asked with, which a later refill must obey too."""
    return {**msgspec.to_builtins(profile), "options": options} if profile and options else profile
