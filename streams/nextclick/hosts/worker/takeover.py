"""What a worker does between being assigned partitions and answering their first click."""

from collections.abc import Callable

from nextclick.hosts.replica.ownership import ownership_of
from nextclick.hosts.replica.replica import Replica
from nextclick.hosts.worker.upgrade import finish_rekeying
from nextclick.kafka.cluster import Cluster, Place
from nextclick.kafka.reader import offset_gap
from nextclick.kafka.topics import Topics
from nextclick.kafka.transactions import Transactions
from nextclick.settings import Settings


def take_over(
    settings: Settings,
    cluster: Cluster,
    replica: Replica,
    partitions: list[int],
    heartbeat: Callable[[], None],
) -> dict[int, int]:
    """Catches the replica up with each partition's last commit, and returns the offsets to read from."""
    topics = Topics(settings.prefix)
    places = [(topics.clicks, partition) for partition in partitions]
    _fence_former_owners(settings, cluster, places)
    committed = cluster.committed(topics.worker_group)
    # To the very end: an open transaction would hide later commits from the committed end.
    for _ in replica.catch_up(cluster.ends((topics.observations, partition) for partition in partitions)):
        heartbeat()
    starts, ends, offsets = cluster.starts(places), cluster.ends(places), {}
    for place in places:
        partition = place[1]
        if owner := ownership_of(committed.get(place)):
            replica.require(partition, owner.number)
        # Kafka forgets the offsets of a group that stays empty for a week.
        logged = replica.progress.click_offsets.get(partition, starts[place])
        offset = committed[place].offset if place in committed else logged
        if gap := offset_gap(place, offset, starts[place], ends[place]):
            replica.gap(gap)
            offset = min(max(offset, starts[place]), ends[place])
        if replica.control.unkeyed is not None and partition not in replica.control.rekeyed:
            replica.control.add(finish_rekeying(settings, cluster, partition, offset, heartbeat))
        offsets[partition] = offset
    return offsets


def _fence_former_owners(settings: Settings, cluster: Cluster, places: list[Place]) -> None:
    """Ends a dead owner's open transaction now, rather than when it times out."""
    group = Topics(settings.prefix).worker_group
    committed = cluster.committed(group, stable=False)
    workers = {owner.worker for place in places if (owner := ownership_of(committed.get(place)))}
    for worker in workers and workers - set(cluster.members(group)):
        Transactions(settings, worker)
