"""A copy of the live model, as of now. Nothing that is done with it reaches the server or the workers."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import KafkaException

from nextclick.engine.engine import Engine
from nextclick.engine.output import Output
from nextclick.errors import NextclickError
from nextclick.hosts.embedded.journal import FILE_NAME, FORMAT, Journal
from nextclick.hosts.embedded.state import EmbeddedState, Entry, Events
from nextclick.hosts.replica.generations import Switcher
from nextclick.hosts.replica.replica import Replica
from nextclick.kafka.clients import explain
from nextclick.kafka.cluster import Cluster
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings

# One transaction sees a snapshot and the journal that follows it, whatever the server does meanwhile.
_COPY_MODEL = """
BEGIN;
REPLACE INTO main.snapshot SELECT * FROM live.snapshot;
INSERT INTO main.snapshot_parts SELECT * FROM live.snapshot_parts
    WHERE snapshot = (SELECT id FROM live.snapshot);
INSERT INTO main.journal SELECT * FROM live.journal WHERE number > (SELECT last_number FROM live.snapshot);
COMMIT;
"""


class _Unanswered(EmbeddedState):
    """Learns the same from the journal's events, without making their lists again."""

    def apply(self, entry: Entry) -> Output:
        if isinstance(entry, Events):
            return self.engine.learn(entry.events, arrivals=entry.arrivals)
        return super().apply(entry)


def live_model(settings: Settings, data: Path) -> Engine:
    return _from_kafka(settings) if settings.kafka else _from_file(settings, data / FILE_NAME)


def _from_file(settings: Settings, path: Path) -> Engine:
    """Copies first, since a reader holds up the server's erasures for as long as it reads."""
    if not path.is_file():
        raise NextclickError(f"There is no {path}. Name the server's --data folder, or set NEXTCLICK_KAFKA.")
    with TemporaryDirectory(prefix="nextclick-") as folder, closing(Journal(Path(folder, FILE_NAME))) as copy:
        try:
            with closing(sqlite3.connect(copy.path.as_uri(), uri=True, timeout=30)) as connection:
                connection.execute("ATTACH ? AS live", (f"{path.resolve().as_uri()}?mode=ro",))
                if connection.execute("PRAGMA live.user_version").fetchone()[0] > FORMAT:
                    raise NextclickError(f"A later nextclick wrote {path}. Upgrade this one.")
                connection.executescript(_COPY_MODEL)
        except sqlite3.Error as error:
            raise NextclickError(
                f"Cannot copy the model from {path}: {error}. Check the file, and the room in {folder}."
            ) from None
        return _Unanswered(settings, copy).engine


def _from_kafka(settings: Settings) -> Engine:
    try:
        cluster, topic = Cluster(settings), Topics(settings.prefix).observations
        if not cluster.places(topic):
            raise NextclickError(f"Kafka has no topic {topic}. Check NEXTCLICK_PREFIX, or start a worker.")
        with (
            closing(Replica.restore(settings, cluster)) as replica,
            closing(Switcher(settings, cluster, replica)) as switcher,
        ):
            list(replica.catch_up())
            list(switcher.switch_now())
            return replica.engine
    except KafkaException as error:
        raise NextclickError(f"Cannot read from Kafka: {explain(error)}. Run `nextclick status`.") from None
