import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.kafka.clients import make_consumer, make_producer
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.topics import Topics, ensure_topics

ASKER = """
import select, sys
from confluent_kafka import KafkaException
from nextclick.kafka.cluster import Cluster
from nextclick.settings import load_settings

cluster = Cluster(load_settings())
print(len(cluster.committed("asked")), flush=True)
while not select.select([sys.stdin], [], [], 0.001)[0]:
    try:
        cluster.committed("asked", stable=False)
    except KafkaException:
        pass
print(len(cluster.committed("asked")))
"""


@pytest.mark.parametrize("code", [KafkaError.UNKNOWN_LEADER_EPOCH, KafkaError.FENCED_LEADER_EPOCH])
def test_a_question_is_asked_again_while_a_leader_changes(settings, code):
    ensure_topics(settings)
    cluster, place = Cluster(settings), (Topics(settings.prefix).clicks, 0)
    admin = cluster.admin

    def refuse_once(*_, **__):
        cluster.admin = admin
        raise KafkaException(KafkaError(code))

    cluster.admin = SimpleNamespace(list_offsets=refuse_once)
    assert cluster.ends([place]) == {place: 0}


def test_only_stable_offsets_wait_for_an_open_transaction(settings):
    ensure_topics(settings)
    cluster, topics = Cluster(settings), Topics(settings.prefix)
    group, place = topics.worker_group, (topics.clicks, 0)
    producer = make_producer(settings, {"transactional.id": group})
    producer.list_topics(topics.clicks, 30)
    producer.init_transactions(30)
    producer.begin_transaction()
    with closing(make_consumer(settings, group)) as consumer:
        producer.send_offsets_to_transaction(
            [TopicPartition(*place, 7, "note")], consumer.consumer_group_metadata()
        )

    assert cluster.committed(group, stable=False) == {}
    with ThreadPoolExecutor() as pool:
        stable = pool.submit(cluster.committed, group)
        assert not wait([stable], 0.3).done
        producer.commit_transaction(30)
        assert {at: (each.offset, each.metadata) for at, each in stable.result().items()} == {
            place: (7, "note")
        }


@pytest.mark.soak
def test_asking_for_offsets_while_kafka_restarts_crashes_no_process(servers, environment, settings):
    ensure_topics(settings)
    Cluster(settings).commit("asked", {(Topics(settings.prefix).clicks, 0): 0})
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", ASKER], env=environment, stdin=pipe, stdout=pipe) as asker:
        assert asker.stdout.readline() == b"1\n"
        for _ in range(3):
            servers.restart("kafka")
            assert Cluster(settings).committed("asked")
        assert (asker.communicate(timeout=120)[0], asker.returncode) == (b"1\n", 0)
