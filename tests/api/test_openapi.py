"""Schemathesis, on a server of its own, since it fills one with nonsense."""

import subprocess
import sys

import pytest

from tests.api.harness import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.soak
def test_schemathesis_finds_no_server_error(tmp_path):
    with Server(tmp_path) as server:
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {server.token}", "--checks", CHECKS),
            *("--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1"),
            *("--exclude-path", "/v1/recommendations/stream"),  # it never ends
            *("--suppress-health-check", "all", "--request-timeout", "60", "--generation-database", "none"),
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        # Whatever it has set, lists are still made, and the state can be saved and read.
        assert "fallback" not in server.ask("ann", item_id="tent")
        server.stop()
        assert '"level":"error"' not in server.log
        server.start()
        assert "fallback" not in server.latest("ann")
