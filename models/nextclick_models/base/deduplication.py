"""Remembers the fingerprints of the latest events, to know a redelivery."""

import numpy as np

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, batch_kernel, inline

WINDOW = 500_000
_SLOTS = 1 << 20


def empty_tables() -> Array:
    """Two hash tables: the one being filled, and the one before. The last cell counts entries."""
    return np.zeros((2, _SLOTS + 1), np.uint64)


@inline
def _slot_of(table: Array, fingerprint: int) -> int:
    """Where it is, or else the empty slot where it would go."""
    slot = as_int(fingerprint & np.uint64(_SLOTS - 1))
    while table[slot] != 0 and table[slot] != fingerprint:
        slot = (slot + 1) % _SLOTS
    return slot


@inline
def _holds(tables: Array, fingerprint: int) -> bool:
    return bool(tables[0, _slot_of(tables[0], fingerprint)] or tables[1, _slot_of(tables[1], fingerprint)])


@batch_kernel
def mark_repeats(tables: Array, fingerprints: Array, repeated: Array, remembers: bool) -> None:
    """A fingerprint of 0 is never a repeat."""
    for index, fingerprint in enumerate(fingerprints):
        repeated[index] = fingerprint != 0 and _holds(tables, fingerprint)
        if fingerprint != 0 and remembers and not repeated[index]:
            tables[0, _slot_of(tables[0], fingerprint)] = fingerprint
            tables[0, _SLOTS] += np.uint64(1)
            if tables[0, _SLOTS] == WINDOW:
                for slot in range(_SLOTS + 1):
                    tables[1, slot], tables[0, slot] = tables[0, slot], 0
