"""`nextclick agents`."""

from typing import Annotated

import typer

from nextclick.cli.options import Config


def agents(
    config: Config = None,
    monitor_host: Annotated[str, typer.Option(help="Where to serve metrics and health.")] = "127.0.0.1",
    monitor_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default, the first free one from 9464.")
    ] = None,
    skip_gaps: Annotated[
        bool, typer.Option("--skip-gaps", help="Go on although retention has deleted unread records.")
    ] = False,
) -> None:
    """Store closed sessions, the outcomes of lists, rollups and rejects in PostgreSQL."""
    from nextclick.agents.store import store_agents
    from nextclick.hosts.garbage import AGENTS, rare_collections
    from nextclick.settings import load_settings

    with rare_collections(AGENTS):
        store_agents(load_settings(config)).run(monitor_host, monitor_port, skip_gaps)
