"""The console in Chromium, as deployed: a TLS proxy, two gateways, a worker, and agents on PostgreSQL."""

import csv
import itertools
import re
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from sqlalchemy import func, select, update

from nextclick.stack.programs import install
from nextclick.stores import tables
from nextclick.stores.database import Database
from tests.api.browser import browser  # noqa: F401
from tests.api.fixtures import PATIENT
from tests.api.harness import Server, eventually, new_id, start

TOKEN = "the-token-of-two-throwaway-gateways"
VISITORS = 400
TRIAL = {"variants": [{"name": "none", "strategy": "holdout"}, {"name": "ours", "strategy": "popular"}]}
LIVE = {"timeout": 90_000}


@contextmanager
def tls_proxy(folder, gateways):
    """Its address. Each request goes to the next gateway."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=test"]
    subprocess.run(
        [install() / "bin/openssl", *request, "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    turns = itertools.cycle(gateways)

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {
                **self.headers,
                "X-Forwarded-For": self.client_address[0],
                "X-Forwarded-Proto": "https",
            }
            with closing(HTTPConnection(next(turns).url.removeprefix("http://"), timeout=90)) as upstream:
                upstream.request(self.command, self.path, body, headers)
                answer = upstream.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.fixture
def site(environment, tmp_path):
    variables = {**environment, **PATIENT, "NEXTCLICK_ADMIN_TOKEN": TOKEN, "NEXTCLICK_WORKER_PARTITIONS": "1"}
    variables |= {"NEXTCLICK_WORKER_MONITOR_PORT": "0", "NEXTCLICK_SERVE_TRUSTED_PROXIES": '["127.0.0.1"]'}
    with ExitStack() as running:

        def run(name, *arguments):
            process = start(tmp_path, name, variables, *arguments)
            running.callback(process.wait)
            running.callback(process.kill)
            return process

        run("worker")
        gateways = [running.enter_context(Server(tmp_path / name, variables)) for name in "ab"]
        yield SimpleNamespace(
            gateways=gateways,
            url=running.enter_context(tls_proxy(tmp_path, gateways)),
            database=running.enter_context(closing(Database(environment["NEXTCLICK_DATABASE"]))),
            start_agents=lambda: run("agents", "--monitor-port", 0),
        )


@pytest.fixture
def page(browser):  # noqa: F811
    errors = []
    with browser.new_context(ignore_https_errors=True, viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(90_000)
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert not errors


def rows(site, table):
    with site.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def stat(page, label):
    return page.locator(".stat").filter(has=page.get_by_text(label, exact=True))


def shop_for_two_days(site):
    """All see a list on their first day. Some buy on the next, with no list of the experiment."""
    first, second = site.gateways
    first.call("PUT", "/v1/catalog", [{"item_id": item, "price": 39.9} for item in ("tent", "stove")])
    first.call("PUT", "/v1/experiments/trial", TRIAL | {"scenarios": ["item"]})
    today = datetime.now(UTC) - timedelta(hours=1)
    day_one = {"timestamp": (today - timedelta(days=1)).isoformat()}
    eventually(lambda: second.ask(new_id(), type="request", scenario="item", **day_one).get("variant"))
    visitors = [f"visitor-{number}" for number in range(VISITORS)]
    lists = second.lists(
        [{"visitor_id": each, "item_id": "tent", "scenario": "item", **day_one} for each in visitors]
    )
    seen = [
        {"visitor_id": who, "type": "impression", "recommendation_id": each["recommendation_id"], **day_one}
        for who, each in zip(visitors, lists, strict=True)
    ]
    second.call("POST", "/v1/events", seen)
    variants = {
        name: [who for who, each in zip(visitors, lists, strict=True) if each["variant"] == name]
        for name in ("none", "ours")
    }
    buyers = variants["none"][:10] + variants["ours"][:61]
    order = {"type": "purchase", "item_id": "stove", "value": 39.9, "timestamp": today.isoformat()}
    second.lists([{"visitor_id": each, **order} for each in buyers])
    return today, variants, buyers


def test_figures_hold_on_either_gateway_while_sessions_close_by_idle_time_and_expire(site, page):
    agents = site.start_agents()
    today, variants, buyers = shop_for_two_days(site)

    page.goto(f"{site.url}/console/login#token={TOKEN}")
    page.wait_for_url(f"{site.url}/console")
    assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]

    def assert_figures(open_count, sessions):
        for _ in site.gateways:
            expect(stat(page, "Open sessions").locator("strong")).to_have_text(str(open_count), **LIVE)
            expect(stat(page, "Sessions").locator("strong")).to_have_text(str(sessions), **LIVE)
            expect(stat(page, "Revenue via lists")).to_contain_text("of 2,832.90 in all", **LIVE)
            page.reload()
        for gateway in site.gateways:
            results = gateway.call("GET", "/v1/experiments/trial/results")["variants"]
            assert [(each["exposed"], each["converted"], each["verdict"]) for each in results] == [
                (len(variants["none"]), 10, "control"),
                (len(variants["ours"]), 61, "better"),
            ]

    assert_figures(len(buyers), VISITORS + len(buyers))
    of_today = select(tables.sessions).where(tables.sessions.c.started_at >= today).subquery()
    assert rows(site, of_today) == 0

    # The last event leaves the buyers' sessions ten seconds. Only the passing of time can close them.
    site.gateways[0].ask(
        "late-visitor", item_id="tent", timestamp=(today + timedelta(seconds=1790)).isoformat()
    )
    assert_figures(1, VISITORS + len(buyers) + 1)
    eventually(lambda: rows(site, of_today) == len(buyers))
    assert_figures(1, VISITORS + len(buyers) + 1)

    page.get_by_role("link", name="Sessions").click()
    page.locator("section", has_text="Closed").get_by_role("link", name="Next").click()
    expect(page.locator(".pager").last).to_contain_text("21 to 40")

    page.get_by_role("link", name="Experiments").click()
    expect(page.locator(".verdict")).to_have_text("Better", **LIVE)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    last = [row for row in csv.DictReader(download.value.path().open()) if row["measure"] == "conversion"][-1]
    assert (last["variant"], last["verdict"]) == ("ours", "better")
    assert float(last["value"]) == pytest.approx(61 / len(variants["ours"]), abs=1e-6)

    # A form from one gateway is accepted by the other.
    page.get_by_role("link", name="Edit").click()
    page.get_by_role("button", name=re.compile("^End")).click()
    expect(page.locator("h2", has_text="trial")).to_contain_text("Ended", **LIVE)

    agents.terminate()
    agents.wait()
    aging = [table for table in tables.metadata.tables.values() if "stored_at" in table.c]
    with site.database.writing() as connection:
        for table in aging:
            connection.execute(update(table).values(stored_at=today - timedelta(days=91)))
    site.start_agents()
    eventually(lambda: not any(rows(site, table) for table in (*aging, tables.lists)))
    page.goto(f"{site.url}/console?days=all")
    expect(stat(page, "Sessions").locator("strong")).to_have_text("1", **LIVE)
