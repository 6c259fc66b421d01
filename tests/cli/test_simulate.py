import pytest
from typer.testing import CliRunner

from nextclick.catalog.rows import read_catalog
from nextclick.cli.app import build
from nextclick.errors import NextclickError
from nextclick.events.log import read_log
from nextclick.simulator import TravelSite


def nextclick(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False).stdout


def test_simulate_writes_files_that_read_back(tmp_path):
    nextclick("simulate", tmp_path / "new", "--visitors", 40, "--seed", 3)
    site = TravelSite(seed=3)
    assert list(read_catalog(tmp_path / "new/catalog.jsonl")) == site.catalog()
    with read_log([tmp_path / "new/events.jsonl"]) as log:
        assert [event for events, _ in log for event in events] == list(site.events(40, days=28))


def test_simulate_replaces_a_file_only_when_told_to(tmp_path):
    (tmp_path / "events.jsonl").write_text("mine")
    with pytest.raises(NextclickError, match="--force"):
        nextclick("simulate", tmp_path, "--visitors", 5)
    assert (tmp_path / "events.jsonl").read_text() == "mine"
    assert "Wrote" in nextclick("simulate", tmp_path, "--visitors", 5, "--force")
