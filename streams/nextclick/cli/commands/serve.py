"""`nextclick serve`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Catalog, Config
from nextclick.errors import NextclickError


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    data: Annotated[Path, typer.Option(help="The folder for the database and the token.")] = Path(
        "nextclick-data"
    ),
    catalog: Catalog = None,
    rules: Annotated[
        Path | None, typer.Option(help="A file of campaigns, scenarios and other rules.")
    ] = None,
    config: Config = None,
) -> None:
    """Serve the HTTP API and the console: by itself, or as a gateway if NEXTCLICK_KAFKA is set."""
    from nextclick.monitoring.logs import configure_logs
    from nextclick.settings import load_settings

    settings = load_settings(config)
    for path in (catalog, rules):
        if path and not path.exists():
            raise NextclickError(f"There is no file {path}. Check the path.")
    if sys.stderr.isatty() and not settings.kafka:
        print("Starting. The first start also compiles the models.", file=sys.stderr)
    from nextclick.api import server
    from nextclick.api.access import TOKEN_FILE
    from nextclick.api.loading import load_catalog, load_rules
    from nextclick.api.site import Site

    async def load_files(site: Site) -> server.Extension:
        if catalog:
            await load_catalog(site.backend, catalog, data)
        if rules:
            await load_rules(site.backend, rules, data)
        return server.Extension()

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
