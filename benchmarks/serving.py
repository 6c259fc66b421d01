"""What a page of three widgets costs beside one list, and how clicks fare beside long work.

    python -m benchmarks.serving [--items N] [--seconds N] [--only embedded|kafka]

One list and a page of three take turns, and their cost is the servers' CPU time. Then clicks fall due 100
times a second: on a quiet site, while the catalog loads or is patched, and while visitors are erased.
"""

import argparse
import itertools
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import httpx
import msgspec

from benchmarks.http import measure, start
from nextclick.stack.run import fresh_stack

ROUNDS = 5
RATE, CHANGES_A_SECOND = 100, 50
SHOP_ITEMS, ROWS_A_CALL = 2000, 50_000


def rows(numbers):
    return msgspec.json.encode(
        [
            {"item_id": f"i{n}", "title": f"Model {n % 997} size {n % 89}", "price": n % 300, "kind": n % 50}
            for n in numbers
        ]
    )


def pages(widgets):
    """Two hundred visitors at a time take turns, and each views five pages."""
    query, visitors = b"all" if widgets > 1 else b"true", token_hex(8)
    for number in itertools.count():
        page = {
            "visitor_id": f"{visitors}{number // 1000}-{number % 200}",
            "item_id": f"i{number * 7919 % SHOP_ITEMS}",
        }
        if widgets > 1:
            page["page_id"] = token_hex(8)
        others = [{**page, "type": "request", "scenario": name} for name in ("home", "default")]
        view = {**page, "scenario": "item"}
        body = msgspec.json.encode([view, *others] if widgets > 1 else view)
        head = b"POST /v1/events?recommend=%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        yield head % (query, len(body)) + body


def page_cost(port, processes, seconds):
    for name, rate in (("flat out", 0), (f"at {RATE}/s", RATE)):
        costs = [
            [1e3 / measure(port, processes, pages(widgets), seconds / 2, rate)[1] for widgets in (1, 3)]
            for _ in range(ROUNDS)
        ]
        one, three = map(statistics.median, zip(*costs, strict=True))
        ratio = statistics.median(three / one for one, three in costs)
        print(f"CPU ms {name}: one list {one:.2f}, three widgets {three:.2f}, ratio {ratio:.2f}")


def steadily(call, seconds):
    def when_due(number):
        time.sleep(max(0, began + number / CHANGES_A_SECOND - time.monotonic()))
        call(number)

    began = time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(when_due, range(int(seconds * CHANGES_A_SECOND))))


def beside(name, work, port, processes):
    began, latencies, fallbacks = time.monotonic(), [], 0
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not working.done():
            load = measure(port, processes, pages(1), 1, RATE)[2]
            latencies, fallbacks = latencies + load.latencies, fallbacks + load.fallbacks
        working.result()
    p50, p99, most = (sorted(latencies)[int((len(latencies) - 1) * at)] * 1000 for at in (0.5, 0.99, 1))
    print(f"{name:<26}{time.monotonic() - began:>9.1f}{p50:>9.1f}{p99:>9.1f}{most:>9.1f}{fallbacks:>11}")


def run(mode, items, seconds):
    with ExitStack() as stack:
        folder, token, processes = Path(stack.enter_context(TemporaryDirectory())), token_hex(16), []
        variables = {"NEXTCLICK_SERVE_EVENTS_PER_SECOND": "1e9", "NEXTCLICK_ADMIN_TOKEN": token}
        if mode == "kafka":
            variables |= stack.enter_context(fresh_stack()).variables
            processes.append(start(stack, folder, variables, "worker"))
        processes.append(start(stack, folder, variables, "serve", "--port", "0"))
        url, port = re.search(r"(http://127.0.0.1:(\d+))", processes[-1].stdout.readline()).groups()
        headers, port = {"Authorization": f"Bearer {token}"}, int(port)
        admin = stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False))
        admin.put("/v1/catalog", content=rows(range(SHOP_ITEMS))).raise_for_status()
        while measure(port, processes, pages(1), 2, RATE)[2].fallbacks:
            pass  # the worker is not yet answering
        calls = [rows(range(at, min(items, at + ROWS_A_CALL))) for at in range(0, items, ROWS_A_CALL)]

        def load():
            for body in calls:
                admin.put("/v1/catalog", content=body).raise_for_status()

        def erase(_number):
            admin.delete(f"/v1/visitors/{token_hex(16)}").raise_for_status()

        def patch(number):
            change = [{"item_id": f"i{number % SHOP_ITEMS}", "price": number}]
            admin.patch("/v1/catalog", json=change).raise_for_status()

        def erase_many():
            body = {"visitor_ids": [token_hex(16) for _ in range(10_000)]}
            admin.post("/v1/erasures", json=body).raise_for_status()

        print(f"\n{mode}")
        page_cost(port, processes, seconds)
        print(f"{'':<26}{'seconds':>9}{'p50 ms':>9}{'p99 ms':>9}{'most ms':>9}{'fallbacks':>11}")
        beside("quiet", lambda: time.sleep(2 * seconds), port, processes)
        beside(f"loading {items:,} rows", load, port, processes)
        beside("just after it", lambda: time.sleep(5 * seconds), port, processes)
        for name, call in (("patches", patch), ("erasures", erase)):
            beside(
                f"{CHANGES_A_SECOND} {name} a second", partial(steadily, call, 5 * seconds), port, processes
            )
        beside("10,000 erasures at once", erase_many, port, processes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--only", choices=["embedded", "kafka"])
    arguments = parser.parse_args()
    for mode in [arguments.only] if arguments.only else ["embedded", "kafka"]:
        run(mode, arguments.items, arguments.seconds)


if __name__ == "__main__":
    main()
