import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from nextclick.kafka import members
from nextclick.kafka.clients import make_consumer, make_producer
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.threads import in_thread
from nextclick.kafka.topics import Topics, ensure_topics
from tests.hosts.harness import eventually

ASKER = """
import select, sys
from confluent_kafka import KafkaException
from nextclick.kafka.cluster import Cluster
from nextclick.settings import load_settings

cluster = Cluster(load_settings())
offsets = dict.fromkeys(cluster.committed("asked"), 0)
print(len(offsets), flush=True)
while not select.select([sys.stdin], [], [], 0.001)[0]:
    try:
        cluster.committed("asked", stable=False)
        cluster.commit("asked", offsets)
        sys.argv[1] == "members" and cluster.members("asked")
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


def test_no_leaders_is_asked_again_only_of_a_topic_that_exists(settings):
    ensure_topics(settings)
    cluster, asked, place = Cluster(settings), [], (Topics(settings.prefix).clicks, 0)
    admin, missing = cluster.admin, (f"{settings.prefix}-missing", 0)

    def list_offsets(request, **options):
        """The first question meets what a missing topic does."""
        asked.append(request)
        first = {TopicPartition(*missing): spec for spec in request.values()}
        return admin.list_offsets(request if asked[1:] else first, **options)

    cluster.admin = SimpleNamespace(list_offsets=list_offsets, list_topics=admin.list_topics)
    assert cluster.starts([place]) == {place: 0} and len(asked) > 1
    asked.clear()
    with pytest.raises(KafkaException, match="No leaders"):
        cluster.starts([missing])
    assert len(asked) == 1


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


def test_a_question_is_answered_though_another_thread_reconnects_meanwhile(settings):
    ensure_topics(settings)
    cluster, done = Cluster(settings), threading.Event()
    places = cluster.places(Topics(settings.prefix).clicks)

    def ask():
        while not done.is_set():
            found = cluster.ends(places)
        return found

    asking = in_thread("asking", ask)
    for _ in range(20):
        cluster.reconnect()
    done.set()
    assert asking.result(30) == dict.fromkeys(places, 0)


def test_a_groups_members_are_named_and_keep_others_from_setting_its_offsets(settings):
    ensure_topics(settings)
    cluster, topics = Cluster(settings), Topics(settings.prefix)
    group, place = topics.worker_group, (topics.clicks, 0)
    assert cluster.members(group) == []
    cluster.commit(group, {place: 0})
    with closing(make_consumer(settings, group, {"client.id": "ann"})) as consumer:
        consumer.subscribe([topics.clicks])
        eventually(lambda: consumer.poll(0) is None and consumer.assignment())
        assert cluster.members(group) == ["ann"]
        with pytest.raises(KafkaException):
            cluster.commit(group, {place: 5})
    assert cluster.committed(group)[place].offset == 0


def test_members_are_asked_for_again_after_an_abort(settings, tmp_path, monkeypatch):
    real, script = members.__file__, tmp_path / "aborts_once.py"
    script.write_text(
        "import os, runpy, sys\n"
        "if not os.path.exists(tried := sys.argv[0] + '.tried'):\n"
        "    os.mkdir(tried)\n"
        "    os.kill(os.getpid(), 9)\n"
        f"runpy.run_path({real!r}, run_name='__main__')\n"
    )
    monkeypatch.setattr(members, "__file__", str(script))
    assert Cluster(settings).members(settings.prefix) == [] and (tmp_path / "aborts_once.py.tried").exists()


@pytest.mark.soak
def test_asking_about_a_group_while_kafka_restarts_crashes_no_process(servers, environment, settings):
    ensure_topics(settings)
    Cluster(settings).commit("asked", {(Topics(settings.prefix).clicks, 0): 0})
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", ASKER, "offsets"], **options) as of_offsets,
        subprocess.Popen([sys.executable, "-c", ASKER, "members"], **options) as of_members,
    ):
        askers = of_offsets, of_members
        assert [each.stdout.readline() for each in askers] == [b"1\n"] * 2
        for _ in range(3):
            servers.restart("kafka")
            assert Cluster(settings).committed("asked")
        for each in askers:
            assert (each.communicate(timeout=120)[0], each.returncode) == (b"1\n", 0)
