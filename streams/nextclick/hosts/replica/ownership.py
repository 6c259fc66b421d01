"""What a worker writes beside each offset of the clicks that it commits."""

import msgspec
from confluent_kafka import TopicPartition


class Ownership(msgspec.Struct, tag="claim/1", tag_field="kind"):
    """The metadata of a committed click offset: who wrote it, and the number of their last batch."""

    worker: str
    number: int
    generation: str
    partitions: int


def ownership_of(committed: TopicPartition | None) -> Ownership | None:
    """None also where an operator has set the offset."""
    try:
        return msgspec.json.decode(committed.metadata or "", type=Ownership) if committed else None
    except msgspec.DecodeError:
        return None
