"""What users install must work away from the checkout. Dependencies are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
SOURCES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore", "models", "streams"]
CLICKS = """visitor_id,timestamp,item_id
ann,2026-01-05 10:00:00,tent
ann,2026-01-05 10:00:10,stove
bob,2026-01-05 10:01:00,tent
"""


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    subprocess.run(["cp", "-R", *SOURCES, folder], cwd=ROOT, check=True)
    return folder


def wheel(source):
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", source.parent, source], check=True
    )
    (built,) = source.parent.glob("*.whl")
    return str(built)


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


def shipped(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_replays_a_log(package, source, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # Python searches this folder but ignores its .pth files, and so our editable install.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    subprocess.run([python, *PIP[1:], "install", *options, package(source)], check=True)
    for root, name in (("streams", "nextclick"), ("models", "nextclick_models")):
        assert shipped(packages / name) == shipped(source / root / name)
        # The compile cache is keyed by the sources' content, so the checkout's serves here too.
        for compiled in (ROOT / root / name).rglob("*.nb[ic]"):
            target = packages / compiled.relative_to(ROOT / root)
            target.parent.mkdir(exist_ok=True)
            shutil.copy(compiled, target)
    shutil.rmtree(source)

    (tmp_path / "clicks.csv").write_text(CLICKS)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = subprocess.check_output([python, "-c", "import nextclick; print(nextclick)"], cwd=home, env=clean)
    assert str(packages) in where.decode()
    replay = [home / "bin/nextclick", "replay", "clicks.csv", "--out", "lists.jsonl"]
    subprocess.run(replay, cwd=tmp_path, env=clean, check=True)
    lists = [json.loads(line) for line in (tmp_path / "lists.jsonl").read_text().splitlines()]
    assert [item["item_id"] for item in lists[2]["items"]] == ["stove"]
