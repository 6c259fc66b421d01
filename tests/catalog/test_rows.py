import json
import zipfile

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.catalog.rows import flatten, parse_row, patched, read_catalog, unflatten
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from tests.events.generated import anything, seeded, words


@pytest.fixture
def catalog(tmp_path):
    def catalog(text):
        (tmp_path / "catalog").write_text(text, encoding="utf-8")
        return list(read_catalog(tmp_path / "catalog"))

    return catalog


def test_a_catalog_types_its_attributes_by_their_whole_column(catalog):
    rows = catalog(
        "Item ID;Title;Price;Available;Margin;Size;Zip;On Sale;Tags\n"
        '007;Café;1.250;yes;0,5;38;01234;TRUE;["a", "b"]\n'
        "8;Tea;12,50;Out of stock;n/a;M;54321;FALSE;\n"
    )
    first = {"margin": 0.5, "on_sale": True, "size": "38", "tags": ("a", "b"), "zip": "01234"}
    second = {"on_sale": False, "size": "M", "zip": "54321"}
    assert rows == [
        CatalogRow("007", "Café", price=1250, attributes=first),
        CatalogRow("8", "Tea", price=12.5, available=False, attributes=second),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id;price\na;1.250", ":2: price is ambiguous"),
        ("item_id,available\na,yes\nb,perhaps", ":3: available must be true or false"),
        ("ref,title\na,b", "no item_id column"),
        ("item_id,embedding\na,1 2\nb,\nc,1 2 3", ":4: embedding has 3 numbers"),
        ("item_id,title\n", "no rows"),
    ],
)
def test_a_wrong_catalog_stops_with_the_place_and_cause(catalog, text, message):
    with pytest.raises(NextclickError, match=message):
        catalog(text)


def test_a_catalog_in_json_may_nest(catalog):
    [row] = catalog('{"products": [{"item_id": 7, "size": {"width": 2}, "attributes": {"red": true}}]}')
    assert row == CatalogRow("7", attributes={"red": True, "size.width": 2.0})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"title": "\ud800"}, "UTF-8"),
        ({"item_id": "x" * 513}, "item_id is too long"),
        (dict.fromkeys(map(str, range(501)), 1), "too many attributes"),
        (dict.fromkeys("abc", "x" * 60_000), "too large"),
    ],
)
def test_limits_of_a_catalog_row(fields, message):
    with pytest.raises(NextclickError, match=message):
        parse_row({"item_id": "a", **fields})


def test_an_attribute_has_one_spelling(catalog):
    expected = [CatalogRow("a", attributes={"category": "x"}), CatalogRow("b", attributes={"category": "y"})]
    assert catalog('{"item_id": "a", "category": "x"}\n{"item_id": "b", " Category": "y"}') == expected
    assert catalog("item_id,category,Category\na,x,\nb,,y\n") == expected
    both = parse_row({"item_id": "a", "Size": {"Width": 2}, "category": "x", "CATEGORY": ["x", "y"]})
    assert both.attributes == {"category": ("x", "y"), "size.width": 2}


def test_a_patch_finds_its_column_however_it_is_spelled():
    row = CatalogRow("a", price=2.0, attributes={"Brand": "old", "colour": "red"}, in_feed=True)
    changed = patched(row, {"brand": "new", "Colour": None, "Price": 3})
    assert changed == CatalogRow("a", price=3.0, attributes={"brand": "new"}, in_feed=True)


def test_availability_is_obeyed_in_rows_and_patches():
    row = parse_row({"item_id": "a", "Availability": "out of stock"})
    assert not row.available
    assert patched(row, {"availability": "backorder"}).available
    assert not patched(row, {"availability": "ask us"}).available


def test_a_date_and_an_embedding_are_fields(catalog):
    [row] = catalog('item_id,published_at,embedding\na,14.03.2024 10:00,"[0.5, -1]"\n')
    assert (str(row.published_at), row.embedding) == ("2024-03-14 10:00:00+00:00", (0.5, -1))
    assert parse_row(flat := json.dumps(flatten(row)).encode()) == unflatten(flat) == row


def test_a_workbook(tmp_path):
    def cell(value):
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>'
            if isinstance(value, str)
            else f"<c><v>{value}</v></c>"
        )

    rows = [["Our range"], ["Item ID", "Price", "Margin"], [1001, 12.5, 3], ["007", 8, 0.5]]
    sheet = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r1" Type="' + kinds + '/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(tmp_path / "catalog.xlsx", "w") as book:
        book.writestr("_rels/.rels", link.format("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link.format("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="Items" sheetId="1" r:id="r1"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kinds}">{sheets}</workbook>')
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{sheet}</sheetData></worksheet>")
    assert list(read_catalog(tmp_path / "catalog.xlsx")) == [
        CatalogRow("1001", price=12.5, attributes={"margin": 3.0}),
        CatalogRow("007", price=8.0, attributes={"margin": 0.5}),
    ]


@seeded
@given(
    st.dictionaries(st.sampled_from(["title", "Price", "available", "group"]) | words, anything, max_size=4)
)
def test_a_catalog_row_is_refused_or_reads_back_from_its_flat_form(fields):
    try:
        row = parse_row({"item_id": "a", **fields})
    except NextclickError as error:
        assert "\n" not in str(error)
    else:
        flat = msgspec.json.encode(flatten(row))
        assert parse_row(flat) == unflatten(flat) == row


@pytest.mark.parametrize(
    "fields",
    [
        {"item_id": "x" * 513},
        {"item_id": " "},
        {"group": "x" * 513},
        {"title": "x" * 70_000},
        {"a": "x" * 60_000, "b": "x" * 60_000, "c": "x" * 60_000},
        {"x" * 201: "long name"},
        {f"a{n}": 1 for n in range(501)},
        {"tags": ["x"] * 2001},
        {"tags": ["x"] * 1001, "sizes": ["x"] * 1000},
        {"price": 1e15},
        {"published_at": "1066-10-14T09:00:00Z"},
        {"embedding": [1e300]},
        {"embedding": [0] * 4097},
    ],
    ids=lambda fields: next(iter(fields))[:20],
)
def test_a_flat_row_is_held_to_the_same_limits(fields):
    for read in (parse_row, unflatten):
        with pytest.raises(NextclickError, match="Wrong catalog row"):
            read(json.dumps({"item_id": "a", **fields}).encode())


@seeded
@given(
    st.dictionaries(st.sampled_from([*CatalogRow.__struct_fields__, "Price"]) | words, anything, max_size=4)
)
def test_whatever_passes_for_a_flat_row_would_be_parsed_too(fields):
    try:
        flat = json.dumps({"item_id": "a", **fields}, default=str, skipkeys=True).encode()
        row = unflatten(flat)
    except (NextclickError, ValueError):
        return
    assert row.attributes.keys() >= parse_row(flat).attributes.keys()
