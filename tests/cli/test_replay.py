import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_is_told_of_the_wait_for_the_models(run, monkeypatch, terminal):
    Path("clicks.csv").write_text("timestamp,visitor_id,item_id\n2025-03-03 10:00,ann,tent\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    status, _, said = run("replay clicks.csv")
    assert status == 0 and ("The first run compiles" in said) == terminal
