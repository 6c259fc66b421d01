"""Outside data in; events and rejects out."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from nextclick.events import limits, values
from nextclick.events.contract import Event, Reject
from nextclick.events.fields import Contract
from nextclick.events.plain import SHORT_MESSAGE, decode_plain, short_cut
from nextclick.events.rejects import reject
from nextclick.events.settings import InputSettings
from nextclick.events.values import Invalid

Message = bytes | str | Mapping[str, Any] | None
Parsed = tuple[list[Event], list[int], list[Reject]]


class Parser:
    """Reads events in the contract's own form or any format that it recognises. Bad input never raises."""

    def __init__(self, settings: InputSettings | None = None) -> None:
        self.settings = settings or InputSettings()
        self._contract = Contract(self.settings)
        self._short_cut = short_cut(self._contract.types)

    def parse(self, data: Message, origin: str) -> Event | Reject:
        """One event.

        >>> Parser().parse('{"visitor_id": 7, "item_id": "007"}', "example").item_id
        '007'
        >>> Parser().parse('{"visitor_id": "undefined", "item_id": "007"}', "example").reason
        'visitor_id is missing'
        """
        events, _, rejects = self.parse_messages([data], lambda _: origin)
        if len(events) + len(rejects) != 1:
            return reject(Invalid("not a single event"), origin, data)
        return events[0] if events else rejects[0]

    def parse_messages(self, messages: Sequence[Message], origin: Callable[[int], str]) -> Parsed:
        """The events, the index of the message that each came from, and the rejects."""
        events: list[Event] = []
        indexes: list[int] = []
        rejects: list[Reject] = []
        event_of = self._short_cut
        for index, message in enumerate(messages):
            if type(message) is bytes and len(message) <= SHORT_MESSAGE:
                try:
                    event = event_of(decode_plain(message))
                except (msgspec.DecodeError, UnicodeError):
                    event = None
                if event is not None:
                    events.append(event)
                    indexes.append(index)
                    continue
            for result in self._read(message):
                if isinstance(result, Event):
                    events.append(result)
                    indexes.append(index)
                else:
                    rejects.append(reject(result[0], origin(index), result[1]))
        return events, indexes, rejects

    def _read(self, message: Message) -> list[Event | tuple[Invalid, object]]:
        try:
            return [self._contract.event(self._decode(message))]
        except Invalid as why:
            return [(why, message or "")]

    def _decode(self, message: object) -> Mapping[str, Any]:
        if isinstance(message, str):
            message = message.encode(errors="surrogatepass")
        if isinstance(message, bytes):
            if len(message) > limits.MESSAGE_BYTES:
                raise Invalid("message is too large", f"the limit is {limits.MESSAGE_BYTES:,} bytes")
            message = values.decode_json(message.removeprefix(codecs.BOM_UTF8))
        if not isinstance(message, Mapping):
            raise Invalid("not an event", "an event is a JSON object")
        return message
