"""docs/guide.md, followed from top to bottom: its files, commands and pages. A soak test uses Kafka."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from tests.api.browser import browser, page  # noqa: F401
from tests.api.fixtures import PATIENT
from tests.api.harness import Server, eventually, ids, new_id, start
from tests.api.shop import Website

GUIDE = (Path(__file__).parent.parent / "docs" / "guide.md").read_text()
GUIDE = GUIDE.replace("2026-09-", f"{date.today() - timedelta(36):%Y-%m}-")  # recent dates, as it asks
FILES = dict(re.findall(r"^`([\w./-]+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL | re.MULTILINE))
CHECK, SERVE, HISTORY, SNIPPET, ORDER, ONE_EMAIL, NEWSLETTER = re.findall(
    r"```sh\n(.*?)```", GUIDE, re.DOTALL
)
ADDRESS = "http://127.0.0.1:8000"


class Reader:
    """Someone with a folder, a terminal and a browser."""

    def __init__(self, folder, variables, tab):
        self.folder, self.tab, self.address, self.site = folder, tab, ADDRESS, None
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = {**os.environ, **variables, "PATH": path, "no_proxy": "127.0.0.1"}

    def type(self, commands):
        """Gives what they print. A key that they export stays set."""
        script = commands.replace(ADDRESS, self.address).replace("curl ", "curl -fsS ")
        done = subprocess.run(
            ["sh", "-ec", f'{script}\nprintf "\\n%s" "$NEXTCLICK_KEY"'],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        printed, _, self.variables["NEXTCLICK_KEY"] = done.stdout.rpartition("\n")
        return printed + done.stderr

    def open(self, name):
        self.site.pages[f"/{name}"] = FILES[f"site/{name}"].replace(ADDRESS, self.address)
        self.tab.goto(f"{self.site.url}/{name}")

    def sees(self, scenario, count=1):
        cards = self.tab.locator(f"[data-nextclick={scenario}] [data-item]")
        cards.nth(count - 1).wait_for()
        return cards.evaluate_all("cards => cards.map(card => card.dataset.item)")


def test_the_guide_works_as_written(tmp_path, page):  # noqa: F811
    follow_the_guide(tmp_path, page, {})


def follow_the_guide(tmp_path, tab, variables):
    variables = PATIENT | variables
    for name, text in FILES.items():
        if not name.startswith("site/"):
            (tmp_path / name).write_text(text)
    reader, warnings = Reader(tmp_path, variables, tab), []
    tab.on("console", lambda message: message.type == "warning" and warnings.append(message.text))
    assert re.search("Look for the line `(.*?)`", GUIDE)[1] in reader.type(CHECK)

    with ExitStack() as stack:
        if "NEXTCLICK_KAFKA" in variables:
            worker = stack.enter_context(start(tmp_path, "worker", variables))
            stack.callback(worker.kill)
        server = stack.enter_context(Server(tmp_path, variables, *SERVE.split()[2:]))
        reader.address, reader.site = server.url, stack.enter_context(closing(Website()))
        eventually(lambda: has_rules_and_catalog(server))
        assert "9 accepted" in reader.type(HISTORY)
        eventually(lambda: is_learned(server))
        reader.type(SNIPPET)
        reader.site.pages["/nextclick-snippet.js"] = (tmp_path / "site/nextclick-snippet.js").read_text()
        visit_the_pages(reader)
        send_the_emails(reader)
    assert not warnings


def has_rules_and_catalog(server):
    served = server.ask(new_id(), type="request", scenario="email")
    return len(ids(served)) == 3 and not served.get("fallback")


def is_learned(server):
    served = server.ask(new_id(), type="request", scenario="cart", item_ids=["stove"])
    return served["items"][0]["source"] == "bought_together"


def visit_the_pages(reader):
    reader.open("tent-2.html")
    assert reader.sees("upgrade") == ["dome"] and len(reader.sees("item")) == 3
    reader.tab.get_by_role("button", name="Show more").click()
    assert sorted(reader.sees("item", 6)) == ["gas", "lamp", "poles", "pot", "stove", "tarp"]

    reader.open("cooking.html")
    assert sorted(reader.sees("category")) == ["gas", "pot", "stove"]

    reader.open("cart.html")
    assert reader.sees("cart")[0] == "gas" and "stove" not in reader.sees("cart")
    reader.open("thanks.html")
    assert "stove" not in reader.sees("home")
    order = ORDER.replace("VISITOR_ID", reader.tab.evaluate("nextclick.visitorId()"))
    assert json.loads(reader.type(order))["accepted"] == 1

    reader.open("search.html")
    assert sorted(reader.sees("search")) == ["tarp", "tent-2"]

    reader.open("south.html")
    assert sorted(reader.sees("in_store")) == ["dome", "gas", "poles", "pot"]


def send_the_emails(reader):
    reader.type(ONE_EMAIL)
    one = ids(json.loads((reader.folder / "one.json").read_text()))
    assert len(one) == 3 and "lamp" not in one
    reader.type(NEWSLETTER)
    rows = pl.read_csv(reader.folder / "newsletter.csv")
    assert rows["user_id"].to_list() == [1001] * 3 + [1003] * 3 + [1004] * 3
    assert rows["title"].null_count() == 0 and "lamp" not in rows.filter(user_id=1003)["item_id"]
