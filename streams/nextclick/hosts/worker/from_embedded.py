"""Starting a backfill from what an embedded server has learned."""

import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from nextclick.catalog.store import Catalog
from nextclick.changes import Erasure
from nextclick.errors import NextclickError
from nextclick.events.rules import RuleChange
from nextclick.hosts.embedded.journal import FILE_NAME, Journal, lock_file
from nextclick.hosts.embedded.state import EmbeddedState
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.config_reader import read_erasures
from nextclick.kafka.control import Document
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.send import batched, publish_all
from nextclick.rules.files import LOADED_DOCUMENT
from nextclick.settings import Settings


def embedded_files(folder: Path) -> list[Path]:
    """The database, and the write-ahead log that a killed server leaves."""
    if not (folder / FILE_NAME).is_file():
        raise NextclickError(f"{folder} has no {FILE_NAME}. Name the server's --data folder.")
    return [path for name in (FILE_NAME, f"{FILE_NAME}-wal") if (path := folder / name).exists()]


def load_embedded(settings: Settings, folder: Path) -> EmbeddedState:
    """Reads a copy, because SQLite writes to a file that it opens."""
    with TemporaryDirectory() as copy:
        with lock_file(folder / FILE_NAME, "Stop it first, so that all it has learned is moved."):
            for path in embedded_files(folder):
                shutil.copyfile(path, Path(copy, path.name))
        with closing(Journal(Path(copy, FILE_NAME))) as journal:
            state = EmbeddedState(settings, journal)
    state.engine.close_sessions()  # a switch would drop them, and some sources learn only when one closes
    return state


def publish_config(settings: Settings, cluster: Cluster, state: EmbeddedState) -> None:
    """Workers keep their own catalog, rules and erasures at a switch, so these must come by their topics."""
    engine = state.engine
    catalog, now, erased = cast(Catalog, engine.catalog), datetime.now(UTC), read_erasures(settings, cluster)
    rules = [RuleChange(rule_id, rule, now) for rule_id, rule in engine.rules.items()]
    # Compaction keeps a visitor's last record, so an earlier erasure must not follow a later one.
    erasures = [
        Erasure(key, at) for key, at in engine.erasures.items() if key not in erased or erased[key] < at
    ]
    with Publisher(settings, linger_ms=10, timeout_seconds=120) as publisher:
        publish_all(publisher.erasures, batched(erasures))
        publish_all(publisher.catalog, batched(catalog.rows()))
        publish_all(publisher.remove_from_catalog, batched(sorted(catalog.removed)))
        publish_all(publisher.rules, batched(rules))
        for name, value in state.documents.items():
            if name.startswith("key/") or name == LOADED_DOCUMENT:
                publisher.control(Document(name, value)).result()
