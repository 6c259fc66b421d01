"""The `[worker]` settings."""

from msgspec import Struct


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass
