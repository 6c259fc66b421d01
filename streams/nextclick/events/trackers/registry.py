"""Avro, Protobuf and JSON Schema messages in the framing of Confluent's schema registry."""

import base64
import importlib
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

    def decode(self, message: bytes) -> Any:
        """Raises `NextclickError` if the registry fails: the message may be good, and must not be lost."""
        schema_id = int.from_bytes(message[1:_HEADER])
        decode = self._decoder(schema_id) if len(message) > _HEADER else None
        if decode is None:
            raise Invalid("schema is not in the registry", f"its id is {schema_id}")
        try:
            return decode(message)
        except Invalid:
            raise
        except Exception as error:  # the decoders raise all sorts on damaged bytes
            raise Invalid("message does not fit its schema", f"schema {schema_id}: {error!r:.200}") from None

    def _new_decoder(self, schema_id: int) -> Decode | None:
        from confluent_kafka.schema_registry import SchemaRegistryError
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        try:
            schema = self._client.get_schema(schema_id, fmt="serialized")
            if schema.schema_type == "PROTOBUF":
                return self._protobuf(schema)
            if schema.schema_type == "JSON":
                return lambda message: values.decode_json(message[_HEADER:])
            self._fetch_references(schema)
            decode: Decode = AvroDeserializer(self._client)
            return decode
        except Exception as error:  # its HTTP client's errors differ from one version to the next
            if isinstance(error, SchemaRegistryError) and error.error_code in (40400, 40403):
                return None
            raise NextclickError(
                f"Cannot get schema {schema_id} from the registry: {error}. Check input.schema_registry."
            ) from None

    def _fetch_references(self, schema: Any, fmt: str | None = None) -> dict[str, Any]:
        """All that a schema refers to, by name, each after those that it refers to in turn."""
        found: dict[str, Any] = {}
        for reference in schema.references or []:
            referred = self._client.get_version(reference.subject, reference.version, True, fmt).schema
            found |= self._fetch_references(referred, fmt) | {reference.name: referred}
        return found

    def _protobuf(self, schema: Any) -> Decode:
        """The deserialiser wants a message class, which is made here from the registry's own descriptor."""
        from confluent_kafka.schema_registry.common.serde import SchemaId
        from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
        from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

        pool = descriptor_pool.DescriptorPool()
        schemas = self._fetch_references(schema, "serialized") | {"event.nextclick": schema}

        def add(name: str) -> Any:
            if name in schemas:
                serialized = base64.b64decode(schemas[name].schema_str)
            else:  # the registry leaves out well-known types, such as google/protobuf/timestamp.proto
                module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
                if not module.startswith("google."):
                    raise ValueError(f"it imports {name}, which is not among its references")
                serialized = importlib.import_module(module).DESCRIPTOR.serialized_pb
            file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
            file.name = name
            for dependency in file.dependency:
                add(dependency)
            pool.Add(file)
            return file

        root = add("event.nextclick")

        @lru_cache(maxsize=64)
        def deserialiser(indexes: tuple[int, ...]) -> Any:
            names, choices = [root.package], root.message_type
            for index in indexes:
                names.append(choices[index].name)
                choices = choices[index].nested_type
            descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
            return ProtobufDeserializer(message_factory.GetMessageClass(descriptor))

        def decode(message: bytes) -> Any:
            header = SchemaId("PROTOBUF")
            header.from_bytes(io.BytesIO(message))
            return json_format.MessageToDict(
                deserialiser(tuple(header.message_indexes or [0]))(message),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
            )

        return decode
