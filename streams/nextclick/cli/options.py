"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
EventFiles = Annotated[list[Path], typer.Argument(metavar="EVENTS...", help="Files of events.")]
Feed = Annotated[
    str | None, typer.Option("--catalog", metavar="FILE|URL", help="A product feed, or any file of items.")
]
