"""The catalog contract: rows from outside, and files of them."""

import math
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import UTC, date, time
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import msgspec

from nextclick.catalog.feeds.cells import amount, availability, date_of, stock_of
from nextclick.catalog.feeds.download import fetched
from nextclick.catalog.feeds.reader import FeedReader
from nextclick.catalog.feeds.spool import read_spool, write_spool
from nextclick.errors import NextclickError
from nextclick.events import limits, values
from nextclick.events.contract import CatalogRow
from nextclick.events.fields import declared_fields, fields_of_kind
from nextclick.events.names import Names
from nextclick.events.rules import Attribute
from nextclick.events.settings import InputSettings
from nextclick.events.times import EARLIEST
from nextclick.events.values import Invalid

CATALOG_FIELDS = declared_fields(CatalogRow)
_READERS: dict[str, Callable[[str, Any], Any]] = {field.name: field.read for field in CATALOG_FIELDS} | {
    "title": lambda name, value: _label(name, values.text(name, value)),
    "price": amount,
    "available": availability,
    "published_at": date_of,
    "in_feed": values.flag,
}
_TEXTS = frozenset(fields_of_kind("text", among=CATALOG_FIELDS))
_names = Names(_READERS)
_Number = Annotated[float, msgspec.Meta(ge=-(2**53), le=2**53)]
_decode_flat = msgspec.json.Decoder(dict[str, str | _Number | bool | list[str | float]]).decode
_NARROW = 100  # columns; the caches would hold too much of wider rows


def parse_row(data: Mapping[str, Any] | bytes) -> CatalogRow:
    """
    >>> row = parse_row({"item_id": 7, "price": "12,50", "Colour": ["red", "blue"]})
    >>> row.item_id, row.price, row.attributes
    ('7', 12.5, {'colour': ('red', 'blue')})
    """
    try:
        return _row(data)
    except Invalid as why:
        raise _wrong(why) from None


def _wrong(why: Invalid) -> NextclickError:
    return NextclickError(f"Wrong catalog row: {why}. Correct it.")


def flatten(row: CatalogRow) -> dict[str, Any]:
    """The row as it stands outside nextclick, fit for JSON; `parse_row` reads it back."""
    fields = {name: value for name in _READERS if (value := getattr(row, name)) is not None}
    if not row.in_feed:
        del fields["in_feed"]
    if row.published_at:
        fields["published_at"] = msgspec.to_builtins(row.published_at)
    if row.embedding:
        fields["embedding"] = list(row.embedding)
    return fields | {k: list(v) if type(v) is tuple else v for k, v in row.attributes.items()}


def unflatten(data: bytes) -> CatalogRow:
    """Reads back the JSON of `flatten`, within the limits of `parse_row`. Only text is not tidied again."""
    # In so short a row no text or list can be too long.
    size, most = len(data), limits.ATTRIBUTE_VALUES
    if size < most or (size <= limits.EVENT_BYTES and data.count(b",") < most):
        try:
            columns = _decode_flat(data)
            if len(columns) <= _NARROW and (names := _flat_fields(*columns)):
                fields: dict[str, object] = {"attributes": columns}
                for name in names:
                    fields[name] = columns.pop(name)
                if _is_within_limits(row := msgspec.convert(fields, CatalogRow)):
                    return row
        except (msgspec.DecodeError, UnicodeError, Invalid):
            pass
    return parse_row(data)


@lru_cache(maxsize=1024)
def _flat_fields(*keys: str) -> list[str]:
    """Those that name fields, or none if `flatten` would have spelled any key otherwise."""
    is_flat = all(key and key == _column_name(key) for key in keys)
    return [key for key in keys if key in _READERS] if is_flat else []


def _is_within_limits(row: CatalogRow) -> bool:
    return (
        values.identifier("item_id", row.item_id) is not None
        and (row.group is None or values.identifier("group", row.group) is not None)
        and (row.price is None or abs(row.price) < values.LARGEST_NUMBER)
        and (row.published_at is None or (row.published_at.tzinfo is UTC and row.published_at >= EARLIEST))
        and (row.embedding is None or _READERS["embedding"]("embedding", row.embedding) is not None)
    )


def patched(row: CatalogRow, patch: Mapping[str, Any]) -> CatalogRow:
    """None empties a column, however its name is spelled."""
    try:
        changes = {_column_name(key): value for key, value in patch.items()}
    except Invalid as why:
        raise _wrong(why) from None
    columns = {_column_name(key): value for key, value in flatten(row).items()}
    if stock_of(changes.get("availability")) is not None:
        del columns["available"]
    return parse_row(columns | changes)


def read_catalog(source: Path | str, settings: InputSettings | None = None) -> Iterator[CatalogRow]:
    """From a file, a folder or a URL."""
    with fetched(str(source)) as found:
        yield from CatalogFiles(found.files, settings or InputSettings())


class CatalogFiles:
    """A feed's rows. Reading stops at a wrong row: to skip it could leave an unavailable item on show."""

    def __init__(self, files: Mapping[Path, str], settings: InputSettings) -> None:
        self.reader = FeedReader(files, settings)
        self.name = ", ".join(list(files.values())[:3]) + ", …" * (len(files) > 3)
        self._model = settings.embedding_model
        self._rows = self._available = self._embedded = 0

    def __iter__(self) -> Iterator[CatalogRow]:
        if not self._model:
            yield from self._read()
            return
        from nextclick.catalog.embedding import Embedder

        embedder = Embedder(self._model)
        # Reading is far quicker, so a wrong row is found before any time is spent on the model.
        with TemporaryFile() as file:
            write_spool(self._read(), file)
            yield from embedder.embedded(chain.from_iterable(read_spool(file)), self._rows)
        self._embedded = embedder.computed

    def summary(self) -> str:
        """Once the rows are read."""
        kind = self.reader.columns.dialect.name
        head = f"Read {self._rows:,} catalog rows from {self.name}{kind and ', '}{kind}"
        lines = self.reader.describe()
        if self._model:
            lines.append(f"Computed {self._embedded:,} new embeddings with {self._model}.")
        return "\n  ".join([f"{head}: {self._available:,} available.", *lines])

    def _read(self) -> Iterator[CatalogRow]:
        length = 0
        try:
            for record in self.reader:
                row = _row(record)
                if row.embedding and not self._model:
                    length = length or len(row.embedding)
                    if len(row.embedding) != length:
                        raise Invalid(f"embedding has {len(row.embedding)} numbers", f"others have {length}")
                self._rows += 1
                self._available += row.available
                yield row
        except Invalid as why:
            raise self.reader.wrong(why) from None
        if not self._rows:
            raise NextclickError(f"The catalog {self.name} has no rows. Check the file.")


@lru_cache(maxsize=4096, typed=True)
def _column_name(key: Hashable) -> str:
    """A field's own name, or the one spelling of an attribute's."""
    name = _names(values.text("the name of an attribute", str(key), limits.NAME_LENGTH) or "")
    return name if name in _READERS else unicodedata.normalize("NFC", name and str(key)).strip().casefold()


def _columns(*keys: Hashable) -> list[tuple[str, Callable[[str, Any], Any] | None, bool]]:
    """Each one's name, its reader if it is a field, and whether it may be plain text.

    A field's own name wins over another spelling, which is then left without a name.
    """
    names, given = [_column_name(key) for key in keys], set(keys)
    names = [
        name * (name == key or name not in _READERS or name not in given)
        for key, name in zip(keys, names, strict=True)
    ]
    return [(name, _READERS.get(name), name in _TEXTS if name in _READERS else bool(name)) for name in names]


_narrow_columns = lru_cache(maxsize=1024, typed=True)(_columns)
_wide_columns = lru_cache(maxsize=2, typed=True)(_columns)


def _row(data: object) -> CatalogRow:
    if isinstance(data, bytes):
        if len(data) > limits.MESSAGE_BYTES:
            raise Invalid("row is too large", f"the limit is {limits.CATALOG_ROW_BYTES:,} bytes")
        data = values.decode_json(data)
    if not isinstance(data, (dict, Mapping)):
        raise Invalid("a row must be an object", values.shown(data))
    fields: dict[str, Any] = {}
    attributes: dict[str, Attribute] = {}
    columns = _narrow_columns if len(data) <= _NARROW else _wide_columns
    for (name, read, is_text), value in zip(columns(*data), data.values(), strict=True):
        # Most values are text that no reader would change.
        if (
            is_text
            and type(value) is str
            and value.isascii()
            and 0 < len(value) == len(value.strip()) < 10_000
        ):
            if read:
                fields[name] = value
            elif attributes.setdefault(name, value) is not value:
                _add_attribute(attributes, name, value)
        elif value is None or (type(value) is str and not value):
            continue
        elif read:
            fields[name] = read(name, value)
        else:
            _add_attribute(
                attributes, "" if name == "attributes" and isinstance(value, dict) else name, value
            )
    if fields.get("item_id") is None:
        raise Invalid("item_id is missing", f"the fields are {values.shown(list(data))}")
    if "available" not in fields and stock_of(attributes.get("availability")) is False:
        fields["available"] = False
    values.check_count("attributes", len(attributes), limits.ATTRIBUTES)
    row = CatalogRow(**fields, attributes=dict(sorted(attributes.items())))
    values.check_size("row", row, limits.CATALOG_ROW_BYTES)
    return row


def _add_attribute(attributes: dict[str, Attribute], name: str, value: object, depth: int = 0) -> None:
    """An object's fields become attributes of their own, as in `size.width`."""
    if isinstance(value, dict) or (not isinstance(value, (list, float)) and isinstance(value, Mapping)):
        values.check_count("levels of nesting", depth, limits.NESTING)
        for key, inner in value.items():
            _add_attribute(attributes, _column_name(f"{name}.{key}" if name else key), inner, depth + 1)
    elif name and name not in _READERS and (found := _attribute(name, value)) is not None:
        if attributes.setdefault(name, found) != found:  # the row spells the name in two ways
            both = [each if isinstance(each, tuple) else (each,) for each in (attributes[name], found)]
            attributes[name] = tuple(dict.fromkeys(_label(name, each) or "" for each in chain(*both)))
        values.check_count("attributes", len(attributes), limits.ATTRIBUTES)
        if type(attributes[name]) is tuple:
            listed = sum(len(each) for each in attributes.values() if type(each) is tuple)
            values.check_count("values in lists", listed, limits.ATTRIBUTE_VALUES)


def _attribute(name: str, value: object) -> Attribute | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, (int, float, Decimal)) and -(2**53) <= value <= 2**53:
        return float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, (list, tuple)):
        values.check_count("values in lists", len(value), limits.ATTRIBUTE_VALUES)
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
