"""A released manual's examples and names. Its programs that need Kafka run in test_kafka.py."""

import pkgutil
import re
import shlex

import pytest
import typer.main

from nextclick.cli.app import build
from nextclick.settings import load_settings
from tests.stored.fixtures import examples
from tests.stored.hosts import Host

# Where the manual shows a name, its code must be: in that module, or in a module of that package.
HOMES = {
    "nextclick": "Engine EngineSettings NextclickError Session",
    "nextclick.agents.app": "Agents",
    "nextclick.engine.sources": "PlainSource Proposal Source Visit",
    "nextclick.evaluation": "evaluate score_lists",
    "nextclick.events.contract": "CatalogRow Event Recommendation Reject Session visitor_hash",
    "nextclick.events.log": "read_log",
    "nextclick.events.parse": "Parser Parser.parse_messages",
    "nextclick.events.rules": "RuleChange",
    "nextclick.kafka.publisher": "Publisher",
    "nextclick.simulator": "TravelSite",
    "nextclick.stores.redis_reader": "RedisReader",
}


@pytest.mark.parametrize("home", HOMES)
def test_a_name_lives_where_the_manual_shows_it(home):
    for name in HOMES[home].split():
        assert f"{pkgutil.resolve_name(f'{home}:{name}').__module__}.".startswith(f"{home}."), name


def test_python_examples_run(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = [
        each for each in examples(release, "python") if each not in examples(release, "python", "agents.md")
    ]
    assert len(blocks) >= 5
    # With the changelog's upgrade step for a catalog that lacks some items.
    exec(
        "\n".join(blocks).replace("EngineSettings(top=3)", "EngineSettings(top=3, partial_catalog=True)"), {}
    )


def test_command_lines_parse(release):
    lines = re.findall(r"(?m)(?:^|[|.] |\()nextclick ([^#&;)\n]*)", "".join(examples(release, "sh")))
    assert len(lines) >= 30
    root = typer.main.get_command(build())
    for words in map(shlex.split, lines):
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


def test_toml_examples_load(release, tmp_path):
    own, (rules,) = examples(release, "toml", "extending.md"), examples(release, "toml", "rules.md")
    settings = [each for each in examples(release, "toml") if each not in (*own, rules)]
    assert len(settings) >= 8
    for text in settings:
        (path := tmp_path / "settings.toml").write_text(text)
        assert load_settings(path, {}) != load_settings(None, {})

    (tmp_path / "followers.py").write_text(examples(release, "python", "extending.md")[0])
    (tmp_path / "settings.toml").write_text(own[0])
    (tmp_path / "rules.toml").write_text(rules)
    (tmp_path / "clicks.csv").write_text(
        "visitor_id,item_id,timestamp\na,tent,2026-01-05\na,stove,2026-01-05\nb,tent,2026-01-05\n"
    )
    with Host(tmp_path) as host:
        host.run(
            "replay",
            "clicks.csv",
            "--config",
            "settings.toml",
            "--rules",
            "rules.toml",
            "--out",
            "lists.jsonl",
        )
    assert "Visitors opened this after tent" in (tmp_path / "lists.jsonl").read_text()
