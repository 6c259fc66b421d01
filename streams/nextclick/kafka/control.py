"""The control topic: what workers and operators' commands tell each other."""

from datetime import datetime
from typing import Annotated

import msgspec

FIRST_GENERATION = "initial"
MESSAGE_BYTES = 131_072
MOST_PROBLEMS = 100
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class ControlMessage(msgspec.Struct, tag_field="kind"):
    @property
    def key(self) -> str:
        raise NotImplementedError


class Generation(ControlMessage, tag="generation/1"):
    """The model that every worker should use."""

    at: Moment
    name: str
    previous: str

    @property
    def key(self) -> str:
        return "generation"


class ProblemReport(ControlMessage, tag="problem/1"):
    """Something that a worker saw, for `nextclick status` to show."""

    at: Moment
    name: str
    text: str

    @property
    def key(self) -> str:
        return f"problem/{self.name}"


class Unkeyed(ControlMessage, tag="unkeyed/1"):
    """Release 0.1.0 copied the clicks that are not keyed by visitor, from these offsets of each partition."""

    at: Moment
    worker: str
    offsets: dict[int, int]

    @property
    def key(self) -> str:
        return f"unkeyed/{self.worker}"


class Rekeyed(ControlMessage, tag="rekeyed/1"):
    """Where that copying ended."""

    partition: int
    offset: int

    @property
    def key(self) -> str:
        return f"rekeyed/{self.partition}"


class MergeRequest(ControlMessage, tag="merge/1"):
    """A worker has a backlog that one worker must read across all partitions."""

    at: Moment

    @property
    def key(self) -> str:
        return "merge"


class Document(ControlMessage, tag="document/1"):
    """A named piece of JSON text that all gateways share, such as a key. A value of None deletes it."""

    name: str
    value: str | None

    @property
    def key(self) -> str:
        return f"document/{self.name}"


decode_control = msgspec.json.Decoder(
    Generation | ProblemReport | Unkeyed | Rekeyed | MergeRequest | Document
).decode


class ControlState:
    """The latest message of each key."""

    def __init__(self) -> None:
        self.generation: Generation | None = None
        self.problems: dict[str, ProblemReport] = {}
        self.unkeyed: dict[int, int] | None = None  # the least of all such messages' offsets
        self.rekeyed: dict[int, int] = {}
        self.merge_request: MergeRequest | None = None
        self.documents: dict[str, str] = {}

    def add(self, message: ControlMessage) -> None:
        if isinstance(message, Generation):
            self.generation = message
        elif isinstance(message, ProblemReport):
            self.problems.pop(message.name, None)
            self.problems[message.name] = message
            if len(self.problems) > MOST_PROBLEMS:
                del self.problems[next(iter(self.problems))]
        elif isinstance(message, Unkeyed):
            known = message.offsets if self.unkeyed is None else self.unkeyed
            self.unkeyed = {at: min(offset, message.offsets.get(at, 0)) for at, offset in known.items()}
        elif isinstance(message, Rekeyed):
            self.rekeyed[message.partition] = message.offset
        elif isinstance(message, MergeRequest):
            self.merge_request = message
        elif isinstance(message, Document):
            if message.value is None:
                self.documents.pop(message.name, None)
            else:
                self.documents[message.name] = message.value

    def was_rekeyed(self, partition: int, offset: int) -> bool:
        """Whether a click there that is not keyed by its visitor has a copy, or will have."""
        if self.unkeyed is None:
            return False
        return self.unkeyed.get(partition, 0) <= offset < self.rekeyed.get(partition, offset + 1)

    @property
    def wanted_generation(self) -> str:
        return self.generation.name if self.generation else FIRST_GENERATION
