"""Asks who is in a consumer group, in a process of its own.

librdkafka can abort if the group's coordinator dies during an admin call (its issue 4605), and a consumer
cannot ask this. A takeover waits for the answer, so the process imports nothing of ours.
"""

import json
import os
import subprocess
import sys
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient


def ask_members(config: dict[str, Any], group: str, seconds: float) -> list[str]:
    """The client id of each. The options go by a pipe, as they may hold a password."""
    options = dict(config)
    token = options.pop("oauth_cb")() if "oauth_cb" in options else None
    request = json.dumps([options, token, group, seconds]).encode()
    try:
        child = subprocess.run(
            [sys.executable, "-P", __file__], input=request, capture_output=True, timeout=seconds * 2
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KafkaException(KafkaError(KafkaError._FAIL, f"Cannot ask who is in {group}: {error}")) from None
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        text = f"Asking who is in {group} ended with status {child.returncode}: {cause}"
        raise KafkaException(KafkaError(KafkaError.COORDINATOR_NOT_AVAILABLE, text))
    members, refusal = json.loads(child.stdout)
    if refusal and refusal[0] != KafkaError.GROUP_ID_NOT_FOUND:
        raise KafkaException(KafkaError(*refusal))
    return list(members)


def _answer() -> None:
    options, token, group, seconds = json.load(sys.stdin)
    admin = AdminClient(options | ({"oauth_cb": lambda _: tuple(token)} if token else {}))
    admin.poll(0)
    members, refusal = [], None
    try:
        found = admin.describe_consumer_groups([group], request_timeout=seconds)[group].result()
        members = [member.client_id for member in found.members]
    except KafkaException as error:
        refusal = error.args[0].code(), error.args[0].str()
    print(json.dumps([members, refusal]), flush=True)
    os._exit(0)  # closing the client would only delay the answer


if __name__ == "__main__":
    _answer()
