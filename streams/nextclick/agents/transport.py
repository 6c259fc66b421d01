"""Faust's aiokafka driver, changed to read committed data in batches and to commit only what was handled.

Faust counts acknowledgements offset by offset. Transactions leave gaps in the offsets, and in bridging one
it marks the next message as done. So it is left out of the bookkeeping: each fetch reaches an agent as one
message, and only when all of a fetch is acknowledged do we fetch again or commit.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition  # type: ignore[import-untyped]
from aiokafka.errors import KafkaError  # type: ignore[import-untyped]
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from nextclick.compat import require_attributes
from nextclick.errors import NextclickError

T = TypeVar("T")
log = logging.getLogger(__name__)

NOT_JOINED = "Not yet in the consumer group"
REQUEST_SECONDS = 10
COMMIT_SECONDS = 0.9
# After a small fetch we let records gather, since a batch costs its store about the same at any size.
SMALL_FETCH = 200
GATHER_SECONDS = 0.2

require_attributes("Faust", driver.Transport, "Consumer")
require_attributes("Faust", driver.AIOKafkaConsumerThread, "_create_worker_consumer", "verify_event_path")
require_attributes("Faust", driver.Consumer, "_new_consumer_thread", "getmany", "track_message", "ack")
require_attributes("Faust", driver.Consumer, "stop_flow", "resume_flow", "_wait_next_records", "_to_message")


class CommittedReader(driver.AIOKafkaConsumerThread):
    logger = logging.getLogger("faust")

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        require_attributes("aiokafka", consumer, "_isolation_level", "_fetch_max_wait_ms")
        consumer._isolation_level = "read_committed"  # Faust allows it only with its own transactions
        consumer._fetch_max_wait_ms = 100  # a fetch from idle partitions holds up the busy ones
        return consumer

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's alarms rest on the bookkeeping that we replace."""


class BatchConsumer(driver.Consumer):
    """A message's `value` is a list of aiokafka's records, of one topic. `refusal` is why we must stop."""

    logger = logging.getLogger("faust")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.skip_gaps = False
        self.lag: dict[TopicPartition, int] = {}
        self.kafka_problem: str | None = NOT_JOINED
        self.refusal: asyncio.Future[NextclickError] = asyncio.get_running_loop().create_future()
        self._flow_changes = 0
        self._commit_due = 0.0
        self._progress = asyncio.Event()
        self._between_fetches = asyncio.Lock()
        super().__init__(*arguments, **options)
        require_attributes("Faust", self, "_read_offset", "_thread", "can_resume_flow")
        require_attributes("Faust", self._thread, "_ensure_consumer", "thread_loop")

    def _new_consumer_thread(self) -> CommittedReader:
        return CommittedReader(self, loop=self.loop, beacon=self.beacon)

    def refuse(self, error: NextclickError) -> None:
        if not self.refusal.done():
            self.refusal.set_result(error)

    def track_message(self, message: Message) -> None:
        """`getmany` keeps track itself."""

    def ack(self, message: Message) -> bool:
        message.acked = True
        self._progress.set()
        return True

    def stop_flow(self) -> None:
        super().stop_flow()
        self._note_rebalance()

    def resume_flow(self) -> None:
        super().resume_flow()
        self._note_rebalance()

    def _note_rebalance(self) -> None:
        # At either end of a rebalance Faust empties its queues, so what we handed on may never arrive.
        self._flow_changes += 1
        self._progress.set()

    async def drain(self) -> None:
        """Returns once the batches in hand are committed. Nothing is fetched afterwards."""
        await self._between_fetches.acquire()
        await self._commit_fetched()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        await self.can_resume_flow.wait()
        async with self._between_fetches:
            flow = self._flow_changes
            fetched, _ = await self._wait_next_records(timeout)
            records: Mapping[Any, Sequence[ConsumerRecord]] = fetched or {}
            messages = self._messages(records)
            for message in messages:
                if flow == self._flow_changes:
                    self._read_offset.clear()  # or Faust would drop a batch that we rewound to
                    yield message.tp, message
            while flow == self._flow_changes and not all(message.acked for message in messages):
                self._progress.clear()
                await self._progress.wait()
            if flow != self._flow_changes:
                await self._in_thread(
                    self._rewind({tp: some[0].offset for tp, some in records.items() if some})
                )
            elif time.monotonic() > self._commit_due:
                await self._commit_fetched()
        if 0 < sum(map(len, records.values())) < SMALL_FETCH:
            await asyncio.sleep(GATHER_SECONDS)

    def _messages(self, records: Mapping[Any, Sequence[ConsumerRecord]]) -> list[Message]:
        topics: defaultdict[str, list[ConsumerRecord]] = defaultdict(list)
        for tp, some in records.items():
            topics[tp.topic] += some
        messages: list[Message] = []
        for batch in filter(None, topics.values()):
            message = self._to_message(TP(batch[0].topic, batch[0].partition), batch[0])
            message.key, message.value = None, batch  # type: ignore[assignment]
            messages.append(message)
        return messages

    async def _commit_fetched(self) -> None:
        flow = self._flow_changes
        try:
            await self._in_thread(asyncio.wait_for(self._commit_positions(), REQUEST_SECONDS))
            self.kafka_problem = None
        except NextclickError as error:
            self.refuse(error)
        except (KafkaError, TimeoutError) as error:
            # A later commit covers this one.
            if flow == self._flow_changes:
                self.kafka_problem = f"Cannot commit to Kafka: {type(error).__name__}"
                log.warning(self.kafka_problem)
        self._commit_due = time.monotonic() + COMMIT_SECONDS

    async def _in_thread(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    # What follows runs in aiokafka's thread.

    async def _rewind(self, offsets: dict[TopicPartition, int]) -> None:
        kafka = self._thread._ensure_consumer()
        for tp in offsets.keys() & kafka.assignment():
            kafka.seek(tp, offsets[tp])

    async def _commit_positions(self) -> None:
        # A position also passes markers and aborted records, so a reader that is caught up has no lag.
        kafka = self._thread._ensure_consumer()
        positions = {tp: await kafka.position(tp) for tp in kafka.assignment()}
        if not positions:
            self.lag = {}
            return
        starts, ends = await asyncio.gather(
            kafka.beginning_offsets([*positions]), kafka.end_offsets([*positions])
        )
        committed = {tp: await kafka.committed(tp) for tp in positions}
        for tp, start in starts.items():
            self._check_gap(tp, committed[tp], start)
        if positions != committed:
            await kafka.commit(positions)
        self.lag = {tp: max(end - positions[tp], 0) for tp, end in ends.items()}

    def _check_gap(self, tp: TopicPartition, committed: int | None, start: int) -> None:
        if (committed or 0) < start:
            gap = f"Offsets {committed or 0} to {start - 1} of {tp.topic}[{tp.partition}] were deleted unread"
            if committed is not None and not self.skip_gaps:
                raise NextclickError(f"{gap}. To go on without them, start once with --skip-gaps.")
            log.warning(gap)


class Transport(driver.Transport):
    Consumer = BatchConsumer
