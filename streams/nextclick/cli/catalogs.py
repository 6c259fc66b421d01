"""`--catalog`, for the commands that read it once."""

import sys
from collections.abc import Iterator

from nextclick.catalog.feeds.download import fetched
from nextclick.catalog.rows import CatalogFiles
from nextclick.events.contract import CatalogRow
from nextclick.events.settings import InputSettings


def catalog_rows(source: str | None, settings: InputSettings) -> Iterator[CatalogRow]:
    """None without a source. After the last row it says which columns it used."""
    if source:
        with fetched(source) as found:
            files = CatalogFiles(found.files, settings)
            yield from files
        print(files.summary(), file=sys.stderr)
