"""`input.fields`: where a site's records keep each field, and which of those paths lead nowhere."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from nextclick.events.contract import OrderLine
from nextclick.events.settings import InputSettings
from nextclick.events.trackers.tracked import an_object, follow

# A stream has no end at which to refuse a mapping, so it warns after this many records.
RECORDS_BEFORE_WARNING = 10_000
log = logging.getLogger(__name__)


class FieldMapping:
    def __init__(self, settings: InputSettings) -> None:
        self.paths = {
            name: (each,) if isinstance(each, str) else each for name, each in settings.fields.items()
        }
        self._unseen = set(self.paths)
        self._records = 0
        self._has_own_names = False

    def fields(self, record: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        """`own` is what the record gives without a mapping."""
        fields = {name: value for name in self.paths if (value := self.value(name, record)) is not None}
        if self._unseen:
            self._unseen -= fields.keys()
            self._unseen -= {name for name in self._unseen if any(_has(record, p) for p in self.paths[name])}
            self._has_own_names = self._has_own_names or any(map(own.get, self.paths))
            self._records += 1
            if self._records == RECORDS_BEFORE_WARNING and (problem := self.problem()):
                log.warning("After %d records: %s", self._records, problem)
        return fields

    def value(self, name: str, record: Mapping[str, Any], default: object = None) -> Any:
        for path in self.paths.get(name, ()):
            value = follow(record, path, gaps=name in OrderLine.__struct_fields__)
            if value is not None and value != "":
                return value
        return default

    def note_columns(self, columns: Collection[str]) -> None:
        """A table's column is there even if all its cells are empty."""
        self._unseen -= {name for name in self._unseen if any(path in columns for path in self.paths[name])}

    def problem(self) -> str | None:
        """Records that use none of the mapping, but the contract's names for its fields, need no mapping."""
        if not (self._records and self._unseen) or (
            self._has_own_names and self._unseen == self.paths.keys()
        ):
            return None
        entries = ", ".join(
            f"{name} = {' or '.join(map(repr, self.paths[name]))}" for name in sorted(self._unseen)
        )
        return f"input.fields maps {entries}, which no record has. Correct the name, or remove the entry."


def _has(record: Mapping[str, Any], path: str) -> bool:
    """Whether the path is there, if only with null."""
    parent, _, last = path.rpartition(".")
    return path in record or last in an_object(follow(record, parent))
