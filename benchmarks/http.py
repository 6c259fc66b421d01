"""Click-and-recommend over HTTP, beside an empty endpoint of the same server.

    python -m benchmarks.http [LOG] [--seconds N] [--rate N] [--only embedded|kafka]

Callers are anonymous, as pages are. The clicks are those of LOG, or of the simulator with its catalog.
First 64 connections send as fast as they are answered, to each in turn. Then requests fall due at a steady
rate, and each one's latency counts from when it was due. The empty endpoint is /healthz, an ASGI route.
"""

import argparse
import asyncio
import itertools
import os
import re
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import psutil
import uvloop
from msgspec.structs import replace

from benchmarks.rig import spread
from nextclick.catalog.rows import flatten
from nextclick.events.contract import visitor_hash
from nextclick.events.log import read_log
from nextclick.events.rules import ListOptions
from nextclick.events.settings import InputSettings
from nextclick.simulator import TravelSite
from nextclick.stack.run import fresh_stack

CONNECTIONS = 64
ROUNDS = itertools.count()
MOST_EVENTS = 100_000
EMPTY = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
LENGTH = re.compile(rb"content-length: (\d+)")


class Load:
    """With no `rate`, a connection's next request is due when its last is answered."""

    def __init__(self, requests, rate):
        self.requests, self.rate = requests, rate
        self.idle, self.due = deque(), deque()
        self.latencies, self.failures, self.fallbacks = [], 0, 0
        self.sending = True

    async def run(self, port, seconds):
        loop = asyncio.get_running_loop()
        opened = [
            await loop.create_connection(lambda: Caller(self), "127.0.0.1", port) for _ in range(CONNECTIONS)
        ]
        began, sent = time.perf_counter(), 0
        self.due += [] if self.rate else [began] * CONNECTIONS
        while (now := time.perf_counter()) < began + seconds:
            while sent < (now - began) * self.rate:
                self.due.append(began + sent / self.rate)
                sent += 1
            self.send()
            await asyncio.sleep(0.001 if self.rate else 0.05)
        self.sending = False
        while len(self.idle) < CONNECTIONS:
            await asyncio.sleep(0.001)
        self.seconds = time.perf_counter() - began
        for transport, _ in opened:
            transport.close()

    def send(self):
        while self.idle and self.due:
            self.idle.pop().ask(next(self.requests), self.due.popleft())

    def answered(self, caller, answer):
        now = time.perf_counter()
        self.latencies.append(now - caller.due)
        self.failures += not answer.startswith(b"HTTP/1.1 200")
        self.fallbacks += answer.endswith(b'"fallback":true}')
        self.idle.append(caller)
        if self.sending and not self.rate:
            self.due.append(now)
        self.send()


class Caller(asyncio.Protocol):
    """As little of a client as will do, so that it leaves the machine to the server."""

    def __init__(self, load):
        self.load = load

    def connection_made(self, transport):
        self.transport = transport
        self.load.idle.append(self)

    def ask(self, request, due):
        self.due, self.answer = due, b""
        self.transport.write(request)

    def data_received(self, data):
        self.answer += data
        head, found, body = self.answer.partition(b"\r\n\r\n")
        if found and len(body) >= int(LENGTH.search(head)[1]):
            self.load.answered(self, self.answer)


def clicks(events, top=None):
    """Without end: each round has new visitors."""
    options = top and ListOptions(top=top)
    bare = (
        replace(event, visitor_id=f"00000{visitor_hash(event.visitor_id)}", user_id=None, options=options)
        for event in events
    )
    bodies = [msgspec.json.encode(event) for event in bare if event.type != "impression"]
    head = b"POST /v1/events?recommend=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests = [head % len(body) + body for body in bodies]
    return (each.replace(b'"00000', b'"%05d' % turn, 1) for turn in ROUNDS for each in requests)


def start(stack, folder, variables, *arguments):
    process = subprocess.Popen(
        [sys.executable, "-m", "nextclick", *arguments],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if not name.startswith("NEXTCLICK_")}
        | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if arguments[0] == "worker" else None,
        text=True,
    )
    stack.callback(process.wait)
    stack.callback(process.terminate)
    return process


def measure(port, processes, requests, seconds, rate=0):
    """Requests a second, requests for each second of the servers' CPU time, and the load."""

    def cpu_seconds():
        return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes)

    load, before = Load(requests, rate), cpu_seconds()
    uvloop.run(load.run(port, seconds))
    assert not load.failures, f"{load.failures} requests failed"
    return len(load.latencies) / load.seconds, len(load.latencies) / (cpu_seconds() - before), load


def run(mode, events, catalog, seconds, rate):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        variables, arguments, processes = {"NEXTCLICK_SERVE_EVENTS_PER_SECOND": "1e9"}, ["--port", "0"], []
        if catalog:
            (folder / "catalog.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(map(flatten, catalog)))
            arguments += ["--catalog", "catalog.jsonl"]
        if mode == "kafka":
            variables |= stack.enter_context(fresh_stack()).variables
            processes.append(start(stack, folder, variables, "worker"))
        processes.append(start(stack, folder, variables, "serve", *arguments))
        port = int(re.search(r"http://127.0.0.1:(\d+)", processes[-1].stdout.readline())[1])
        requests = clicks(events)
        while measure(port, processes, requests, 2, 200)[2].fallbacks:
            pass  # the worker is not yet answering
        measure(port, processes, requests, seconds / 2)

        print(f"\n{mode:<22}{'requests/s':>24}   at {rate:,}/s: p50 ms   p99 ms  fallbacks")
        kinds = {"empty endpoint": itertools.repeat(EMPTY), "click and recommend": requests}
        turns = [[measure(port, processes, each, seconds / 2) for each in kinds.values()] for _ in range(5)]
        for (name, each), flat_out in zip(kinds.items(), zip(*turns, strict=True), strict=True):
            steady = measure(port, processes, each, seconds, rate)[2]
            p50, p99 = (
                sorted(steady.latencies)[int(len(steady.latencies) * at)] * 1000 for at in (0.5, 0.99)
            )
            fallbacks = steady.fallbacks + sum(turn[2].fallbacks for turn in flat_out)
            rates = spread([turn[0] for turn in flat_out], ",.0f")
            print(f"{name:<22}{rates:>24}{p50:>21.1f}{p99:>9.1f}{fallbacks:>11}")
        for at, unit in enumerate(("second", "CPU-second")):
            print(
                f"Ratio for each {unit}: {spread([click[at] / empty[at] for empty, click in turns], '.2f')}"
            )
        lengths = [clicks(events, top) for top in (5, 20)]
        turns = [[measure(port, processes, each, seconds / 3)[1] for each in lengths] for _ in range(3)]
        print(f"A list of 20 costs {spread([five / twenty for five, twenty in turns], '.2f')} times one of 5")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", nargs="?", type=Path)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--only", choices=["embedded", "kafka"])
    arguments = parser.parse_args()
    if arguments.log:
        with read_log([arguments.log], InputSettings()) as log:
            events, catalog = (
                list(itertools.islice(itertools.chain.from_iterable(log.events()), MOST_EVENTS)),
                None,
            )
    else:
        site = TravelSite()
        events, catalog = list(site.events(3000)), site.catalog()
    print("With Kafka, CPU time is that of the gateway and the worker, without Kafka's and Redis's own.")
    for mode in [arguments.only] if arguments.only else ["embedded", "kafka"]:
        run(mode, events, catalog, arguments.seconds, arguments.rate)


if __name__ == "__main__":
    main()
