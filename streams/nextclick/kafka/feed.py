"""A whole feed into the catalog topic: only what differs from what the topic holds."""

from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from tempfile import TemporaryFile

from confluent_kafka import KafkaException
from msgspec.structs import replace

from nextclick.catalog.feeds.difference import FeedDifference
from nextclick.catalog.feeds.download import name_of
from nextclick.catalog.feeds.staging import FeedRequest, stage
from nextclick.catalog.feeds.status import DOCUMENT, FeedLoad, FeedStatus, feed_status
from nextclick.catalog.store import Catalog
from nextclick.errors import NextclickError
from nextclick.kafka.clients import explain
from nextclick.kafka.config_reader import ConfigReader
from nextclick.kafka.control import Document
from nextclick.kafka.publisher import Publisher
from nextclick.kafka.send import batched, publish_all
from nextclick.kafka.topics import Topics
from nextclick.settings import Settings


def send_feed(
    settings: Settings, publisher: Publisher, source: str, *, partial: bool, force: bool
) -> FeedLoad:
    """`partial` rows are no feed: they withdraw nothing, are never withdrawn, and leave the status alone."""
    try:
        catalog, last = _read_topics(settings)
    except KafkaException as error:
        raise NextclickError(f"Cannot read the catalog from Kafka: {explain(error)}. Try again.") from None

    def report(problem: str | None, load: FeedLoad | None) -> None:
        if not partial:
            status = FeedStatus(name_of(source), datetime.now(UTC), problem, load)
            publisher.control(Document(DOCUMENT, status.as_document())).result()

    with TemporaryFile() as spool:
        try:
            staged = stage(FeedRequest(source, settings.input, settings.engine.max_items), spool)
            assert staged
            difference = FeedDifference(catalog, staged, spool, partial=partial)
            deque(difference.compare(), 0)
            if not force:
                difference.check(last, "add --force, or --partial to withdraw none")
            settings.engine.check_room(difference.size_after, len(catalog))
        except NextclickError as error:
            report(str(error), last)
            raise
        if last:  # a write that fails halfway must not leave the catalog passing for the last feed
            report(None, replace(last, digest=""))
        publish_all(publisher.remove_from_catalog, batched(difference.withdrawn))
        changed = batched(row for rows in difference.changed_rows() for row in rows)
        publish_all(lambda rows: publisher.catalog(rows, parsed=True), changed)
    report(None, load := difference.load())
    return load


def _read_topics(settings: Settings) -> tuple[Catalog, FeedLoad | None]:
    catalog, topics = Catalog(), Topics(settings.prefix)
    with closing(ConfigReader(settings, [topics.catalog, topics.control])) as reader:
        for changes in reader.catch_up():
            for row in changes.rows:
                catalog.put(row)
            for item_id in changes.removed:
                catalog.remove(item_id)
    status = feed_status(reader.control.documents)
    return catalog, status.loaded if status else None
