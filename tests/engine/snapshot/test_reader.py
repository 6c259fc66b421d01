"""A snapshot describes itself, so that most changes of the models need no migration."""

import io

import msgspec
import numpy as np
import pytest
from msgspec import Struct
from numpy.lib.recfunctions import repack_fields

from nextclick import Engine, NextclickError
from nextclick.engine.snapshot import sections
from nextclick.engine.snapshot.format import Contents, Section, write
from nextclick.engine.snapshot.reader import SnapshotReader
from nextclick.simulator import TravelSite
from nextclick_models.base.compiled import record
from nextclick_models.ranker.features import AT, FEATURES
from tests.engine import clicks
from tests.engine.clicks import visits
from tests.stored.fixtures import FORMATS, unpack


def reader_of(**written):
    write(file := io.BytesIO(), written)
    return SnapshotReader(io.BytesIO(file.getvalue()))


def test_arrays_and_fields_are_found_by_name():
    old = np.array([(1, 2.5, (7, 8))], record(kept="u2", dropped="f4", widened=("u1", 2)))
    reader = reader_of(
        gone=Section(arrays={"x": np.ones(9)}), kept=Section(arrays={"gone": np.ones(2), "rows": old})
    )
    new, added = np.ones(1, record(added="f8", widened=("u4", 3), kept="u4")), np.full(2, 4)
    reader.fill({"kept": Section(arrays={"added": added, "rows": new}), "added": Section()})
    assert (new["added"][0], new["widened"][0].tolist(), new["kept"][0], added.tolist()) == (
        1,
        [7, 8, 1],
        1,
        [4, 4],
    )


def test_what_would_lose_data_or_change_its_meaning_is_refused():
    with pytest.raises(NextclickError, match=r"counts\.rows does not fit"):
        reader_of(counts=Section(arrays={"rows": np.ones(3)})).fill(
            {"counts": Section(arrays={"rows": np.ones(2)})}
        )
    with pytest.raises(NextclickError, match="counts has version 2"):
        reader_of(counts=Section(version=2)).fill({"counts": Section()})


def test_a_host_keeps_its_own_record_beside_the_engine():
    class Progress(Struct):
        offset: int

    engine, file = Engine(), io.BytesIO()
    engine.process(visits("a b"))
    engine.snapshot(file, {"host": Progress(7)})
    reader = SnapshotReader(io.BytesIO(file.getvalue()))
    assert reader.record("host", Progress) == Progress(7)
    assert Engine.restore(reader).stats() == engine.stats()


def test_a_ranker_that_has_gained_a_feature_keeps_its_other_weights(monkeypatch):
    """The snapshot is written as a release without `price_gap` would have written it."""

    def without_the_feature(file, found):
        weights = {
            name: repack_fields(array[[field for field in array.dtype.names if field != "price_gap"]])
            for name, array in found["ranker"].arrays.items()
            if array.dtype.names
        }
        write(file, found | {"ranker": Section(arrays=weights)})

    engine, file = Engine(), io.BytesIO()
    engine.process(TravelSite(seed=1).events(50))
    monkeypatch.setattr(sections, "write", without_the_feature)
    engine.snapshot(file)
    expected = engine._state.model.ranker.averaged.copy()
    expected[:, :-1, AT.price_gap], expected[:, -1, AT.price_gap] = 0, FEATURES["price_gap"]
    restored = Engine.restore(io.BytesIO(file.getvalue()))
    assert np.array_equal(restored._state.model.ranker.averaged, expected)


@pytest.mark.parametrize(
    ("archive", "pattern"), [("kafka", "*.snapshot"), ("kafka", "*.model"), ("embedded", "*.db")]
)
def test_the_files_of_released_hosts_are_restored_too(archive, pattern, tmp_path):
    unpack(FORMATS[0] / f"{archive}.tar.xz", tmp_path)
    with next(tmp_path.rglob(pattern)).open("rb") as file:
        engine = Engine.restore(file)
    assert engine.stats().events_learned and any(map(engine.neighbours, engine.catalog))


@pytest.mark.parametrize(
    "spoil", [lambda good: good[: len(good) // 2], lambda good: good.replace(b"<i4", b"<?9")]
)
def test_wrong_contents_under_a_right_checksum_are_refused(spoil, monkeypatch):
    encode, file = msgspec.msgpack.encode, io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(
            msgspec.msgpack,
            "encode",
            lambda each: spoil(encode(each)) if isinstance(each, Contents) else encode(each),
        )
        Engine().snapshot(file)
    with pytest.raises(NextclickError, match="does not fit this release"):
        Engine.restore(io.BytesIO(file.getvalue()))


def test_a_damaged_snapshot_is_refused():
    engine, file = Engine(), io.BytesIO()
    engine.process(visits("a b"))
    engine.snapshot(file)
    data = file.getvalue()
    flipped = [
        data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :] for at in (0, 17, 26, 60, len(data) // 2)
    ]
    for damaged in [b"", data[:100], data[:-1], *flipped]:
        with pytest.raises(NextclickError, match="snapshot"):
            Engine.restore(io.BytesIO(damaged))


def test_records_that_contradict_each_other_are_refused():
    engine = Engine()
    engine.process([clicks.event("ann", "tent")])
    engine.packed_sessions()[0].partition = 97
    with pytest.raises(NextclickError, match="does not fit"):
        clicks.restored(engine)


def test_so_is_an_array_whose_type_cannot_be_read(monkeypatch):
    monkeypatch.setattr("nextclick.engine.snapshot.format.dtype_to_descr", lambda _: "(1,,)f4,")
    with pytest.raises(NextclickError, match="does not fit"):
        clicks.restored(Engine())
