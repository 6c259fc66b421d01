"""Following visitors' new lists, all over one Redis connection."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import copy

import msgspec
import redis
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from nextclick.events.contract import Recommendation
from nextclick.stores.redis_layout import TIMEOUT_SECONDS

# As many as one request may bring events. A reader further behind loses the oldest.
MAX_UNREAD = 1000
# A proxy or a failover may drop the connection without a word, which TCP takes many minutes to tell.
PING_SECONDS = 1

_recommendation = msgspec.json.Decoder(Recommendation).decode


class NewLists:
    """One visitor's lists as they are made: iterate, or wait for one. Put your own deadline around either."""

    def __init__(self, most_unread: int | None) -> None:
        self._unread: deque[bytes] = deque(maxlen=most_unread)
        self._arrived = asyncio.Event()
        self._broken = False

    def __aiter__(self) -> "NewLists":
        return self

    async def __anext__(self) -> Recommendation:
        while not self._unread:
            if self._broken:
                raise redis.ConnectionError("The connection that follows lists is lost")
            self._arrived.clear()
            await self._arrived.wait()
        return _recommendation(self._unread.popleft())

    async def answer_to(self, event_id: str) -> Recommendation:
        while (recommendation := await anext(self)).event_id != event_id:
            pass
        return recommendation

    def add(self, lines: bytes) -> None:
        self._unread += lines.split(b"\n")
        self._arrived.set()

    def fail(self) -> None:
        self._broken = True
        self._arrived.set()


class Subscriptions:
    """Only its own tasks use the connection, as a caller cancelled in mid-command would close it for all."""

    def __init__(self, client: Redis) -> None:
        self.broken = False
        self._client = client
        self._failure: Exception = redis.ConnectionError("Redis does not take subscriptions")
        self._heard = True
        self._subscribers: dict[bytes, set[NewLists]] = defaultdict(set)
        self._commands: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._unconfirmed: deque[asyncio.Event] = deque()
        self._task = asyncio.create_task(self._run(client.pubsub()))

    @asynccontextmanager
    async def to(self, name: str, most_unread: int | None = MAX_UNREAD) -> AsyncIterator[NewLists]:
        channel, lists, confirmed = name.encode(), NewLists(most_unread), asyncio.Event()
        self._subscribers[channel].add(lists)
        self._unconfirmed.append(confirmed)
        self._commands.put_nowait(("SUBSCRIBE", channel))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    await confirmed.wait()
            if self.broken or not confirmed.is_set():
                self._end()
                raise copy(self._failure)
            yield lists
        finally:
            self._subscribers[channel].discard(lists)
            if not self._subscribers[channel]:
                del self._subscribers[channel]
                self._commands.put_nowait(("UNSUBSCRIBE", channel))

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self._task])

    def _end(self) -> None:
        # The flag too, as Python 3.11 loses a cancellation that meets the end of a write.
        if not self.broken:
            self.broken = True
            self._task.cancel()

    async def _run(self, pubsub: PubSub) -> None:
        tasks = []
        try:
            await pubsub.connect()  # type: ignore[no-untyped-call]
            if not self.broken:
                tasks = [
                    asyncio.create_task(each(pubsub)) for each in (self._send, self._receive, self._ping)
                ]
                await asyncio.gather(*tasks)
        except redis.RedisError as error:
            self._failure = error
        except OSError:
            pass
        finally:
            self.broken = True
            for task in tasks:
                task.cancel()
            for confirmed in self._unconfirmed:
                confirmed.set()
            for subscribers in self._subscribers.values():
                for lists in subscribers:
                    lists.fail()
            await pubsub.aclose()
            # The idle ones are likely to be dead too, and each would cost a caller its answer.
            with suppress(redis.RedisError, OSError):
                await self._client.connection_pool.disconnect(inuse_connections=False)

    async def _ping(self, _pubsub: PubSub) -> None:
        """Counts pings, not seconds, so that a pause of our own event loop is not taken for silence."""
        unanswered = 0
        while not self.broken:
            unanswered, self._heard = 0 if self._heard else unanswered + 1, False
            if unanswered * PING_SECONDS >= TIMEOUT_SECONDS:
                raise redis.TimeoutError("The connection that follows lists has gone silent")
            self._commands.put_nowait(("PING", b""))
            await asyncio.sleep(PING_SECONDS)

    async def _send(self, pubsub: PubSub) -> None:
        connection = pubsub.connection
        assert connection
        while not self.broken:
            commands = [await self._commands.get()]
            commands += [self._commands.get_nowait() for _ in range(self._commands.qsize())]
            await connection.send_packed_command(connection.pack_commands(commands), check_health=False)

    async def _receive(self, pubsub: PubSub) -> None:
        connection = pubsub.connection
        assert connection
        while not self.broken:
            reply = await connection.read_response(timeout=60)
            self._heard = self._heard or reply is not None
            if reply and reply[0] == b"subscribe":
                self._unconfirmed.popleft().set()
            elif reply and reply[0] == b"message":
                for lists in self._subscribers.get(reply[1], ()):
                    lists.add(reply[2])
