"""Splices lists' items into JSON arrays, from pieces that are escaped already."""

from typing import NamedTuple

from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, inline, kernel

_LINE_END, _COMMA, _OPEN, _CLOSE = b"\n,[]"


class Pieces(NamedTuple):
    """JSON Lines as bytes. An item is written as its reason's first phrase, its id, the second phrase, its
    score, the third, its label without quotes, the fourth, its rule's id if it has one, and the fifth.
    """

    item_ids: Array
    scores: Array
    labels: Array
    rule_ids: Array  # of only the items that have one
    phrases: Array  # not lines, but end to end
    phrase_starts: Array  # by reason: those of its five phrases, then their end
    names_rule: Array  # by reason


@inline
def _copy(source: Array, start: int, stop: int, out: Array, size: int) -> int:
    piece, room = source[start:stop], out[size:]
    for at in range(len(piece)):
        room[at] = piece[at]
    return size + len(piece)


@inline
def _end_of_line(lines: Array, start: int) -> int:
    rest = lines[start:]
    for at in range(len(rest)):
        if rest[at] == _LINE_END:
            return start + at
    return len(lines)


@kernel
def write_arrays(pieces: Pieces, ends: Array, reasons: Array, out: Array) -> int:
    """Writes a line for each list, and gives the size of all. `ends` are where the lists end."""
    size = first = id_at = score_at = label_at = rule_at = as_int(0)
    for end in ends:
        out[size], size = _OPEN, size + 1
        for reason in reasons[first:end]:
            starts = pieces.phrase_starts[reason]
            size = _copy(pieces.phrases, starts[0], starts[1], out, size)
            stop = _end_of_line(pieces.item_ids, id_at)
            size, id_at = _copy(pieces.item_ids, id_at, stop, out, size), stop + 1
            size = _copy(pieces.phrases, starts[1], starts[2], out, size)
            stop = _end_of_line(pieces.scores, score_at)
            size, score_at = _copy(pieces.scores, score_at, stop, out, size), stop + 1
            size = _copy(pieces.phrases, starts[2], starts[3], out, size)
            stop = _end_of_line(pieces.labels, label_at)
            size, label_at = _copy(pieces.labels, label_at + 1, stop - 1, out, size), stop + 1
            size = _copy(pieces.phrases, starts[3], starts[4], out, size)
            if pieces.names_rule[reason]:
                stop = _end_of_line(pieces.rule_ids, rule_at)
                size, rule_at = _copy(pieces.rule_ids, rule_at, stop, out, size), stop + 1
            size = _copy(pieces.phrases, starts[4], starts[5], out, size)
            out[size], size = _COMMA, size + 1
        size -= end > first
        out[size], out[size + 1], size, first = _CLOSE, _LINE_END, size + 2, end
    return size
