"""Popularity among visitors who share a trait, a device or a referrer, for the first page."""

import re
from functools import lru_cache

import numpy as np
from xxhash import xxh3_64_intdigest

from nextclick.catalog.text import normalise
from nextclick.engine.model.model import Model
from nextclick.engine.reasons import Reason
from nextclick.engine.sources import Batch, rows_for
from nextclick.engine.strategies import one_table
from nextclick.events.contract import Event
from nextclick.methods.session_source import SessionSource
from nextclick_models.base.compiled import Array
from nextclick_models.base.signal import Expired, Sizes
from nextclick_models.methods import cohorts
from nextclick_models.methods.cohorts import COUNTRY, DEVICE, REFERRER, TRAIT

_PLACES = {"country": COUNTRY, "device": DEVICE}
_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]*://)?(?:www\.)?([^/?#]*)", re.IGNORECASE)


def host_of(url: str | None) -> str:
    """
    >>> host_of("https://www.Bing.com/search?q=sea"), host_of("newsletter"), host_of("/about")
    ('bing.com', 'newsletter', '')
    """
    found = _HOST.match(url or "")
    return found[1].lower() if found else ""


class Cohorts(SessionSource):
    name = "cohorts"
    reasons = (
        Reason("cohorts", "Popular with visitors who came from the same place"),
        Reason("cohorts", "Popular in your country"),
        Reason("cohorts", "Popular with visitors like you"),
        Reason("cohorts", "Popular on devices like yours"),
    )
    record = cohorts.COHORTS

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._table = cohorts.empty()

    def run(self, batch: Batch, wanted: Array) -> Array:
        given = np.zeros((len(wanted), cohorts.MOST), np.int64)
        for index, event in enumerate(batch.events):
            if event is not None and (event.traits or event.referrer or event.user_agent):
                given[index] = _cohorts_of(event)
        found = rows_for(wanted, len(cohorts.OUTPUTS))
        cohorts.run(batch.input(wanted), self._table, self.records, given, found)
        return found

    def arrays(self, used: Sizes) -> dict[str, Array]:
        return self._table.rows.arrays("counts") | {"keys": self._table.keys, "sessions": self.used_records}

    def sweep(self, expired: Expired) -> None:
        self._table.rows.sweep(expired.items)


COHORTS = one_table(Cohorts, cohorts.ALL)


def _cohorts_of(event: Event) -> list[int]:
    codes, free = [0] * cohorts.MOST, TRAIT
    host = host_of(event.referrer)
    if host and host != host_of(event.url):
        codes[REFERRER] = _code("", host)
    if event.user_agent:
        codes[DEVICE] = _code("device", "mobile" if "Mobi" in event.user_agent else "desktop")
    for name, value in sorted((event.traits or {}).items()):
        if name.lower() in _PLACES:
            codes[_PLACES[name.lower()]] = _code(name, value)
        elif free < DEVICE:
            codes[free], free = _code(name, value), free + 1
    return codes


@lru_cache(maxsize=4096)
def _code(name: str, value: str) -> int:
    return xxh3_64_intdigest(normalise(value).encode(), xxh3_64_intdigest(normalise(name).encode())) >> 1
