"""Changes to the catalog and the rules, and erasures. Every host applies them with `apply_changes`."""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Protocol, TypeVar

from msgspec import Meta, Struct

from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import RuleChange

log = logging.getLogger(__name__)

Change = TypeVar("Change")


class Erasure(Struct):
    visitor_hash: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
    at: Annotated[datetime, Meta(tz=True)]

    def __post_init__(self) -> None:
        if not 1970 <= self.at.year < 3000:
            raise ValueError("the time of an erasure must lie between 1970 and 3000")


class Changes(Struct):
    """Applied in the order of the fields. `removed` holds item ids."""

    rows: list[CatalogRow] = []
    removed: list[str] = []
    rules: list[RuleChange] = []
    erasures: list[Erasure] = []


class ChangeTarget(Protocol):
    def update_catalog(self, rows: Iterable[CatalogRow], /) -> None: ...
    def remove_from_catalog(self, item_ids: Iterable[str], /) -> None: ...
    def update_rules(self, changes: Iterable[RuleChange], /) -> None: ...
    def erase(self, visitor_hash: str, at: datetime, /) -> Iterable[str] | None: ...


class Applied(Struct):
    """`devices` were erased with their user. `refusal` says why rows of the catalog were skipped."""

    devices: list[Erasure] = []
    refusal: str | None = None


def apply_changes(target: ChangeTarget, changes: Changes) -> Applied:
    """What the target refuses is logged and skipped: it is stored, and must not block what follows."""
    applied = Applied()
    refused = [
        *((row.item_id, cause) for row, cause in _refused(target.update_catalog, changes.rows)),
        *_refused(target.remove_from_catalog, changes.removed),
    ]
    if refused:
        item_id, applied.refusal = refused[0]
        fields = {"count": len(refused), "first": item_id, "cause": applied.refusal}
        log.warning("Skipped catalog rows", extra=fields)
    for change, cause in _refused(target.update_rules, changes.rules):
        log.warning("Skipped a rule", extra={"rule": change.id, "cause": cause})

    def erase(erasures: list[Erasure]) -> None:
        for each in erasures:
            devices = target.erase(each.visitor_hash, each.at) or ()
            applied.devices += [Erasure(device, each.at) for device in devices]

    for _, cause in _refused(erase, changes.erasures):
        log.warning("Skipped an erasure", extra={"cause": cause})
    return applied


def _refused(apply: Callable[[list[Change]], object], changes: list[Change]) -> list[tuple[Change, str]]:
    """Each call is slow, so this tries all at once and bisects to find those that fail."""
    try:
        if changes:
            apply(changes)
    except MemoryError:
        raise
    except Exception as error:
        if len(changes) == 1:
            return [(changes[0], str(error) if isinstance(error, NextclickError) else repr(error))]
        half = len(changes) // 2
        return _refused(apply, changes[:half]) + _refused(apply, changes[half:])
    return []
