"""Messages come from Confluent's own serialisers; the registry is a stand-in on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from tests.events.written import START

CONTEXT = SerializationContext("clicks", MessageField.VALUE)
EVENT = Event("v", "view", START, "7")
AVRO = {
    "type": "record",
    "name": "Click",
    "fields": [
        {"name": "cookie", "type": ["null", "string"]},
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "item_id", "type": "long"},
    ],
}
PROTOBUF = """
name: "click.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Other" }
message_type {
  name: "Click"
  field { name: "cookie" number: 1 type: TYPE_STRING }
  field { name: "timestamp" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "item_id" number: 3 type: TYPE_INT64 }
}
"""


@pytest.fixture
def registry():
    schemas = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            schemas.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer(200, schemas[-1] | {"id": len(schemas), "version": 1, "subject": "clicks-value"})

        def do_GET(self):
            number = self.path.partition("?")[0].removeprefix("/schemas/ids/")
            if server.failing:
                self.answer(401, {"error_code": 40101, "message": "Unauthorized"})
            elif number.isdigit() and int(number) >= 2**31:
                self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
            elif number.isdigit() and 0 < int(number) <= len(schemas):
                self.answer(200, schemas[int(number) - 1])
            else:
                self.answer(404, {"error_code": 40403, "message": "Schema not found"})

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failing, options = False, {"url": f"http://127.0.0.1:{server.server_port}"}
        server.client = SchemaRegistryClient(options)
        server.parser = Parser(InputSettings(fields={"visitor_id": "cookie"}, schema_registry=options))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def avro_click(registry):
    serialise = AvroSerializer(registry.client, json.dumps(AVRO))
    return serialise({"cookie": "v", "timestamp": START, "item_id": 7}, CONTEXT)


def test_avro_and_what_can_go_wrong_with_a_message(registry):
    good = avro_click(registry)
    events, _, rejects = registry.parser.parse_messages([good, good[:7], b"\0\0\0\0\x09x", b"\0"], str)
    assert events == [EVENT]
    assert [each.reason for each in rejects] == [
        "message does not fit its schema",
        *["schema is not in the registry"] * 2,
    ]


def test_protobuf_needs_no_generated_code(registry):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTOBUF, descriptor_pb2.FileDescriptorProto()))
    click = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Click"))
    message = click(cookie="v", timestamp={"seconds": int(START.timestamp())}, item_id=7)
    assert registry.parser.parse(ProtobufSerializer(click, registry.client)(message, CONTEXT), "") == EVENT


def register(registry, text):
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    schema = Schema(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF")
    return b"\0" + registry.client.register_schema("clicks-value", schema).to_bytes(4) + b"\0"


@pytest.mark.parametrize("folder", ["type", "types"])
def test_protobuf_that_imports_confluents_own_types(registry, folder):
    header = register(
        registry,
        f"""syntax: "proto3" dependency: "{meta_pb2.DESCRIPTOR.name}"
        dependency: "confluent/{folder}/decimal.proto"
        message_type {{
          name: "Click"
          field {{ name: "cookie" number: 1 type: TYPE_STRING }}
          field {{ name: "item_id" number: 2 type: TYPE_STRING }}
          field {{ name: "value" number: 3 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal" }}
        }}""",
    )
    decimal = b"\x0a\x02" + (1999).to_bytes(2) + b"\x18\x02"  # its digits, and two places
    event = registry.parser.parse(header + b"\x0a\x01v\x12\x01a\x1a\x06" + decimal, "")
    assert event == Event("v", "view", item_id="a", value=19.99)


def test_no_schema_or_id_stops_the_reader(registry):
    header = register(registry, 'dependency: "nowhere.proto" message_type { name: "Click" }')
    _, _, rejects = registry.parser.parse_messages([header, header, b"\0\x80\0\0\0x"], str)
    assert [each.reason for each in rejects] == [
        *["schema cannot be used"] * 2,
        "schema is not in the registry",
    ]


def test_a_schema_that_is_registered_later_is_read(registry):
    assert registry.parser.parse(b"\0\0\0\0\x01x", "").reason == "schema is not in the registry"
    assert registry.parser.parse(avro_click(registry), "") == EVENT


def test_a_failing_registry_rejects_nothing(registry):
    message = avro_click(registry)
    registry.failing = True
    with pytest.raises(NextclickError, match="Cannot get schema 1"):
        registry.parser.parse(message, "")
    registry.failing = False
    assert registry.parser.parse(message, "") == EVENT
