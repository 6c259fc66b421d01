"""The page script in Chromium, on pages of another origin than the server's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.api.browser import browser, page  # noqa: F401
from tests.api.harness import Shelf, eventually, ids

CARDS = ".nextclick-item"


class Shop:
    """Serves `pages` under a strict policy, and notes the events that its tab sends."""

    def __init__(self, server, tab):
        self.server, self.tab, self.shelf = server, tab, Shelf(server)
        self.pages, self.sent = {}, []
        pages = self.pages

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if self.path in pages else 404)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.send_header("Content-Security-Policy", f"default-src 'self' {server.url}")
                self.end_headers()
                self.wfile.write(pages.get(self.path, "").encode())

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        tab.on(
            "request",
            lambda request: request.method == "POST" and self.sent.append(json.loads(request.post_data)),
        )

    def write(self, path, script="", widget="", inside="", above=""):
        self.pages[path] = (
            '<!doctype html><html lang="en">'
            f'<script src="{self.server.url}/nextclick.js" defer {script}></script>'
            f'{above}<div data-nextclick="{self.shelf.name}" {widget}>{inside}</div>'
        )

    def open(self, path="/", **parts):
        self.write(path, **parts)
        self.tab.goto(f"http://127.0.0.1:{self.http.server_port}{path}")
        self.settle()

    def settle(self):
        """Waits for what the script has under way."""
        self.tab.evaluate("nextclick.refresh().then(() => null)")

    def event(self, kind):
        def found():
            self.tab.wait_for_timeout(10)
            return next((event for event in self.sent if event["type"] == kind), None)

        return eventually(found)

    def kinds(self):
        return [event["type"] for event in self.sent if event["type"] != "request"]

    def shown(self):
        return self.tab.locator(CARDS).evaluate_all("cards => cards.map(card => card.dataset.item)")

    def latest(self):
        return self.server.latest(self.tab.evaluate("nextclick.visitorId()"))


@pytest.fixture
def shop(embedded, page):  # noqa: F811
    shop = Shop(embedded, page)
    yield shop
    shop.http.shutdown()
    shop.http.server_close()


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
    eventually(
        lambda: (
            shop.tab.wait_for_timeout(10)
            or shop.sent[-1].get("recommendation_id") == served["recommendation_id"]
        )
    )
    assert shop.sent[-1]["type"] == "impression"

    shop.sent.clear()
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
    assert shop.kinds() == ["enter"]
    shop.tab.locator(CARDS).first.scroll_into_view_if_needed()
    assert shop.event("impression")["recommendation_id"] == shop.latest()["recommendation_id"]


def test_markup_stays_text_and_links_stay_links(shop):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    unsafe = {"title": markup, "url": " JavaScript:alert(1)", "image": "data:text/html,x"}
    shop.server.call("PATCH", "/v1/catalog", [{"item_id": item, **unsafe} for item in shop.shelf.items])
    shop.open(widget="data-reasons")
    assert shop.tab.locator(".nextclick-title").all_inner_texts() == [markup] * 4
    assert shop.tab.locator("img, b, a[href]").count() == 0


def test_an_item_that_only_clicks_have_named_is_not_drawn(shop):
    made_up, listed = f"{shop.shelf.name} words of a stranger", shop.shelf.items[0]
    shop.server.ask("stranger", item_id=made_up)
    both = {"attribute": "item_id", "any_of": [made_up, listed]}
    shop.server.call("PUT", f"/v1/scenarios/{shop.shelf.name}", {"filters": [both]})
    shop.open()
    assert made_up in ids(shop.latest()) and shop.shown() == [listed]


def test_nothing_is_kept_until_the_visitor_consents(shop):
    shop.open(script=f'data-consent="ask" data-item="{shop.shelf.items[0]}"')
    shop.tab.wait_for_timeout(700)
    assert len(shop.shown()) == 4 and shop.shelf.items[0] not in shop.shown()
    assert all(event.keys() == {"consent", "type", "item_id", "scenario"} for event in shop.sent)
    assert shop.tab.evaluate("localStorage.length + document.cookie.length") == 0

    shop.tab.evaluate("nextclick.consent(true)")
    visitor = shop.latest()["visitor_id"]
    shop.open(script='data-consent="ask"')
    assert shop.sent[-1]["visitor_id"] == visitor

    shop.tab.evaluate("nextclick.consent(false)")
    shop.open()
    assert shop.tab.evaluate("({...localStorage})") == {"nextclick.consent": "false"}
    assert shop.sent[-1]["consent"] is False


@pytest.mark.parametrize(("strategy", "kept"), [("holdout", None), ("external", ["old"])])
def test_an_experiments_controls_are_shown_and_reported(shop, strategy, kept):
    shop.shelf.rule("experiment", variants=[{"name": name, "strategy": strategy} for name in "ab"])
    shop.open(inside='<button data-item="old">What we showed before</button>')
    assert shop.shown() == [] and shop.tab.locator("button").count() == len(kept or ())
    assert shop.event("impression").get("item_ids") == kept
    if kept:
        served = shop.latest()
        shop.tab.click("button")
        assert shop.event("view")["recommendation_id"] == served["recommendation_id"]


def test_a_tracked_event_redraws(shop):
    shop.open()
    first = shop.shown()[0]
    shop.tab.evaluate("item_id => nextclick.track({type: 'dismiss', item_id})", first)
    assert first not in shop.shown() and len(shop.shown()) == 4


def test_the_reference_needs_nothing_from_elsewhere(embedded, page):  # noqa: F811
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(embedded.url)
    assert page.get_by_role("heading", name="/v1/campaigns/{id}").count() == 3
    assert "<code>" not in page.inner_text("main")
    assert fetched[-1] == f"{embedded.url}/docs"
