import pytest

from nextclick.catalog.rows import flatten, read_catalog
from nextclick.events.settings import InputSettings


@pytest.fixture
def read(tmp_path):
    """Flat rows by id. Keyword arguments are `[input.catalog]`."""

    def read(content, **mapping):
        (path := tmp_path / "feed").write_bytes(content.encode() if isinstance(content, str) else content)
        rows = map(flatten, read_catalog(path, InputSettings(catalog=mapping)))
        return {row.pop("item_id"): row for row in rows}

    return read
