"""Noticing that a topic was deleted and made again. A consumer alone would read on from its old offset."""

import time
from collections.abc import Sequence
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException

from nextclick.kafka.cluster import Cluster
from nextclick.kafka.threads import in_thread

CHECK_SECONDS = 2


class TopicWatch:
    def __init__(self, cluster: Cluster, topics: Sequence[str]) -> None:
        self._cluster, self._topics = cluster, topics
        self.ids = self._read_ids()
        self._asked: Future[dict[str, str]] | None = None
        self._ask_at = time.monotonic() + CHECK_SECONDS

    def check(self) -> None:
        """Never blocks. Raises `KafkaException` once a topic is another one."""
        if self._asked is None:
            if time.monotonic() >= self._ask_at:
                self._asked = in_thread("topic-watch", self._read_ids)
        elif self._asked.done():
            ids = self.ids if self._asked.exception() else self._asked.result()
            self._asked, self._ask_at = None, time.monotonic() + CHECK_SECONDS
            for topic, _ in sorted(ids.items() - self.ids.items()):
                raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, f"Topic {topic} was made again"))

    def _read_ids(self) -> dict[str, str]:
        return {topic: self._cluster.topic_id(topic) for topic in self._topics}
