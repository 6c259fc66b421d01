"""The header on the clicks that we write. They were parsed once, so no mapping of `[input]` applies again."""

from confluent_kafka import Message

Headers = list[tuple[str, str | bytes | None]]

_OWN = ("nextclick", b"1")
OWN_HEADERS: Headers = [_OWN]


def is_own(message: Message) -> bool:
    return _OWN in (message.headers() or ())
