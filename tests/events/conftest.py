import pytest

from nextclick.events.log import read_log
from nextclick.events.settings import InputSettings


@pytest.fixture(autouse=True)
def own_visitor_key(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / ".state" / name)


@pytest.fixture
def read(tmp_path):
    """Reads files, given as paths or as their contents; gives the events and the rejects."""

    def read(*files, **settings):
        paths = []
        for number, file in enumerate(files):
            if isinstance(file, str | bytes):
                content, file = file, tmp_path / f"file{number}"
                file.write_bytes(content.encode() if isinstance(content, str) else content)
            paths.append(file)
        with read_log(paths, InputSettings(**settings), allow_empty=True) as log:
            batches = list(log)
        events = [event for batch, _ in batches for event in batch]
        rejects = [reject for _, batch in batches for reject in batch]
        assert (len(events), len(rejects)) == (log.total, log.set_aside.total())
        return events, rejects

    return read
