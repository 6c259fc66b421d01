"""Rules in a file, and their changes in step with a log."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.rules import RuleChange
from nextclick.rules.experiments import refuse_overlaps

LOADED_DOCUMENT = "rules/loaded"  # the digest of the file that a server last loaded
_ALWAYS = datetime.min.replace(tzinfo=UTC)


def read_rules(path: Path) -> list[RuleChange]:
    """A TOML file with one table a rule, or changes as a JSON array or JSON Lines. Earliest first."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".toml":
            entries = [{"id": name, "rule": rule} for name, rule in _tables(text).items()]
        elif text.lstrip().startswith("["):
            entries = msgspec.json.decode(text)
        else:
            entries = msgspec.json.Decoder().decode_lines(text)
    except OSError as error:
        raise NextclickError(f"Cannot read the rules in {path}: {error.strerror}. Check the path.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NextclickError(f"{path} is not TOML or JSON in UTF-8: {error}. See docs/rules.md.") from None
    changes = [_convert(entry, f"Rule {number} of {path}") for number, entry in enumerate(entries, 1)]
    standing = {change.id: change.rule for change in changes if change.rule and not change.at}
    try:
        refuse_overlaps(standing, {}, standing, _ALWAYS)
    except NextclickError as error:
        raise NextclickError(f"Two experiments of {path} overlap. {error}") from None
    return sorted(changes, key=lambda change: change.at or _ALWAYS)


def _tables(text: str) -> dict[str, Any]:
    """With dates as text, as JSON has them."""
    tables: dict[str, Any] = msgspec.to_builtins(msgspec.toml.decode(text))
    return tables


def _convert(entry: Any, where: str) -> RuleChange:
    try:
        if isinstance(entry, dict) and "kind" in entry:  # the rule's fields beside its id
            fields = {name: value for name, value in entry.items() if name not in ("id", "at")}
            entry = {name: entry[name] for name in entry.keys() - fields} | {"rule": fields}
        return msgspec.convert(entry, RuleChange)
    except msgspec.ValidationError as error:
        raise NextclickError(f"{where} is wrong: {error}. See docs/rules.md.") from None


class Timeline:
    """Hands out rule changes between the events of a log that is read in time order."""

    def __init__(self, changes: Iterable[RuleChange]) -> None:
        self._waiting = deque(changes)

    def split(self, events: Sequence[Event]) -> Iterator[tuple[list[RuleChange], Sequence[Event]]]:
        """Runs of events, each with the changes to make before it."""
        while events:
            due = []
            while self._waiting and (self._waiting[0].at or _ALWAYS) <= _time_of(events[0]):
                due.append(self._waiting.popleft())
            stop = len(events)
            if self._waiting:
                stop = bisect_left(events, self._waiting[0].at or _ALWAYS, lo=1, key=_time_of)
            yield due, events[:stop]
            events = events[stop:]


def _time_of(event: Event) -> datetime:
    return event.timestamp or _ALWAYS
