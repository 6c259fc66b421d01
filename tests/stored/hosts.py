"""Runs the hosts as a user would. It imports only what the manual shows, so it suits every release."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import httpx
import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from nextclick.stores.redis_reader import RedisReader

PARTITIONS = 2
TOKEN = "a-token-for-the-stored-state"
_VARIABLES = {
    "NEXTCLICK_ADMIN_TOKEN": TOKEN,
    "NEXTCLICK_WORKER_PARTITIONS": str(PARTITIONS),
    # Nothing may expire, however old the fixtures get.
    "NEXTCLICK_STORE_RETENTION_DAYS": "36500",
    "NEXTCLICK_WORKER_RETENTION_DAYS": "36500",
    "NEXTCLICK_WORKER_REDIS_MINUTES": str(36500 * 1440),
}


class Host(ExitStack):
    """Leaving it kills the programs that it started."""

    def __init__(self, folder, variables=None):
        super().__init__()
        self.folder, self.environment = folder, {**os.environ, **_VARIABLES, **(variables or {})}
        self._logs = {}

    def python(self, *arguments):
        path = self.folder / f"{len(self._logs)}.log"
        with path.open("w") as log:
            command = [sys.executable, *map(str, arguments)]
            program = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)
        self._logs[program] = path
        self.callback(kill, program)
        return program

    def start(self, *arguments):
        return self.python("-m", "nextclick", *arguments)

    def run(self, *arguments):
        program = self.start(*arguments)
        assert program.wait() == 0, self.log(program)
        return self.log(program)

    def log(self, program):
        return self._logs[program].read_text()

    def eventually(self, condition, *programs):
        deadline = time.monotonic() + 300  # a first start compiles the models
        while not (result := condition()):
            alive = all(program.poll() is None for program in programs)
            assert alive and time.monotonic() < deadline, "\n".join(map(self.log, self._logs))
            time.sleep(0.05)
        return result

    def logged(self, program, pattern):
        return self.eventually(lambda: re.search(pattern, self.log(program)), program)


def kill(program):
    program.kill()
    program.wait()


class Embedded(Host):
    def serve(self):
        self.server = self.start("serve", "--port", 0, "--data", ".")
        url, token = self.logged(self.server, r"serves (\S+) ")[1], {"Authorization": f"Bearer {TOKEN}"}
        self.http = self.enter_context(httpx.Client(base_url=url, headers=token, timeout=60, trust_env=False))

    def call(self, method, path, body=None, **parameters):
        response = self.http.request(method, path, json=body, params=parameters)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def answers(self, events):
        return [self.call("POST", "/v1/events", event, recommend=True) for event in events]


class Installation(Host):
    """Topics are named without their prefix."""

    def __init__(self, folder, variables):
        super().__init__(folder, variables)
        self.prefix = variables["NEXTCLICK_PREFIX"]
        self._kafka = {"bootstrap.servers": variables["NEXTCLICK_KAFKA"], "log_level": 0}
        self.admin = AdminClient(self._kafka)
        self._producer = Producer(
            {**self._kafka, "partitioner": "murmur2_random", "enable.idempotence": True}
        )

    def consumer(self, group="reader"):
        options = {"group.id": f"{self.prefix}.{group}", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        return closing(Consumer({**self._kafka, **options, "enable.partition.eof": True}))

    def produce(self, topic, records):
        """Each is a partition, or -1, with a key, a value, and a timestamp or 0."""
        for partition, key, value, time_ms in records:
            self._producer.produce(f"{self.prefix}.{topic}", value, key, partition, timestamp=time_ms)
        assert self._producer.flush(60) == 0

    def send(self, events, partition=-1):
        self.produce("clicks", [(partition, event["visitor_id"], json.dumps(event), 0) for event in events])

    def messages(self, topic):
        name, found = f"{self.prefix}.{topic}", []
        with self.consumer() as consumer:
            left = len(consumer.list_topics(name, 30).topics[name].partitions)
            consumer.assign([TopicPartition(name, partition, -2) for partition in range(left)])
            while left:
                message = consumer.poll(60)
                if message.error():
                    left -= 1
                else:
                    found.append(message)
        return found

    def answers(self, events, worker, partition=-1):
        """The events need ids."""
        self.send(events, partition)

        def all_answered():
            made = {each["event_id"]: each for each in self.records("recommendations")}
            found = [made.get(event["event_id"]) for event in events]
            return all(found) and found

        return self.eventually(all_answered, worker)

    def records(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]

    def metrics(self, program):
        address = self.logged(program, r'"monitor": ?"([^"]+)"')[1]
        return httpx.get(f"{address}/metrics", trust_env=False).text

    def sizes(self, worker):
        found = re.findall(r'nextclick_state_size\{kind="(\w+)"\} (\S+)', self.metrics(worker))
        return {kind: float(size) for kind, size in found}

    def in_redis(self, visitors):
        async def read():
            reader = RedisReader(self.environment["NEXTCLICK_REDIS"], self.prefix)
            try:
                found = {visitor: await reader.visitor(visitor) for visitor in visitors}
                return {"visitors": found, "popular": await reader.popular()}
            finally:
                await reader.close()

        return json.loads(msgspec.json.encode(asyncio.run(read())))


def totals(connection, queries):
    """For each name, the numbers that its query gives."""
    return {
        name: [float(each or 0) for each in connection.execute(sql).fetchone()]
        for name, sql in queries.items()
    }
