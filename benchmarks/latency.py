"""From a click to its list in Redis, and to the committed topic, beside a bare echo loop.

    python -m benchmarks.latency LOG [--rate N] [--seconds N]

A click's time runs from when it was due to be sent until a subscriber or a committed reader has its answer.
"""

import argparse
import gc
import multiprocessing
import sys
import time

import msgspec
import numpy as np
import redis

from benchmarks.rig import PEERS, first_events, fresh_rig
from nextclick.kafka.clients import make_producer
from nextclick.kafka.reader import Reader
from nextclick.stores.redis_layout import Keys

WARM_UP_SECONDS = 3


class Answer(msgspec.Struct):
    event_id: str


def redis_batches(settings, pattern):
    connection = redis.Redis.from_url(settings.redis, protocol=2).connection_pool.get_connection()
    connection.send_command("PSUBSCRIBE", pattern)
    connection.read_response()
    yield []
    while True:
        yield [connection.read_response()[3]] if connection.can_read(0.1) else []


def topic_batches(settings, ends):
    reader = Reader(settings, ends)
    while True:
        yield [message.value() for message in reader.read(0.1)]


def listen(batches, arguments, heard, ready):
    gc.disable()
    decode = msgspec.json.Decoder(Answer).decode
    for values in batches(*arguments):
        now = time.monotonic()
        for value in values:
            heard[int(decode(value).event_id)] = now
        if not values:
            ready.set()


def delays(rig, events, rate, listeners):
    """For each listener, the milliseconds that each click took. One that was never heard took for ever."""
    context, started = multiprocessing.get_context("spawn"), []
    for batches, argument in listeners:
        heard, ready = context.RawArray("d", [np.inf] * len(events)), context.Event()
        process = context.Process(
            target=listen, args=(batches, (rig.settings, argument), heard, ready), daemon=True
        )
        process.start()
        ready.wait()
        started.append((process, heard))
    producer, values = make_producer(rig.settings, linger_ms=0), list(map(msgspec.json.encode, events))
    due = time.monotonic() + np.arange(len(events)) / rate
    for event, value, at in zip(events, values, due.tolist(), strict=True):
        if (early := at - time.monotonic()) > 0:
            producer.poll(0)
            time.sleep(early)
        producer.produce(rig.topics.clicks, value, event.visitor_id)
    producer.flush()
    time.sleep(2)
    for process, _ in started:
        process.kill()
    return [(np.frombuffer(heard) - due)[WARM_UP_SECONDS * rate :] * 1000 for _, heard in started]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=15)
    arguments = parser.parse_args()
    rate = arguments.rate
    events = first_events(arguments.log, rate * (arguments.seconds + WARM_UP_SECONDS))
    events = [event for event in events if event.type != "impression"]
    for number, event in enumerate(events):
        event.event_id = str(number)
    gc.freeze()
    with fresh_rig() as rig:
        settings, topics = rig.settings, rig.topics
        loop = [sys.executable, PEERS / "echo.py", settings.kafka, topics.clicks, settings.redis]
        [worker] = rig.start_workers(1)
        ends = rig.cluster.ends(rig.cluster.places(topics.recommendations))
        before = worker.cpu_seconds
        listeners = [(redis_batches, Keys(settings.prefix).lists + "*"), (topic_batches, ends)]
        in_redis, committed = delays(rig, events, rate, listeners)
        load = (worker.cpu_seconds - before) / (len(events) / rate)
        worker.close()
        rig.start(*loop, "echo")
        [echoed] = delays(rig, events, rate, [(redis_batches, "echo")])
    print(f"{f'ms, at {rate:,} events/s':28}{'p50':>8}{'p99':>8}{'max':>8}{'p99 / echo':>12}")
    for title, took in [
        ("bare echo loop", echoed),
        ("click to Redis", in_redis),
        ("click to committed topic", committed),
    ]:
        p50, p99, most = np.percentile(took, [50, 99, 100], method="nearest")
        print(f"{title:28}{p50:8.1f}{p99:8.1f}{most:8.1f}{p99 / np.percentile(echoed, 99):12.1f}")
    print(f"The worker used {load:.0%} of a core.")


if __name__ == "__main__":
    main()
