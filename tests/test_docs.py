"""The manual's links and examples. Those that need a server also run in the tests of their own area."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import typer.main

from nextclick import Engine
from nextclick.cli.app import build
from nextclick.rules.files import read_rules
from nextclick.settings import load_settings

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
OUTSIDE = re.compile("--topic|FOLDER")  # needs Kafka, or the public logs
SERVERLESS = ("replay", "simulate", "evaluate", "report", "dry-run")


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    found = (re.search(r"(?:^ *|\| )nextclick ([^#&;]*)", line) for line in lines)
    return [shlex.split(match[1]) for match in found if match]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("samples")
    rows = [
        {"visitor_id": f"v{n // 4}", "item_id": f"i{n * n % 7}", "timestamp": 1_700_000_000 + n}
        for n in range(200)
    ]
    table, lines = pl.DataFrame(rows), "".join(json.dumps(row) + "\n" for row in rows).encode()
    (folder / "logs").mkdir()
    for name in "clicks.csv", "logs/monday.csv":
        table.write_csv(folder / name)
    table.write_parquet(folder / "clicks.parquet")
    for name in "older.jsonl.gz", "export.json.gz":
        (folder / name).write_bytes(gzip.compress(lines))
    (folder / "products.csv").write_text("item_id,title\ni1,Tent\n")
    (folder / "nextclick.toml").touch()
    return folder


@pytest.fixture
def workplace(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_every_command_has_the_options_that_it_is_shown_with():
    root, shown = typer.main.get_command(build()), [words for page in PAGES for words in commands(page)]
    for words in shown:
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
    assert len(shown) > 20


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "files.md",
        "formats.md",
        "report.md",
        pytest.param("evaluation.md", marks=pytest.mark.soak),
    ],
)
def test_commands_that_need_no_server_run(name, workplace):
    (page,) = (page for page in PAGES if page.name == name)
    runnable = [
        words for words in commands(page) if words[0] in SERVERLESS and not OUTSIDE.search(" ".join(words))
    ]
    assert runnable
    for words in runnable:
        given = (workplace / "clicks.csv").read_bytes()
        done = subprocess.run([sys.executable, "-m", "nextclick", *words], input=given, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        if "--out" in words:
            assert os.path.getsize(words[words.index("--out") + 1])


@pytest.mark.parametrize("name", ["python.md", "events.md", "evaluation.md"])
def test_python_examples_run(name, workplace):
    examples = blocks(ROOT / "docs" / name, "python")
    assert examples
    exec("\n".join(examples), {})


def test_toml_examples_are_settings_or_rules(tmp_path):
    # extending.md's need its module, and its own test loads them.
    examples = [text for page in PAGES if page.name != "extending.md" for text in blocks(page, "toml")]
    for text in examples:
        (path := tmp_path / "example.toml").write_text(text)
        if "kind = " in text:
            Engine().update_rules(read_rules(path))
        else:
            assert load_settings(path, {}) != load_settings(None, {})
    assert len(examples) > 5


def test_the_json_examples_of_rules_are_rules(tmp_path):
    engine = Engine()
    for text in blocks(ROOT / "docs" / "rules.md", "json"):
        (path := tmp_path / "rules.jsonl").write_text(text)
        engine.update_rules(read_rules(path))
    assert list(engine.rules) == ["lift"]
