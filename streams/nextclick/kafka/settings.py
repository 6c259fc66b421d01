"""The `[worker]` settings."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    partitions: Count = 6
    retention_days: Count = 7
    sources: tuple[str, ...] = ()
    snapshot_seconds: Seconds = 300
    redis_minutes: Count = 120
    monitor_host: str = "127.0.0.1"
    monitor_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
