"""The rule editor and the item pages, over HTTP and in a browser."""

import re
from contextlib import closing
from html import unescape

import pytest

from tests.api.browser import browser, page  # noqa: F401
from tests.api.harness import Server, eventually, ids, new_id
from tests.console.harness import Merchandiser, words

BRANDS = ("North", "Peak", "Café Müller")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("editor")) as server, closing(Merchandiser(server)) as console:
        for _ in range(3):
            server.ask(new_id(), item_id="/blog/crème-brûlée")
        server.without_catalog = [
            console.read(path) for path in ("/items?q=creme", "/item?id=/blog/crème-brûlée")
        ]
        rows = [
            {"item_id": f"i{n}", "title": f"{BRANDS[n % 3]} {n}", "price": 10 + n, "brand": BRANDS[n % 3]}
            | {"available": n != 99}
            for n in range(100)
        ]
        server.call("PUT", "/v1/catalog", rows)
        yield server


@pytest.fixture
def console(server):
    with closing(Merchandiser(server)) as console:
        yield console
    for rule_id in stored(server):
        server.call("DELETE", f"/v1/rules/{rule_id}")


def stored(server):
    return server.call("GET", "/v1/rules")


def hidden(response):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: unescape(value) for name, value in found}


def opened(console, **query):
    return hidden(console.get("/console/edit", params=query))


def condition(attribute, test, value=""):
    return {"items": "matching", "filter_attribute": attribute, "filter_test": test, "filter_value": value}


PIN = {"kind": "pin", "name": "Top", "items": "one", "item_id": "i7", "position": "1"}


def test_saving_a_new_rule_twice_makes_one(server, console):
    form = opened(console, kind="pin") | PIN
    assert [console.send_form("/save", **form).status_code for _ in range(2)] == [303, 303]
    assert "saved before" in words(console.send_form("/save", **form | {"name": "Other"}))
    assert [rule["name"] for rule in stored(server).values()] == ["Top"]
    assert server.call("GET", "/v1/rule-history")[-1]["by"] == "admin token"


@pytest.mark.parametrize(("action", "notice"), [("/end", "was ended"), ("/delete", "was deleted")])
def test_a_form_from_before_the_end_revives_nothing_unasked(server, console, action, notice):
    console.send_form("/save", **PIN)
    [rule_id] = stored(server)
    form = opened(console, id=rule_id) | PIN | {"name": "Typed meanwhile"}
    assert [console.send_form(action, **form).status_code for _ in range(2)] == [303, 303]
    before, refused = stored(server), console.send_form("/save", **form)
    assert refused.status_code == 409 and notice in words(refused) and "Typed meanwhile" in refused.text
    assert stored(server) == before
    assert console.send_form("/save", **form | hidden(refused)).status_code == 303
    assert ids(server.ask(new_id(), type="request"))[0] == "i7"


CAMPAIGN = {"kind": "campaign", "items": "one", "item_id": "i1", "facet_test": "any_of"}


@pytest.mark.parametrize(
    ("fields", "doubt"),
    [
        ({"kind": "block", **condition("Brand", "any_of", "Peak, Nroth")}, "Did you mean “North”?"),
        ({"kind": "require", **condition("brand", "min", "3")}, "No item has a number or a date"),
        ({"kind": "require", **condition("price", "min", "500")}, "No item's price is in that range"),
        ({"kind": "boost", "items": "matching", "by": "brand", "factor": "2"}, "“brand” is no number"),
        ({"kind": "scenario", "key": "news", "strategy": "latest"}, "No item has a published_at"),
        (CAMPAIGN | {"facet_attribute": "brnad", "facet_value": "Peak"}, "Did you mean “brand”?"),
        (CAMPAIGN | {"facet_attribute": "brand", "facet_value": "Peek"}, "Did you mean “Peak”?"),
        (PIN | {"position": "9"}, "The longest list has 8 items"),
        (PIN | {"position": "6", "scenarios": ["home", "cart"]}, "The list of cart has 4 items"),
        (PIN | {"position": "2", "item_id": "i99"}, "unavailable"),
        (PIN | {"item_id": "i8", "scenarios": "home"}, "The pin “Top” holds position 1 too"),
    ],
)
def test_a_rule_that_cannot_work_is_questioned_before_it_is_saved(server, console, fields, doubt):
    assert console.send_form("/save", **PIN).status_code == 303
    assert doubt in words(console.send_form("/preview", **fields))
    asked = console.send_form("/save", **fields)
    assert doubt in words(asked) and len(stored(server)) == 1
    assert console.send_form("/save", **fields | hidden(asked)).status_code == 303
    assert len(stored(server)) == 2


def test_a_second_experiment_is_refused_here_and_over_http(server, console):
    fields = {"kind": "experiment", "name": "First", "variant_name": ["a", "b"], "variant_weight": [1, 1]}
    fields["variant_strategy"] = ["holdout", "learned"]
    assert console.send_form("/save", **fields).status_code == 303
    assert "“First” runs in the scenario cart" in words(
        console.send_form("/save", **fields, scenarios="cart")
    )
    [rule] = stored(server).values()
    headers = {"Authorization": f"Bearer {server.token}"}
    refused = console.put("/v1/rules/second", json=rule, headers=headers)
    assert refused.status_code == 400 and "at the same time" in refused.text


@pytest.mark.parametrize(
    ("fields", "asked"),
    [
        ({"kind": "scenario", "key": "long", "top": "20"}, {"type": "request", "scenario": "long"}),
        (PIN | condition("brand", "any_of", "Peak"), {"type": "request"}),
        (PIN | {"position": "7"}, {"type": "request", "scenario": "home"}),
        (
            {"kind": "scenario", "key": "up", "try_item": "i96", **condition("price", "higher")},
            {"type": "request", "item_id": "i96", "scenario": "up"},
        ),
        (
            {
                "kind": "scenario",
                "key": "by",
                "try_facets": "make: Peak",
                **condition("brand", "facet", "make"),
            },
            {"type": "request", "facets": {"make": "Peak"}, "scenario": "by"},
        ),
    ],
)
def test_the_preview_shows_what_a_new_visitor_then_gets(server, console, fields, asked):
    first_column = console.send_form("/preview", **fields).text.split("</ol>")[0]
    assert console.send_form("/save", **fields).status_code == 303
    # One list in twenty gives a place to a new item.
    lists = [ids(server.ask(new_id(), **asked)) for _ in range(9)]
    assert re.findall(r"item\?id=(\w+)", first_column) == max(lists, key=lists.count) != []


def test_items_are_found_without_a_catalog_or_accents_and_unknown_ones_are_not(server, console):
    assert all("/blog/crème-brûlée" in text for text in server.without_catalog)
    assert "Café Müller 2" in console.read("/items?q=cafe+MULLER")
    assert console.get("/console/item", params={"id": "nothing"}).status_code == 404


def test_long_lists_can_be_paged_to_their_end(server, console):
    def walk(path, pattern):
        found, query = set(), ""
        while query is not None:
            text = console.get(f"/console{path}{query}").text
            found |= set(re.findall(pattern, text))
            query = (link := re.search(r'rel="next" href="([^"]+)"', text)) and unescape(link[1])
        return found

    for n in range(55):
        server.call("PUT", f"/v1/rules/r{n}", {"kind": "bury", "item_id": f"i{n}"})
    assert len(walk("/rules", r"edit\?id=(\w+)")) == 55
    assert len(walk("/items", r"item\?id=(i\d+)")) == 100


def test_typed_work_outlasts_leaving_the_page(server, console, page):  # noqa: F811
    page.goto(f"{server.url}/console/login#token={server.token}")
    page.wait_for_url("**/console")
    page.goto(f"{server.url}/console/edit?kind=scenario")
    page.fill("[name=key]", "upsell")
    page.click("[data-add]")
    for line, (attribute, test) in zip(
        page.locator(".line").all(), [("brand", "same"), ("price", "higher")], strict=True
    ):
        line.locator("[name=filter_attribute]").fill(attribute)
        line.locator("select").select_option(test)
    page.wait_for_selector("#preview :text('price is higher than that of the item in view')")
    page.click("nav a:has-text('Items')")
    page.go_back()
    page.wait_for_selector("#restored:visible")
    page.dblclick("button.primary")
    eventually(lambda: stored(server))
    assert [each["relative"] for each in stored(server)["upsell"]["filters"]] == ["same", "higher"]
