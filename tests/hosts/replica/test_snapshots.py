from pathlib import Path

from nextclick import Engine
from nextclick.hosts.replica.snapshots import LIVE, MODEL, Progress, Snapshots
from nextclick.settings import Settings


def test_old_snapshots_expire(tmp_path: Path):
    snapshots, engine = Snapshots(Settings(snapshots=str(tmp_path))), Engine()
    for name in ("1-ancient.model", "2-new.snapshot", "notes.txt"):
        (tmp_path / name).touch()
    for generation, kind, times in [("old", LIVE, 3), ("new", MODEL, 1), ("new", LIVE, 4)]:
        for _ in range(times):
            snapshots.write(engine, Progress("log", generation), kind)
    kept = sorted(path.name.rpartition("-")[2] for path in tmp_path.iterdir())
    assert kept == [*["new.snapshot"] * 3, "notes.txt", "old.snapshot"]
