"""Returning visitors: each device's own history, and the visitors of the last 30 days who are most like it.

A neighbour's weight is the number of the visitor's main items that they share, over the root of the size of
their history, which orders them as the cosine does. An item scores the weights of the neighbours who had it.
"""

from typing import NamedTuple

import numpy as np

from nextclick_models.board import Board, clear, draw_shortlist, offer, offer_row
from nextclick_models.candidates import Asks
from nextclick_models.compiled import DAY, ONE, ZERO, Array, Record, as_int, inner, kernel, record
from nextclick_models.methods.shared import count_of, hand_in, holds
from nextclick_models.rows import Rows, add
from nextclick_models.visits import COUNTS

MOST_PEOPLE = 200_000
DEVICES = 4
OWN, OF_NEIGHBOURS = OUTPUTS = range(2)  # and their reasons

# Who takes a step. The first of `devices` is their own; `fresh` says that it is no longer its last owner's.
WHO = record(devices=("u4", DEVICES), fresh="u4")

_MAIN_ITEMS, _NEIGHBOURS = 12, 24
_LATELY = 30 * DAY


class People(NamedTuple):
    histories: Rows  # by person, of items
    viewers: Rows  # by item, of people
    last_seen: Array  # by person

    @classmethod
    def empty(cls, max_items: int) -> "People":
        return cls(Rows.empty(MOST_PEOPLE + 1, 32), Rows.empty(max_items, 16), np.zeros(MOST_PEOPLE + 1))


@inner
def _forget(people: People, person: int) -> None:
    head = people.histories.heads[person]
    for cell in people.histories.cells[person]:
        cell.item, cell.slow, cell.fast = 0, ZERO, ZERO
    head.epoch, head.size, head.slow, head.fast = 0.0, 0, ZERO, ZERO


@inner
def _find_neighbours(people: People, own: Board, crowd: Board, devices: Array, now: float) -> None:
    for place in own.shortlist[: draw_shortlist(own, as_int(1), as_int(_MAIN_ITEMS))]:
        item = own.items[place]
        for cell in people.viewers.cells[item, : people.viewers.heads[item].size]:
            person = cell.item
            fits = now - people.last_seen[person] <= _LATELY and not holds(devices, DEVICES, person)
            # The number may have gone to someone else since.
            if fits and count_of(people.histories, person, item, now):
                offer(crowd, person, ONE / np.sqrt(np.float32(people.histories.heads[person].size)), 0, 0)


@inner
def _offer_theirs(people: People, board: Board, crowd: Board, visit: Record, devices: Array) -> None:
    heads, cells = people.histories
    for place in crowd.shortlist[: draw_shortlist(crowd, as_int(1), as_int(_NEIGHBOURS))]:
        for cell in cells[crowd.items[place], : heads[crowd.items[place]].size]:
            offer(board, cell.item, crowd.rough[place], OF_NEIGHBOURS, 0)
    clear(crowd)
    for item in visit.items[: visit.current]:
        board.rough[board.places[item]] = ZERO
    for device in devices:
        for cell in cells[device, : heads[device].size]:
            board.rough[board.places[cell.item]] = ZERO


@kernel
def run(
    people: People,
    who: Array,
    crowd: Board,
    visits: Array,
    asks: Asks,
    wanted: Array,
    board: Board,
    rows: Array,
) -> None:
    """`crowd` is a board of people."""
    none = as_int(0)
    for index in range(len(visits)):
        visit, devices = visits[index], who[index].devices
        person, now = devices[0], visit.now
        if who[index].fresh:
            _forget(people, person)
        if visit.flags & COUNTS:
            people.last_seen[person] = now
            add(people.histories, as_int(person), visit.item, np.float32(visit.level), now)
            add(people.viewers, as_int(visit.item), person, ONE, now)
        if wanted[index]:
            for place in range(visit.current):
                offer(board, visit.items[place], ONE / np.float32(1 + place), OWN, 0)
            for device in devices:
                offer_row(board, people.histories, as_int(device), now, none, ONE, ONE, as_int(OWN), none)
            _find_neighbours(people, board, crowd, devices, now)
            hand_in(board, asks, index, visit.item, rows[OWN, index])
            _offer_theirs(people, board, crowd, visit, devices)
            hand_in(board, asks, index, visit.item, rows[OF_NEIGHBOURS, index])
