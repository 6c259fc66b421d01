import sys

import pytest

from nextclick.cli.app import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a fresh folder. Gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEXTCLICK_INPUT_VISITOR_KEY_FILE", str(tmp_path / ".key"))

    def run(command):
        monkeypatch.setattr(sys, "argv", ["nextclick", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        (out, err), code = capsys.readouterr(), ended.value.code
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    return run
