"""The `nextclick` command."""

import errno
import importlib
import os
import pkgutil
import signal
import sys
import threading
from typing import Annotated

import typer

from nextclick.cli import commands
from nextclick.errors import NextclickError


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"nextclick {version('nextclick')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
]


def build() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def nextclick(version: Version = False) -> None:
        """A real-time recommender for sites whose visitors are mostly anonymous."""

    for module in pkgutil.iter_modules(commands.__path__):
        command = getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command()(command)
    return app


def _unwind_on_sigterm() -> None:
    """So that no half-written file stays. Servers set handlers of their own."""

    def try_again(unraisable: "sys.UnraisableHookArgs") -> None:
        if (
            unraisable.exc_type is SystemExit
        ):  # it came inside one of the compiler's callbacks, which cannot raise
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = try_again
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def main() -> None:
    _unwind_on_sigterm()
    try:
        build()(prog_name="nextclick")
    except NextclickError as error:
        sys.exit(f"nextclick: {error}")
    except OSError as error:
        # Any write may meet these, those of numba's cache too.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(
            f"nextclick: Cannot write {error.filename or 'a file'}: {error.strerror}. Make room on the disk. "
            "The compiled models are kept beside the package, or in NUMBA_CACHE_DIR."
        )
