"""How each field of an event is read. Every format ends here, as a mapping of the contract's fields."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from nextclick.events import limits, values
from nextclick.events.contract import Event, EventType, FieldSpec, OrderLine, user_visitor
from nextclick.events.names import Names, normalised
from nextclick.events.orders import (
    LINE_FIELDS,
    USUAL_LINE_NAMES,
    WITH_LINES,
    complete_order,
    order_line,
    read_line,
    read_lines,
)
from nextclick.events.rules import ListOptions
from nextclick.events.settings import InputSettings
from nextclick.events.times import moment
from nextclick.events.values import LARGEST_NUMBER, NO_ID, Invalid, Unused, shown

NEEDS_ITEM = frozenset({"view", "price_check", "add_to_cart", "remove_from_cart", "dismiss"})
# Fields that are read, but that no event keeps: the usual names of a type's column, and a single line's.
TYPE_NAMES = ("event_type", "event_name", "interaction_type", "behavior_type", "event", "action")
LINE_NAMES = (*LINE_FIELDS, *USUAL_LINE_NAMES)
INPUT_NAMES = (*Event.__struct_fields__, *TYPE_NAMES, *LINE_NAMES)
contract_name = Names(INPUT_NAMES)
_JSON_LOG_FIELDS = frozenset({"remoteaddr", "remoteip", "clientip", "clientaddr", "httprequest", "request"})
Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)]
_TEXTS = str | list[str]
_EPOCH_TIME = Annotated[int, Meta(ge=0, le=10**17)] | Annotated[float, Meta(ge=0, le=10**11)]
_Number = Annotated[float, Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
_SENDER = re.compile("[0-9a-f]{12,32}")


class _TypedLine(Struct, forbid_unknown_fields=True, gc=False):
    item_id: Id
    quantity: _Number | None = None
    price: _Number | None = None


def _typed_lines(lines: list[_TypedLine]) -> tuple[OrderLine, ...] | None:
    return tuple([order_line(each.item_id, each.quantity, each.price) for each in lines]) or None


def _sender(value: object) -> str | None:
    """A site's own field of this name, such as "web", must not make all its visitors one sender."""
    return value if isinstance(value, str) and _SENDER.fullmatch(value) else None


def _type_name(_: str, value: object) -> str | None:
    return value[: limits.NAME_LENGTH] if isinstance(value, str) and value.strip() else None


def _numbers(name: str, value: object, most: int) -> tuple[float, ...] | None:
    value = values.unpacked(value)
    if isinstance(value, str):
        value = re.split(r"[\s|,;]+", value.strip("[] \n"))
    elif hasattr(value, "tolist"):  # numpy's arrays
        value = value.tolist()
    if not isinstance(value, (list, tuple)):
        raise Invalid(f"{name} must be a list of numbers", shown(value))
    values.check_count(f"numbers in {name}", len(value), most)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, tuple[_Number, ...]) or None
    found = [number for each in value if (number := values.number(name, each)) is not None]
    if len(found) < len(value):
        raise Invalid(f"{name} must be a list of numbers", shown(value))
    return tuple(found) or None


def _ids(name: str, value: object, most: int) -> tuple[str, ...] | None:
    value = values.unpacked(value)
    if isinstance(value, str):
        value = [part.strip() for part in re.split("[|,;]", value)]
    listed = value if isinstance(value, (list, tuple)) else [value]
    values.check_count(name, len(listed), most)
    return tuple(found for each in listed if (found := values.identifier(name, each))) or None


def _real_ids(ids: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple([each for each in ids if each.strip() not in NO_ID]) or None


def _keyword(name: str, value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return values.text(name, value, limits.VALUE_LENGTH)


def _facets(given: Mapping[Any, Any]) -> dict[str, tuple[str, ...]] | None:
    facets, total = {}, 0
    for key, value in given.items():
        if value is None:
            continue
        listed = value if isinstance(value, (list, tuple)) else (value,)
        total += len(listed)
        values.check_count("values in facets", total, limits.FACET_VALUES)
        kept = [found for each in listed if (found := _keyword("a value in facets", each))]
        if kept and (name := values.text("a name in facets", key, limits.NAME_LENGTH)):
            facets[name] = tuple(kept)
    values.check_count("facets", len(facets), limits.FACETS)
    return _by_name(facets)


def _traits(given: Mapping[Any, Any]) -> dict[str, str] | None:
    traits = {}
    for key, value in given.items():
        kept = _keyword("a value in traits", value)
        if kept and (name := values.text("a name in traits", key, limits.NAME_LENGTH)):
            traits[name] = kept
    values.check_count("traits", len(traits), limits.TRAITS)
    return _by_name(traits)


def _by_name(found: dict[str, Any]) -> dict[str, Any] | None:
    """The order of columns or keys must change no result."""
    return dict(sorted(found.items())) if len(found) > 1 else found or None


def _without_nulls(value: object) -> object:
    """A Parquet struct has every field on every row."""
    if isinstance(value, Mapping):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value


def _options(name: str, value: object) -> ListOptions | None:
    if isinstance(value, ListOptions):
        value = msgspec.to_builtins(value)
    given = values.mapping(name, value)
    values.check_nesting(given)
    try:
        return msgspec.convert(stated, ListOptions) if (stated := _without_nulls(given)) else None
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid("options is not valid", str(error)[:200]) from None


class InputField:
    """All that follows from a field's `FieldSpec`.

    `read` takes the name and any value. `strict_type` holds the values that the fast path may take without
    `read`, and `finish` completes those. `schema_type` is what the OpenAPI document asks for.
    """

    def __init__(self, name: str, spec: FieldSpec, default: object) -> None:
        self.name, self.spec, self.kind, self.default = name, spec, spec.kind, default
        self.described = Meta(description=spec.description)
        limit = spec.limit or (limits.NAME_LENGTH if spec.kind == "type" else limits.EVENT_BYTES)
        length, small = Meta(max_length=limit), Meta(ge=0, lt=LARGEST_NUMBER)
        text, ids = Annotated[str, length], Annotated[tuple[Id, ...], length]
        lines, numbers = Annotated[list[OrderLine], length], Annotated[list[float], length]
        # For each kind: read, strict_type, schema_type and finish.
        kinds: dict[str, tuple[Callable[[str, Any], Any], Any, Any, Callable[[Any], Any] | None]] = {
            "id": (values.identifier, Annotated[str, Meta(max_length=limits.ID_LENGTH)], Id, None),
            "ids": (lambda name, value: _ids(name, value, limit), ids, ids, _real_ids),
            "text": (lambda name, value: values.text(name, value, limit), text, text, None),
            "type": (lambda name, value: values.text(name, value, limit), text, EventType, None),
            "time": (lambda _, value: moment(value), datetime | _EPOCH_TIME, str | float, None),
            "number": (values.number, Annotated[float, small], float, None),
            "count": (values.count, Annotated[int, small], Annotated[int, small], None),
            "flag": (values.flag, bool, bool, bool),
            "facets": (values.mapping, dict[str, _TEXTS], dict[str, _TEXTS | float], _facets),
            "traits": (values.mapping, dict[str, str], dict[str, str], _traits),
            "options": (_options, type(None), ListOptions, None),
            "lines": (
                partial(read_lines, most=limit),
                Annotated[list[_TypedLine], length],
                lines,
                _typed_lines,
            ),
            "numbers": (lambda name, value: _numbers(name, value, limit), type(None), numbers, None),
            "sender": (lambda _, value: _sender(value), str, str, _sender),
        }
        self.read, self.strict_type, self.schema_type, self.finish = kinds[spec.kind]


def declared_fields(record: type[Struct]) -> list[InputField]:
    return [
        InputField(field.name, get_args(field.type)[1], None if field.required else field.default)
        for field in msgspec.structs.fields(record)
        if get_origin(field.type) is Annotated
    ]


FIELDS = declared_fields(Event)


def fields_of_kind(*kinds: str, among: list[InputField] = FIELDS) -> list[str]:
    return [field.name for field in among if field.kind in kinds]


def schema_struct(name: str, description: str, fields: list[InputField]) -> Any:
    """For the OpenAPI document. Only a row's id is required: `user_id` may replace an event's first field."""
    columns: list[Any] = [(f.name, Annotated[f.schema_type | None, f.described], f.default) for f in fields]
    if fields is not FIELDS:
        columns[0] = (fields[0].name, Annotated[fields[0].schema_type, fields[0].described])
    return msgspec.defstruct(name, columns, namespace={"__doc__": description})


class Contract:
    """Makes events of mappings whose names and values may be spelled in any of the accepted ways."""

    def __init__(self, settings: InputSettings) -> None:
        self.types: dict[str, str] = {name: name for name in get_args(EventType)} | settings.types
        self._normalised_types = {
            normalised(name): meant for name, meant in self.types.items() if normalised(name)
        }
        self._readers = {field.name: field.read for field in FIELDS}
        self._readers |= dict.fromkeys(LINE_NAMES, lambda _, value: value)  # checked only if they make a line
        self._type_names = () if "type" in settings.fields else TYPE_NAMES
        self._readers |= dict.fromkeys(self._type_names, _type_name)
        for name in fields_of_kind("time"):
            self._readers[name] = lambda _, value: moment(value, settings.day_first)

    def type_named(self, name: str) -> str | None:
        """Raises `Unused` for a name that the settings ignore."""
        meant = self.types.get(name) or self._normalised_types.get(normalised(name))
        if meant == "ignore":
            raise Unused(Unused.REASON, f"{shown(name)}; input.types ignores it")
        return meant

    def type_given(self, fields: Mapping[Any, Any]) -> bool:
        return any(contract_name(str(key)) in ("type", *self._type_names) for key in fields)

    def event(self, fields: Mapping[Any, Any]) -> Event:
        """Raises `Invalid`. Fields that the contract does not have are ignored."""
        found = self._read(fields)
        if "visitor_id" not in found:
            if "user_id" not in found:
                raise Invalid("visitor_id is missing", _why_no_visitor(fields))
            found["visitor_id"] = values.identifier("user_id", user_visitor(found["user_id"]))
        for usual in [found.pop(name) for name in self._type_names if name in found]:
            found.setdefault("type", usual)
        found["type"] = self._type(found)
        line = {name: found.pop(name) for name in LINE_NAMES if name in found}
        if line and found["type"] in WITH_LINES and "item_id" in found and "lines" not in found:
            found["lines"] = (read_line({"item_id": found["item_id"], **line}),)
        event = Event(**found)
        if event.lines or event.value:
            complete_order(event)
        if event.type in NEEDS_ITEM and not (event.item_id or event.item_ids):
            raise Invalid("item_id is missing", f"an event of type {event.type} needs one; see input.fields")
        values.check_size("event", event, limits.EVENT_BYTES)
        return event

    def _read(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        flat: dict[str, dict[str, Any]] = {"facet.": {}, "trait.": {}}
        for key, value in fields.items():
            if value is None or value == "":
                continue
            reader = self._readers.get(key)
            if reader is None:
                key = contract_name(str(key))
                if key[:6] in flat:
                    flat[key[:6]][key[6:]] = values.unpacked(value)
                if key in fields or (reader := self._readers.get(key)) is None:
                    continue
            if (value := reader(key, value)) is not None:
                found[key] = value
        if flat["facet."] or "facets" in found:
            found["facets"] = _facets({**found.get("facets", {}), **flat["facet."]})
        if flat["trait."] or "traits" in found:
            found["traits"] = _traits({**found.get("traits", {}), **flat["trait."]})
        return found

    def _type(self, found: Mapping[str, Any]) -> str:
        if "type" in found:
            if meant := self.type_named(found["type"]):
                return meant
            raise Invalid("type is unknown", f"{shown(found['type'])}; map it in input.types")
        if "order_id" in found and found.keys() & {"item_id", "item_ids", "lines", "value"}:
            return "purchase"
        if "item_id" in found or "item_ids" in found:
            return "view"
        if "query" in found or found.get("facets"):
            return "search"
        raise Invalid("type is missing", "and there is no item_id, query or facets; map them in input.fields")


def _why_no_visitor(fields: Mapping[Any, Any]) -> str:
    for key, value in fields.items():
        if contract_name(str(key)) == "visitor_id":
            return f"it is {shown(value)}"
    if not _JSON_LOG_FIELDS.isdisjoint(normalised(str(key)) for key in fields):
        return (
            "this may be an access log as JSON: log in the combined format, or map a cookie in input.fields"
        )
    return f"the fields given are {shown(list(fields))}; name the visitor's in input.fields"
