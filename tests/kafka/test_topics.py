"""Making and checking topics, and first contact with Kafka."""

import os
import socket
import subprocess
import sys

import pytest
from confluent_kafka.admin import ConfigResource
from confluent_kafka.cimpl import NewTopic
from msgspec.structs import replace

from nextclick import NextclickError
from nextclick.kafka.clients import connect, make_producer
from nextclick.kafka.topics import Topics, ensure_topics
from nextclick.settings import Settings
from tests.hosts.harness import eventually


def create(settings, name, partitions, **config):
    admin, config = connect(settings), {key.replace("_", "."): value for key, value in config.items()}
    admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
    eventually(lambda: name in admin.list_topics(timeout=30).topics)


def test_topics_are_made_to_match_the_clicks_that_exist(settings):
    topics = Topics(settings.prefix)
    create(settings, topics.clicks, 3)
    create(settings, topics.observations, 1)
    counts = ensure_topics(replace(settings, worker=replace(settings.worker, retention_days=2)))
    assert counts == {name: 3 if name in topics.partitioned else 1 for name in topics.all}

    admin = connect(settings)
    answers = admin.describe_configs(
        [ConfigResource("topic", name) for name in (topics.sessions, topics.catalog)]
    )
    configs = {resource.name: answer.result() for resource, answer in answers.items()}
    assert configs[topics.sessions]["retention.ms"].value == str(2 * 86_400_000)
    assert configs[topics.catalog]["cleanup.policy"].value == "compact"


@pytest.mark.parametrize(
    ("role", "config", "advice"),
    [
        ("catalog", {"cleanup_policy": "delete"}, "Set it to compact"),
        ("observations", {"cleanup_policy": "compact"}, "Set it to delete"),
        ("clicks", {"max_message_bytes": "1000"}, "Set it to 1000000 or more"),
        ("sessions", {"max_message_bytes": "1000"}, "Set it to 1000000 or more"),
    ],
)
def test_a_topic_that_would_lose_data_is_refused(settings, role, config, advice):
    name = getattr(Topics(settings.prefix), role)
    create(settings, name, 1, **config)
    with pytest.raises(NextclickError, match=f"Topic {name} has .*{advice}"):
        ensure_topics(settings)


@pytest.mark.parametrize(
    ("options", "said"), [({"acks": 0}, "Delivery depends on .* acks"), ({"lingr.ms": 1}, "lingr.ms")]
)
def test_wrong_librdkafka_options_are_named(options, said):
    with pytest.raises(NextclickError, match=said):
        make_producer(Settings(kafka="127.0.0.1:9", librdkafka=options))


@pytest.mark.parametrize("command", [["send", "log.jsonl"], ["backfill"]])
def test_an_unreachable_kafka_gets_one_line(command):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        done = subprocess.run(
            [sys.executable, "-m", "nextclick", *command],
            env={**os.environ, "NEXTCLICK_KAFKA": address},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert f"Cannot reach Kafka at {address}: Connection refused. Check NEXTCLICK_KAFKA" in line
