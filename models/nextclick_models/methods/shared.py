"""What most methods need: a session's own record, a row's counts, and a way to hand in candidates."""

from nextclick_models.board import Board, clear, draw_shortlist
from nextclick_models.candidates import SHORTLIST, Asks, end, is_eligible, put
from nextclick_models.compiled import ZERO, Array, Float, Record, as_int, inline, inner
from nextclick_models.rows import Rows, decays
from nextclick_models.visits import CONTINUES, NEW_SESSION, PASSING


@inline
def session_record(records: Array, visit: Record) -> Record:
    """The visit's record by slot, blank when a session begins. The last of `records` must stay blank.

    A passing step gets a copy in slot 0, so that it leaves no trace.
    """
    slot = as_int(0 if visit.flags & PASSING else visit.slot)
    if visit.flags & NEW_SESSION:
        records[slot] = records[len(records) - 1]
    elif visit.flags & PASSING and not visit.flags & CONTINUES:
        records[slot] = records[visit.slot]
    return records[slot]


@inline
def holds(values: Array, size: int, value: int) -> bool:
    found = False
    for place in range(size):
        found |= values[place] == value
    return found


@inline
def left_of(rows: Rows, row: int, now: float) -> Float:
    """What turns the row's stored slow counts into those of now."""
    return decays(now - rows.heads[row].epoch)[0]


@inline
def total_of(rows: Rows, row: int, now: float) -> Float:
    return rows.heads[row].slow * left_of(rows, row, now)


@inline
def count_of(rows: Rows, row: int, item: int, now: float) -> Float:
    for place in range(rows.heads[row].size):
        if rows.cells[row, place].item == item:
            return rows.cells[row, place].slow * left_of(rows, row, now)
    return ZERO


@inner
def hand_in(board: Board, asks: Asks, index: int, viewed: int, row: Array) -> None:
    """Moves the board's best eligible items into a row of candidates, and clears the board."""
    for place in range(1, board.size[0]):
        if not is_eligible(asks, asks.rows[index], viewed, board.items[place]):
            board.rough[place] = ZERO
    size = draw_shortlist(board, as_int(1), as_int(SHORTLIST))
    for lane in range(size):
        place = board.shortlist[lane]
        put(row, lane, board.items[place], board.rough[place], board.reasons[place], board.causes[place])
    end(row, size)
    clear(board)
