"""A commit that never ends, which only a mock can be relied on to give."""

import threading
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaException

from nextclick.hosts.worker import commit
from nextclick.hosts.worker.metrics import WorkerMetrics
from nextclick.settings import Settings


def test_a_commit_that_never_ends_is_given_up(monkeypatch):
    released, replica = threading.Event(), Mock(number=lambda _: 0, progress=Mock(generation="initial"))
    replica.engine.take_effects = dict
    monkeypatch.setattr(commit, "Transactions", lambda *_: Mock(commit=lambda *_: released.wait()))
    monkeypatch.setattr(commit, "TIMEOUT_SECONDS", 0)
    committer = commit.Committer(
        Settings(), Mock(places=lambda _: [0]), "worker", replica, WorkerMetrics(), bool
    )
    committer.outbox.offsets[0] = 7
    committer.begin(None, tuple)
    with pytest.raises(KafkaException, match="A commit did not end"):
        committer.seconds_left()
    released.set()
