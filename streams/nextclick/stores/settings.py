"""The `[store]` settings."""

from typing import Annotated

from msgspec import Meta, Struct


class StoreSettings(Struct, frozen=True, forbid_unknown_fields=True):
    retention_days: Annotated[int, Meta(ge=1)] = 90
