"""Waiting for Kafka, as a process that is meant to run for good does."""

import logging
import time
from collections.abc import Callable

from nextclick.kafka.clients import LoginRefused, Unreachable
from nextclick.kafka.topics import ensure_topics
from nextclick.settings import Settings

log = logging.getLogger(__name__)


def await_topics(
    settings: Settings, stopping: Callable[[], bool], report: Callable[[str], object], *, starting: bool
) -> bool:
    """Whether the topics are ready, or else it was stopped. `report` hears why each attempt failed."""
    logged = None
    while not stopping():
        try:
            ensure_topics(settings)
        except Unreachable as error:
            if starting and isinstance(error, LoginRefused):
                raise
            if str(error) != logged:
                log.warning("Waiting for Kafka", extra={"cause": (logged := str(error))})
            report(str(error))
            time.sleep(0.5)
        else:
            return True
    return False
