"""The file of users or visitors to make lists for."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from nextclick.events import values
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import Contract
from nextclick.events.files.records import read_records
from nextclick.events.files.table import Layout
from nextclick.events.names import Names
from nextclick.events.settings import InputSettings
from nextclick.events.values import Invalid

_IDS = ("user_id", "visitor_id", "item_id", "item_ids")
_NAMES = Names((*_IDS, "facets"))
_LAYOUT = Layout(
    _NAMES,
    keys=("user_id", "visitor_id"),
    advice="Name the column of ids user_id or visitor_id.",
    ids=frozenset(_IDS),
    numbers=frozenset(),
)


def read_people(path: Path, settings: InputSettings) -> Iterator[Event | Reject]:
    """A `request` for each row. Other columns, such as a customer's `type`, are not read."""
    contract = Contract(InputSettings())
    for block in read_records([path], _LAYOUT, settings):
        yield from block.rejects
        for index, record in enumerate(block.records):
            try:
                yield contract.event({**_fields(record), "type": "request"})
            except Invalid as why:
                yield Reject(why.reason, block.origin(index), "", why.detail)


def _fields(record: object) -> dict[str, object]:
    row = values.decode_json(record) if isinstance(record, bytes) else record
    if not isinstance(row, Mapping):
        raise Invalid("row is not an object", 'give each person as {"user_id": ...}')
    named = {_NAMES(str(name)): value for name, value in row.items()}
    if not any(values.identifier(name, named[name]) for name in _LAYOUT.keys if named.get(name) is not None):
        raise Invalid("row has no user_id or visitor_id", "")
    return {name: value for name, value in named.items() if name in _NAMES.known or name.startswith("facet.")}
