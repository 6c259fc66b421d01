"""Remembers the fingerprints of the latest events, to know a redelivery."""

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, kernel

WINDOW = 500_000
_SLOTS = 1 << 20


def empty_tables() -> Array:
    """Two hash tables: the one being filled, and the one before. The last cell counts entries."""
    return np.zeros((2, _SLOTS + 1), np.uint64)


@kernel
def mark_repeats(tables: Array, fingerprints: Array, repeated: Array) -> None:
    """A fingerprint of 0 is never a repeat."""
    for index, fingerprint in enumerate(fingerprints):
        repeated[index] = False
        if fingerprint == 0:
            continue
        slot = 0
        for table in (1, 0):
            slot = as_int(fingerprint & np.uint64(_SLOTS - 1))
            while tables[table, slot] != 0 and tables[table, slot] != fingerprint:
                slot = (slot + 1) % _SLOTS
            repeated[index] |= tables[table, slot] != 0
        if not repeated[index]:
            tables[0, slot] = fingerprint
            tables[0, _SLOTS] += np.uint64(1)
            if tables[0, _SLOTS] == WINDOW:
                for slot in range(_SLOTS + 1):
                    tables[1, slot], tables[0, slot] = tables[0, slot], 0
