"""The control topic: what workers and operators' commands tell each other."""

from datetime import datetime

import msgspec

FIRST_GENERATION = "initial"


class ControlMessage(msgspec.Struct, tag_field="kind"):
    at: datetime

    @property
    def key(self) -> str:
        raise NotImplementedError


class Generation(ControlMessage, tag="generation/1"):
    """The model that every worker should use."""

    name: str
    previous: str

    @property
    def key(self) -> str:
        return "generation"


class ProblemReport(ControlMessage, tag="problem/1"):
    """Something that a worker saw, for `nextclick status` to show."""

    name: str
    text: str

    @property
    def key(self) -> str:
        return f"problem/{self.name}"


class Unkeyed(ControlMessage, tag="unkeyed/1"):
    """Some clicks are not keyed by visitor, and none of those lies before these offsets of each partition."""

    worker: str
    offsets: dict[int, int]

    @property
    def key(self) -> str:
        return f"unkeyed/{self.worker}"


decode_control = msgspec.json.Decoder(Generation | ProblemReport | Unkeyed).decode


class ControlState:
    """The latest message of each key."""

    def __init__(self) -> None:
        self.generation: Generation | None = None
        self.problems: dict[str, ProblemReport] = {}
        self.unkeyed: list[Unkeyed] = []

    def add(self, message: ControlMessage) -> None:
        if isinstance(message, Generation):
            self.generation = message
        elif isinstance(message, ProblemReport):
            self.problems[message.name] = message
        elif isinstance(message, Unkeyed):
            self.unkeyed.append(message)

    @property
    def wanted_generation(self) -> str:
        return self.generation.name if self.generation else FIRST_GENERATION
