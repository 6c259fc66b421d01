"""`nextclick export`, beside a running server of either mode."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick.hosts.export.files import write_table
from tests.api.harness import Server, eventually, ids, new_id


@pytest.fixture
def export(server, run, monkeypatch):
    """Runs the command with the server's settings. Gives the table that it wrote, and its messages."""
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)

    def export(command):
        status, _, messages = run(f"export {command} --data {server.data} --out out.parquet")
        assert status == 0, messages
        return pl.read_parquet("out.parquet"), messages

    return export


def committed(export, command, condition):
    """A worker answers a moment before it commits."""
    return eventually(lambda: condition((found := export(command))[0]) and found)


def test_lists_are_each_persons_own_and_change_nothing(server, shelf, export):
    user, device, other, stranger = new_id(), new_id(), new_id(), new_id()
    shelf.ask(other, item_id=shelf.items[7])
    shelf.ask(device, user_id=user, type="dismiss", item_id=shelf.items[7])
    before = server.latest(device)
    Path("people.csv").write_text(
        f"Type;User ID;visitor_id;item_id\na;{user};;\nb;;{stranger};{shelf.items[0]}\nnew;undefined;;\n"
    )

    def listed(table, **who):
        return table.filter(**who)["item_id"].to_list()

    table, messages = committed(
        export,
        f"lists people.csv --scenario {shelf.name} --top 12",
        lambda table: len(listed(table, user_id=user)) == 11,
    )
    assert {*listed(table, user_id=user)} == {*shelf.items} - {shelf.items[7]}
    assert {*listed(table, visitor_id=stranger)} == {*shelf.items[1:]}
    assert table["rank"].to_list() == [*range(1, 12)] * 2 and table["visitor_id"][0] is None
    assert table.filter(item_id=shelf.items[3]).select("title", "price").rows() == [("Item 3", 13)] * 2
    assert "Set aside 1: row has no user_id or visitor_id, as at people.csv:4" in messages
    assert server.latest(device) == before and server.latest(stranger)["fallback"]


def test_similar_items_and_keywords_are_what_visitors_taught(shelf, export):
    first, second = shelf.items[0], shelf.items[7]
    # Or the other tests' shelves would each hold its exact twin.
    shelf.server.call("PATCH", "/v1/catalog", [{"item_id": first, "title": new_id(), "price": None}])
    for visitor in [new_id() for _ in range(8)]:
        for fields in {"query": shelf.name}, {"item_id": first}, {"item_id": second}:
            shelf.ask(visitor, **fields)
    counts, _ = committed(
        export, "keywords", lambda table: table.filter(value=shelf.name, item_id=second)["clicks"].sum() > 3
    )
    assert set(counts.filter(value=shelf.name)["item_id"]) == {first, second}
    similar = export("similar --top 3")[0]
    assert similar.filter(for_item_id=first, rank=1)["item_id"].to_list() == [second]
    assert {*shelf.items} <= {*similar["for_item_id"]} and similar["rank"].max() == 3
    assert not any(similar["for_item_id"] == similar["item_id"])


@pytest.mark.soak
def test_the_embedded_file_is_read_with_its_snapshot_and_its_journal(run, tmp_path):
    Path("people.jsonl").write_text('{"visitor_id": "ann"}\n')
    command = "export lists people.jsonl --scenario recently_viewed --out out.csv"

    def exported():
        assert run(command)[0] == 0
        return pl.read_csv("out.csv")["item_id"].to_list()

    with Server(tmp_path) as server:
        server.ask("ann", item_id="tent")
        server.stop()
        assert exported() == ["tent"]
        server.start()
        server.ask("ann", item_id="stove")
        assert exported() == ids(server.ask("ann", type="request", scenario="recently_viewed"))
        assert exported() == ["stove", "tent"]
        server.erase("ann")
        assert exported() == [] and "For 1 of 1: The list is empty" in run(command)[2]
        assert "no scenario hom. Choose from: cart," in run(command.replace("recently_viewed", "hom"))[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("similar --out out.xlsx", "End its name in .parquet or .csv"),
        ("lists people.csv --out people.csv", "would be overwritten"),
        ("lists emails.csv --out out.csv", "has no user_id column"),
        ("lists nobody.csv --out out.csv", "names nobody"),
        ("lists people.csv --out out.csv --data elsewhere", "There is no elsewhere/nextclick.db"),
        ("keywords --out out.csv --data damaged", "not a database"),
        ("keywords --out out.csv --data later", "A later nextclick wrote"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, command, message):
    for name, text in {"people": "user_id\n7\n", "emails": "email\na@b.c\n", "nobody": "user_id\n"}.items():
        Path(f"{name}.csv").write_text(text)
    for name in "damaged", "later":
        Path(name).mkdir()
    Path("damaged/nextclick.db").write_text("not this" * 100)
    with closing(sqlite3.connect("later/nextclick.db")) as later:
        later.execute("PRAGMA user_version = 99")
    status, _, messages = run(f"export {command}")
    assert status == 1 and message in messages and not list(Path().glob("*out*"))


@settings(max_examples=40)
@given(st.lists(st.text(st.sampled_from('=+-@\t\r\n ",;1aé'), min_size=1, max_size=5), min_size=1))
def test_text_stays_text_in_a_spreadsheet(tmp_path_factory, texts):
    path, frame = tmp_path_factory.getbasetemp() / "text.csv", pl.DataFrame({"value": texts, "clicks": -1.5})
    write_table(path, frame.schema, [frame])
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["value"].removeprefix("'") for row in rows] == texts
    assert not any(row["value"].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert {row["clicks"] for row in rows} == {"-1.5"}
