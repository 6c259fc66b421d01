"""The snapshots folder: an engine, and how far it had read."""

import logging
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from nextclick.errors import NextclickError
from nextclick.hosts.fork import fork_writer
from nextclick.kafka.control import FIRST_GENERATION
from nextclick.settings import Settings

if TYPE_CHECKING:
    from nextclick.engine.engine import Engine

log = logging.getLogger(__name__)

KEPT = 3
GENERATION_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
# A worker's file has the open sessions too. A backfill's is only a model to switch to.
LIVE, MODEL, UNFINISHED = "snapshot", "model", "unfinished"
_NAME = re.compile(rf"(\d+)-({GENERATION_NAME})\.({LIVE}|{MODEL}|{UNFINISHED})")


class Progress(msgspec.Struct):
    """For each partition, the last batch applied and the click after it; and where to read each topic."""

    log_id: str
    generation: str = FIRST_GENERATION
    numbers: dict[int, int] = {}
    click_offsets: dict[int, int] = {}
    positions: list[tuple[str, int, int]] = []
    backfill: str | None = None
    topic_ids: dict[str, str] = {}


@dataclass(frozen=True, order=True)
class Saved:
    time_ns: int
    generation: str
    kind: str
    path: Path

    @property
    def age_seconds(self) -> float:
        return time.time() - self.time_ns / 1e9


class Snapshots:
    def __init__(self, settings: Settings) -> None:
        self.folder = Path(settings.snapshots)
        self._settings = settings
        self._child: int | None = None

    def prepare(self) -> None:
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            if not os.access(self.folder, os.W_OK):
                raise PermissionError(0, "Permission denied")

    def saved(self, *kinds: str, generation: str | None = None) -> list[Saved]:
        """The newest first."""
        names = [match for path in self.folder.glob("*") if (match := _NAME.fullmatch(path.name))]
        found = [Saved(int(name[1]), name[2], name[3], self.folder / name[0]) for name in names]
        wanted = [each for each in found if each.kind in kinds and generation in (None, each.generation)]
        return sorted(wanted, reverse=True)

    def load(self, candidates: list[Saved]) -> "tuple[Engine, Progress] | None":
        """The first that is whole."""
        # Imported here, as `nextclick status` lists the folder and should not wait for numba.
        from nextclick.engine.engine import Engine
        from nextclick.engine.snapshot.reader import SnapshotReader

        for saved in candidates:
            try:
                with saved.path.open("rb") as file:
                    reader = SnapshotReader(file)
                    progress = reader.record("worker", Progress)
                    engine = Engine.restore(reader, self._settings.engine)
            except (NextclickError, OSError) as error:
                log.warning("Skipped a snapshot", extra={"file": saved.path.name, "cause": str(error)})
            else:
                log.info("Loaded a snapshot", extra={"file": saved.path.name})
                return engine, progress
        return None

    def write(self, engine: "Engine", progress: Progress, kind: str = LIVE) -> None:
        """The file appears whole or not at all."""
        path = self.folder / f"{time.time_ns()}-{progress.generation}.{kind}"
        with self._writing():
            with self._replacing(path) as file:
                engine.snapshot(file, {"worker": progress})
            self._expire(progress.generation if kind == LIVE else None)

    def rewrite(self, saved: Saved, engine: "Engine", progress: Progress) -> None:
        """Raises `FileNotFoundError` if the file has expired meanwhile."""
        with self._replacing(saved.path) as file:
            engine.snapshot(file, {"worker": progress})
            saved.path.stat()

    def write_in_child(self, engine: "Engine", progress: Progress) -> None:
        """Returns as soon as the process is forked. `wait` tells how it went."""
        self._child = fork_writer(lambda: self.write(engine, progress))

    @property
    def busy(self) -> bool:
        return self._child is not None

    def wait(self, *, block: bool = False) -> bool | None:
        """Whether the child wrote its snapshot, or None if none has ended."""
        if self._child is None:
            return None
        ended, status = os.waitpid(self._child, 0 if block else os.WNOHANG)
        if not ended:
            return None
        self._child = None
        return status == 0

    def _expire(self, in_use: str | None) -> None:
        """Keeps a generation's last few, and those only while the log that they need is kept too."""
        oldest = self._settings.worker.retention_days * 86_400
        seen: dict[tuple[str, bool], int] = {}
        for saved in self.saved(LIVE, MODEL, UNFINISHED):
            # A backfill's model counts as its generation's first snapshot.
            group = saved.generation, saved.kind == UNFINISHED
            rank = seen[group] = seen.get(group, 0) + 1
            most = KEPT if saved.kind != UNFINISHED and in_use in (None, saved.generation) else 1
            if rank > most or (in_use and saved.age_seconds > oldest):
                saved.path.unlink(missing_ok=True)
        for partial in self.folder.glob(".*.partial"):
            with suppress(FileNotFoundError):
                if time.time() - partial.stat().st_mtime > 3600:
                    partial.unlink()

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[BinaryIO]:
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        folder = os.open(self.folder, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NextclickError(
                f"Cannot write snapshots to {self.folder}: {error.strerror}. "
                "Set NEXTCLICK_SNAPSHOTS to a folder with room that every worker may write."
            ) from None
