"""`nextclick status`."""

import typer

from nextclick.cli.options import Config


def status(config: Config = None) -> None:
    """Check Kafka, the workers, the agents and the stores, and say what is wrong. Exits 1 if anything is."""
    from nextclick.hosts.worker.status import examine
    from nextclick.settings import load_settings

    wrong = False
    for finding in examine(load_settings(config)):
        mark = typer.style("WRONG", fg="red") if finding.wrong else typer.style("ok   ", fg="green")
        # A reject's detail quotes what a visitor sent.
        text = "".join(letter if letter.isprintable() else " " for letter in finding.text)
        typer.echo(f"{mark} {finding.part:<10} {text}")
        wrong |= finding.wrong
    raise typer.Exit(int(wrong))
