"""The embedded engine's part of the SQLite file: its latest snapshot, and all its input since."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import filelock

from nextclick.errors import NextclickError
from nextclick.hosts.backend import Unavailable

FILE_NAME = "nextclick.db"
FORMAT = 2
_PART_BYTES = 1 << 20
_ENTRIES_PER_DELETE = 1000
_TABLES = f"""
CREATE TABLE IF NOT EXISTS journal (number INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB);
CREATE TABLE IF NOT EXISTS snapshot_parts (place INTEGER PRIMARY KEY, snapshot INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS snapshot (only INTEGER PRIMARY KEY, id INTEGER, last_number INTEGER);
INSERT OR IGNORE INTO snapshot VALUES (1, 0, 0);
PRAGMA user_version = {FORMAT};
"""


@contextmanager
def lock_file(path: Path, advice: str) -> Iterator[None]:
    """One process at a time may use the file. `advice` is for when another has it."""
    try:
        with filelock.FileLock(f"{path}.lock", blocking=False, thread_local=False):
            yield
    except filelock.Timeout:
        raise NextclickError(f"Another server is using {path}. {advice}") from None
    except OSError as error:
        raise NextclickError(
            f"Cannot use {path}: {error.strerror}. Check the folder's rights, and the disk's room."
        ) from None


class Journal:
    """`append` is for the event loop, and never waits. The other methods block, and suit any thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            stack.enter_context(lock_file(path, "Stop it, or give this one another --data folder."))
            path.touch(0o600)
            with self._connection() as connection:
                if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise NextclickError(f"A later nextclick wrote {path}. Upgrade this one.")
                connection.executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
                self.last_number: int = connection.execute(
                    "SELECT max(last_number, coalesce((SELECT max(number) FROM journal), 0)) FROM snapshot"
                ).fetchone()[0]
            self._appender = stack.enter_context(self._connection())
            self._appender.execute("PRAGMA busy_timeout = 0")
            self.close = stack.pop_all().close

    def append(self, entries: bytes) -> bool:
        """False while another connection writes. Once True, the entries outlive the process."""
        try:
            added = self._appender.execute("INSERT INTO journal (entries) VALUES (?)", (entries,))
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return False
            raise self._failure(error) from None
        self.last_number = added.lastrowid or 0
        return True

    def sync(self) -> None:
        """Puts what was appended on the disk, so that it survives a power cut too."""
        # A checkpoint would not do: it syncs nothing while a reader or another checkpoint holds it up.
        try:
            with open(f"{self.path}-wal", "rb+") as log:
                os.fsync(log.fileno())
        except OSError as error:
            raise self._failure(error) from None

    def checkpoint(self) -> None:
        """Copies SQLite's write-ahead log into the file, which `append` would otherwise have to."""
        with self._connection() as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def entries(self) -> Iterator[bytes]:
        """Those after the snapshot."""
        query = "SELECT number, entries FROM journal WHERE number > ? ORDER BY number LIMIT 100"
        with self._connection() as connection:
            (number,) = connection.execute("SELECT last_number FROM snapshot").fetchone()
            while rows := connection.execute(query, (number,)).fetchall():
                number = rows[-1][0]
                yield from (entries for _, entries in rows)

    def snapshot_size(self) -> int:
        with self._connection() as connection:
            return int(connection.execute("SELECT total(length(data)) FROM snapshot_parts").fetchone()[0])

    def write_snapshot(self, file: IO[bytes], last_number: int) -> None:
        """In many short transactions, between which events go on. The last one makes it the snapshot."""
        snapshot = time.time_ns()
        with self._connection() as connection:
            for part in iter(partial(file.read, _PART_BYTES), b""):
                connection.execute(
                    "INSERT INTO snapshot_parts (snapshot, data) VALUES (?, ?)", (snapshot, part)
                )
                _yield_lock()
            connection.execute("UPDATE snapshot SET id = ?, last_number = ?", (snapshot, last_number))

    def trim(self) -> None:
        """Deletes older snapshots, and the entries that the current one covers."""
        deletes = (
            "DELETE FROM snapshot_parts WHERE place = "
            "(SELECT min(place) FROM snapshot_parts WHERE snapshot != (SELECT id FROM snapshot))",
            "DELETE FROM journal WHERE number IN (SELECT number FROM journal "
            f"WHERE number <= (SELECT last_number FROM snapshot) LIMIT {_ENTRIES_PER_DELETE})",
        )
        with self._connection() as connection:
            for delete in deletes:
                while connection.execute(delete).rowcount:
                    _yield_lock()

    def purge(self) -> None:
        """Empties SQLite's write-ahead log, which still holds earlier states of the file's pages."""
        with self._connection() as connection:
            # It keeps writers out while it waits for readers, so it makes many short attempts.
            connection.execute("PRAGMA busy_timeout = 50")
            for _ in range(200):
                if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return
                time.sleep(0.05)
        raise Unavailable(f"Another program keeps reading {self.path}. Try again when it has finished.")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            opened = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
            with closing(opened) as connection:
                connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
                yield connection
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Unavailable:
        return Unavailable(f"Cannot use {self.path}: {error}. Check the file, and the disk's room.")


def _yield_lock() -> None:
    """SQLite has no queue for its lock: without a pause, waiting events would never get it."""
    time.sleep(0.002)
