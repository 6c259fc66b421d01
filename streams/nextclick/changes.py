"""Changes to the catalog and the rules, and erasures. Every host applies them with `apply_changes`."""

import logging
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.rules import RuleChange

log = logging.getLogger(__name__)


class Erasure(Struct):
    visitor_hash: str
    at: Annotated[datetime, Meta(tz=True)]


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
    def erase(self, visitor_hash: str, at: datetime, /) -> object: ...


def apply_changes(target: ChangeTarget, changes: Changes) -> None:
    """An invalid rule is logged and skipped: it is already stored, and must not block what follows it."""
    if changes.rows:
        target.update_catalog(changes.rows)
    if changes.removed:
        target.remove_from_catalog(changes.removed)
    if changes.rules:
        _apply_rules(target, changes.rules)
    for erasure in changes.erasures:
        target.erase(erasure.visitor_hash, erasure.at)


def _apply_rules(target: ChangeTarget, rules: list[RuleChange]) -> None:
    """Each call is slow, so this tries all at once and bisects to find the invalid ones."""
    try:
        target.update_rules(rules)
    except NextclickError as error:
        if len(rules) == 1:
            log.warning("Skipped a rule", extra={"rule": rules[0].id, "cause": str(error)})
        else:
            _apply_rules(target, rules[: len(rules) // 2])
            _apply_rules(target, rules[len(rules) // 2 :])
