"""A bare echo loop: publishes each click on a Redis channel as soon as it is read."""

import sys

import redis
from confluent_kafka import Consumer

servers, source, url, channel = sys.argv[1:]
consumer = Consumer({"bootstrap.servers": servers, "group.id": channel, "auto.offset.reset": "latest"})
consumer.subscribe([source])
client = redis.Redis.from_url(url)
while True:
    if (first := consumer.poll(0.1)) is not None:
        with client.pipeline(transaction=False) as pipeline:
            for message in [first, *consumer.consume(1000, 0)]:
                pipeline.publish(channel, message.value())
            pipeline.execute()
