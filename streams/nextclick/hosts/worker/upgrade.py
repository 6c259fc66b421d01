"""Finishing the re-keying of the clicks topic, which release 0.1.0 did apart from its workers' offsets."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice

import msgspec

from nextclick.hosts.worker.rekey import TRANSACTION_MESSAGES, copies_of
from nextclick.kafka.clicks import is_keyed
from nextclick.kafka.clients import make_consumer
from nextclick.kafka.cluster import Cluster, topic_partitions
from nextclick.kafka.config_reader import read_control
from nextclick.kafka.control import Rekeyed
from nextclick.kafka.merge import Merger
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records, Transactions
from nextclick.settings import Settings


def finish_rekeying(
    settings: Settings, cluster: Cluster, partition: int, next_offset: int, heartbeat: Callable[[], None]
) -> Rekeyed:
    """Copies what the workers have passed over and the re-keyer has not reached, once."""
    topics = Topics(settings.prefix)
    place, name = (topics.clicks, partition), topics.rekey_group
    transactions = Transactions(settings, f"{name}.{partition}")
    control = read_control(settings, cluster)
    if partition in control.rekeyed:
        return Rekeyed(partition, control.rekeyed[partition])
    committed = cluster.committed(name).get(place)
    first = min((control.unkeyed or {}).get(partition, 0), next_offset)
    reached = committed.offset if committed else first
    with closing(make_consumer(settings, name)) as consumer:
        group = consumer.consumer_group_metadata()
    with closing(Merger(settings, {place: max(reached, cluster.starts([place])[place])})) as merger:
        stream = merger.read_to({place: next_offset})
        while part := list(islice(stream, TRANSACTION_MESSAGES)):
            events = [event for read in part for event in read.events if not is_keyed(read.message, event)]
            copied_to = topic_partitions({place: (part[-1].message.offset() or 0) + 1})
            transactions.commit([copies_of(topics, events)], copied_to, group)
            heartbeat()
    done = Rekeyed(partition, max(reached, next_offset))
    record = Records(topics.control, [done.key], [msgspec.json.encode(done)])
    transactions.commit([record], topic_partitions({place: done.offset}), group)
    return done
