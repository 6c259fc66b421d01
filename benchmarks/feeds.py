"""A large product feed: loading it, and refreshing it with 1% changed.

    python -m benchmarks.feeds [--products 500000] [--only reading|embedded|kafka]

`reading` gives each format's CPU time as a multiple of merely parsing the file with csv or lxml, over
alternating runs. The others send a Google Merchant feed to `PUT /v1/feed`, while a visitor asks for a list
twenty times a second. Through Kafka, a load ends when the worker has the last row. "Beyond" is the most
memory that the server, its children and the worker had together, less what they keep afterwards.
"""

import argparse
import csv
import os
import random
import re
import statistics
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import httpx
import psutil
from lxml import etree

from benchmarks.rig import Process, fresh_rig, wait_for
from nextclick.catalog.rows import read_catalog

TOKEN = "benchmark-" + "0" * 30
SERVE = [sys.executable, "-m", "nextclick", "serve", "--port", "0"]
# The columns of other formats, each with the Merchant column that fills it.
AFTERMATH_SECONDS = 8  # for the memory of the snapshot that follows a load
TABLES = {
    "shopify": "Handle=item_group_id,Title=title,Body (HTML)=html,Vendor=brand,Product Category=product_type,"
    "Option1 Value=color,Variant SKU=id,Variant Price=amount,Image Src=image_link",
    "woocommerce": "SKU=id,Name=title,Description=html,In stock?=availability,Regular price=amount,"
    "Categories=product_type,Images=image_link,Brands=brand",
    "own": "item_id=id,title=title,description=description,url=link,image=image_link,price=amount,"
    "available=availability,group=item_group_id,category=product_type,brand=brand,color=color",
}


def products(count, edition=0):
    """Two variants each. A later edition has another price for one row in a hundred, the last included."""
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubdklmnprst", k=chance.randint(4, 9))) for _ in range(30_000)]
    common = [words[int(len(words) ** chance.random()) - 1] for _ in range(200_000)]
    for n in range(count):
        if n % 2 == 0:
            title, text = (" ".join(chance.choices(common, k=length)) for length in (5, 30))
            kind, brand = chance.randrange(600), chance.randrange(2000)
        yield {
            "id": f"sku-{n}",
            "title": title,
            "description": text,
            "link": f"https://shop.example/products/{n // 2}",
            "image_link": f"https://shop.example/images/{n}.jpg",
            "availability": "out_of_stock" if n % 20 == 2 else "in_stock",
            "price": f"{10 + n % 490 + edition * ((count - 1 - n) % 100 == 0)}.90 EUR",
            "item_group_id": f"product-{n // 2}",
            "product_type": f"{words[kind // 60]} > {words[10 + kind // 6]} > {words[200 + kind]}",
            "brand": words[1000 + brand],
            "color": words[5000 + n % 12],
        }


def write(kind, rows, path):
    with path.open("w", newline="") as file:
        if kind == "merchant.xml":
            file.write('<rss xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
            for row in rows:
                file.write(f"<item>{''.join(f'<g:{k}>{escape(v)}</g:{k}>' for k, v in row.items())}</item>\n")
            file.write("</channel></rss>\n")
            return path
        names = [each.split("=") for each in TABLES[kind].split(",")] if kind in TABLES else None
        table = csv.writer(file, delimiter="," if names else "\t")
        for n, row in enumerate(rows):
            if names:
                row |= {"amount": row["price"].split()[0], "html": f"<p>{row['description']}</p>"}
                row = {name: row[source] for name, source in names}
            table.writerows([row, row.values()] if n == 0 else [row.values()])
    return path


def parse_only(path):
    if path.suffix == ".xml":
        for _, item in etree.iterparse(path, tag="item"):
            deque(((child.tag, child.text) for child in item), 0)
            item.clear()
    else:
        with path.open(newline="") as file:
            deque(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","), 0)


def reading(count, folder):
    for kind in ("merchant.tsv", "merchant.xml", *TABLES):
        path, ours, bare = write(kind, products(count), folder / kind), [], []
        for _ in range(3):
            for times, read in ((ours, lambda path: deque(read_catalog(path), 0)), (bare, parse_only)):
                began = time.process_time()
                read(path)
                times.append(time.process_time() - began)
        ratio = statistics.median(a / b for a, b in zip(ours, bare, strict=True))
        print(
            f"{kind:14}{statistics.median(ours) / count * 1e6:6.1f} µs a row, {ratio:4.1f} times bare parsing"
        )
        path.unlink()


def megabytes(processes):
    """Proportional sizes, so that a forked child's shared pages count once."""
    total = 0
    for process in processes:
        for each in [process.process, *process.process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total / 1e6


def load(name, client, processes, path, last):
    done, waits, sizes, fallbacks = threading.Event(), [], [], []
    cpu = sum(process.cpu_seconds for process in processes)

    def ask(**fields):
        event = {"visitor_id": f"visitor-{time.monotonic_ns()}", "type": "request", **fields}
        return client.post("/v1/events?recommend=true", json=event).raise_for_status().json()

    def visit():
        while not done.wait(0.05):
            began = time.monotonic()
            fallbacks.append(bool(ask().get("fallback")))
            waits.append(time.monotonic() - began)

    def weigh():
        while not done.wait(1):
            sizes.append(megabytes(processes))

    def has_last_row():
        served = ask(item_ids=[last["id"]], options={"strategy": "rerank", "filters": [priced]})
        return served["items"] and not served.get("fallback")

    priced = {"attribute": "price", "min": float(last["price"].split()[0])}
    threads, began = [threading.Thread(target=job) for job in (visit, weigh)], time.monotonic()
    for thread in threads:
        thread.start()
    try:
        with path.open("rb") as file:
            loaded = client.put("/v1/feed", content=file).raise_for_status().json()["loaded"]
        wait_for(has_last_row, 0.2)
        seconds, cpu = time.monotonic() - began, sum(process.cpu_seconds for process in processes) - cpu
        time.sleep(AFTERMATH_SECONDS)
    finally:
        done.set()
    for thread in threads:
        thread.join()
    kept = megabytes(processes)
    print(
        f"{name:18}{seconds:6.1f} s ({cpu:.1f} of CPU), {loaded['changed']:,} rows written; "
        f"{kept:.0f} MB kept and {max([*sizes, kept]) - kept:.0f} beyond; lists took "
        f"{statistics.median(waits) * 1e3:.0f} ms, at most {max(waits) * 1e3:.0f}, "
        f"{statistics.mean(fallbacks):.0%} fallbacks",
        flush=True,
    )


def serve(mode, environment, count, folder, workers=()):
    log = folder / f"{mode}.log"
    with closing(Process(SERVE, {**environment, "NEXTCLICK_ADMIN_TOKEN": TOKEN}, log)) as server:
        url = wait_for(lambda: server.check() or re.search(r"serves (\S+) ", log.read_text()))[1]
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=url, headers=headers, timeout=900, trust_env=False) as client:
            print(f"{mode:18}{megabytes([server, *workers]):.0f} MB with no catalog")
            for edition, step in enumerate(["load", "refresh"]):
                path = write("merchant.tsv", products(count, edition), folder / "feed.tsv")
                load(f"{mode} {step}", client, [server, *workers], path, *deque(products(count, edition), 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--products", type=int, default=500_000)
    parser.add_argument("--only", choices=["reading", "embedded", "kafka"])
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        if options.only in (None, "reading"):
            reading(min(options.products, 50_000), folder)
        if options.only in (None, "embedded"):
            serve("embedded", os.environ, options.products, folder)
        if options.only in (None, "kafka"):
            with fresh_rig(worker_partitions=1) as rig:
                serve("kafka", rig.environment, options.products, folder, rig.start_workers(1))
                print(f"The catalog topic took {rig.written(rig.topics.catalog):,} records.")


if __name__ == "__main__":
    main()
