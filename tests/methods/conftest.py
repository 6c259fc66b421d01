import sys

import pytest

from nextclick.engine.strategies import STRATEGIES
from tests.methods.shop import code_blocks


@pytest.fixture
def followers(tmp_path, monkeypatch):
    """The docs' own source can be imported. Whatever the test registers is forgotten afterwards."""
    (tmp_path / "followers.py").write_text(code_blocks("extending.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    for table in "loaded", "paths":
        monkeypatch.setattr(STRATEGIES, table, dict(getattr(STRATEGIES, table)))
    yield {"followers": "followers:Followers"}
    sys.modules.pop("followers", None)
