"""`nextclick demo` in Chromium: the shop and the console together."""

import re
import signal
import socket
from contextlib import closing

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.api.browser import browser, page  # noqa: F401
from tests.api.harness import Server, eventually
from tests.console.harness import MARKUP, PAGES, Demo, Merchandiser

# ruff: noqa: F811

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its port is taken, and the variables name a Kafka that it must not use: nothing answers there."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        variables = {"NEXTCLICK_KAFKA": f"127.0.0.1:{port}"}
        with Demo(
            tmp_path_factory.mktemp("demo"), "--port", port, "--visitors", 200, variables=variables
        ) as demo:
            assert f"Port {port} is not free" in demo.log
            yield demo


def sign_in(page, demo):
    page.goto(demo.link)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert demo.token not in page.url


def listed(page, scenario):
    cards = page.locator(f"[data-nextclick={scenario}] [data-item]")
    expect(cards.nth(4)).to_be_attached()
    return [card.get_attribute("data-item") for card in cards.all()]


def run_a_campaign(page, demo):
    sign_in(page, demo)
    page.get_by_role("link", name="Campaigns").click()
    page.get_by_role("link", name="New campaign").click()
    page.get_by_label("Name").fill("Honeymoon offer")
    page.get_by_label("Items that match").check()
    page.get_by_label("Attribute").fill("destination")
    page.locator("[name=filter_value]").fill("Tyrol")
    page.get_by_label("Searched for any").fill("honeymoon")
    expect(page.locator("#preview")).to_contain_text("Featured: Honeymoon offer")
    page.get_by_role("button", name="Save").click()
    figures = page.get_by_role("listitem").filter(has_text="Honeymoon offer").locator("dd")
    expect(figures).to_have_text(["0", "0", "–", "0"])

    shop = page.context.new_page()
    shop.goto(demo.url)
    shop.get_by_role("searchbox").fill("honeymoon")
    shop.keyboard.press("Enter")
    shop.get_by_role("link").filter(has_text="Featured: Honeymoon offer").click()
    expect(shop.locator("article")).to_contain_text("in Tyrol")
    page.bring_to_front()
    expect(figures.nth(1)).to_have_text("1")  # with no reload
    return shop, figures


def test_a_campaign_is_created_shown_clicked_booked_and_counted(page, demo):
    shop, figures = run_a_campaign(page, demo)
    shop.get_by_role("button", name="Check the price").click()
    for step in ("Add to my trip", "Book", "Go to payment"):
        shop.get_by_role("link", name=step, exact=True).click()
    total = re.search(r"€([\d,]+)", shop.locator(".price").inner_text())[1]
    shop.get_by_role("button", name="Pay").click()
    expect(shop.get_by_role("heading", name="You are booked")).to_be_visible()
    expect(figures.nth(3)).to_have_text(total)

    shop.get_by_role("link", name="Your session").click()
    expect(shop.locator(".steps")).to_contain_text("Campaign: Honeymoon offer")
    expect(shop.locator(".steps")).to_contain_text("Purchased")


def test_a_click_in_the_shop_changes_the_lists(page, demo):
    page.goto(demo.url)
    before = listed(page, "home")
    page.get_by_role("link", name="Dolomites").filter(has_text="stays").click()
    page.get_by_label("Stars").select_option("3")
    page.wait_for_url(re.compile("stars=3"))
    page.locator(".results a").first.click()
    listed(page, "item")
    hotel = page.url.rpartition("/")[2]
    page.get_by_role("link", name="SampleStays").click()
    assert listed(page, "home") != before
    expect(page.locator(f"[data-nextclick=recently_viewed] [data-item={hotel}]")).to_be_visible()
    expect(page.locator(".nextclick-image").first).not_to_have_js_property("naturalWidth", 0)


def test_a_button_that_fails_to_send_says_so_and_can_be_pressed_again(page, demo):
    for path, button, success in ("h101", "Not for me", "Noted."), ("h104/checkout", "Pay", "You are booked"):
        page.goto(f"{demo.url}/shop/hotels/{path}")
        page.route("**/v1/events*", lambda route: route.abort())
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("alert")).to_contain_text("Please try again")
        expect(page.get_by_text(success)).to_be_hidden()
        page.unroute("**/v1/events*")
        page.get_by_role("button", name=button).click()
        expect(page.get_by_text(success)).to_be_visible()


def test_facets_wait_for_the_keyboard_and_are_true_after_back(page, demo):
    page.goto(f"{demo.url}/shop/search?destination=Crete")
    page.get_by_label("Price").focus()
    for key in "ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    page.wait_for_url(re.compile("price=150"))
    expect(page.locator(".nextclick-price").first).to_be_visible()
    assert all(int(price[1:]) <= 150 for price in page.locator(".nextclick-price").all_inner_texts())
    page.go_back()
    assert page.url.endswith("?destination=Crete")
    expect(page.get_by_label("Price")).to_have_value("")


def test_a_full_hotel_cannot_be_paid_and_an_unknown_one_leads_on(page, demo):
    row = {"item_id": "full", "title": "Hotel Full", "available": False}
    headers = {"Authorization": f"Bearer {demo.token}"}
    httpx.put(f"{demo.url}/v1/catalog", json=[row], headers=headers, trust_env=False).raise_for_status()
    page.goto(f"{demo.url}/shop/hotels/full/checkout")
    expect(page.get_by_text("Fully booked")).to_be_visible()
    assert not page.get_by_role("button", name="Pay").count()
    for path in "hotels/unknown", "hotels/h101/unknown", "unknown":
        assert page.goto(f"{demo.url}/shop/{path}").status == 404
        expect(page.get_by_role("heading", level=1)).to_have_text("We cannot find that page")
    assert listed(page, "home")


def test_markup_in_a_query_or_title_stays_text(page, demo):
    row = {"item_id": "marked", "title": f"Zanzibar {MARKUP}"}
    headers = {"Authorization": f"Bearer {demo.token}"}
    httpx.put(f"{demo.url}/v1/catalog", json=[row], headers=headers, trust_env=False).raise_for_status()
    sign_in(page, demo)
    page.goto(demo.url)
    page.get_by_role("searchbox").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"1 stay for “{MARKUP}”")
    listed(page, "search")
    page.locator(".results a").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(row["title"])
    listed(page, "item")
    page.get_by_role("link", name="Your session").click()
    expect(page.locator(".steps")).to_contain_text(f"“{MARKUP}”")
    expect(page.locator(".steps")).to_contain_text(row["title"])
    assert not page.locator("img[src=x]").count()


def test_every_page_fits_a_phone_and_keeps_to_its_security_policy(page, demo):
    complaints = []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, demo)
    shop = ["/", "/shop/search?q=crete", "/shop/hotels/h101"]
    for path in [*(f"/console{each}" for each in [*PAGES, "/edit?id=crete-early-booking"]), *shop]:
        page.goto(demo.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        if charts := page.locator("figure.chart").count():
            assert page.evaluate("Object.keys(Chart.instances).length") == charts
    assert not complaints


@pytest.mark.parametrize("width", [1000, 1280])
def test_the_headings_of_results_fit_their_columns(page, demo, width):
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, demo)
    page.goto(f"{demo.url}/console/results")
    spilling = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.innerText)"
    headings = page.locator(".results thead th")
    assert headings.count() and not headings.evaluate_all(spilling)


def test_an_empty_overview_fills_in_by_itself(page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(f"{server.url}/console")
        page.get_by_label("Admin token").fill(server.token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Waiting for the first click")).to_be_visible()
        for item_id in "aba":
            server.ask("ann", item_id=item_id)
        expect(page.locator(".stat").filter(has_text="Hit rate")).to_contain_text("100.0%")
        assert (
            page.evaluate("Object.values(Chart.instances).map((chart) => chart.canvas.isConnected)")
            == [True] * 4
        )
    expect(page.get_by_text("The server does not answer")).to_be_visible()


def assert_full(demo):
    with closing(Merchandiser(demo)) as console:
        assert int(re.search(r"Sessions (\d+) [\d,]+ events", console.read("?days=all"))[1]) >= 200
        assert re.search(r"Crete early booking .* Clicks [1-9]", console.read("/campaigns"))
        assert re.search(r"Sample-ratio check.*Clicks per visitor", console.read("/experiments"))
        assert "simulated" in console.read("/sessions").partition("Open now")[2]
        eventually(lambda: "a simulated faulty tracker" in console.read("/rejects"))


def test_the_console_is_full_from_the_start(demo):
    assert_full(demo)


@pytest.mark.soak
def test_the_same_works_on_kafka_and_leaves_nothing_behind(page, tmp_path):
    with Demo(tmp_path, "--stack", "--port", 0, "--visitors", 200) as demo:
        assert_full(demo)
        run_a_campaign(page, demo)
        children = psutil.Process(demo.process.pid).children(recursive=True)
        assert {"worker", "agents", "kafka.Kafka"} <= {word for each in children for word in words_of(each)}
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(90) == 0, demo.log
    eventually(lambda: not any(map(words_of, children)))
    assert not list(demo.temporary.glob("nextclick-demo-*"))


def words_of(process):
    """None once it has ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
