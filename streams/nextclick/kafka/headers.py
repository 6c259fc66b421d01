"""The headers on the clicks and rows that we write. Those were parsed once, and are not interpreted again."""

from confluent_kafka import Message

Headers = list[tuple[str, str | bytes | None]]

_OWN, _FORWARDED = ("nextclick", b"1"), ("nextclick-forwarded", b"1")
_REPLY_TO = "nextclick-reply-to"
OWN_HEADERS: Headers = [_OWN]
FORWARDED_HEADERS: Headers = [_OWN, _FORWARDED]


def is_own(message: Message) -> bool:
    return _OWN in _headers(message)


def is_forwarded(message: Message) -> bool:
    """Whether it is a worker's copy of a click from another partition."""
    return _FORWARDED in _headers(message)


def with_reply_to(headers: Headers, gateway: str) -> Headers:
    """The worker then publishes the click's list on that gateway's channel too."""
    return [*headers, (_REPLY_TO, gateway)] if gateway else headers


def reply_to(message: Message) -> str:
    """The name of the gateway that waits for the click's list, if any does."""
    for name, value in _headers(message):
        if name == _REPLY_TO and isinstance(value, bytes) and value.isalnum():
            return value.decode()
    return ""


def _headers(message: Message) -> Headers:
    try:
        return message.headers() or []  # type: ignore[return-value]
    except (UnicodeError, SystemError):  # a header's name is not UTF-8
        return []
