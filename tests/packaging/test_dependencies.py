"""The lock file, and the guards on libraries' private parts."""

import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import uvicorn
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nextclick import NextclickError
from nextclick.agents import app, transport
from nextclick.api import event_protocol, protocol, server

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SUBCLASSES = [
    *(app._App, app._AsItIs),
    *(transport.CommittedReader, transport.BatchConsumer, transport.Transport),
    *(protocol.BoundedProtocol, event_protocol.EventProtocol),
]
OVERRIDES = [
    pytest.param(subclass, name, id=f"{subclass.__name__}.{name}")
    for subclass in SUBCLASSES
    for name, value in vars(subclass).items()
    if callable(value) and not name.startswith("__") and hasattr(subclass.__base__, name)
]


def test_the_lock_file_has_exact_versions_that_fit_the_project():
    lines = [line.split("==") for line in (ROOT / "deploy/requirements.lock").read_text().splitlines()]
    locked = {canonicalize_name(name): version for name, version in lines}
    for wanted in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["registry"]):
        if not wanted.marker or wanted.marker.evaluate({"sys_platform": "linux"}):
            name = canonicalize_name(wanted.name)
            assert name in locked and locked[name] in wanted.specifier, f"Run `make lock` for {wanted}"


@pytest.mark.parametrize(("subclass", "name"), OVERRIDES)
def test_overriding_what_a_library_no_longer_has_fails(subclass, name, monkeypatch):
    for base in subclass.__mro__[1:]:
        if name in vars(base):
            monkeypatch.delattr(base, name)
    with pytest.raises(NextclickError, match=f"has no {name}, which"):
        runpy.run_path(sys.modules[subclass.__module__].__file__)


def test_a_uvicorn_that_takes_signals_in_another_way_is_refused(monkeypatch):
    monkeypatch.delattr(uvicorn.Server, "capture_signals")
    with pytest.raises(NextclickError, match="uvicorn has no capture_signals"):
        server._UvicornServer(uvicorn.Config("unused:app", log_config=None))


def test_agents_stop_rather_than_read_uncommitted_records(environment):
    program = """
import aiokafka
from nextclick.cli.app import main

start = aiokafka.AIOKafkaConsumer.__init__
def without_the_level(self, *arguments, **options):
    start(self, *arguments, **options)
    del self._isolation_level
aiokafka.AIOKafkaConsumer.__init__ = without_the_level
main()
"""
    command = [sys.executable, "-c", program, "agents"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert "nextclick: This version of aiokafka has no _isolation_level" in done.stderr


def test_the_version_is_shown_without_loading_the_models():
    command = [sys.executable, "-X", "importtime", "-m", "nextclick", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"nextclick {PROJECT['version']}\n"
    assert "numba" not in done.stderr
