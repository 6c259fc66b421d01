"""`nextclick demo`."""

from typing import Annotated

import typer

from nextclick.errors import NextclickError

HOST = "127.0.0.1"


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="If it is taken, a free one is used.")] = 8000,
    visitors: Annotated[int, typer.Option(min=0, max=100_000, help="In the simulated past week.")] = 1000,
    stack: Annotated[
        bool, typer.Option("--stack", help="Run on real Kafka, Redis and PostgreSQL, started here.")
    ] = False,
) -> None:
    """Run a small travel shop with simulated visitors, and the console. It keeps nothing."""

    def say(*lines: str) -> None:
        print(*lines, sep="\n", flush=True)

    say("Loading the models. The first run compiles them, which takes a minute or two.")
    from contextlib import ExitStack
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from nextclick.api import server
    from nextclick.api.site import Site
    from nextclick.demo.demo import Demo, compile_models
    from nextclick.settings import Settings
    from nextclick.stack.run import exit_on_signals

    def ready(site: Site) -> None:
        mode = "on Kafka, Redis and PostgreSQL" if stack else "in one process"
        say(
            f"\nThe demo is running {mode}. All visitors but you are simulated.\n",
            f"  Shop     {site.url}/",
            f"  Console  {site.url}/console/login#token={site.token}",
            "\nThe console's link signs you in, until the demo ends. Ctrl-C ends it and deletes its data.",
        )

    exit_on_signals()
    with ExitStack() as running:
        try:
            listener = running.enter_context(server.listen(HOST, port))
        except NextclickError:
            listener = running.enter_context(server.listen(HOST, 0))
            say(f"Port {port} is not free, so the demo takes {listener.getsockname()[1]}.")
        folder = Path(running.enter_context(TemporaryDirectory(prefix="nextclick-demo-")))
        compile_models()
        # Never the user's own settings: they may name servers that matter.
        settings, check = Settings(), lambda: None
        if stack:
            from nextclick.demo.on_stack import on_stack

            say("Starting Kafka, Redis, PostgreSQL, a worker and agents. A first run downloads the servers.")
            settings, check = running.enter_context(on_stack(folder))
        say(f"Simulating a week of {visitors:,} visitors.")
        server.serve(settings, folder, listener, Demo(visitors, check).extend, ready)
