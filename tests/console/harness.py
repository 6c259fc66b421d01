"""`nextclick demo` as a real process, and a client that is signed in to a console."""

import html
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx

from nextclick.console.open_sessions import OpenSessions
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from nextclick.stores.sql import SqlStore
from tests.api.harness import PATIENCE_SECONDS, start

NOW = datetime(2026, 5, 4, 12, tzinfo=UTC)
MARKUP = '<img src=x onerror="alert(1)"></script>'
PAGES = ["", "/results", "/behaviour", "/experiments", "/campaigns", "/rules", "/scenarios"]
PAGES += ["/sessions", "/items", "/rejects", "/item?id=h101"]


class Site:
    """An engine and a store, with the moment of storing in the test's hands."""

    def __init__(self, path, engine):
        self.engine, self.database = engine, Database(path)
        self.database.migrate()
        self.reader, self.open_sessions = SqlReader(self.database), OpenSessions(self)
        self.closed, self._stored, self.rules = [], 0, self.engine.rules

    async def inspect(self, look):
        return look(self.engine)

    def process(self, events):
        output = self.engine.process(events)
        self.closed += output.sessions
        return output

    def store(self):
        SqlStore(self.database).add_sessions(self.closed[self._stored :])
        self._stored = len(self.closed)


class Demo:
    """Its temporary files go in `folder`/tmp."""

    def __init__(self, folder, *arguments, variables=None):
        self.folder, self.temporary = Path(folder), Path(folder, "tmp")
        self.temporary.mkdir()
        variables = {"TMPDIR": str(self.temporary), **(variables or {})}
        self.process = start(folder, "demo", variables, *arguments)
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while not (found := re.search(r"(http\S+)/console/login#token=(\w+)\n", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(self.log)
            time.sleep(0.05)
        self.link, self.url, self.token = found[0].strip(), found[1], found[2]

    @property
    def log(self):
        return (self.folder / "demo.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(90)
        finally:
            self.process.kill()


class Merchandiser(httpx.Client):
    def __init__(self, server):
        super().__init__(base_url=server.url, timeout=60, trust_env=False, verify=False)
        assert self.post("/console/login", data={"token": server.token}).status_code == 303
        self.csrf_token = re.search(r'name="csrf_token" value="(\w+)"', self.get("/console/rules").text)[1]

    def read(self, path):
        """The page's words."""
        response = self.get(f"/console{path}")
        assert response.status_code == 200, response.text
        return words(response)

    def send_form(self, path, **fields):
        return self.post(f"/console{path}", data={"csrf_token": self.csrf_token, **fields})


def words(response):
    text = re.sub(r"<script.*?</script>|<[^>]+>", " ", response.text, flags=re.DOTALL)
    return " ".join(html.unescape(text).split())
