import json
import re
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import polars as pl
import pytest

from nextclick.engine.engine import Engine
from nextclick.errors import NextclickError
from nextclick.events.contract import Recommendation, Reject, Session
from nextclick.simulator import TravelSite
from tests.events import written


def records(name, kind):
    return msgspec.json.Decoder(kind).decode_lines(Path(name).read_bytes())


def gist(sessions, lists):
    """Without what some formats cannot say: an access log has no ids, and each names its own page."""
    return [
        (s.started_at, s.ended_at, s.profile, [(e.type, e.timestamp, e.item_id, e.query) for e in s.events])
        for s in sorted(sessions, key=lambda session: session.started_at)
    ], [(each.timestamp, each.items) for each in lists]


@pytest.fixture
def log(run):
    return written.write("contract", written.visits(), Path("log.jsonl"))


@pytest.mark.parametrize("form", written.FORMATS)
def test_one_visit_in_each_format_gives_the_same_sessions_and_lists(run, form):
    engine = Engine()
    lists = engine.process(written.visits()).recommendations
    written.write(form, written.visits(), Path("log"))
    Path("site.toml").write_text(written.URLS)
    config = "--config site.toml" if form == "access-log" else ""
    assert run(f"replay log --out l.jsonl --sessions s.jsonl {config}")[0] == 0
    found = gist(records("s.jsonl", Session), records("l.jsonl", Recommendation))
    assert found == gist(engine.close_sessions().sessions, lists)
    assert lists[-1].items


@pytest.mark.parametrize("form", written.FORMATS)
def test_rows_read_are_rows_accepted_and_rows_set_aside(run, form):
    events = written.visits()
    events[2].timestamp = events[2].timestamp.replace(year=2200)
    events[3].item_id = "x" * 600
    written.write(form, events, Path("log"))
    status, _, said = run("replay log --out l.jsonl --rejects r.jsonl")
    assert (status, said.splitlines()[0]) == (0, "Read 15 rows: 13 accepted, 2 set aside.")
    by_reason = re.findall(r"^ +(\d+)  (.*?), as at log", said, re.MULTILINE)
    assert sorted(by_reason) == [("1", "item_id is too long"), ("1", "timestamp is in the future")]
    assert (len(records("l.jsonl", Recommendation)), len(records("r.jsonl", Reject))) == (13, 2)


def test_parquet_holds_what_json_lines_hold_in_whatever_order_the_files_come(run):
    events = list(TravelSite().events(350))
    days = sorted({event.timestamp.date() for event in events})
    for day in days:
        written.write("contract", [e for e in events if e.timestamp.date() == day], Path(f"{day}.log"))
    written.write("contract", events, Path("all"))
    Path("bad").write_text("{\x01ü\n{}")
    run("replay all bad --out l.jsonl --sessions s.jsonl --rejects r.jsonl")
    names = " ".join(f"{day}.log" for day in reversed(days))
    run(f"replay bad {names} --out l.parquet --sessions s.parquet --rejects r.parquet")

    lists = records("l.jsonl", Recommendation)
    assert len(lists) == sum(event.type != "impression" for event in events) > 4_000
    assert msgspec.convert(pl.read_parquet("l.parquet").to_dicts(), list[Recommendation]) == lists
    assert msgspec.convert(pl.read_parquet("r.parquet").to_dicts(), list[Reject]) == records(
        "r.jsonl", Reject
    )
    for row, session in zip(
        pl.read_parquet("s.parquet").to_dicts(), records("s.jsonl", Session), strict=True
    ):
        assert (row["session_id"], row["ended_at"]) == (session.session_id, session.ended_at)
        assert {pair["key"]: pair["value"] for pair in row["profile"]["items"]} == session.profile.items
        facets = [{pair["key"]: tuple(pair["value"]) for pair in e["facets"] or ()} for e in row["events"]]
        assert facets == [event.facets or {} for event in session.events]


def test_lists_that_are_all_empty_can_be_written(run, log):
    assert run(f"replay {log} --strategy holdout --out l.parquet")[0] == 0
    assert pl.read_parquet("l.parquet")["items"].to_list() == [[]] * 15


def test_top_catalog_and_rules_take_effect(run, log):
    def lists(options):
        assert run(f"replay {log} --out l.jsonl {options}")[0] == 0
        return [[item.item_id for item in each.items] for each in records("l.jsonl", Recommendation)]

    usual = lists("")
    assert lists("--top 1") == [each[:1] for each in usual]
    Path("catalog.csv").write_text("item_id;available\nstove;yes\nstove;no\n")
    assert "stove" in usual[-1]
    assert not any("stove" in each for each in lists("--catalog catalog.csv"))
    rule = {"id": "r", "kind": "block", "item_id": "stove", "at": written.visits()[-1].timestamp.isoformat()}
    Path("rules.jsonl").write_text(json.dumps(rule))
    ruled = lists("--rules rules.jsonl")
    assert (ruled[:-1], "stove" in ruled[-1]) == (usual[:-1], False)


def test_redeliveries_and_the_engines_own_rejects_are_counted(run, log):
    first = log.read_text().splitlines()[0]
    odd = {"visitor_id": "v", "timestamp": 1710410400, "item_id": "a", "options": {"strategy": "luck"}}
    Path("more").write_text(f"{first}\n{json.dumps(odd)}")
    said = run(f"replay {log} more --rejects r.jsonl")[2]
    assert "17 rows: 16 accepted, 1 set aside" in said
    assert "1 exact redeliveries" in said
    assert len(records("r.jsonl", Reject)) == 1


def test_accepting_nothing_fails_and_writes_only_the_rejects(run):
    Path("log").write_text("visitor_id,timestamp,type,item_id\nv,1,click,a\n")
    status, _, said = run("replay log --out l.parquet --rejects r.jsonl")
    assert (status, "input.types" in said) == (1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["log", "r.jsonl"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out log.jsonl", "is an input"),
        ("--out link.jsonl", "is an input"),
        (". --out l.jsonl", "inside the input folder"),
        ("--out l.jsonl --rejects ./l.jsonl", "two outputs"),
        ("--out l.csv", ".parquet or .jsonl"),
        ("--out log.jsonl/l.parquet", "Cannot write"),
        ("missing.csv", "no file missing.csv"),
        ("--catalog missing.csv", "no file missing.csv"),
        ("--strategy luck", "no strategy"),
        ("--top 0", "1 to 100"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(run, log, options, message):
    before = log.read_bytes()
    Path("link.jsonl").symlink_to(log)
    status, _, said = run(f"replay {log} {options}")
    assert (status, message in said, "\n" in said, log.read_bytes()) == (1, True, False, before)


def test_a_run_that_fails_leaves_older_outputs_as_they_were(run, log, monkeypatch):
    def fail(_):
        raise NextclickError("stopped")

    monkeypatch.setattr(Engine, "close_sessions", fail)
    Path("l.parquet").write_text("older")
    assert run(f"replay {log} --out l.parquet --sessions s.jsonl --rejects r.parquet")[0] == 1
    assert sorted(path.name for path in Path().iterdir()) == ["l.parquet", "log.jsonl"]
    assert Path("l.parquet").read_text() == "older"


def test_sigterm_leaves_no_file(tmp_path):
    clicks = pl.DataFrame({"visitor_id": range(100_000)}).with_columns(
        item_id=pl.lit("a"), timestamp=1777629600
    )
    clicks.write_parquet(tmp_path / "log.parquet")
    outputs = "--out", "lists.parquet", "--sessions", "sessions.jsonl"
    with subprocess.Popen(
        [sys.executable, "-m", "nextclick", "replay", "log.parquet", *outputs], cwd=tmp_path
    ) as process:
        while process.poll() is None and len(list(tmp_path.glob(".*.partial"))) < 2:
            time.sleep(0.01)
        time.sleep(0.1)
        process.terminate()
    assert (process.returncode, [path.name for path in tmp_path.iterdir()]) == (143, ["log.parquet"])
