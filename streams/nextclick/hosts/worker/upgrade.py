"""Finishing the re-keying of the clicks topic, which release 0.1.0 did apart from its workers' offsets."""

from contextlib import closing

import msgspec

from nextclick.hosts.worker.rekey import copies_of
from nextclick.kafka.clicks import is_keyed
from nextclick.kafka.clients import make_consumer
from nextclick.kafka.cluster import Cluster, topic_partitions
from nextclick.kafka.config_reader import read_control
from nextclick.kafka.control import Rekeyed
from nextclick.kafka.merge import Merger
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Records, Transactions
from nextclick.settings import Settings


def finish_rekeying(settings: Settings, cluster: Cluster, partition: int, next_offset: int) -> Rekeyed:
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
    with closing(Merger(settings, {place: max(reached, cluster.starts([place])[place])})) as merger:
        parsed = merger.read_to({place: next_offset})
        events = [event for read in parsed for event in read.events if not is_keyed(read.message, event)]
    with closing(make_consumer(settings, name)) as consumer:
        group = consumer.consumer_group_metadata()
    done = Rekeyed(partition, max(reached, next_offset))
    records = [copies_of(topics, events), Records(topics.control, [done.key], [msgspec.json.encode(done)])]
    transactions.commit(records, topic_partitions({place: done.offset}), group)
    return done
