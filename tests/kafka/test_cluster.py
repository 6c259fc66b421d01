from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from nextclick.kafka.cluster import Cluster
from nextclick.kafka.topics import Topics, ensure_topics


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
