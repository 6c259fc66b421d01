"""`nextclick report`."""

from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config, EventFiles, Feed
from nextclick.errors import NextclickError


def report(
    events: EventFiles,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    catalog: Feed = None,
    config: Config = None,
) -> None:
    """Describe a log in one HTML page: traffic, sessions, searches, the funnel and what was set aside."""
    from rich.console import Console
    from rich.progress import Progress

    from nextclick.cli.catalogs import catalog_rows
    from nextclick.events.log import read_log
    from nextclick.hosts.garbage import rare_collections
    from nextclick.report.log_summary import LogSummary
    from nextclick.report.page import write_report
    from nextclick.settings import load_settings

    settings = load_settings(config)
    # Before the long run, and so that a slip cannot overwrite a log.
    if out.suffix.lower() not in (".html", ".htm"):
        raise NextclickError(f"--out writes a page, and {out} does not end in .html. Choose another name.")
    if not out.parent.is_dir():
        raise NextclickError(f"Cannot write {out}: there is no folder {out.parent}. Make it first.")
    rows = list(catalog_rows(catalog, settings.input))
    titles = {row.item_id: row.title or row.item_id for row in rows}
    errors = Console(stderr=True)
    with (
        rare_collections(),
        Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress,
    ):
        bar = progress.add_task("Reading", total=None)
        with read_log(events, settings.input) as log:
            progress.update(bar, description="Analysing", total=log.total)
            totals = LogSummary(log, settings.engine, lambda count: progress.advance(bar, count), rows)
    if log.set_aside:
        errors.out(log.summary(), highlight=False)
    names = [path.name or str(path) for path in events]
    log_name = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
    write_report(totals, titles, "Standard input" if log_name == "-" else log_name, out)
    errors.out(f"Wrote {out}: {totals.summary.total().sessions:,} sessions.", highlight=False)
