"""Noticing that a topic was deleted and made again. A consumer alone would read on from its old offset."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from nextclick.kafka.clients import REQUEST_SECONDS
from nextclick.kafka.cluster import Cluster

CHECK_SECONDS = 2


class TopicWatch:
    def __init__(self, cluster: Cluster, topics: Sequence[str]) -> None:
        self.ids = {topic: cluster.topic_id(topic) for topic in topics}
        self._cluster = cluster
        self._asked: dict[str, Future[Any]] = {}
        self._ask_at = time.monotonic() + CHECK_SECONDS

    def check(self) -> None:
        """Never blocks. Raises `KafkaException` once a topic is another one."""
        for topic in [topic for topic, answer in self._asked.items() if answer.done()]:
            answer = self._asked.pop(topic)
            if not answer.exception() and str(answer.result().topic_id) != self.ids[topic]:
                raise KafkaException(KafkaError(KafkaError._UNKNOWN_TOPIC, f"Topic {topic} was made again"))
        if time.monotonic() >= self._ask_at + (REQUEST_SECONDS if self._asked else 0):
            self._asked = dict(self._cluster.describe(list(self.ids)))
            self._ask_at = time.monotonic() + CHECK_SECONDS
