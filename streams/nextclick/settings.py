"""Settings: one TOML file, overridden by `NEXTCLICK_*` variables."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from nextclick.errors import NextclickError
from nextclick.events.rules import LONGEST_LIST, Length
from nextclick.events.settings import InputSettings

PREFIX = "NEXTCLICK_"
FILE_VARIABLE = "NEXTCLICK_CONFIG"
CATALOG_SHARE = 0.85

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
Port = Annotated[int, Meta(ge=0, le=65535)]


class EngineSettings(Struct, frozen=True, forbid_unknown_fields=True):
    top: Length = 5
    strategy: str = "learned"
    time_zone: str = "UTC"
    max_items: Annotated[int, Meta(ge=1000, le=50_000_000)] = 1_500_000
    shortest_session: Annotated[int, Meta(ge=2, le=32)] = 2
    also_run: tuple[str, ...] = ()
    sources: dict[str, str] = {}
    partial_catalog: bool = False
    language: str = "english"

    def __post_init__(self) -> None:
        if not 1 <= self.top <= LONGEST_LIST:
            raise NextclickError(f"A list holds 1 to {LONGEST_LIST} items, not {self.top}. Change `top`.")
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise NextclickError(
                f"engine.time_zone {self.time_zone!r} is unknown. Use a name like Europe/Rome."
            ) from None

    def check_room(self, count: int, now: int = 0) -> None:
        """Refuses to let a catalog of `now` items grow to `count`, if an engine cannot hold them."""
        if count > max(now, self.max_items * CATALOG_SHARE):
            raise NextclickError(
                f"The catalog would have {count:,} items, and may fill only {CATALOG_SHARE:.0%} of "
                f"engine.max_items ({self.max_items:,}). Nothing was changed. Raise that setting."
            )


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    partitions: Count = 6
    replicas: Count | None = None
    retention_days: Count = 7
    sources: tuple[str, ...] = ()
    snapshot_seconds: Seconds = 300
    redis_minutes: Count = 120
    monitor_host: str = "127.0.0.1"
    monitor_port: Port | None = None


class StoreSettings(Struct, frozen=True, forbid_unknown_fields=True):
    retention_days: Count = 90


class ServeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    trusted_proxies: tuple[str, ...] = ()
    events_per_second: Annotated[float, Meta(gt=0)] = 50
    deadline_ms: Count = 500
    monitor_host: str = "127.0.0.1"
    monitor_port: Port | None = None

    def __post_init__(self) -> None:
        for origin in self.allowed_origins:
            if not re.fullmatch(r"\*|[a-zA-Z][\w+.-]*://[^/\s]+/?", origin):
                raise ValueError(f"the origin {origin!r} must look like https://shop.example, with no path")
        for host in self.allowed_hosts:
            if not re.fullmatch(r"[\w.*-]+", host):
                raise ValueError(f"the host {host!r} must be a name alone, like recs.shop.example")
        for proxy in self.trusted_proxies:
            ip_network(proxy)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    kafka: str | None = None
    kafka_token: str | None = None
    redis: str | None = None
    database: str | None = None
    snapshots: str = "nextclick-data/snapshots"
    admin_token: str | None = None
    prefix: str = "nextclick"
    librdkafka: dict[str, str | int | float | bool] = {}
    engine: EngineSettings = field(default_factory=EngineSettings)
    input: InputSettings = field(default_factory=InputSettings)
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    store: StoreSettings = field(default_factory=StoreSettings)
    serve: ServeSettings = field(default_factory=ServeSettings)


def load_settings(path: Path | None = None, environ: Mapping[str, str] = os.environ) -> Settings:
    """`engine.top` in the file is the variable `NEXTCLICK_ENGINE_TOP`. A variable holds a table as JSON."""
    if path is None and environ.get(FILE_VARIABLE):
        path = Path(environ[FILE_VARIABLE])
    values = _read_file(path) if path else {}
    settings = _convert(values, str(path))
    variables = dict(_variables(Settings()))
    for name, text in environ.items():
        if not name.startswith(PREFIX) or name == FILE_VARIABLE or not text:
            continue
        if name not in variables:
            _refuse_typo(name, [*variables, FILE_VARIABLE])
            continue
        (*sections, key), default = variables[name]
        table = values
        for section in sections:
            table = table.setdefault(section, {})
        table[key] = _from_json(name, text) if isinstance(default, dict | list | tuple) else text
        settings = _convert(values, name)
    if settings.kafka and settings.input.visitor_key_file is None:
        # Every worker must hash an access log's visitors alike, and this folder is the one that they share.
        shared = replace(settings.input, visitor_key_file=str(Path(settings.snapshots, "visitor.key")))
        return replace(settings, input=shared)
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except OSError as error:
        raise NextclickError(
            f"Cannot read the settings file {path}: {error.strerror}. Check the path."
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NextclickError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None


def _convert(values: dict[str, Any], origin: str) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise NextclickError(f"Wrong setting in {origin}: {error}. See docs/settings.md.") from None


def _from_json(name: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise NextclickError(f"{name} must hold JSON: {error}. See docs/settings.md.") from None


def _variables(section: Struct, *path: str) -> Iterator[tuple[str, tuple[tuple[str, ...], Any]]]:
    for key, default in msgspec.structs.asdict(section).items():
        if isinstance(default, Struct):
            yield from _variables(default, *path, key)
        else:
            yield PREFIX + "_".join((*path, key)).upper(), ((*path, key), default)


def _refuse_typo(name: str, known: list[str]) -> None:
    # Other names pass: Kubernetes sets NEXTCLICK_SERVICE_HOST and the like for a service of our name.
    for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.88):
        raise NextclickError(f"{name} is not a setting. Did you mean {meant}?")
