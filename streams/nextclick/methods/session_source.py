"""A source that keeps something for each open session."""

import numpy as np

from nextclick.engine.model.model import Model
from nextclick.engine.sources import Source
from nextclick_models.base.compiled import Array, zero


class SessionSource(Source):
    """Keeps a record for each visitor's slot, as `session_record` wants them."""

    record: np.dtype[np.void]

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._records: Array = np.zeros(0, self.record)

    @property
    def records(self) -> Array:
        size, old = self.model.history.capacity + 1, self._records
        if len(old) < size:
            self._records = np.zeros(size, self.record)
            self._records[: len(old)] = old
        return self._records

    @property
    def used_records(self) -> Array:
        return self.records[1 : self.model.history.end]

    def erase(self, key: str, slot: int) -> None:
        zero(self.records, [0, slot])
