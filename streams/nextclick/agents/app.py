"""A Faust app whose agents get committed records in batches, and acknowledge only what they handled."""

import asyncio
import inspect
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar, cast

import faust
import msgspec
from aiokafka import ConsumerRecord  # type: ignore[import-untyped]

from nextclick.agents.credentials import credentials
from nextclick.agents.metrics import AgentMetrics
from nextclick.agents.transport import NOT_JOINED, BatchConsumer, Transport
from nextclick.compat import require_attributes
from nextclick.errors import NextclickError
from nextclick.kafka.clients import Unreachable, client_config
from nextclick.kafka.probe import probe_group
from nextclick.kafka.startup import await_topics
from nextclick.kafka.topics import Topics
from nextclick.monitoring.logs import configure_logs
from nextclick.monitoring.server import Monitor
from nextclick.settings import Settings, load_settings

T = TypeVar("T")
log = logging.getLogger(__name__)

BATCH_RECORDS = 2000
LONGEST_PAUSE_SECONDS = 4
STOP_SECONDS = 8
JOIN_SECONDS = 5
SESSION_MS = 10_000


@dataclass(frozen=True, slots=True)
class Record(Generic[T]):
    """A decoded message. `at` is its Kafka timestamp."""

    value: T
    at: datetime
    partition: int
    offset: int


Handler = Callable[[list[Record[T]]], object]

require_attributes("Faust", faust.App, "_new_transport", "_create_directories")
require_attributes("Faust", faust.Schema, "loads_value")


class _App(faust.App):
    logger = logging.getLogger("faust")

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """They are for Tables, which count too much after a crash. We keep none."""


class Agents:
    """Agents that share the consumer group `<prefix>.<name>`. `faust` is the app that they run in."""

    def __init__(self, name: str, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self.topics = Topics(self.settings.prefix)
        self.metrics = AgentMetrics(lambda: self._consumer.lag if self._consumer else {})
        self._consumer: BatchConsumer | None = None
        self._starting = "Starting"
        self._failing: dict[str, str] = {}
        self.faust = _App(f"{self.settings.prefix}.{name}", **_options(self.settings))

    def on(self, topic: str, kind: type[T]) -> Callable[[Handler[T]], Handler[T]]:
        """Makes an agent of a function, plain or async, that takes a list of records of JSON `kind`.

        If it raises, it gets the same batch again after a pause. After a crash or a rebalance it may get
        records that it has had.
        """

        def register(handler: Handler[T]) -> Handler[T]:
            name, decoder = handler.__name__, msgspec.json.Decoder(kind)
            for counter in (self.metrics.records, self.metrics.skipped, self.metrics.failures):
                counter.labels(name)

            async def agent(stream: Any) -> None:
                async for event in stream.noack().events():
                    batch = cast(list[ConsumerRecord], event.message.value)
                    await self._handle(name, handler, list(self._decode(name, decoder, batch)))
                    event.ack()

            channel = self.faust.topic(topic, value_serializer="raw", schema=_AsItIs())
            self.faust.agent(channel, name=name)(agent)
            return handler

        return register

    def run(self, host: str = "127.0.0.1", port: int | None = None, skip_gaps: bool = False) -> None:
        """Runs until SIGTERM or Ctrl-C, with metrics and health at `host` and `port`."""
        configure_logs()
        # They repeat themselves many times a second while Kafka is down, which we report ourselves.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        with Monitor(host, port, self.metrics.registry, self._problems) as monitor:
            log.info("Agents started", extra={"group": self.faust.conf.id, "monitor": monitor.address})
            if self._await_kafka():
                asyncio.run(self._serve(skip_gaps))
        log.info("Agents stopped")

    def _await_kafka(self) -> bool:
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: signals.append(received))

        def report(problem: str) -> None:
            self._starting = problem

        return await_topics(self.settings, lambda: bool(signals), report, starting=True) and not signals

    async def _serve(self, skip_gaps: bool) -> None:
        loop, asked_to_stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, asked_to_stop.set)
        self._consumer = consumer = cast(BatchConsumer, self.faust.consumer)
        consumer.skip_gaps = skip_gaps

        running, asked = asyncio.create_task(self._run_faust()), asyncio.create_task(asked_to_stop.wait())
        threading.Thread(target=self._find_refusal, args=(consumer, loop), daemon=True).start()
        ends: list[asyncio.Future[Any]] = [running, asked, consumer.refusal]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        crash = self.faust.crash_reason or (running.exception() if running.done() else None)
        if consumer.refusal.done():
            crash = consumer.refusal.result()
        if not crash and not self._failing:
            with suppress(TimeoutError):
                await asyncio.wait_for(consumer.drain(), STOP_SECONDS)
        await asyncio.wait([asyncio.create_task(self.faust.stop())], timeout=STOP_SECONDS)
        if crash:
            raise crash

    def _find_refusal(self, consumer: BatchConsumer, loop: asyncio.AbstractEventLoop) -> None:
        """Faust would wait for ever, and in silence, to join a group that the broker refuses."""
        time.sleep(JOIN_SECONDS)
        try:
            if consumer.kafka_problem == NOT_JOINED:
                probe_group(self.settings, SESSION_MS)
        except Unreachable as error:
            log.warning(str(error))
        except NextclickError as error:
            loop.call_soon_threadsafe(consumer.refuse, error)

    async def _run_faust(self) -> None:
        await self.faust.start()
        await self.faust.wait_for_stopped()

    def _problems(self) -> Iterable[str]:
        kafka = self._consumer.kafka_problem if self._consumer else self._starting
        return [*filter(None, [kafka]), *self._failing.values()]

    def _decode(
        self, name: str, decoder: msgspec.json.Decoder[T], batch: list[ConsumerRecord]
    ) -> Iterator[Record[T]]:
        for record in batch:
            if record.value is None:
                continue  # a tombstone
            try:
                value, at = decoder.decode(record.value), datetime.fromtimestamp(record.timestamp / 1000, UTC)
            except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
                self.skip(name, record.partition, record.offset, error)
            else:
                yield Record(value, at, record.partition, record.offset)

    def skip(self, agent: str, partition: int, offset: int, error: Exception) -> None:
        """Reports a record that can never be handled."""
        self.metrics.skipped.labels(agent).inc()
        where = {"agent": agent, "partition": partition, "offset": offset}
        log.error(f"Skipped a record: {type(error).__name__}: {str(error)[:300]}", extra=where)

    async def _handle(self, name: str, handler: Handler[T], records: list[Record[T]]) -> None:
        if not records:
            return
        oldest, pause = min(record.at for record in records).timestamp(), 0.25
        self.metrics.delay.labels(name).set_function(lambda: time.time() - oldest)
        while True:
            try:
                if inspect.iscoroutinefunction(handler):
                    await handler(records)
                else:
                    await asyncio.to_thread(handler, records)
                break
            except Exception as error:
                self.metrics.failures.labels(name).inc()
                problem = f"{name} failed and will try again: {error}"
                if self._failing.get(name) != problem:
                    log.error(problem, exc_info=not isinstance(error, NextclickError), extra={"agent": name})
                self._failing[name] = problem
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
        if self._failing.pop(name, None):
            log.info(f"{name} works again", extra={"agent": name})
        self.metrics.delay.labels(name).set_function(float)
        self.metrics.records.labels(name).inc(len(records))


class _AsItIs(faust.Schema):  # type: ignore[type-arg]
    """Leaves a batch for its agent to decode."""

    def loads_value(self, *_: Any, **__: Any) -> None:
        return None


def _options(settings: Settings) -> dict[str, Any]:
    config = client_config(settings)
    session_seconds = float(config.get("session.timeout.ms", SESSION_MS)) / 1000
    servers = (server.strip().rpartition("://")[2] for server in config["bootstrap.servers"].split(","))
    return {
        "broker": [f"kafka://{server}" for server in servers if server],
        "broker_credentials": credentials(config),
        "broker_client_id": config["client.id"],
        "broker_session_timeout": session_seconds,
        "broker_request_timeout": max(session_seconds, 40),
        "broker_heartbeat_interval": 1,
        "broker_max_poll_records": BATCH_RECORDS,
        "consumer_auto_offset_reset": "earliest",
        "stream_recovery_delay": 0,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }
