"""`nextclick serve` as a real process, and a corner of it for each test."""

import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx

PATIENCE_SECONDS = 180  # a first start compiles the models


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS / 3
    while not (result := condition()):
        assert time.monotonic() < deadline, "Waited in vain"
        time.sleep(0.05)
    return result


def new_id():
    return secrets.token_hex(10)


def ids(served):
    return [item["item_id"] for item in served["items"]]


def start(folder, name, variables, *arguments):
    """Its output and its log go to NAME.log."""
    with Path(folder, f"{name}.log").open("w") as log:
        command = [sys.executable, "-m", "nextclick", name, *map(str, arguments)]
        return subprocess.Popen(command, cwd=folder, env={**os.environ, **variables}, stdout=log, stderr=log)


class Server:
    """`admin` and `anyone` are HTTP clients, with the token and without."""

    def __init__(self, folder, variables=None, *arguments):
        self.folder, self.data = Path(folder), Path(folder, "nextclick-data")
        self.variables, self.arguments = variables or {}, arguments
        self.folder.mkdir(exist_ok=True)
        self.start()

    def start(self):
        self.process = start(self.folder, "serve", self.variables, "--port", 0, *self.arguments)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(r"serves (\S+) ", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(self.log)
            time.sleep(0.05)
        self.url = found[1]
        self.token = (
            self.variables.get("NEXTCLICK_ADMIN_TOKEN") or (self.data / "admin-token").read_text().strip()
        )
        self.admin, self.anyone = self.client(Authorization=f"Bearer {self.token}"), self.client()

    def client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.admin.close()
        self.anyone.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def call(self, method, path, body=None, **parameters):
        """With the token. It must succeed."""
        response = self.admin.request(method, path, json=body, params=parameters or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def ask(self, visitor, **fields):
        return self.call("POST", "/v1/events", {"visitor_id": visitor, **fields}, recommend=True)

    def latest(self, visitor):
        return self.call("GET", "/v1/recommendations", visitor_id=visitor)

    def lists(self, events):
        return self.call("POST", "/v1/events", events, recommend="all")["lists"]

    def new_key(self, role):
        """Its name and its secret."""
        name = f"{role} {new_id()}"
        return name, self.call("POST", "/v1/keys", {"name": name, "role": role})["key"]

    def erase(self, visitor):
        self.call("DELETE", f"/v1/visitors/{quote(visitor, safe='')}")


class Shelf:
    """Twelve items, and a scenario that shows only those, so that tests can share a server."""

    def __init__(self, server):
        self.server, self.name = server, f"shelf-{secrets.token_hex(4)}"
        self.items = [f"{self.name}-{number}" for number in range(12)]
        rows = [
            {
                "item_id": item,
                "title": f"Item {number}",
                "url": f"/items/{item}",
                "image": f"/images/{item}.png",
                "price": 10 + number,
                "shelf": self.name,
                "category": ["tents", "stoves", "maps"][number % 3],
            }
            for number, item in enumerate(self.items)
        ]
        server.call("PUT", "/v1/catalog", rows)
        self.filter = {"attribute": "shelf", "any_of": [self.name]}
        server.call("PUT", f"/v1/scenarios/{self.name}", {"top": 4, "filters": [self.filter]})
        # A worker follows the catalog and the rules, each by itself, a moment later.
        self.once(lambda served: len(ids(served)) == 4)
        eventually(self._worker_has_it)

    def _worker_has_it(self):
        own = {"strategy": "popular", "top": 20, "filters": [self.filter]}
        return len(ids(self.ask(new_id(), type="request", options=own))) == 12

    def ask(self, visitor, **fields):
        return self.server.ask(visitor, scenario=self.name, **fields)

    def rule(self, kind, **fields):
        rule_id = f"{self.name}-{kind}"
        self.server.call("PUT", f"/v1/rules/{rule_id}", {"kind": kind, "scenarios": [self.name], **fields})
        return rule_id

    def once(self, condition, **fields):
        """The first list of a new visitor that meets the condition."""

        def met():
            served = self.ask(new_id(), **(fields or {"type": "request"}))
            return condition(served) and served

        return eventually(met)
