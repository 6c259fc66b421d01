from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.errors import NextclickError
from nextclick.events.contract import Event
from nextclick.events.values import unpacked
from tests.events.generated import seeded, words

CLEAN = """visitor_id,timestamp,item_id,value,facet.city
007,2024-03-02T10:00:00Z,1001,1234.5,Zürich
v2,2024-03-14T18:30:00Z,1002,1.25,
"""
EVENTS = [
    Event(
        "007",
        "view",
        datetime(2024, 3, 2, 10, tzinfo=UTC),
        "1001",
        value=1234.5,
        facets={"city": ("Zürich",)},
    ),
    Event("v2", "view", datetime(2024, 3, 14, 18, 30, tzinfo=UTC), "1002", value=1.25),
]
HEADER, _, ROWS = CLEAN.partition("\n")


def dated(first, second):
    return CLEAN.replace("2024-03-02T10:00:00Z", first).replace("2024-03-14T18:30:00Z", second)


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "german": "sep=;\n" + CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("1.25", "1,25"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "restyled header": "Visitor ID,TIMESTAMP,itemId,Value,Facet.City\n" + ROWS,
    "title": 'Visitor ID\n"Exported: 1 May, 2024"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\nv2", "\n\n,,,,\nv2") + "  \n",
    "joined files": CLEAN.replace("\nv2", f"\n{HEADER}\nv2"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,,1235.75,\n",
    "ids as floats": CLEAN.replace("1001", "1001.0").replace("1002", "1002.0"),
    "day first": dated("02/03/2024 10:00", "14/03/2024 18:30"),
    "month first": dated("3/2/24 10:00 AM", "3/14/24 6:30 PM"),
    "dots": dated("02.03.2024 10:00:00", "14.03.2024 18:30:00"),
    "month names": dated("2 Mar 2024 10:00", "14-Mar-24 18:30"),
    "dashes": dated("2-03-2024 10:00", "14-03-2024 18:30"),
    "run together": dated("20240302100000", "20240314183000"),
    "epoch": dated("1709373600", "1710441000000"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(read, form):
    assert read(SAVED[form]) == (EVENTS, [])


@pytest.mark.parametrize("city", ["截刊根充", "Москва", "a, b\nc", "Brand™", "12 €", "é charset=cp1251"])
def test_any_text_in_a_cell(read, city):
    assert read(CLEAN.replace("Zürich", f'"{city}"'))[0][0].facets == {"city": (city,)}


def test_another_encoding_must_be_named(read):
    table = CLEAN.replace("Zürich", "Нижний Новгород").encode("cp1251")
    with pytest.raises(NextclickError, match=r"input\.encoding"):
        read(table)
    assert read(table, encoding="cp1251")[0][0].facets == {"city": ("Нижний Новгород",)}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_byte_order_mark_must_be_named(read, encoding):
    for table in (CLEAN, CLEAN.replace("ü", "u")):
        with pytest.raises(NextclickError, match=r"input\.encoding"):
            read(table.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == (EVENTS, [])


def test_a_table_in_two_encodings_is_not_garbled(read):
    table = CLEAN.encode() + "v3,1709373600,a,,Köln\n".encode("cp1252")
    with pytest.raises(NextclickError, match=r"input\.encoding"):
        read(table)
    events, [reject] = read(table, encoding="utf-8")
    assert (events, reject.origin[-2:]) == (EVENTS, ":4")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_encoding_of_a_long_table_is_recognised_from_its_start(read, encoding):
    for city in ("😀" * 200, "a" + "😀" * 200):
        events, rejects = read((HEADER + f"\nv,1,a,,{city}" * 400).encode(encoding))
        assert ({event.facets["city"] for event in events}, rejects) == ({(city,)}, [])


def test_dates_that_never_show_their_order_are_not_guessed(read):
    table = dated("02/03/2024 10:00", "04/03/2024 10:00")
    with pytest.raises(NextclickError, match=r"02/03/2024.*input\.day_first"):
        read(table)
    assert read(table, day_first=True)[0][0] == EVENTS[0]


def test_the_order_of_dates_may_show_only_at_the_end(read):
    events, _ = read("visitor_id,timestamp,item_id\n" + "v,02/03/2024,a\n" * 3 + "v,02/13/2024,a\n")
    assert {event.timestamp.month for event in events} == {2}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("v,1709373600,1.23457E+11,,", "item_id has lost digits"),
        ("v,45365.4167,a,,", "timestamp is a spreadsheet's number"),
        ("v,1709373600,a,#DIV/0!,", "value must be a number"),
        ("v,1709373600,a,,Prado, Brazil", "row has too many cells"),
        ('v,1709373600,a,,"never closed', "row is not valid CSV"),
        ("NULL,1709373600,a,,", "visitor_id is missing"),
    ],
)
def test_a_wrong_row_costs_only_itself(read, row, reason):
    events, [reject] = read(f"{HEADER}\n{row}\n{ROWS}")
    assert (events, reject.reason, reject.original, reject.origin[-2:]) == (EVENTS, reason, row, ":2")


@pytest.mark.parametrize("cell", ['"[""a"", ""b""]"', "\"['a', 'b']\"", "a|b", '"a, b"'])
def test_a_list_in_a_cell(read, cell):
    assert read(f"visitor_id,timestamp,item_ids\nv,1,{cell}")[0][0].item_ids == ("a", "b")


@seeded
@given(st.lists(st.text() | st.none() | st.booleans() | st.integers(0, 9) | st.dictionaries(words, words)))
def test_a_list_as_python_prints_it(listed):
    assert unpacked(repr(["a", *listed])) == ["a", *listed]


def test_two_columns_of_one_name_are_refused(read):
    with pytest.raises(NextclickError, match="two columns named 'item_id'"):
        read("visitor_id,item_id,Item ID\nv,a,b")


@pytest.mark.parametrize("title", ["", "Products\n\n", "Products,,\n"])
def test_a_missing_id_column_lists_the_header_and_no_row(read, title):
    rows = 'a,"dry, light,\nroomy, green, new",1\nb,,2\nc,plain,3\n'
    with pytest.raises(NextclickError, match=r"only \['Handle', 'Body', 'Price'\]"):
        read(f"{title}Handle,Body,Price\n{rows}")


def test_a_row_after_any_length_of_blanks_is_read_or_refused(read, monkeypatch):
    monkeypatch.setattr("nextclick.events.files.document.LARGEST_VALUE", 600_000)
    monkeypatch.setattr("nextclick.events.files.table._EMPTY_ROWS", 1_000)
    row, blanks = '{"visitor_id": "v", "timestamp": 1, "item_id": "a"}', "\n" * 3_000_000
    assert len(read(f"[{row},{blanks}{row}]")[0]) == len(read(f"{row}\n{row}{blanks}")[0]) == 2
    assert len(read(row + blanks + row)[0]) == 2
    _, [reject] = read(f"{row}\n{row}{blanks}{' ' * 3_000_000}{row}\n")
    assert (reject.reason, reject.origin[-8:]) == ("message is too large", ":3000002")
    with pytest.raises(NextclickError, match="empty rows after line 3"):
        read(CLEAN + blanks + ROWS)
