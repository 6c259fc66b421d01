import random
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextclick.errors import NextclickError
from nextclick.events.bots import is_bot
from nextclick.events.parse import Parser
from nextclick.events.settings import InputSettings
from nextclick.events.trackers.visitors import VisitorHasher
from tests.events.written import BROWSER, START


def line(url="/a", status=200, method="GET", agent=BROWSER, address="192.0.2.1", second=0):
    time = f"14/Mar/2024:11:{second // 60:02}:{second % 60:02} +0100"
    return f'{address} - - [{time}] "{method} {url} HTTP/1.1" {status} 512 "-" "{agent}"'


def parse(text, **settings):
    return Parser(InputSettings(**settings)).parse(text, "here")


@pytest.mark.parametrize(
    "url",
    [
        "/blog/caf%C3%A9",
        "/blog/caf%c3%a9/",
        r"/blog/caf\xC3\xA9",
        "//blog/./x/../café/index.html",
        "/blog/café;jsessionid=1?utm_source=news&token=secret",
        "http://site.example/blog/café",
    ],
)
def test_the_page_is_the_item_however_its_url_is_spelled(url):
    event = parse(line(url))
    assert (event.type, event.item_id, event.timestamp) == ("view", "/blog/caf%C3%A9", START)


def test_searches_and_pages_that_are_told_by_a_parameter():
    assert parse(line("/search?q=red+tent")).query == "red tent"
    assert parse(line("/index.php?id=7&session=x")).item_id == "/?id=7"


def test_url_patterns():
    urls = {
        "/*/hotel/*-{item_id}.html": "view",
        "/hotels/{facet.city}?q={query}&stars={facet.stars}": "search",
        "/cart?do=add&sku={item_id}": "add_to_cart",
    }
    assert parse(line("/en/hotel/sea-view-007.html"), urls=urls).item_id == "007"
    search = parse(line("/hotels/S%C3%A3o%20Paulo?stars=4&stars=5"), urls=urls)
    assert (search.type, search.facets) == ("search", {"city": ("São Paulo",), "stars": ("4", "5")})
    assert parse(line("/cart?sku=a&do=add", 303, "POST"), urls=urls).type == "add_to_cart"
    assert parse(line("/cart?sku=a&do=remove"), urls=urls).type == "enter"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (line("/logo.PNG?v=2"), "an asset or a feed"),
        (line("/?feed=rss2"), "an asset or a feed"),
        (line(status=404), "a failed request"),
        (line(status=301), "a redirect"),
        (line(method="HEAD"), "not a GET request"),
        (line(agent="Mozilla/5.0 (compatible; bingbot/2.0)"), "a known bot"),
        (line(agent="-"), "a client with no user agent"),
        (line("/robots.txt", 404), "a bot by its behaviour"),
        (line()[:-9], "access log line is damaged"),
        (line(status=500) + ' "192.0.2.7, 192.0.2.8"', "a failed request"),
    ],
)
def test_what_is_set_aside_keeps_no_address(text, reason):
    reject = parse(text)
    assert reject.reason == reason
    assert "192.0.2" not in reject.original
    assert "14/Mar/2024" in reject.original


def test_the_visitor_is_the_address_and_browser_in_any_layout():
    same = [line(), "shop.example:443 " + line(), line(address="192.0.2.99") + ' "192.0.2.1, 192.0.2.50"']
    assert len({parse(text).visitor_id for text in [*same, line() + ' "-" 0.012']}) == 1
    common = line().partition(' "-"')[0]
    others = [line(), line(address="2001:db8::1"), line(agent=BROWSER + r" \"x\""), common]
    assert len({parse(text).visitor_id for text in others}) == 4


def test_crawlers_are_told_by_behaviour_whatever_the_order_of_lines(read):
    lines = [line("/robots.txt", address="192.0.2.2"), line(address="192.0.2.2", second=900)]
    lines += [line(f"/{n}", address="192.0.2.3", second=n // 2) for n in range(100)]
    lines += [line(f"/{n}", second=n * 5) for n in range(100)]
    random.Random(0).shuffle(lines)
    events, rejects = read("\n".join(lines))
    assert (len(events), len(rejects)) == (100 + 60, 2 + 40)
    assert {each.reason for each in rejects} == {"a bot by its behaviour"}


def test_workers_that_start_together_agree_on_one_secret_key(tmp_path):
    key = tmp_path / "shared" / "visitor.key"
    with ThreadPoolExecutor(8) as pool:
        hashes = set(pool.map(lambda _: VisitorHasher(str(key))("192.0.2.1", BROWSER), range(8)))
    assert len(hashes) == 1
    assert VisitorHasher(None)("192.0.2.1", BROWSER) not in hashes
    assert (list(key.parent.iterdir()), stat.S_IMODE(key.stat().st_mode)) == ([key], 0o600)
    key.write_text("short")
    with pytest.raises(NextclickError, match="too short"):
        VisitorHasher(str(key))("192.0.2.1", BROWSER)


def test_the_list_of_bots_is_read_as_its_makers_mean_it():
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    assert all(is_bot(agent) for crawler in CRAWLER_USER_AGENTS_DATA for agent in crawler["instances"][:1])
    assert not any(map(is_bot, [BROWSER, "", None]))
