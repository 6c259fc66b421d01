"""`nextclick simulate`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def simulate(
    folder: Annotated[Path, typer.Argument(help="Where to write the two files.")] = Path("simulated"),
    visitors: Annotated[int, typer.Option(min=1, max=10_000_000, help="Each makes about 13 events.")] = 5000,
    days: Annotated[int, typer.Option(min=1, max=365, help="The days over which they arrive.")] = 28,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the files if they exist.")] = False,
) -> None:
    """Write a simulated travel site's events.jsonl and catalog.jsonl, to try the other commands on."""
    import msgspec

    from nextclick.catalog.rows import flatten
    from nextclick.errors import NextclickError
    from nextclick.simulator import TravelSite

    site, encoder = TravelSite(seed), msgspec.json.Encoder()
    events, catalog = folder / "events.jsonl", folder / "catalog.jsonl"
    for path in (events, catalog):
        if path.exists() and not force:
            raise NextclickError(f"{path} exists. Choose another folder, or add --force to replace it.")
    count = 0
    try:
        folder.mkdir(parents=True, exist_ok=True)
        catalog.write_bytes(encoder.encode_lines(map(flatten, site.catalog())))
        with events.open("wb") as file:
            for event in site.events(visitors, days=days):
                file.write(encoder.encode(event) + b"\n")
                count += 1
    except OSError as error:
        raise NextclickError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from None
    print(f"Wrote {count:,} simulated events and {len(site.catalog())} hotels. Try:")
    print("  " + shlex.join(["nextclick", "evaluate", str(events), "--catalog", str(catalog)]))
