"""The catalog contract: rows from outside, and files of them."""

import math
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from nextclick.errors import NextclickError
from nextclick.events import limits, values
from nextclick.events.contract import CatalogRow
from nextclick.events.fields import declared_fields, fields_of_kind
from nextclick.events.files.records import read_records
from nextclick.events.files.table import Layout
from nextclick.events.names import Names
from nextclick.events.rules import Attribute
from nextclick.events.settings import InputSettings
from nextclick.events.values import Invalid

CATALOG_FIELDS = declared_fields(CatalogRow)
_READERS = {field.name: field.read for field in CATALOG_FIELDS}
_READERS["title"] = lambda name, value: _label(name, values.text(name, value))
_names = Names(_READERS)
_LAYOUT = Layout(
    _names,
    keys=("item_id",),
    advice="Give that name to the column of the ids that the events use.",
    ids=frozenset(fields_of_kind("id", among=CATALOG_FIELDS)),
    numbers=frozenset(fields_of_kind("number", among=CATALOG_FIELDS)),
    has_attributes=True,
)


def parse_row(data: Mapping[str, Any] | bytes) -> CatalogRow:
    """
    >>> row = parse_row({"item_id": 7, "price": "12,50", "colour": ["red", "blue"]})
    >>> row.item_id, row.price, row.attributes
    ('7', 12.5, {'colour': ('red', 'blue')})
    """
    try:
        return _row(data)
    except Invalid as why:
        raise NextclickError(f"Wrong catalog row: {why}. Correct it.") from None


def flatten(row: CatalogRow) -> dict[str, Any]:
    """The row as it stands outside nextclick; `parse_row` reads it back."""
    fields = {name: value for name in _READERS if (value := getattr(row, name)) is not None}
    return fields | {k: list(v) if isinstance(v, tuple) else v for k, v in row.attributes.items()}


def read_catalog(path: Path | str, settings: InputSettings | None = None) -> Iterator[CatalogRow]:
    """Stops at a wrong row: to skip it could leave an unavailable item on show."""
    rows = 0
    for records in read_records([path], _LAYOUT, settings or InputSettings()):
        for rejected in records.rejects:
            raise _wrong(rejected.origin, Invalid(rejected.reason, rejected.detail))
        for index, record in enumerate(records.records):
            try:
                yield _row(record)
            except Invalid as why:
                raise _wrong(records.origin(index), why) from None
        rows += len(records.records)
    if not rows:
        raise NextclickError(f"The catalog {path} has no rows. Check the file.")


def _wrong(origin: str, why: Invalid) -> NextclickError:
    return NextclickError(f"Wrong catalog row at {origin}: {why}. Correct it.")


def _row(data: object) -> CatalogRow:
    if isinstance(data, bytes):
        if len(data) > limits.MESSAGE_BYTES:
            raise Invalid("row is too large", f"the limit is {limits.CATALOG_ROW_BYTES:,} bytes")
        data = values.decode_json(data)
    if not isinstance(data, Mapping):
        raise Invalid("a row must be an object", values.shown(data))
    fields: dict[str, Any] = {}
    attributes: dict[str, Attribute] = {}
    for key, value in data.items():
        if value is None or value == "":
            continue
        name = _names(str(key))
        if name not in _READERS:
            _add_attribute(
                attributes, "" if key == "attributes" and isinstance(value, dict) else str(key), value
            )
        elif name == key or name not in data:
            fields[name] = _READERS[name](name, value)
    if fields.get("item_id") is None:
        raise Invalid("item_id is missing", f"the fields are {values.shown(list(data))}")
    row = CatalogRow(**fields, attributes=dict(sorted(attributes.items())))
    values.check_size("row", row, limits.CATALOG_ROW_BYTES)
    return row


def _add_attribute(attributes: dict[str, Attribute], name: str, value: object, depth: int = 0) -> None:
    """An object's fields become attributes of their own, as in `size.width`."""
    values.text("the name of an attribute", name, limits.NAME_LENGTH)
    if isinstance(value, Mapping):
        values.check_count("levels of nesting", depth, limits.NESTING)
        for key, inner in value.items():
            _add_attribute(attributes, f"{name}.{key}" if name else str(key), inner, depth + 1)
    elif name and name not in _READERS and (found := _attribute(name, value)) is not None:
        attributes[name] = found
        values.check_count("attributes", len(attributes), limits.ATTRIBUTES)


def _attribute(name: str, value: object) -> Attribute | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, (int, float, Decimal)) and -(2**53) <= value <= 2**53:
        return float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, (list, tuple)):
        return tuple(found for each in value if (found := _label(name, each))) or None
    return _label(name, value)


def _label(name: str, value: object) -> str | None:
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (bool, dict, list)):
        values.check_nesting(value)
        values.check_size("row", value, limits.CATALOG_ROW_BYTES)
        return msgspec.json.encode(value).decode()
    label = values.text(name, repr(value) if isinstance(value, float) and abs(value) > 2**53 else value)
    return label and unicodedata.normalize("NFC", label).replace("\xa0", " ").strip()
