"""The `[input]` settings."""

import re
from typing import Literal

from msgspec import Struct

from nextclick.events.contract import Event, EventType
from nextclick.events.orders import LINE_FIELDS

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class InputSettings(Struct, frozen=True, forbid_unknown_fields=True):
    types: dict[str, EventType | Literal["ignore"]] = {}
    fields: dict[str, str | tuple[str, ...]] = {}
    urls: dict[str, EventType] = {}
    day_first: bool | None = None
    encoding: str | None = None
    visitor_key_file: str | None = None
    schema_registry: dict[str, str | int | bool] = {}
    catalog: dict[str, str | tuple[str, ...]] = {}
    embedding_model: str | None = None

    def __post_init__(self) -> None:
        for name in [*self.fields, *PLACEHOLDER.findall(" ".join(self.urls))]:
            if name not in (*Event.__struct_fields__, *LINE_FIELDS) and not re.fullmatch(
                r"(facet|trait)\..+", name
            ):
                raise ValueError(f"{name!r} is not a field of an event, nor facet.NAME or trait.NAME")
        for pattern in self.urls:
            if not pattern.startswith("/"):
                raise ValueError(f"the URL pattern {pattern!r} must start with /")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not the name of an encoding") from None
