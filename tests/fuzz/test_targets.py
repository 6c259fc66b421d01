"""Keeps the fuzzer's targets working: each takes its first inputs."""

import pytest

from nextclick.catalog.rows import read_catalog
from nextclick.events.log import read_log
from nextclick.events.settings import InputSettings
from tests.fuzz.targets import TARGETS, seeds


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_keeps_its_promise_on_its_first_inputs(name, tmp_path):
    for seed in seeds(name):
        TARGETS[name][0](seed, tmp_path)


def test_the_first_files_are_valid_so_that_fuzzing_gets_past_their_headers(tmp_path):
    path = tmp_path / "input"
    for seed in seeds("feeds"):
        path.write_bytes(seed)
        assert list(read_catalog(path))
    for seed in seeds("tables"):
        path.write_bytes(seed)
        with read_log(path, InputSettings(visitor_key_file=str(tmp_path / "key"))) as log:
            assert log.total
