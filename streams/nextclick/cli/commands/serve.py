"""`nextclick serve`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config, Feed
from nextclick.errors import NextclickError


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    data: Annotated[Path, typer.Option(help="The folder for the database and the token.")] = Path(
        "nextclick-data"
    ),
    catalog: Feed = None,
    refresh: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="How often to read the catalog again; 0 for never."),
    ] = 900,
    rules: Annotated[
        Path | None, typer.Option(help="A file of campaigns, scenarios and other rules.")
    ] = None,
    config: Config = None,
) -> None:
    """Serve the HTTP API and the console: by itself, or as a gateway if NEXTCLICK_KAFKA is set."""
    from nextclick.monitoring.logs import configure_logs
    from nextclick.settings import load_settings

    settings = load_settings(config)
    file = Path(catalog) if catalog and "://" not in catalog else None
    for path in (file, rules):
        if path and not path.exists():
            raise NextclickError(f"There is no file {path}. Check the path.")
    if file and not (file.is_file() or file.is_dir()):
        raise NextclickError(f"{file} cannot be read twice. Save it as a file, or give its URL.")
    if sys.stderr.isatty() and not settings.kafka:
        print("Starting. The first start also compiles the models.", file=sys.stderr)
    from nextclick.api import server
    from nextclick.api.access import TOKEN_FILE
    from nextclick.api.loading import load_catalog, load_rules
    from nextclick.api.site import Site
    from nextclick.catalog.feeds.status import feed_status

    async def load_files(site: Site) -> server.Extension:
        follower = await load_catalog(site.backend, catalog, refresh) if catalog else None
        if rules:
            await load_rules(site.backend, rules, data)
        if follower and (status := feed_status(site.backend.documents)) and status.loaded:
            print(status.describe() if status.problem else status.loaded.summary, file=sys.stderr, flush=True)
        return server.Extension(tasks=[follower.run] if follower else [])

    def ready(site: Site) -> None:
        mode = f"as a gateway to Kafka at {settings.kafka}" if settings.kafka else f"with its data in {data}"
        print(
            f"nextclick serves {site.url} {mode}",
            f"  Console      {site.url}/console",
            f"  Reference    {site.url}/docs",
            f"  Admin token  {'as set' if settings.admin_token else f'in {data / TOKEN_FILE}'}",
            sep="\n",
            flush=True,
        )

    configure_logs()
    server.serve(settings, data, server.listen(host, port), load_files, ready)
