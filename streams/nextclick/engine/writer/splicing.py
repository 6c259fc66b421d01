"""Text as arrays of bytes. A writer never goes past its room, and says how much it would have needed."""

from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from nextclick.engine.writer.libc import memchr, memcpy
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import Array, inline, inner

NEWLINE, QUOTE, COMMA, CLOSING_BRACE, _BACKSLASH, _ZERO, _POINT = b'\n",}\\0.'
# A writer's output is a MessagePack array of byte strings, which msgspec cuts up with one copy.
HEAD_SIZE, _ARRAY, _BYTES = 5, 0xDD, 0xC6

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_records = msgspec.msgpack.Decoder(list[bytes]).decode


def text(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


_EXPONENT = text(b"e-6")


def json_lines(values: Iterable[object]) -> Array:
    return text(_encode_lines(values))


def written(writer: Callable[..., int], room: int, *given: object) -> list[bytes]:
    """The records of a writer. It takes its room after what is given, and returns the size that it needs."""
    size = writer(*given, out := np.empty(room, np.uint8))
    return written(writer, size, *given) if size > room else _decode_records(out.data[:size])


@inline
def _put_head(out: Array, at: int, kind: int, length: int) -> int:
    at = put_byte(out, at, kind)
    for shift in range(24, -8, -8):
        at = put_byte(out, at, length >> shift & 0xFF)
    return at


@inner
def begin_records(out: Array, count: int) -> int:
    """Gives where the first record's text begins."""
    return _put_head(out, as_int(0), as_int(_ARRAY), count) + HEAD_SIZE


@inner
def end_record(out: Array, start: int, end: int) -> int:
    """Gives where the next record's text begins."""
    _put_head(out, start - HEAD_SIZE, as_int(_BYTES), end - start)
    return end + HEAD_SIZE


@inline
def put(out: Array, size: int, piece: Array) -> int:
    """Gives the new size."""
    if size + len(piece) <= len(out):
        memcpy(out, size, piece)
    return size + len(piece)


@inline
def put_byte(out: Array, size: int, byte: int) -> int:
    if size < len(out):
        out[size] = byte
    return size + 1


@inner
def _put_digits(out: Array, size: int, number: int, count: int) -> int:
    for at in range(size + count - 1, size - 1, -1):
        put_byte(out, at, _ZERO + number % 10)
        number //= 10
    return size + count


@inner
def put_number(out: Array, size: int, number: int) -> int:
    count, rest = as_int(1), number
    while rest >= 10:
        count, rest = count + 1, rest // 10
    return _put_digits(out, size, number, count)


@inner
def put_millionths(out: Array, size: int, millionths: int) -> int:
    """As msgspec writes that float."""
    if 0 < millionths < 10:
        return put(out, put_number(out, size, millionths), _EXPONENT)
    fraction, count = millionths % 1_000_000, as_int(6)
    while count > 1 and fraction % 10 == 0:
        fraction, count = fraction // 10, count - 1
    return _put_digits(
        out, put_byte(out, put_number(out, size, millionths // 1_000_000), _POINT), fraction, count
    )


@inline
def find(whole: Array, start: int, byte: int) -> int:
    """Where the byte first stands from `start` on, or the end."""
    return as_int(memchr(whole, start, byte)) if start < len(whole) else len(whole)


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
