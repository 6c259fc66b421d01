"""Returning visitors: each person's own history, and the visitors of the last 30 days who are most like it.

A neighbour's weight is the number of the visitor's main items that they share, over the root of the size of
their history, which orders them as the cosine does. An item scores the weights of the neighbours who had it.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.base.arithmetic import DAY, ONE, ZERO, as_int, contains
from nextclick_models.base.compiled import Array, Record, inner, kernel, record
from nextclick_models.base.pool import (
    CandidatePool,
    SourceInput,
    clear,
    draw_shortlist,
    offer,
    offer_row,
    take_shortlist,
)
from nextclick_models.base.rows import Rows, add, add_row, count_of
from nextclick_models.base.steps import COUNTS, TEACHES

MOST_PEOPLE = 200_000
DEVICES = 6
OWN, OF_NEIGHBOURS = OUTPUTS = range(2)  # and their reasons

# Who takes a step. The first of `devices` is their own history; `fresh` says that it is no longer its last
# owner's. The others are from before they signed in, and move into their own at a step that teaches.
WHO = record(devices=("u4", DEVICES), fresh="u4")

_MAIN_ITEMS, _NEIGHBOURS = 12, 24
_LATELY = 30 * DAY


class PeopleTables(NamedTuple):
    histories: Rows  # by person, of items
    viewers: Rows  # by item, of people
    last_seen: Array  # by person

    @classmethod
    def empty(cls, max_items: int) -> "PeopleTables":
        return cls(Rows.empty(MOST_PEOPLE + 1, 32), Rows.empty(max_items, 16), np.zeros(MOST_PEOPLE + 1))


@inner
def _forget(people: PeopleTables, person: int) -> None:
    head = people.histories.heads[person]
    for cell in people.histories.cells[person]:
        cell.item, cell.slow, cell.fast = 0, ZERO, ZERO
    head.epoch, head.size, head.slow, head.fast = 0.0, 0, ZERO, ZERO


@inner
def _find_neighbours(
    people: PeopleTables, own: CandidatePool, people_pool: CandidatePool, devices: Array, now: float
) -> None:
    for place in own.shortlist[: draw_shortlist(own, as_int(1), as_int(_MAIN_ITEMS))]:
        item = own.items[place]
        for cell in people.viewers.cells[item, : people.viewers.heads[item].size]:
            person = cell.item
            fits = now - people.last_seen[person] <= _LATELY and not contains(devices, DEVICES, person)
            # The number may have gone to someone else since.
            if fits and count_of(people.histories, person, item, now):
                offer(
                    people_pool, person, ONE / np.sqrt(np.float32(people.histories.heads[person].size)), 0, 0
                )


@inner
def _offer_theirs(
    people: PeopleTables, pool: CandidatePool, people_pool: CandidatePool, state: Record, devices: Array
) -> None:
    heads, cells = people.histories
    for place in people_pool.shortlist[: draw_shortlist(people_pool, as_int(1), as_int(_NEIGHBOURS))]:
        for cell in cells[people_pool.items[place], : heads[people_pool.items[place]].size]:
            offer(pool, cell.item, people_pool.prescore[place], OF_NEIGHBOURS, 0)
    clear(people_pool)
    for item in state.items[: state.current]:
        pool.prescore[pool.places[item]] = ZERO
    for device in devices:
        for cell in cells[device, : heads[device].size]:
            pool.prescore[pool.places[cell.item]] = ZERO


@kernel
def run(
    batch: SourceInput, people: PeopleTables, who: Array, people_pool: CandidatePool, rows: Array
) -> None:
    """`people_pool` holds people where others hold items."""
    states, _, wanted, pool = batch
    none = as_int(0)
    for index in range(len(states)):
        state, devices = states[index], who[index].devices
        person, now = devices[0], state.now
        if who[index].fresh:
            _forget(people, person)
        for device in devices[1:]:
            if state.flags & TEACHES and people.histories.heads[device].size:
                add_row(people.histories, as_int(device), as_int(person), now)
                for cell in people.histories.cells[device, : people.histories.heads[device].size]:
                    add(people.viewers, as_int(cell.item), person, ONE, now)
                people.last_seen[person] = now
                _forget(people, device)
        if state.flags & COUNTS:
            people.last_seen[person] = now
            add(people.histories, as_int(person), state.item, np.float32(state.level), now)
            add(people.viewers, as_int(state.item), person, ONE, now)
        if wanted[index]:
            for place in range(state.current):
                offer(pool, state.items[place], ONE / np.float32(1 + place), OWN, 0)
            for device in devices:
                offer_row(pool, people.histories, as_int(device), now, none, ONE, ONE, as_int(OWN), none)
            _find_neighbours(people, pool, people_pool, devices, now)
            take_shortlist(batch, index, rows[OWN, index])
            _offer_theirs(people, pool, people_pool, state, devices)
            take_shortlist(batch, index, rows[OF_NEIGHBOURS, index])
