"""The header on the clicks that we write. They were parsed once, so no mapping of `[input]` applies again."""

from confluent_kafka import Message

Headers = list[tuple[str, str | bytes | None]]

_OWN, _FORWARDED = ("nextclick", b"1"), ("nextclick-forwarded", b"1")
OWN_HEADERS: Headers = [_OWN]
FORWARDED_HEADERS: Headers = [_OWN, _FORWARDED]


def is_own(message: Message) -> bool:
    return _has(message, _OWN)


def is_forwarded(message: Message) -> bool:
    """Whether it is a worker's copy of a click from another partition."""
    return _has(message, _FORWARDED)


def _has(message: Message, header: tuple[str, bytes]) -> bool:
    try:
        return header in (message.headers() or ())
    except (UnicodeError, SystemError):  # a header's name is not UTF-8
        return False
