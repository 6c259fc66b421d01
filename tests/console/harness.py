"""`nextclick demo` as a real process, and a client that is signed in to a console."""

import html
import re
import time
from pathlib import Path

import httpx

from tests.api.harness import PATIENCE_SECONDS, start

MARKUP = '<img src=x onerror="alert(1)"></script>'
PAGES = ["", "/results", "/behaviour", "/experiments", "/campaigns", "/rules", "/scenarios"]
PAGES += ["/sessions", "/items", "/rejects", "/item?id=h101"]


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
