import json
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from nextclick.errors import NextclickError
from nextclick.events.bots import is_bot
from nextclick.events.log import read_log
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


@pytest.mark.parametrize("client", ["192.0.2.1", "2001:db8::1"])
@pytest.mark.parametrize(
    ("lead", "tail"),
    [
        ("10.0.0.1", ' "WITH_PORT"'),
        ("10.0.0.1", ' "unknown, CLIENT, 10.0.0.9"'),
        ("10.0.0.1", ' "for=CLIENT;proto=https"'),
        ("CLIENT", ' "10.1.1.1"'),
        ('"CLIENT"', ""),
        ('"CLIENT, 10.0.0.9"', ""),
        ("CLIENT,198.51.100.9", ""),
        ("CLIENT 10.0.0.1", ""),
        ("10.0.0.1 (CLIENT)", ""),
        ("- WITH_PORT", ""),
        ("198.51.100.9:443 CLIENT", ""),
        ("Mar 14 10:00:00 198.51.100.9 nginx[7]: CLIENT", ""),
        ("2024-03-14T10:00:00.123Z stdout F CLIENT", ""),
        ("web-1  | CLIENT", ""),
        ("logs/access.log:CLIENT", ""),
    ],
)
def test_the_clients_address_however_it_is_wrapped(client, lead, tail):
    with_port = f"[{client}]:50123" if ":" in client else f"{client}:50123"
    text = (line(address=lead) + tail).replace("CLIENT", client).replace("WITH_PORT", with_port)
    assert parse(text) == parse(line(address=client))


def test_a_line_inside_dockers_json():
    assert parse(json.dumps({"log": line() + "\n", "stream": "stdout"})) == parse(line())


@pytest.mark.parametrize(
    "url",
    ["/m/matomo.php?s=7", "/t?idsite=1&s=7", "/g/collect?v=2", "/?wc-ajax=cart", "/index.php?min=app.js"],
)
def test_beacons_and_the_requests_of_scripts_are_set_aside(url):
    assert parse(line(url)).reason == "a beacon or a script's request"
    assert parse(line(url), urls={"/**": "view"}).reason == "a beacon or a script's request"


def test_pages_that_only_look_like_beacons_or_searches():
    for url in ("/shoes?s=42", "/phones/pixel", "/teams/ajax", "/books/graphql"):
        assert parse(line(url)).item_id == url.partition("?")[0]
    assert parse(line("/search?q=node.js")).query == "node.js"
    assert parse(line(status=204)).reason == "a beacon or a script's request"


def test_products_that_a_parameter_tells_apart(tmp_path):
    urls = ["/index.php?main_page=info&products_id=1", "/?id_product=2&c=p", "/?product=lamp"]
    assert [parse(line(url)).item_id for url in urls] == [
        "/?products_id=1",
        "/?id_product=2",
        "/?product=lamp",
    ]
    for name, patterns, advised in (
        ("art", {}, True),
        ("art", {"/?art={item_id}": "view"}, False),
        ("utm_id", {}, False),
    ):
        (tmp_path / "log").write_text("\n".join(line(f"/index.php?{name}={n}") for n in range(3)))
        with read_log(tmp_path / "log", InputSettings(urls=patterns)) as log:
            assert ("such as 'art'" in log.summary() and "input.urls" in log.summary()) == advised


def test_cloudfronts_and_iiss_logs_are_read(read):
    fields = "#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query sc-status cs(User-Agent) cs(Referer)"
    cloudfront = f"2024-03-14 10:00:00 192.0.2.1 GET /s q=a%2526b 200 {quote(BROWSER)} -".replace(" ", "\t")
    iis = f"2024-03-14 10:00:00 192.0.2.1 GET /s q=a%26b 200 {BROWSER.replace(' ', '+')} -"
    for text in (cloudfront, iis):
        events, [reject] = read(f"#Version: 1.0\r\n{fields}\r\n{text}  \r\n{text[:30]}\r\n")
        assert (events, reject.reason) == ([parse(line("/s?q=a%26b"))], "access log line is damaged")
        assert reject.origin.endswith(":4")
        assert "2024-03-14" in reject.original
        assert "192.0.2" not in reject.original
    with pytest.raises(NextclickError, match="W3C access log without c-ip"):
        read(fields.replace(" c-ip", "") + "\n")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            'h2 2024-03-14T10:00:00.1Z app/a/b 192.0.2.1:4711 - 0 200 "GET https://a/ HTTP/2.0"',
            "load balancer",
        ),
        ('[2024-03-14T10:00:00.000Z] "GET /a HTTP/1.1" 200 - 0 5 "192.0.2.1"', "Envoy"),
        ('192.0.2.1:4711 [14/Mar/2024:10:00:00.123] in web/one 0/0/1/2/3 200 5 "GET /a HTTP/1.1"', "HAProxy"),
        (
            'f00 site [14/Mar/2024:10:00:00 +0000] 192.0.2.1 - 3E REST.GET.OBJECT a "GET /a HTTP/1.1" 200',
            "S3",
        ),
        ('10:00 192.0.2.1 "GET /a HTTP/1.1" 200', "common, combined or W3C"),
        ('{"ts": 1710410400, "request": {"remote_ip": "192.0.2.1", "uri": "/a"}}', "access log as JSON"),
    ],
)
def test_a_log_that_is_not_read_is_named(read, text, name):
    assert [name in each.detail for each in read(f"{text}\n{text}\n")[1]] == [True, True]


def test_a_table_that_quotes_a_request_is_still_a_table(read):
    assert len(read("visitor_id,timestamp,item_id,note\nv,1,a,it said GET /a HTTP/1.1\n")[0]) == 1
