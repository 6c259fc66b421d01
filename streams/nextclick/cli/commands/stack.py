"""`nextclick stack`."""

import shlex
from typing import Annotated

import typer

Name = Annotated[str, typer.Option("--name", help="Which stack, if you keep several.")]


def up(name: Name = "default") -> None:
    """Start the servers and print their variables. Use it as: eval "$(nextclick stack up)"."""
    from nextclick.stack import run

    run.exit_on_signals()
    for variable, value in run.up(name).variables.items():
        print(f"export {variable}={shlex.quote(value)}")


def down(name: Name = "default") -> None:
    """Stop the servers and delete their data."""
    from nextclick.stack.stack import Stack

    if stack := Stack.find(name):
        stack.remove()
    else:
        typer.echo(f"No stack named {name} is up.", err=True)


def run(command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")]) -> None:
    """Run COMMAND against fresh servers, then remove them and exit with its status."""
    from nextclick.stack import run

    raise typer.Exit(run.run(command))


stack = typer.Typer(no_args_is_help=True, help="Run Kafka, Redis and PostgreSQL locally, with no Docker.")
stack.command()(up)
stack.command()(down)
stack.command(context_settings={"allow_interspersed_args": False})(run)
