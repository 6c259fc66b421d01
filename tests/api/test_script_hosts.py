"""The page script does not hurt its host: a plain page or a React app, in Chromium or Firefox."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from typing import get_args

import pytest

from nextclick.events.contract import EventType
from nextclick.events.fields import FIELDS
from tests.api.browser import browser  # noqa: F401
from tests.api.harness import Server, eventually
from tests.api.shop import MANUAL, SNIPPET, Website

ITEMS = [f"item-{number}" for number in range(30)]
# Goes first on each page, and notes what the page throws and sends.
WATCH = """<!doctype html><meta charset="utf-8"><script>
  var errors = [], calls = [], plainFetch = fetch;
  addEventListener("error", (event) => errors.push(event.message));
  addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
  fetch = (url, options) => (calls.push(JSON.parse(options.body)), plainFetch(url, options));
</script>"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hosts")) as server:
        server.call("PUT", "/v1/catalog", [{"item_id": each, "title": each, "url": "/"} for each in ITEMS])
        yield server


@pytest.fixture(scope="module")
def project(server, tmp_path_factory):
    """An npm project with the module and its types, copied from the server as the manual says."""
    folder = tmp_path_factory.mktemp("react")
    shutil.copytree(Path(__file__).parent / "react_shop", folder, dirs_exist_ok=True)
    run(folder, "npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
    for name in "nextclick.mjs", "nextclick.d.mts":
        (folder / name).write_bytes(server.anyone.get(f"/{name}").content)
    (folder / "example.tsx").write_text(re.search(r"```tsx\n(.*?)```", MANUAL, re.DOTALL)[1])
    return folder


@pytest.fixture(scope="module")
def bundle(project):
    """With React's development build, whose strict mode runs each effect twice."""
    return run(project, "node_modules/.bin/esbuild", "app.tsx", "--bundle")


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Firefox:
    """Has `goto`, `click` and `evaluate`, as Playwright's page does."""

    def __init__(self, driver):
        self._driver = driver

    def __getattr__(self, method):
        def call(argument=None):
            print(json.dumps([method, argument]), file=self._driver.stdin, flush=True)
            answer = json.loads(self._driver.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["result"]

        return call


@pytest.fixture(scope="module")
def firefox(project):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "These tests need Firefox on PATH, such as Debian's firefox-esr."
    command, pipe = ["node", "firefox.mjs", program], subprocess.PIPE
    with subprocess.Popen(command, cwd=project, stdin=pipe, stdout=pipe, text=True) as driver:
        yield Firefox(driver)


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    if request.param == "firefox":
        (tab := request.getfixturevalue("firefox")).open()
        yield tab
    else:
        with request.getfixturevalue("browser").new_context() as context:
            context.set_default_timeout(60_000)
            yield context.new_page()


@pytest.fixture
def website():
    with closing(Website()) as website:
        yield website


@contextmanager
def out_of_order(state):
    """The address of a port that refuses connections, or that takes them and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if state == "hung":
            port.listen()
        yield f"http://127.0.0.1:{port.getsockname()[1]}"


def open_plain_page(tab, website, address):
    website.pages["/own.js"] = "var ownScriptRan = true"
    website.pages["/"] = f"""{WATCH}<script data-server="{address}" data-item="{ITEMS[0]}">{SNIPPET}</script>
        <script>var added = nextclick.track({{type: "add_to_cart", item_id: "{ITEMS[1]}"}})</script>
        <script src="/own.js" defer></script><div id="first" data-nextclick="item">Our own picks</div>"""
    tab.goto(website.url)  # waits for the load event
    assert tab.evaluate("ownScriptRan")


def open_react_app(tab, website, address, bundle):
    website.pages["/app.js"] = bundle.replace("http://127.0.0.1:8000", address)
    website.pages["/"] = (
        f'{WATCH}<body data-first="{ITEMS[0]}"><div id="root"></div><script src="/app.js"></script>'
    )
    tab.goto(website.url)
    wait_for(tab, "document.querySelector('h1')")


def wait_for(tab, condition):
    eventually(lambda: tab.evaluate(f"Boolean({condition})"))


def cards(tab, count):
    everywhere = "[...document.querySelectorAll('a[data-item]')]"
    wait_for(tab, f"{everywhere}.length === {count}")
    return tab.evaluate(f"{everywhere}.map((card) => card.dataset.item)")


def sent(tab, *kinds):
    return [event for call in tab.evaluate("calls") for event in call if event["type"] in kinds]


def test_a_plain_page_makes_its_queued_calls_in_order(tab, website, server):
    open_plain_page(tab, website, server.url)
    assert ITEMS[0] not in cards(tab, 5) and "Our own picks" not in tab.evaluate("first.innerText")
    assert [event["item_id"] for event in sent(tab, "view", "add_to_cart")] == ITEMS[:2]
    eventually(lambda: sent(tab, "impression"))
    assert tab.evaluate("errors") == []


@pytest.mark.parametrize("state", ["down", "hung"])
def test_a_plain_page_loads_and_goes_on_without_the_server(tab, website, state):
    with out_of_order(state) as address:
        open_plain_page(tab, website, address)
        assert tab.evaluate("added") is None and tab.evaluate("nextclick.visitorId()") is None
        assert tab.evaluate("first.innerText") == "Our own picks" and tab.evaluate("errors") == []


def test_a_react_app_draws_its_own_cards(tab, website, server, bundle):
    open_react_app(tab, website, server.url, bundle)
    shown = cards(tab, 5 + 8 + 5)
    assert len({*shown} - {ITEMS[0]}) == 18
    assert [event["type"] for event in tab.evaluate("calls[0]")] == ["view", "request", "request"]

    tab.click("#first button")
    assert len({*cards(tab, 23)}) == 23

    tab.click("#first a")
    assert (
        shown[0] not in cards(tab, 18) and tab.evaluate("document.querySelector('h1').innerText") == shown[0]
    )
    views = sent(tab, "view")
    assert [view["item_id"] for view in views] == [ITEMS[0], shown[0]]
    assert views[1]["recommendation_id"] in {each["recommendation_id"] for each in sent(tab, "impression")}

    tab.click("#add")
    wait_for(tab, "add.innerText === '1' && third.querySelector('a')")
    assert "Our own picks" not in tab.evaluate("third.innerText") and tab.evaluate("errors") == []


@pytest.mark.parametrize("state", ["down", "hung"])
def test_a_react_app_goes_on_without_the_server(tab, website, bundle, state):
    with out_of_order(state) as address:
        open_react_app(tab, website, address, bundle)
        tab.click("#add")
        wait_for(tab, "add.innerText === '1'")
        assert tab.evaluate("third.innerText") == "Our own picks" and tab.evaluate("errors") == []


def test_the_types_fit_the_module_and_the_contract(project):
    # Node stands for a server that renders the page.
    program = """import { connect } from "./nextclick.mjs";
        const client = connect({ server: "" });
        console.log(JSON.stringify([Object.keys(client), client.visitorId()]));"""
    calls, visitor = json.loads(run(project, "node", "--input-type=module", "--eval", program))
    assert visitor is None
    (project / "agreement.ts").write_text(f"""
        import type {{ EventType, Nextclick, PageEvent }} from "./nextclick.mjs";
        const calls: Record<keyof Nextclick, 1> = {json.dumps(dict.fromkeys(calls, 1))};
        const types: Record<EventType, 1> = {json.dumps(dict.fromkeys(get_args(EventType), 1))};
        const field: {" | ".join(json.dumps(field.name) for field in FIELDS)} = "" as keyof PageEvent;
    """)
    assert run(project, "node_modules/.bin/tsc") == ""
