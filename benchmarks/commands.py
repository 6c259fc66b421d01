"""Every command and endpoint, on a small and a large simulated site.

    python -m benchmarks.commands [--visitors N] [--only files|http|kafka]

The traffic is the simulator's: searches with facets, referrers, user agents and a catalog. The large input
has 100 times the small one's visitors. Commands are whole processes. An endpoint's time is a median.
`worker`, `agents` and `backfill` have benchmarks of their own.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec
import psutil

from benchmarks.http import start
from benchmarks.replay import cost
from benchmarks.rig import wait_for
from nextclick.simulator import TravelSite
from nextclick.stack.run import fresh_stack

TOKEN = "benchmark-" + "0" * 30
INPUT = "{0}/events.jsonl --catalog {0}/catalog.jsonl"
ON_FILES = (
    "--help",
    "dry-run {0}/events.jsonl",
    f"replay {INPUT} --out lists.parquet",
    f"replay {INPUT} --out lists.jsonl --sessions sessions.parquet",
    f"evaluate {INPUT} --strategy learned",
    f"evaluate {INPUT}",
    f"report {INPUT} --out report.html",
)
ON_KAFKA = ("status", f"send {INPUT}", "dry-run --topic nextclick.clicks")
PAGES = ("", "/results", "/behaviour", "/experiments", "/rejects", "/campaigns", "/sessions", "/items")


def time_commands(commands, sizes):
    for command in commands:
        costs = [cost(*command.format(size).split()) for size in sizes]
        name = command.replace(INPUT, "…").replace("{0}/events.jsonl", "…")
        cells = "".join(f"{each.cpu:8.2f}{each.wall:8.2f}{each.megabytes:6.0f}" for each in costs)
        print(f"{name:56}{cells}", flush=True)


def calls(visitor, item, events):
    """The method, the path and the body of each."""
    click = {"visitor_id": visitor, "item_id": item}
    rows = [{"item_id": f"new-{n}", "title": f"Hotel {n}", "price": n, "city": "Oslo"} for n in range(1000)]
    tracked = {"anonymousId": visitor, "event": "Product Viewed", "properties": {"product_id": item}}
    return [
        ("GET", "/healthz", None),
        ("GET", "/readyz", None),
        ("GET", "/metrics", None),
        ("GET", "/nextclick.js", None),
        ("POST", "/v1/events", click),
        ("POST", "/v1/events?recommend=true", click),
        ("POST", "/v1/events", [msgspec.structs.replace(each, event_id=None) for each in events[-200:]]),
        ("POST", "/v1/track", tracked),
        ("GET", f"/i?e=pv&tv=js-4&duid={visitor}", None),
        ("GET", f"/v1/recommendations?visitor_id={visitor}", None),
        ("GET", f"/v1/recommendations?visitor_id={visitor}&top=100", None),
        ("PUT", "/v1/catalog", rows),
        ("PATCH", "/v1/catalog", [{"item_id": item, "price": 99}]),
        ("GET", f"/v1/catalog/{item}", None),
        ("PUT", "/v1/campaigns/spring", {"item_id": item, "keywords": ["crete"]}),
        ("GET", "/v1/campaigns", None),
        ("GET", "/v1/rule-history", None),
        *(("GET", f"/console{page}", None) for page in PAGES),
        ("DELETE", f"/v1/visitors/{visitor}", None),
    ]


def serving(stack, size):
    """A client of a new embedded server, the server, and the time that it took to start."""
    began = time.perf_counter()
    arguments = ("serve", "--port", "0", "--catalog", "catalog.jsonl")
    process = start(stack, size, {"NEXTCLICK_ADMIN_TOKEN": TOKEN}, *arguments)
    url = re.search(r"http://127.0.0.1:\d+", process.stdout.readline())[0]
    headers = {"Authorization": f"Bearer {TOKEN}", "Origin": url}
    client = stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False))
    client.get("/healthz").raise_for_status()
    return client, psutil.Process(process.pid), time.perf_counter() - began


def time_endpoints(size, visitors):
    events = list(TravelSite().events(visitors, datetime.now(UTC) - timedelta(days=30)))
    viewed = next(event for event in reversed(events) if event.item_id)
    seconds = {}
    with ExitStack() as stack:
        client, process, seconds["serve: first start"] = serving(stack, size)
        for first in range(0, len(events), 1000):
            batch = msgspec.json.encode(events[first : first + 1000])
            client.post("/v1/events", content=batch).raise_for_status()
        wait_for(lambda: process.cpu_percent(0.5) < 5)
        client.post("/console/login", data={"token": TOKEN})
        for method, path, body in calls("benchmark-visitor-0001", viewed.item_id, events):
            content, times = body and msgspec.json.encode(body), []
            for _ in range(5):
                began = time.perf_counter()
                client.request(method, path, content=content).raise_for_status()
                times.append(time.perf_counter() - began)
            many = f" ({len(body):,})" if isinstance(body, list) else ""
            name = re.sub(r"benchmark-visitor-0001|" + re.escape(viewed.item_id), "…", path)
            seconds[f"{method} {name}{many}"] = statistics.median(times)
        began = time.perf_counter()
    seconds["serve: stop"] = time.perf_counter() - began
    with ExitStack() as stack:
        seconds["serve: restart"] = serving(stack, size)[2]
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--visitors", type=int, default=5000, help="of the large input; at least 5,000")
    parser.add_argument("--only", choices=["files", "http", "kafka"])
    arguments = parser.parse_args()
    sizes = [str(arguments.visitors // 100), str(arguments.visitors)]
    with TemporaryDirectory() as folder, chdir(folder):
        print(f"{'visitors':56}" + "".join(f"{size:>22}" for size in sizes))
        print(f"{'':56}" + f"{'CPU s':>8}{'wall s':>8}{'MB':>6}" * 2)
        time_commands(["simulate {0} --visitors {0}"], sizes)
        if arguments.only in (None, "files"):
            time_commands(ON_FILES, sizes)
        if arguments.only in (None, "http"):
            small, large = (time_endpoints(Path(size), int(size)) for size in sizes)
            for name in large:
                print(f"{name:56}{small[name] * 1000:19.1f} ms{large[name] * 1000:19.1f} ms", flush=True)
        if arguments.only in (None, "kafka"):
            with fresh_stack() as servers, ExitStack() as stack:
                for command in ("worker", "agents"):
                    start(stack, folder, servers.variables, command)
                os.environ.update(servers.variables)
                status = [sys.executable, "-m", "nextclick", "status"]
                wait_for(lambda: subprocess.run(status, capture_output=True, check=False).returncode == 0, 2)
                time_commands(ON_KAFKA, sizes)


if __name__ == "__main__":
    main()
