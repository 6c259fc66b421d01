"""`nextclick embed`"""

from pathlib import Path
from typing import Annotated

import typer

from nextclick.cli.options import Config

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(
    catalog: Annotated[str, typer.Argument(metavar="CATALOG", help="A file or URL, as for --catalog.")],
    out: Annotated[Path, typer.Option(help="Write the rows here: .parquet or .jsonl.")],
    model: Annotated[
        str | None,
        typer.Option(
            help="An ONNX sentence model: its name on the Hugging Face Hub, or a folder.",
            show_default=f"input.embedding_model, or else {DEFAULT_MODEL}",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Write a catalog with an `embedding` column, computed from each row's text."""
    from msgspec.structs import replace

    from nextclick.catalog.writing import write_json_lines, write_parquet
    from nextclick.cli.catalogs import catalog_rows
    from nextclick.hosts.replay.destinations import check_destinations, is_parquet, whole_file, writing
    from nextclick.settings import load_settings

    settings = load_settings(config).input
    settings = replace(settings, embedding_model=model or settings.embedding_model or DEFAULT_MODEL)
    check_destinations([out], [Path(catalog), config])
    with whole_file(out) as file, writing(out):
        (write_parquet if is_parquet(out) else write_json_lines)(catalog_rows(catalog, settings), file)
