"""Text as arrays of bytes. A writer never goes past its room, and says how much it would have needed."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import msgspec
import numpy as np

from nextclick_models.base.compiled import Array, inline, inner

NEWLINE, QUOTE, COMMA, CLOSING_BRACE, _BACKSLASH, _ZERO = b'\n",}\\0'

_encode_lines = msgspec.json.Encoder().encode_lines


def text(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def json_lines(values: Iterable[object]) -> Array:
    return text(_encode_lines(values))


def written(writer: Callable[..., None], count: int, room: int, *given: object) -> list[bytes]:
    """Calls a writer of `count` records. After what is given, it takes their ends and its room."""
    ends, out = np.zeros(count + 1, np.intp), np.empty(room, np.uint8)
    writer(*given, ends[1:], out)
    places = ends.tolist()
    if places[-1] > room:
        return written(writer, count, places[-1], *given)
    whole = out[: places[-1]].tobytes()
    return [whole[start:end] for start, end in pairwise(places)]


@inner
def put(out: Array, size: int, piece: Array) -> int:
    """Gives the new size."""
    room = out[size:]
    for at in range(min(len(piece), len(room))):
        room[at] = piece[at]
    return size + len(piece)


@inline
def put_byte(out: Array, size: int, byte: int) -> int:
    if size < len(out):
        out[size] = byte
    return size + 1


@inner
def put_number(out: Array, size: int, number: int) -> int:
    unit = 1
    while unit * 10 <= number:
        unit *= 10
    while unit:
        size, unit = put_byte(out, size, _ZERO + number // unit % 10), unit // 10
    return size


@inline
def find(whole: Array, start: int, byte: int) -> int:
    """Where the byte first stands from `start` on, or the end."""
    rest = whole[start:]
    for at in range(len(rest)):
        if rest[at] == byte:
            return start + at
    return len(whole)


@inner
def end_of_value(json: Array, start: int) -> int:
    """Of the string, number or constant that begins at `start` in an object."""
    rest, in_string, is_escaped = json[start:], False, False
    for at in range(len(rest)):
        if not in_string and (rest[at] == COMMA or rest[at] == CLOSING_BRACE):
            return start + at
        in_string ^= rest[at] == QUOTE and not is_escaped
        is_escaped = rest[at] == _BACKSLASH and not is_escaped
    return len(json)


@inner
def starts_with(whole: Array, start: int, wanted: Array) -> bool:
    piece = whole[start : start + len(wanted)]
    same = len(piece) == len(wanted)
    for at in range(len(piece)):
        same &= piece[at] == wanted[at]
    return same
