"""The examples of docs/http.md, run as they are written."""

import os
import re
import subprocess
from pathlib import Path
from textwrap import dedent

from tests.api.harness import Server, ids

PAGE = (Path(__file__).parents[2] / "docs" / "http.md").read_text()


def blocks(language):
    return [dedent(block) for block in re.findall(rf"```{language}\n(.*?) *```", PAGE, re.DOTALL)]


def test_the_examples_work(tmp_path):
    (tmp_path / "catalog.csv").write_text(blocks("csv")[0])
    command, *calls = blocks("sh")
    with Server(tmp_path, {}, *command.split()[2:]) as server:
        script = "".join(calls).replace("http://127.0.0.1:8000", server.url).replace("curl ", "curl -fsS ")
        environment = {**os.environ, "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and "Gas stove" in done.stdout, done.stderr
        assert len(server.call("GET", "/v1/rules")) == 4
        response = server.admin.post("/v1/events?recommend=true", content=blocks("json")[0])
        assert response.status_code == 200 and ids(response.json()) == []  # the stove has sold out
