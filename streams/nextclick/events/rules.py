"""What a merchandiser or a developer may ask of a list."""

from typing import Annotated

from msgspec import Meta, Struct

LONGEST_LIST = 100

Attribute = str | float | bool | tuple[str, ...]
Length = Annotated[int, Meta(ge=1, le=LONGEST_LIST)]


class ListOptions(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What one event overrides of its scenario."""

    top: Length | None = None
    strategy: str | None = None
