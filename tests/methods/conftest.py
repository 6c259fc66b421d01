import sys

import pytest

from nextclick.engine.sources import SOURCES
from nextclick.engine.strategies import STRATEGIES
from tests.methods.shop import code_blocks


@pytest.fixture
def followers(tmp_path, monkeypatch):
    """The docs' own source can be imported. Whatever the test registers is forgotten afterwards."""
    (tmp_path / "followers.py").write_text(code_blocks("extending.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    before = set(STRATEGIES)
    yield {"followers": "followers:Followers"}
    sys.modules.pop("followers", None)
    for name in STRATEGIES.keys() - before:
        del STRATEGIES[name], SOURCES[name]
