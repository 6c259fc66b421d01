"""Putting events, catalog rows, rule changes and erasures on their topics."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from datetime import datetime

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from nextclick.catalog.rows import flatten
from nextclick.changes import Erasure
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow, Event, Reject, visitor_hash
from nextclick.events.rules import RuleChange
from nextclick.kafka.clients import explain, make_producer
from nextclick.kafka.control import ControlMessage
from nextclick.kafka.headers import OWN_HEADERS, Headers, with_reply_to
from nextclick.kafka.outputs import encode_rejects
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

_json = msgspec.json.encode


class NotPublished(NextclickError):
    """Some of the records may have reached Kafka, but not all."""

    def __init__(self, topic: str, cause: str) -> None:
        super().__init__(f"Cannot write to the topic {topic}: {cause}. Check Kafka with `nextclick status`.")


class Publisher:
    """No method blocks. Each one's future ends when Kafka has all the records, or fails with `NotPublished`.

    Call `ensure_topics` first. In asyncio, await `asyncio.wrap_future(publisher.events(...))`.
    A `polled` one has no thread, and its futures end in `poll`.
    """

    def __init__(
        self, settings: Settings, *, linger_ms: int = 0, timeout_seconds: int = 30, polled: bool = False
    ) -> None:
        self._topics = Topics(settings.prefix)
        self._producer = make_producer(
            settings, linger_ms=linger_ms, message_timeout_ms=timeout_seconds * 1000
        )
        self._closed = False
        self._thread = (
            None if polled else threading.Thread(target=self._report, name="publisher", daemon=True)
        )
        if self._thread:
            self._thread.start()

    def events(self, events: Iterable[Event], reply_to: str = "") -> Future[None]:
        records = [(event.visitor_id, _json(event)) for event in events]
        return self._publish(self._topics.clicks, records, with_reply_to(OWN_HEADERS, reply_to))

    def catalog(self, rows: Iterable[CatalogRow], *, parsed: bool = False) -> Future[None]:
        """`parsed` says that `parse_row` gave them, which spares each reader that work."""
        records = [(row.item_id, _json(flatten(row))) for row in rows]
        return self._publish(self._topics.catalog, records, OWN_HEADERS if parsed else None)

    def remove_from_catalog(self, item_ids: Iterable[str]) -> Future[None]:
        return self._publish(self._topics.catalog, [(item_id, None) for item_id in item_ids])

    def rules(self, changes: Iterable[RuleChange]) -> Future[None]:
        """Check them with `rulebook.changed` first: workers skip one that they cannot follow."""
        return self._publish(self._topics.rules, [(change.id, _json(change)) for change in changes])

    def erasure(self, visitor_id: str, at: datetime) -> Future[None]:
        return self.erasures([Erasure(visitor_hash(visitor_id), at)])

    def erasures(self, erasures: Iterable[Erasure]) -> Future[None]:
        return self._publish(self._topics.erasures, [(each.visitor_hash, _json(each)) for each in erasures])

    def rejects(self, rejects: Sequence[Reject]) -> Future[None]:
        return self._publish(self._topics.rejects, [(None, value) for value in encode_rejects(rejects)])

    def control(self, message: ControlMessage) -> Future[None]:
        return self._publish(self._topics.control, [(message.key, _json(message))])

    def poll(self) -> None:
        self._producer.poll(0)

    def close(self, timeout: float = 5) -> None:
        """Gives up on whatever Kafka has not taken by then."""
        self._closed = True
        if self._thread:
            self._thread.join()
        if self._producer.flush(timeout):
            self._producer.purge()
            self._producer.flush(0)

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _publish(
        self, topic: str, records: Sequence[tuple[str | None, bytes | None]], headers: Headers | None = None
    ) -> Future[None]:
        done: Future[None] = Future()
        # A running future cannot be cancelled, and neither can a record.
        done.set_running_or_notify_cancel()
        left, failure = len(records), ""
        lock = threading.Lock()

        def settle(count: int, cause: str) -> None:
            nonlocal left, failure
            with lock:
                left, failure = left - count, failure or cause
                if left:
                    return
            if failure:
                done.set_exception(NotPublished(topic, failure))
            else:
                done.set_result(None)

        def delivered(error: KafkaError | None, _message: Message) -> None:
            settle(1, error.str() if error else "")

        if not records:
            settle(0, "")
        for sent, (key, value) in enumerate(records):
            try:
                self._producer.produce(topic, value, key, on_delivery=delivered, headers=headers)
            except (BufferError, KafkaException) as error:
                cause = "too many records are waiting" if isinstance(error, BufferError) else explain(error)
                settle(len(records) - sent, cause)
                break
        return done

    def _report(self) -> None:
        while not self._closed:
            self._producer.poll(0.1)
