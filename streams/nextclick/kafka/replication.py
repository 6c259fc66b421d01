"""How many copies of each topic the cluster keeps."""

from collections.abc import Iterator

from confluent_kafka.admin import AdminClient

from nextclick.kafka.clients import REQUEST_SECONDS
from nextclick.kafka.topics import Topics, replicas_wanted, topic_configs
from nextclick.settings import Settings

# They hold our offsets and transactions.
BROKERS_OWN = ("__consumer_offsets", "__transaction_state")


def replication_warnings(settings: Settings, admin: AdminClient) -> Iterator[str]:
    """What would be lost or stopped if one more broker failed."""
    metadata, ours = admin.list_topics(timeout=REQUEST_SECONDS), Topics(settings.prefix).all
    wanted, configs = replicas_wanted(settings, len(metadata.brokers)), topic_configs(admin, ours)
    few, lax, behind = [], [], []
    for name in [name for name in (*ours, *BROKERS_OWN) if name in metadata.topics]:
        partitions = metadata.topics[name].partitions.values()
        replicas = min((len(each.replicas) for each in partitions), default=wanted)
        if replicas < wanted:
            few.append(name)
        elif replicas >= 3 and configs.get(name, {}).get("min.insync.replicas") == "1":
            lax.append(name)
        if any(len(each.isrs) < len(each.replicas) for each in partitions):
            behind.append(name)
    if few:
        yield (
            f"Fewer than {wanted} replicas, so a failed broker may lose records: {', '.join(few)}. "
            "Add replicas with kafka-reassign-partitions, or accept it by setting worker.replicas."
        )
    if lax:
        yield f"A write may count with one copy: {', '.join(lax)}. Set min.insync.replicas to 2."
    if behind:
        yield f"Replicas are out of sync: {', '.join(behind)}. Check the brokers."
