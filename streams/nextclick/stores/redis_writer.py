"""A worker's writes to Redis, sent from a thread so that a slow or absent Redis holds nothing up."""

import logging
import threading
import time
from importlib.resources import files

import msgspec
from redis import Redis, RedisError

from nextclick.stores import redis_layout
from nextclick.stores.redis_layout import Keys, open_redis, unreachable

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 64_000_000
RETRY_SECONDS = 0.5
LOG_SECONDS = 10


def packed(text: bytes) -> msgspec.Raw:
    """UTF-8 as a MessagePack string without decoding it. Redis's scripts cannot read the type for bytes."""
    return msgspec.Raw(b"\xdb" + len(text).to_bytes(4) + text)


_NOTHING = packed(b"")


class Write(msgspec.Struct, gc=False):
    """The answers to the clicks from `first_offset` up to `next_offset` of the partition named by `origin`.

    `answers` has a line of JSON for each visitor in `answered`, and `profiles` one for each in `profiled`.
    `hashes` names the visitors that `erased`, which maps a hash to its mark, must be able to find later.
    `gateways`, unless empty, names for each answer the gateway that waits for it, or has "".
    A write that is not `live` fills a gap: it is not published to subscribers.
    """

    origin: str
    first_offset: int
    next_offset: int
    time_ms: int
    answered: list[str] = []
    answers: msgspec.Raw = _NOTHING
    profiled: list[str] = []
    profiles: msgspec.Raw = _NOTHING
    excluded: dict[str, msgspec.Raw] = {}
    popular: msgspec.Raw | None = None
    live: bool = True
    hashes: dict[str, str] = {}
    erased: dict[str, str] = {}
    gateways: list[str] = []


class RedisWriter:
    """Drops what it cannot send. Redis then reports a gap in `missed`, for the worker to fill.

    `losses` counts the times that anything was dropped.
    """

    def __init__(self, url: str, prefix: str, visitor_seconds: int) -> None:
        self.up = True
        self.losses = 0
        self.missed: dict[str, int] = {}
        self._url = url
        self._redis = open_redis(Redis, url)
        self._script = self._redis.register_script((files(__package__) / "redis_write.lua").read_text())
        self._layout = {
            **vars(Keys(prefix)),
            "erased": redis_layout.ERASED,
            "erased_seconds": str(redis_layout.ERASED_SECONDS),
            "visitor_seconds": str(visitor_seconds),
            "excluded_seconds": str(redis_layout.EXCLUDED_SECONDS),
            "popular_seconds": str(redis_layout.POPULAR_SECONDS),
        }
        self._encoder = msgspec.msgpack.Encoder()
        self._changed = threading.Condition(threading.Lock())
        self._waiting: list[Write] = []
        self._waiting_bytes = 0
        self._submitted = self._settled = 0
        self._retry_at = self._log_at = 0.0
        self._logged = False
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="redis", daemon=True)
        self._thread.start()

    def submit(self, writes: list[Write], unless_losses_exceed: float = float("inf")) -> None:
        with self._changed:
            if self.losses > unless_losses_exceed:
                return
            if self._waiting_bytes > MAX_WAITING_BYTES or time.monotonic() < self._retry_at:
                self.losses += 1
                return
            self._waiting += writes
            self._waiting_bytes += sum(len(write.answers) + len(write.profiles) for write in writes)
            self._submitted += 1
            self._changed.notify_all()

    @property
    def ticket(self) -> int:
        """A sequence number for `settled`, which covers all that was submitted so far."""
        return self._submitted

    def settled(self, ticket: int, timeout: float = 0) -> bool:
        """Whether the ticket's writes were sent or dropped. Never waits for a Redis that is down."""
        with self._changed:
            return self._changed.wait_for(lambda: self._settled >= ticket, timeout if self.up else 0)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()
        self._redis.close()

    def call(self, writes: list[Write]) -> list[int]:
        """Writes at once, in this thread, and raises what Redis says."""
        missed: list[int] = self._script(args=[self._encoder.encode((self._layout, writes))])
        return missed

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._settled < self._submitted or self._closed)
                if self._settled == self._submitted:
                    return
                writes, ticket = self._waiting, self._submitted
                self._waiting, self._waiting_bytes = [], 0
            sent = self._send(writes)
            with self._changed:
                if not sent:
                    # Drop the queue too: one of its writes may mark the lost range as complete.
                    self._waiting, self._waiting_bytes, ticket = [], 0, self._submitted
                    self._retry_at = time.monotonic() + RETRY_SECONDS
                    self.losses += 1
                self._settled = ticket
                self._changed.notify_all()

    def _send(self, writes: list[Write]) -> bool:
        try:
            missed = self.call(writes)
        except (RedisError, OSError) as error:
            # After a failover the connection may still be sound, but lead to what is now a replica.
            self._redis.connection_pool.disconnect()
            if not self._logged and time.monotonic() >= self._log_at:
                self._log_at, self._logged = time.monotonic() + LOG_SECONDS, True
                log.warning(
                    "%s Lists still reach Kafka, and Redis will catch up.", unreachable(self._url, error)
                )
            self.up = False
            return False
        if self._logged:
            log.info("Redis is back")
        self.up, self._logged = True, False
        for write, since_ms in zip(writes, missed, strict=True):
            if since_ms >= 0:
                self.missed[write.origin] = since_ms
            elif write.live:
                self.missed.pop(write.origin, None)
        return True
