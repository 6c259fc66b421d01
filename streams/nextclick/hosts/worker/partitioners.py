"""Telling from the keys that two partitioners write one topic, before two workers open one session."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from confluent_kafka import consistent, fnv1a, murmur2

Partitioner = Callable[[bytes, int], int]

LEAST_OF_EACH = 3
FALSE_ALARMS = 1e-4
ENOUGH_OF_OURS = 1000  # more of them would add nothing to the evidence


class PartitionerEvidence:
    """Looks for murmur2 beside librdkafka's default, CRC32, or beside Sarama's, FNV-1a."""

    def __init__(self, partitions: int) -> None:
        self._partitions, self._ours = partitions, 0
        # For each that may be the second: visitors by whether murmur2 and it would put them where they are.
        self._counts: dict[Partitioner, Counter[tuple[bool, bool]]] = {
            consistent: Counter(),
            fnv1a: Counter(),
        }

    def shows_two(self, partition: int, new_visitors: Iterable[str]) -> bool:
        count = self._partitions
        for visitor in new_visitors if self._counts else ():
            key = visitor.encode()
            is_ours = murmur2(key, count) == partition
            self._ours += is_ours
            if is_ours and self._ours > ENOUGH_OF_OURS:
                continue
            for other, seen in list(self._counts.items()):
                if (is_theirs := other(key, count) == partition) or is_ours:
                    seen[is_ours, is_theirs] += 1
                else:
                    del self._counts[other]
        for seen in self._counts.values():
            # A partitioner that is neither agrees with one of them only by chance.
            by_chance = math.pow(2 / count - 1 / count**2, seen.total())
            if min(seen[True, False], seen[False, True]) >= LEAST_OF_EACH and by_chance < FALSE_ALARMS:
                seen.clear()
                self._ours = 0
                return True
        return False
