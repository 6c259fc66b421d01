"""The page script in Chromium, on pages of another origin than the server's."""

import json
from contextlib import closing

import pytest

from tests.api.browser import browser, page  # noqa: F401
from tests.api.harness import Shelf, eventually, ids
from tests.api.shop import SNIPPET, Website, record_calls

CARDS = ".nextclick-item"


class Shop(Website):
    """Its pages have a strict policy. It notes the events that its tab sends, and the tab's warnings."""

    def __init__(self, server, tab):
        super().__init__(f"default-src 'self' {server.url}; script-src 'nonce-ours' {server.url}")
        self.server, self.tab, self.shelf = server, tab, Shelf(server)
        self.calls, self.warnings = record_calls(tab), []
        tab.on("console", lambda message: message.type == "warning" and self.warnings.append(message.text))

    @property
    def sent(self):
        return [event for call in self.calls for event in call]

    def widget(self, attributes="", inside=""):
        return f'<div data-nextclick="{self.shelf.name}" {attributes}>{inside}</div>'

    def write(self, path, script="", widget="", inside="", above="", code=""):
        self.pages[path] = (
            '<!doctype html><html lang="en">'
            f'<script nonce="ours" data-server="{self.server.url}" {script}>{SNIPPET}</script>'
            f'<script nonce="ours">{code}</script>{above}{self.widget(widget, inside)}'
        )

    def open(self, path="/", **parts):
        self.write(path, **parts)
        self.tab.goto(self.url + path)
        self.settle()

    def until(self, condition):
        return eventually(lambda: self.tab.wait_for_timeout(10) or condition())

    def settle(self):
        """Waits until a list has been drawn."""
        self.until(lambda: self.tab.evaluate("window.lists > 0"))

    def run(self, call):
        """Makes a call that redraws, and waits for that."""
        result = self.tab.evaluate(f"window.lists = 0, nextclick.{call}")
        self.settle()
        return result

    def event(self, kind):
        return self.until(lambda: next((event for event in self.sent if event["type"] == kind), None))

    def kinds(self):
        return [event["type"] for event in self.sent if event["type"] not in ("request", "impression")]

    def shown(self):
        return self.tab.locator(CARDS).evaluate_all("cards => cards.map(card => card.dataset.item)")

    def stored(self):
        return self.tab.evaluate("({...localStorage})")

    def latest(self):
        return self.server.latest(self.tab.evaluate("nextclick.visitorId()"))

    def is_known(self, visitor):
        return not self.server.latest(visitor).get("fallback")


@pytest.fixture
def shop(embedded, page):  # noqa: F811
    page.add_init_script("window.lists = 0; addEventListener('nextclick:list', () => window.lists++)")
    with closing(Shop(embedded, page)) as shop:
        yield shop


def test_the_manual_shows_the_snippet_that_is_served(embedded):
    assert embedded.anyone.get("/nextclick-snippet.js").text == SNIPPET


def test_a_widget_is_drawn_seen_and_clicked(shop):
    shop.open(
        script=f'data-item="{shop.shelf.items[0]}"', widget='data-top="3" data-reasons data-currency="EUR"'
    )
    served, visitor = shop.latest(), shop.sent[0]["visitor_id"]
    chosen = served["items"][1]
    assert shop.shown() == ids(served) and len(ids(served)) == 3 and shop.shelf.items[0] not in ids(served)
    assert shop.tab.locator(CARDS).nth(1).inner_text().split("\n") == [
        chosen["title"],
        f"€{chosen['price']:.0f}",
        chosen["reason"],
    ]
    assert shop.event("impression")["recommendation_id"] == served["recommendation_id"]

    shop.calls.clear()
    shop.write(chosen["url"], script=f'data-item="{chosen["item_id"]}"')
    with shop.tab.expect_navigation():
        shop.tab.locator(CARDS).nth(1).click()
    shop.settle()

    [view] = [event for event in shop.sent if event["type"] == "view"]
    assert (view["item_id"], view["recommendation_id"]) == (chosen["item_id"], served["recommendation_id"])
    assert {event["visitor_id"] for event in shop.sent} == {visitor} and chosen["item_id"] not in shop.shown()


def test_a_widget_out_of_sight_is_not_reported(shop):
    shop.open(above="<br>" * 200)
    shop.tab.wait_for_timeout(800)
    assert [event["type"] for event in shop.sent] == ["enter"]
    shop.tab.locator(CARDS).first.scroll_into_view_if_needed()
    assert shop.event("impression")["recommendation_id"] == shop.latest()["recommendation_id"]


def test_markup_stays_text_and_links_stay_links(shop):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    unsafe = {"title": markup, "url": " JavaScript:alert(1)", "image": "data:text/html,x"}
    shop.server.call("PATCH", "/v1/catalog", [{"item_id": item, **unsafe} for item in shop.shelf.items])
    shop.open(widget="data-reasons")
    assert shop.tab.locator(".nextclick-title").all_inner_texts() == [markup] * 4
    assert shop.tab.locator("img, b, a[href]").count() == 0


def test_an_item_with_neither_title_nor_link_is_not_drawn(shop):
    bare, listed = f"{shop.shelf.name} bare", shop.shelf.items[0]
    shop.server.call("PUT", "/v1/catalog", [{"item_id": bare}])
    both = {"attribute": "item_id", "any_of": [bare, listed]}
    shop.server.call("PUT", f"/v1/scenarios/{shop.shelf.name}", {"filters": [both]})
    shop.open()
    assert bare in ids(shop.latest()) and shop.shown() == [listed]


def test_nothing_is_kept_until_the_visitor_consents(shop):
    shop.open(script=f'data-consent="ask" data-item="{shop.shelf.items[0]}"')
    shop.tab.wait_for_timeout(700)
    assert len(shop.shown()) == 4 and shop.shelf.items[0] not in shop.shown()
    assert all(event.keys() == {"consent", "type", "item_id", "scenario", "page_id"} for event in shop.sent)
    assert shop.tab.evaluate("localStorage.length + document.cookie.length") == 0

    shop.run("consent(true)")
    visitor = shop.latest()["visitor_id"]
    shop.open(script='data-consent="ask"')
    assert shop.sent[-1]["visitor_id"] == visitor

    shop.run("consent(false)")
    shop.open()
    shop.until(lambda: shop.stored() == {"nextclick.consent": "false"})
    assert shop.sent[-1]["consent"] is False and not shop.is_known(visitor)


def test_a_refusal_by_the_sites_server_erases_the_visitor(shop):
    shop.open(script=f'data-item="{shop.shelf.items[0]}"')
    visitor = shop.sent[0]["visitor_id"]
    assert shop.is_known(visitor)
    shop.open(script='data-consent="false"')
    shop.until(lambda: not shop.stored())
    assert not shop.is_known(visitor)


@pytest.mark.parametrize("unreachable", ["**/nextclick.js", "**/v1/**"])
def test_a_refusal_during_an_outage_is_carried_out_after_it(shop, unreachable):
    shop.open()
    visitor = shop.sent[0]["visitor_id"]
    shop.tab.route(unreachable, lambda route: route.abort())
    shop.write("/", code="nextclick.consent(false)")
    shop.tab.goto(shop.url)
    shop.tab.wait_for_timeout(200)
    assert shop.is_known(visitor)

    shop.tab.unroute(unreachable)
    shop.calls.clear()
    shop.open()
    shop.until(lambda: shop.stored() == {"nextclick.consent": "false"})
    assert not shop.is_known(visitor) and not any("visitor_id" in event for event in shop.sent)


@pytest.mark.parametrize(("strategy", "kept"), [("holdout", None), ("external", ["old"])])
def test_an_experiments_controls_are_shown_and_reported(shop, strategy, kept):
    shop.shelf.rule("experiment", variants=[{"name": name, "strategy": strategy} for name in "ab"])
    shop.open(inside='<button data-item="old">What we showed</button> before')
    assert shop.shown() == [] and shop.tab.inner_text("div") == ("What we showed before" if kept else "")
    assert shop.event("impression").get("item_ids") == kept
    if kept:
        served = shop.latest()
        shop.tab.click("button")
        assert shop.event("view")["recommendation_id"] == served["recommendation_id"]


def test_a_tracked_event_redraws(shop):
    shop.open()
    first = shop.shown()[0]
    shop.run(f"track({{type: 'dismiss', item_id: '{first}'}})")
    assert first not in shop.shown() and len(shop.shown()) == 4


def test_the_tag_alone_works_too(shop):
    item = shop.shelf.items[0]
    tag = f'<script src="{shop.server.url}/nextclick.js" defer data-item="{item}"></script>'
    shop.pages["/"] = f'<!doctype html>{tag}{tag}<p id="nextclick"></p>{shop.widget()}'
    shop.tab.goto(shop.url)
    shop.settle()
    assert shop.kinds() == ["view"] and shop.shown() == ids(shop.latest())
    assert ids(shop.run("track({type: 'search', query: 'item'})")) == shop.shown()


@pytest.mark.parametrize("consent", ["true", "false"])
def test_widgets_share_one_call_and_show_more_without_repeats(shop, consent):
    own, *others = shop.shelf.items
    shop.open(
        script=f'data-item="{own}" data-consent="{consent}"',
        above=shop.widget('data-top="2"') * 2,
        widget='data-top="3" data-more',
    )
    assert [event["type"] for event in shop.calls[0]] == ["view", "request", "request"]
    assert len(set(shop.shown())) == 7
    for count in 10, 11:
        before = shop.shown()
        shop.tab.get_by_role("button", name="Show more").click()
        shop.until(lambda count=count: len(shop.shown()) == count)
        assert shop.shown()[: len(before)] == before
    assert sorted(shop.shown()) == sorted(others) and not shop.tab.get_by_role("button").count()


def test_a_click_on_an_added_card_names_the_list_that_added_it(shop):
    shop.open(widget="data-more", code="addEventListener('click', (event) => event.preventDefault())")
    shop.run("more(document.querySelector('div'))")
    added = shop.latest()
    shop.tab.locator(CARDS).last.dblclick()
    assert shop.event("view")["recommendation_id"] == added["recommendation_id"]
    shop.run("refresh()")
    assert shop.kinds() == ["enter", "view"]


@pytest.mark.parametrize("consent", ["true", "false"])
def test_the_pages_own_item_is_never_recommended(shop, consent):
    own, dismissed, added, *_ = shop.shelf.items
    shop.open(script=f'data-item="{own}" data-consent="{consent}"', widget='data-top="12"')
    for kind, item in ("dismiss", dismissed), ("add_to_cart", added):
        served = shop.run(f"track({{type: '{kind}', item_id: '{item}'}})")
        assert len(shop.shown()) >= 9 and not {own, dismissed} & {*shop.shown()}
        assert served is None or own not in ids(served)


def test_every_widget_gets_the_pages_facets_and_its_own(shop):
    by_page = {"attribute": "category", "facet": "category"}
    shop.server.call("PUT", f"/v1/scenarios/{shop.shelf.name}", {"filters": [shop.shelf.filter, by_page]})
    maps = shop.widget("""data-facets='{"category": "maps"}'""")
    shop.open(script="""data-facets='{"category": "tents"}'""", above=maps)
    for _ in "on loading", "after another event":
        assert {*shop.shown()[:4]} == {*shop.shelf.items[2::3]}
        assert {*shop.shown()[4:]} == {*shop.shelf.items[::3]}
        shop.run(f"track({{type: 'price_check', item_id: '{shop.shelf.items[1]}'}})")


@pytest.mark.parametrize("mistake", ['data-strategy="poplar"', 'data-top="5000"', "data-facets={oops"])
def test_a_wrong_attribute_costs_neither_the_view_nor_the_list(shop, mistake):
    shop.open(script=f'data-item="{shop.shelf.items[0]}"', widget=mistake)
    visitor = shop.sent[0]["visitor_id"]
    assert len(shop.shown()) == 4
    assert ids(shop.server.ask(visitor, type="request", scenario="recently_viewed")) == shop.shelf.items[:1]
    assert any(word in shop.warnings[0] for word in ("poplar", "top", "data-facets"))


@pytest.mark.parametrize("by", ["tag", "call"])
def test_a_purchase_page_counts_once_when_reloaded_or_returned_to(shop, by):
    item = shop.shelf.items[0]
    parts = {
        "tag": {"script": f"""data-type="purchase" data-items='["{item}"]' data-value="10" """},
        "call": {"code": f"nextclick.track({{type: 'purchase', item_id: '{item}', value: 10}})"},
    }[by]
    shop.open("/thanks", **parts)
    shop.tab.reload()
    shop.settle()
    shop.open("/other")
    shop.tab.go_back()
    shop.settle()
    assert shop.kinds().count("purchase") == 1
    shop.open("/other")
    shop.open("/thanks", **parts)  # the same is bought again
    assert shop.kinds().count("purchase") == 2


def test_orders_refunds_removals_and_sign_outs_are_taken(shop):
    bought, carted, *_ = shop.shelf.items
    lines = [{"item_id": bought, "quantity": 2, "price": 10}]
    shop.open(script=f"""data-type="purchase" data-order="1042" data-lines='{json.dumps(lines)}'""")
    assert (shop.sent[0]["order_id"], shop.sent[0]["lines"]) == ("1042", lines) and bought not in shop.shown()
    for event in (
        {"type": "refund", "order_id": "1042", "lines": lines},
        {"type": "remove_from_cart", "item_id": carted},
        {"type": "sign_out"},
    ):
        shop.run(f"track({json.dumps(event)})")
    assert shop.kinds() == ["purchase", "refund", "remove_from_cart", "sign_out"]
    assert not shop.warnings and "nextclick.unsent" not in shop.stored()


def test_an_order_and_a_sign_out_outlast_an_outage(shop):
    shop.open()
    shop.tab.route("**/v1/**", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    order = {"type": "purchase", "order_id": "7", "item_id": shop.shelf.items[0]}
    for event in order, {"type": "search", "query": "lost"}, {"type": "sign_out"}:
        assert shop.tab.evaluate("event => nextclick.track(event)", event) is None
    shop.tab.unroute("**/v1/**")
    shop.calls.clear()
    shop.open()
    shop.open()
    assert shop.kinds() == ["purchase", "sign_out", "enter", "enter"]


def test_no_argument_or_stored_value_makes_a_call_throw(shop):
    spoil = (
        "for (const key of ['clicked', 'action', 'unsent', 'erase']) localStorage[`nextclick.${key}`] = '{';"
    )
    shop.open(code=spoil, script=f'data-item="{shop.shelf.items[0]}"')
    calls = """() => {
        const circle = {};
        circle.self = circle;
        const wrong = [undefined, null, 7, "view", circle, {value: 1n}, {type: "nonsense"}, {lines: [null]}];
        return Promise.all([...wrong.map(nextclick.track), nextclick.more(), nextclick.mount()()]);
    }"""
    assert shop.tab.evaluate(calls) == [None] * 10
    shop.run("refresh()")
    assert len(shop.shown()) == 4


def test_the_reference_needs_nothing_from_elsewhere(embedded, page):  # noqa: F811
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(embedded.url)
    assert page.get_by_role("heading", name="/v1/campaigns/{id}").count() == 3
    assert "<code>" not in page.inner_text("main")
    assert fetched[-1] == f"{embedded.url}/docs"


def test_the_reference_can_be_read_on_a_phone(embedded, page):  # noqa: F811
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{embedded.url}/docs")
    edges = page.locator("td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(edges) > 100 and max(edges) <= 375
