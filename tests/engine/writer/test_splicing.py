import msgspec
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from nextclick.engine.writer.splicing import (
    HEAD_SIZE,
    NEWLINE,
    begin_records,
    end_record,
    find,
    put,
    put_millionths,
    text,
    written,
)
from nextclick_models.base.arithmetic import as_int
from nextclick_models.base.compiled import kernel


@kernel
def write_lines(lines, count, out):
    start, at = begin_records(out, count), as_int(0)
    for _ in range(count):
        end = find(lines, at, NEWLINE)
        start, at = end_record(out, start, put(out, start, lines[at:end])), end + 1
    return start - HEAD_SIZE


@kernel
def write_score(millionths, out):
    start = begin_records(out, as_int(1))
    return end_record(out, start, put_millionths(out, start, millionths)) - HEAD_SIZE


@given(st.lists(st.binary(max_size=300).map(lambda line: line.replace(b"\n", b""))), st.integers(0, 400))
def test_a_writer_keeps_to_its_room_and_gives_every_record_whatever_the_room(lines, room):
    given, whole = (text(b"\n".join(lines)), len(lines)), np.full(room + 400, 7, np.uint8)
    write_lines(*given, whole[:room])
    assert (whole[room:] == 7).all()
    assert written(write_lines, room, *given) == lines


@given(st.integers(0, 200) | st.integers(0, 10**7) | st.integers(0, 10**15 - 1))
@example(2**42 * 10**6)
def test_a_score_is_written_as_msgspec_writes_it(millionths):
    assert written(write_score, 0, millionths) == [msgspec.json.encode(millionths / 1e6)]
