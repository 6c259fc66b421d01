"""`nextclick worker`."""

import signal
from typing import Annotated

import typer

from nextclick.cli.options import Config

SkipGaps = Annotated[
    bool, typer.Option("--skip-gaps", help="Go on without records that Kafka no longer has.")
]


def worker(config: Config = None, skip_gaps: SkipGaps = False) -> None:
    """Answer the clicks on Kafka. Start as many as there are partitions."""
    from nextclick.hosts.garbage import rare_collections
    from nextclick.hosts.worker.process import Worker
    from nextclick.kafka.clients import client_config
    from nextclick.monitoring.logs import configure_logs
    from nextclick.settings import load_settings

    settings = load_settings(config)
    client_config(settings)  # refuses wrong settings before any folder is made
    configure_logs()
    running = Worker(settings, skip_gaps=skip_gaps)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: running.stop())
    with rare_collections():
        running.run()
