"""Parses messages and requests into events and rejects."""

import codecs
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from nextclick.errors import NextclickError
from nextclick.events import limits, values
from nextclick.events.contract import Event, Reject
from nextclick.events.fast_path import SHORT_MESSAGE, TypedDecoder, fast_path
from nextclick.events.fields import Contract
from nextclick.events.pages import Pages
from nextclick.events.rejects import is_refusal, reject
from nextclick.events.settings import InputSettings
from nextclick.events.trackers import access_log, registry, snowplow
from nextclick.events.trackers.translator import Translator, batch, is_remapped
from nextclick.events.trackers.visitors import VisitorHasher
from nextclick.events.values import Invalid, Unused

Message = bytes | str | Mapping[str, Any] | None
Parsed = tuple[list[Event], list[int], list[Reject]]
_VISITOR_ID = b'"visitor_id"'


class Parser:
    """Reads events in the contract's own form, or any format it recognises. Bad input never raises."""

    def __init__(self, settings: InputSettings | None = None) -> None:
        self.settings = settings = settings or InputSettings()
        self._contract = Contract(settings)
        self._fast_path = fast_path(self._contract.types)
        self._decoder = TypedDecoder()
        pages = Pages(settings.urls)
        self._translator = Translator(settings, self._contract, pages)
        self._access_log = access_log.AccessLog(pages, VisitorHasher(settings.visitor_key_file))
        self._crawlers = access_log.Crawlers()
        options = settings.schema_registry
        self._registry = registry.SchemaRegistry(options) if options else None
        self._unmapped = Parser() if is_remapped(settings) else None

    def parse(self, data: Message, origin: str) -> Event | Reject:
        """One event.

        >>> Parser().parse('{"visitor_id": 7, "item_id": "007"}', "example").item_id
        '007'
        >>> Parser().parse('{"visitor_id": "undefined", "item_id": "007"}', "example").reason
        'visitor_id is missing'
        """
        events, _, rejects = self.parse_messages([data], lambda _: origin)
        if len(events) + len(rejects) != 1:
            return self.reject(Invalid("not a single event"), origin, data)
        return events[0] if events else rejects[0]

    def parse_messages(
        self,
        messages: Sequence[Message],
        origin: Callable[[int], str],
        is_own: Callable[[int], bool] = lambda _: False,
    ) -> Parsed:
        """The events, the index of the message that each came from, and the rejects.

        `is_own` says whether nextclick wrote a message, having applied the settings' mappings once already.
        """
        events: list[Event] = []
        indexes: list[int] = []
        rejects: list[Reject] = []
        # A failed fast path costs time too, so it is not tried after a message in another format.
        event_of, decoder, is_likely = self._fast_path, self._decoder, True
        longest, unmapped = (
            -1 if self.settings.fields or self.settings.urls else SHORT_MESSAGE,
            self._unmapped,
        )
        if self._registry:
            self._registry.forget_unusable()
        for index, message in enumerate(messages):
            if type(message) is bytes:
                event = None
                if unmapped and is_own(index):
                    own = unmapped.parse(message, "")
                    event = own if isinstance(own, Event) else None
                elif len(message) <= longest and (is_likely or _VISITOR_ID in message):
                    try:
                        event, is_likely = event_of(decoder.decode(message)), True
                    except (msgspec.DecodeError, UnicodeError):
                        is_likely = False
                if event is not None:
                    events.append(event)
                    indexes.append(index)
                    continue
            for result in self._read(message, origin, index):
                if isinstance(result, Event):
                    events.append(result)
                    indexes.append(index)
                else:
                    rejects.append(result)
        return events, indexes, rejects

    def parse_request(
        self,
        request: bytes | Mapping[str, str],
        origin: str,
        received: datetime,
        user_agent: str | None = None,
        call: str | None = None,
    ) -> tuple[list[Event], list[Reject]]:
        """A Snowplow, Segment or RudderStack request: its JSON body, or a pixel's query parameters.

        `received` corrects the device's clock. `user_agent` stands in where a browser's event names none.
        `call` is the `track` or `page` of a path such as `/v1/track`, whose body need not repeat it.
        """
        try:
            record = _as_record(
                values.decode_json(_bounded(request)) if isinstance(request, bytes) else request
            )
            records = batch(record)
            if records is None:
                records = [{"type": call, **record} if call else record]
            results = list(self._batch(records, origin, received))
        except Invalid as why:
            return [], [self.reject(why, origin, request)]
        events = [result for result in results if isinstance(result, Event)]
        # A client on the site's own server would make every visitor look like a bot.
        if user_agent and user_agent.startswith("Mozilla/"):
            agent = user_agent[: limits.VALUE_LENGTH].encode(errors="replace").decode()
            for event in events:
                event.user_agent = event.user_agent or agent
        return events, [result for result in results if isinstance(result, Reject)]

    def reject(self, why: Invalid, origin: str, original: object) -> Reject:
        """It keeps no text or detail if the record refuses consent, in whatever format or under any name."""
        try:
            record = None if isinstance(why, Unused) else original  # which keeps no text anyway
            if isinstance(record, bytes):
                record = None if is_log_line(record) else self._decode(_bounded(record))
            refused = isinstance(record, Mapping) and is_refusal(self._translator.consent(record))
        except Invalid:  # then a name of the site's own cannot be found
            refused = "consent" in self.settings.fields
        return reject(why, origin, original, refused=refused)

    def require_mappings(self) -> None:
        """For input that has ended. Raises `NextclickError` if a path of `input.fields` was in no record."""
        if problem := self._translator.mapping.problem():
            raise NextclickError(problem)

    def _read(self, message: Message, origin: Callable[[int], str], index: int) -> list[Event | Reject]:
        data = message.encode(errors="surrogatepass") if isinstance(message, str) else message
        try:
            if isinstance(data, bytes) and data[:1] != b"{" and is_log_line(_bounded(data)):
                return self._log_line(data, origin(index))
            record = _as_record(self._decode(_bounded(data)) if isinstance(data, bytes) else data)
            if line := access_log.wrapped_line(record):
                data = line
                return self._log_line(line, origin(index))
            if (records := batch(record)) is not None:
                return list(self._batch(records, origin(index)))
            return [self._event(self._translator.fields(record))]
        except Invalid as why:
            return [self.reject(why, origin(index), "" if data is None else data)]

    def _log_line(self, line: bytes, origin: str) -> list[Event | Reject]:
        return self._page_request(self._event(self._access_log.fields(line)), line, origin)

    def _event(self, fields: Mapping[str, Any]) -> Event:
        try:
            event = self._fast_path(msgspec.convert(fields, self._decoder.type))
            if event is not None and len(msgspec.json.encode(event)) <= limits.EVENT_BYTES:
                return event
        except (msgspec.ValidationError, UnicodeError, TypeError):
            self._decoder.note(fields)
        return self._contract.event(fields)

    def _page_request(self, event: Event, line: bytes, origin: str) -> list[Event | Reject]:
        why = self._crawlers.check(event)
        return [reject(why, origin, line) if why else event]

    def _decode(self, data: bytes) -> object:
        data = data.removeprefix(codecs.BOM_UTF8)
        if data[:1] == registry.MAGIC:
            if self._registry is None:
                raise Invalid("not valid JSON", "for Avro or Protobuf, set input.schema_registry")
            return self._registry.decode(data)
        if data[:1] != b"{" and snowplow.is_tsv(data):
            return snowplow.from_tsv(data)
        return values.decode_json(data)

    def _batch(
        self, records: list[Any], origin: str, received: datetime | None = None
    ) -> Iterator[Event | Reject]:
        if not records:
            raise Invalid("batch is empty")
        values.check_count("events in a batch", len(records), limits.BATCH_EVENTS)
        for record in records:
            try:
                yield self._event(self._translator.fields(_as_record(record), received))
            except Invalid as why:
                yield self.reject(why, origin, record)


def is_log_line(line: bytes) -> bool:
    return access_log.is_line(line) and not snowplow.is_tsv(line)


def _bounded(data: bytes) -> bytes:
    if len(data) > limits.MESSAGE_BYTES:
        raise Invalid("message is too large", f"the limit is {limits.MESSAGE_BYTES:,} bytes")
    return data


def _as_record(value: object) -> Mapping[str, Any]:
    if not isinstance(value, (dict, Mapping)):
        raise Invalid("not an event", "an event is a JSON object")
    return value
