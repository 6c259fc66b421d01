"""Settings: one TOML file, overridden by `NEXTCLICK_*` variables."""

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from nextclick.engine.settings import EngineSettings
from nextclick.errors import NextclickError
from nextclick.events.settings import InputSettings
from nextclick.kafka.settings import WorkerSettings
from nextclick.stores.settings import StoreSettings
from nextclick.web.settings import ServeSettings

PREFIX = "NEXTCLICK_"
FILE_VARIABLE = "NEXTCLICK_CONFIG"


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    kafka: str | None = None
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
    if settings.engine.sources:  # a gateway must know them too, to check a rule that names one
        from nextclick.engine.strategies import register_sources

        register_sources(settings.engine.sources)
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
