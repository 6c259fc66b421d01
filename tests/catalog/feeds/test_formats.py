import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.catalog.rows import read_catalog
from nextclick.errors import NextclickError
from tests.catalog.feeds.samples import (
    ATOM,
    PRODUCTS,
    RSS,
    SHOPIFY,
    WOOCOMMERCE,
    merchant_table,
    merchant_xml,
)
from tests.events.generated import seeded

MERCHANT_FORMS = {
    "table": merchant_table,
    "rss": merchant_xml,
    "atom": lambda products: merchant_xml(products, "entry"),
    "gzip": lambda products: gzip.compress(merchant_xml(products).encode()),
    "utf-16": lambda products: merchant_xml(products).encode("utf-16"),
    "another prefix": lambda products: merchant_xml(products).replace("g:", "x:").replace(":g=", ":x="),
}


def column(rows, name):
    return {item: row.get(name) for item, row in rows.items()}


@pytest.mark.parametrize("form", MERCHANT_FORMS)
def test_google_merchant(read, form):
    assert read(MERCHANT_FORMS[form](PRODUCTS)) == {
        "kayak-red": {
            "title": "Kayak, red & white",
            "url": "https://boats.example/kayak",
            "image": "https://boats.example/kayak.jpg",
            "price": 1299.5,
            "regular_price": 1499,
            "available": True,
            "group": "kayak",
            "category": "Boats > Kayaks",
            "description": "Stable on lakes",
            "brand": "Fjäll",
            "color": ["red", "white"],
        },
        "oar": {"title": "Oar", "price": 20, "available": False},
        "007": {"title": "Vest", "price": 35, "available": True, "custom_label_0": "new"},
    }


@pytest.mark.parametrize("write", [merchant_table, merchant_xml])
def test_a_sale_and_an_offer_last_only_between_their_dates(read, write):
    dates = {"over": (2020, 2021), "on": (2020, 2999), "coming": (2998, 2999)}
    common = {"link": "/", "price": "9 USD", "sale_price": "5 USD"}
    products = [
        common
        | {"id": name, "sale_price_effective_date": f"{start}-02-24T13:00-0800/{end}-02-25T15:30-0800"}
        | {"expiration_date": f"{end}-03-01"}
        for name, (start, end) in dates.items()
    ]
    rows = read(write(products))
    assert column(rows, "price") == {"over": 9, "on": 5, "coming": 9}
    assert column(rows, "available") == {"over": False, "on": True, "coming": True}


@pytest.mark.parametrize(
    ("cell", "category"),
    [
        ("Food, Beverages & Tobacco > Tea", "Food, Beverages & Tobacco > Tea"),
        ("Home > Pots, Pans > Woks", "Home > Pots, Pans > Woks"),
        ("Home > Tea,Sale > Tea", ["Home > Tea", "Sale > Tea"]),
        ("Home > Tea, Home > Gifts", ["Home > Tea", "Home > Gifts"]),
    ],
)
def test_a_comma_may_or_may_not_separate_categories(read, cell, category):
    assert read(f"id\tproduct_type\na\t{cell}\n")["a"]["category"] == category


def test_an_attribute_may_have_several_values(read):
    table = read('id\tlink\tstore\tcooking_time\na\t/a\t["north", "south"]\t5\n')
    twice = "<link>/a</link><link>/b</link><g:store>north</g:store><g:store>south</g:store>"
    feed = read(merchant_xml([{"id": "a", "cooking_time": "5"}]).replace("</item>", f"{twice}</item>"))
    expected = {"url": "/a", "available": True, "store": ["north", "south"], "cooking_time": "5"}
    assert table == feed == {"a": expected}


def test_tabs_need_no_quotes(read):
    rows = read('id\ttitle\tlink\na\t"Best" 24" screen\t/a\nb\t"Quoted, ""twice"""\t/b\n')
    assert column(rows, "title") == {"a": '"Best" 24" screen', "b": 'Quoted, "twice"'}


NEWER_SHOPIFY_HEADER = (
    "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,Option1 name,"
    "Option1 value,Option2 name,Option2 value,SKU,Inventory tracker,Inventory quantity,"
    "Continue selling when out of stock,Price,Compare-at price,Product image URL,Variant image URL,"
    "Cost per item,Status\n"
)


@pytest.mark.parametrize("text", [SHOPIFY, NEWER_SHOPIFY_HEADER + SHOPIFY.partition("\n")[2]])
def test_shopify(read, text):
    rows = read(text)
    assert column(rows, "available") == {
        "cap:S:Grey": True,
        "cap:M:Grey": False,
        "0042": True,
        "mitt": True,
        "SOCK-S": False,
        "SOCK-M": False,
        "BELT": False,
    }
    cap = {"title": "Cap", "url": "/products/cap", "group": "cap", "brand": "Nord", "type": "Hat"}
    cap |= {"category": "Apparel > Hats", "tags": ["winter", "wool"], "description": "Wool, warm"}
    cap |= {"colour": "Grey", "available": True, "image": "c.jpg"}
    assert rows["cap:S:Grey"] == cap | {"size": "S", "price": 19.5, "regular_price": 25}
    assert rows["0042"] == cap | {"size": "L", "price": 21}
    assert rows["cap:M:Grey"]["image"] == "m.jpg"
    assert (rows["mitt"]["category"], rows["mitt"].get("group"), rows["BELT"]["group"]) == (
        "Gloves",
        None,
        "belt",
    )


def test_woocommerce(read):
    rows = read(WOOCOMMERCE)
    assert column(rows, "available") == {
        "11": True,
        "POT-L": False,
        "PAN-1": False,
        "LID": True,
        "CUP": False,
        "JUG": False,
    }
    pot = {"url": "/?post_type=product&p=10", "group": "10", "tags": ["iron"]}
    pot |= {"category": ["Kitchen > Pots & pans", "Gifts, small"], "description": "Cast iron. Heavy. Lasts."}
    small = {"title": "Pot - Small", "price": 10, "available": True, "image": "p.jpg", "size": "Small"}
    assert rows["11"] == pot | small
    assert [rows["POT-L"][name] for name in ("price", "image", "group")] == [15, "l.jpg", "10"]
    assert (rows["PAN-1"]["group"], rows["LID"]["price"]) == ("PAN", 4.5)


def test_rss(read):
    assert read(RSS) == {
        "n1": {
            "title": "Ferry’s back <soon>",
            "url": "https://post.example/ferry",
            "image": "https://post.example/ferry.jpg",
            "available": True,
            "published_at": "2024-03-05T13:30:00Z",
            "author": "Ada Berg",
            "category": ["Local", "Travel"],
            "description": "It sails again.",
        },
        "https://post.example/two": {
            "title": "No guid",
            "url": "https://post.example/two",
            "available": True,
        },
        "https://post.example/three": {
            "title": "No link",
            "url": "https://post.example/three",
            "available": True,
        },
    }


def test_atom(read):
    first, second = read(ATOM).values()
    assert first == {
        "title": "Less is more",
        "url": "https://blog.example/posts/less",
        "image": "https://blog.example/1.png",
        "available": True,
        "published_at": "2024-03-05T09:00:00Z",
        "author": "Ola",
        "category": "Design",
        "description": "One two",
    }
    assert (second["title"], second["description"]) == ("On <b>", "Use <b> less")
    assert second["published_at"] == "2024-03-07T00:00:00Z"


@pytest.mark.parametrize("name", ["available", "availability", "In stock"])
def test_stock_and_prices_as_shops_write_them(read, name):
    rows = read(
        f"item_id,{name},price\na,in stock,149.00 USD\nb,out_of_stock,EUR 9.50\nc,backorder,$3\nd,Sold out,\n"
    )
    assert column(rows, "available") == {"a": True, "b": False, "c": True, "d": False}
    assert column(rows, "price") == {"a": 149, "b": 9.5, "c": 3, "d": None}


def test_the_usual_names_need_no_mapping(read):
    expected = {"7": {"title": "Tea", "price": 2, "regular_price": 3, "available": False, "origin": "Assam"}}
    row = {"SKU": 7, "Name": "Tea", "Price": 3, "Sale price": 2, "Availability": "no", "Origin": "Assam"}
    assert read(json.dumps(row)) == expected
    assert read(";".join(row) + "\n" + ";".join(map(str, row.values()))) == expected


def test_a_mapping_names_any_other_columns(read):
    mapping = {"item_id": "Nr", "title": ("Kurz", "Lang"), "price": "Preis", "available": "Lager", "cost": ()}
    rows = read("Nr;Kurz;Lang;Preis;Lager;Cost\n1;;Tee;1.250;4;1\n2;Ei;Das Ei;0,50;0;1\n", **mapping)
    assert rows == {
        "1": {"title": "Tee", "price": 1250, "available": True},
        "2": {"title": "Ei", "price": 0.5, "available": False},
    }
    nested = read(
        '[{"ref": {"code": "a"}, "offer": {"net": 2, "tax": 1}}]', item_id="ref.code", price="offer.net"
    )
    assert nested == {"a": {"price": 2, "available": True, "offer.tax": 1}}


def test_a_mapping_overrides_a_known_format(read):
    rows = read(WOOCOMMERCE, item_id="ID", margin="Meta: _margin")
    assert (rows["12"]["margin"], rows["21"]["group"], rows["21"]["available"]) == ("0.4", "20", False)
    assert read(merchant_xml(PRODUCTS), price="g:price")["kayak-red"]["price"] == 1499
    assert "https://post.example/ferry" in read(
        RSS.replace("<title>No link", "<link>x</link><title>"), item_id="link"
    )


@pytest.mark.parametrize("text", [SHOPIFY, RSS, '{"item_id": "a"}'])
def test_a_mapping_that_never_matches_is_an_error(read, text):
    with pytest.raises(NextclickError, match="has no column 'Prise', only"):
        read(text, price="Prise")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHOPIFY.replace("21.00", "ask"), ":5: Variant Price must be a number"),
        (SHOPIFY.replace("draft", "gone"), ":8: Status must be one of"),
        (SHOPIFY + "cap,,,,,,,,,XL\n", ":11: Handle comes again"),
        (WOOCOMMERCE.replace("backorder", "soon"), r":7: In stock\? must be true or false"),
        (merchant_xml(PRODUCTS).replace("20 EUR", "free"), ":3: g:price must be a number"),
        (merchant_xml([*PRODUCTS, {"title": "Nameless"}]), ":5: g:id is missing"),
        (RSS.replace("05 Mar", "35 Mar"), ":5: pubDate is not a date"),
        (RSS[:-200], "cut short or is not XML, at line 1[01], column"),
        (merchant_table(PRODUCTS)[:-30], "cut short: line 4 ends after"),
        ("<!DOCTYPE html>\n<html><body>Sign in<br></body></html>", "is a web page"),
        ("<products><product/></products>", "not RSS or Atom"),
        ("<atom:feed><atom:entry/></atom:feed>", "XML of <atom:feed>"),
        ('<feed xmlns="urn:a}"><entry><id>a</id></entry></feed>', "not a valid URI"),
        ("<rss><channel/></rss>", "has no rows"),
        ('Ref,Text\na,"Roomy, dry, light, and green"\n', r"no item_id column, only \['Ref', 'Text'\]"),
    ],
)
def test_a_wrong_feed_is_named_by_line_and_column(read, text, message):
    with pytest.raises(NextclickError, match=message):
        read(text)


def test_entities_are_never_expanded(read, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    (dtd := tmp_path / "own.dtd").write_text('<!ENTITY e "hidden">')
    items = "<rss><channel><item><guid>a</guid><title>Caf&eacute; &e;</title></item></channel></rss>"
    for entity in (f'SYSTEM "{secret.as_uri()}"', '"hidden"'):
        with pytest.raises(NextclickError, match="declares XML entities"):
            read(f'<!DOCTYPE rss [<!ENTITY eacute "e"><!ENTITY e {entity}>]>{items}')
    assert read(f'<!DOCTYPE rss SYSTEM "{dtd.as_uri()}">{items}')["a"]["title"] == "Café &e;"


@seeded
@given(
    st.sampled_from([SHOPIFY, WOOCOMMERCE, RSS, ATOM, merchant_xml(PRODUCTS), merchant_table(PRODUCTS)]),
    st.integers(0, 1500),
    st.integers(0, 30),
    st.text(',"\t\n<>&/:-0 é', max_size=3),
)
def test_a_damaged_feed_is_read_or_refused_in_one_line(tmp_path_factory, text, at, length, instead):
    at %= len(text)
    (path := tmp_path_factory.getbasetemp() / "damaged").write_text(text[:at] + instead + text[at + length :])
    try:
        assert all(row.item_id for row in read_catalog(path))
    except NextclickError as error:
        assert "\n" not in str(error)
