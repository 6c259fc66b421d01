"""A bare confluent-kafka loop: decodes each click, encodes it and passes it on. No state, no transactions."""

import sys

import msgspec
from confluent_kafka import Consumer, Producer

servers, source, target = sys.argv[1:]
consumer = Consumer(
    {
        "bootstrap.servers": servers,
        "group.id": target,
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
    }
)
producer = Producer({"bootstrap.servers": servers, "linger.ms": 5, "queue.buffering.max.messages": 0})
consumer.subscribe([source])
while True:
    for message in consumer.consume(2000, 0.1):
        producer.produce(target, msgspec.json.encode(msgspec.json.decode(message.value())), message.key())
    producer.poll(0)
