"""Avro, Protobuf and JSON Schema messages in the framing of Confluent's schema registry."""

import base64
import io
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from nextclick.errors import NextclickError
from nextclick.events import values
from nextclick.events.values import Invalid

# A zero, then the schema's id in four bytes.
MAGIC = b"\x00"
_HEADER = 5
_IDS = range(1, 2**31)  # the registry's ids are Java's integers
_ROOT_FILE = "event.nextclick"
_DECIMAL = "confluent.type.Decimal"
Decode = Callable[[bytes], Any]


class SchemaRegistry:
    def __init__(self, options: Mapping[str, Any]) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient, avro, protobuf  # noqa: F401

            self._client = SchemaRegistryClient.new_client(dict(options))
        except ImportError:
            raise NextclickError(
                "input.schema_registry needs an extra. Install nextclick[registry]."
            ) from None
        except (ValueError, TypeError) as error:
            raise NextclickError(f"Wrong input.schema_registry: {error}. Correct the settings.") from None
        self._decoder = lru_cache(maxsize=1024)(self._new_decoder)
        self._unusable: dict[int, tuple[str, str]] = {}

    def forget_unusable(self) -> None:
        """Call it before each batch: a message's schema may have been registered since the last one."""
        self._unusable.clear()

    def decode(self, message: bytes) -> Any:
        """Raises `NextclickError` if the registry fails: the message may be good, and must not be lost."""
        schema_id = int.from_bytes(message[1:_HEADER])
        if len(message) <= _HEADER or schema_id not in _IDS:
            raise _unknown(schema_id)
        if schema_id in self._unusable:
            raise Invalid(*self._unusable[schema_id])
        try:
            decode = self._decoder(schema_id)
        except Invalid as why:
            self._unusable[schema_id] = why.reason, why.detail
            raise
        try:
            return decode(message)
        except Invalid:
            raise
        except Exception as error:  # the decoders raise all sorts on damaged bytes
            raise Invalid("message does not fit its schema", f"schema {schema_id}: {error!r:.200}") from None

    def _new_decoder(self, schema_id: int) -> Decode:
        from confluent_kafka.schema_registry import SchemaRegistryError
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        try:
            schema = self._client.get_schema(schema_id, fmt="serialized")
            references = self._references(schema, "serialized" if schema.schema_type == "PROTOBUF" else None)
        except Exception as error:  # its HTTP client's errors differ from one version to the next
            if isinstance(error, SchemaRegistryError) and error.error_code in range(40400, 40404):
                raise _unknown(schema_id) from None
            raise NextclickError(
                f"Cannot get schema {schema_id} from the registry: {error}. Check input.schema_registry."
            ) from None
        if schema.schema_type == "JSON":
            return lambda message: values.decode_json(message[_HEADER:])
        if schema.schema_type != "PROTOBUF":
            decode: Decode = AvroDeserializer(self._client)  # the client now holds all that it will ask for
            return decode
        try:
            return _protobuf(references | {_ROOT_FILE: schema})
        except Exception as error:  # asking again would give the same schema, so the reader must go on
            raise Invalid("schema cannot be used", f"schema {schema_id}: {error!r:.200}") from None

    def _references(self, schema: Any, fmt: str | None) -> dict[str, Any]:
        """All that a schema refers to, by name."""
        found: dict[str, Any] = {}
        for reference in schema.references or []:
            referred = self._client.get_version(reference.subject, reference.version, True, fmt).schema
            found |= self._references(referred, fmt) | {reference.name: referred}
        return found


def _unknown(schema_id: int) -> Invalid:
    return Invalid("schema is not in the registry", f"its id is {schema_id}")


def _protobuf(schemas: Mapping[str, Any]) -> Decode:
    """The classes of messages are made from the registry's own descriptors."""
    from confluent_kafka.schema_registry.common.serde import SchemaId
    from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str) -> Any:
        added.add(name)
        serialized = base64.b64decode(schemas[name].schema_str) if name in schemas else _well_known(name)
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
        file.name = name
        for dependency in file.dependency:
            if dependency not in added:
                add(dependency)
        pool.Add(file)
        return file

    root = add(_ROOT_FILE)

    @lru_cache(maxsize=64)
    def message_class(indexes: tuple[int, ...]) -> Any:
        names, choices = [root.package], root.message_type
        for index in indexes:
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(filter(None, names))))

    def decode(message: bytes) -> Any:
        header = SchemaId("PROTOBUF")
        body = header.from_bytes(io.BytesIO(message)).read()
        decoded = message_class(tuple(header.message_indexes or [0])).FromString(body)
        fields = json_format.MessageToDict(
            decoded, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        return _with_decimals(decoded, fields) if has_decimals else fields

    has_decimals = any(name.endswith("/decimal.proto") for name in added)
    return decode


def _well_known(name: str) -> bytes:
    """The registry leaves out Google's and Confluent's own types. Confluent's client has loaded them all."""
    from google.protobuf import descriptor_pool

    loaded = descriptor_pool.Default()
    if name in ("confluent/type/decimal.proto", "confluent/types/decimal.proto"):  # it has had both names
        return bytes(loaded.FindMessageTypeByName(_DECIMAL).file.serialized_pb)
    return bytes(loaded.FindFileByName(name).serialized_pb)


def _with_decimals(message: Any, written: Any) -> Any:
    """`written` is the message as JSON, where a decimal is the Base64 of its digits."""
    if message.DESCRIPTOR.full_name == _DECIMAL:
        return int.from_bytes(message.value, signed=True) / 10.0**message.scale
    for field, value in message.ListFields() if isinstance(written, dict) else ():
        inner = written.get(field.name) if field.message_type else None
        if hasattr(value, "ListFields") and inner is not None:
            written[field.name] = _with_decimals(value, inner)
        elif isinstance(inner, list):
            written[field.name] = list(map(_with_decimals, value, inner))
    return written
