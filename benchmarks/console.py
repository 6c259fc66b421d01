"""How long the console's pages take over a million sessions, and what they cost the serving of clicks.

    python -m benchmarks.console [--sessions N] [--open N] [--stack]

Storing so many sessions one by one takes many minutes. So 600 simulated visitors go through the real store,
and SQL then grows each table to what that traffic leaves in 90 days: a row for each session (with a short
document) and for each visitor of an experiment, every hour's results, every day of an experiment,
and rankings at their retention limits.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import httpx
import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Text, cast, func, literal, select

from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.analytics.facts import Kind, day_of
from nextclick.catalog.rows import flatten
from nextclick.demo.crowd import APP, Crowd
from nextclick.demo.demo import EXAMPLES
from nextclick.demo.on_stack import on_stack
from nextclick.engine.engine import Engine
from nextclick.hosts.embedded.journal import FILE_NAME
from nextclick.simulator import TravelSite
from nextclick.stores import retention, tables
from nextclick.stores.database import Database, insert
from nextclick.stores.enrolments import sum_rows
from nextclick.stores.reader import SqlReader
from nextclick.stores.rollups import tally_rows
from nextclick.stores.sql import SqlStore

DAYS = 90
TOKEN = "benchmark-token-of-a-throwaway-server"
PAGES = [f"{page}?days={days}" for page in ("", "/results", "/behaviour") for days in ("7", "30", "all")]
PAGES += [
    "/experiments",
    "/campaigns",
    "/edit?id=crete-early-booking",
    "/sessions",
    "/session?visitor=open-1",
]
PAGES += ["/sessions?page=200", "/ranking?of=search&days=all&page=9", f"/experiment.csv?id={EXAMPLES[-1].id}"]
PAGES += ["/items?q=bay", "/item?id=h101", "/rejects?days=all"]
SITE = TravelSite()


def experiment(days: set[datetime], visitors: int) -> ExperimentSums:
    """It has run on all the days, with orders of every size on each."""
    sums, variants = ExperimentSums(), EXAMPLES[-1].rule.variants
    for day, variant in product(days, variants):
        share = variant.weight / sum(each.weight for each in variants)
        counts = sums.days[variant.name, day]
        counts.assigned = counts.exposed = round(visitors * share / len(days))
        for size in range(60):
            sums.change(variant.name, day, Activity(), Activity(purchases=1, revenue=2 ** (size / 4)))
    return sums


def fill(database: Database, sessions: int) -> None:
    engine, rehearsal, now = Engine(), Engine(), datetime.now(UTC)
    for each in (engine, rehearsal):
        each.update_catalog(SITE.catalog())
        each.update_rules(EXAMPLES)
    closed = engine.process(Crowd(SITE, 600, now).history(rehearsal, now)).sessions
    database.migrate()
    SqlStore(database).add_sessions(closed)
    sample = SqlReader(database).summary()

    hours = [now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=n) for n in range(DAYS * 24)]
    share = sessions / len(hours) / len(closed)
    traffic = {name: round(value * share) for name, value in asdict(sample.total()).items()}
    tallies = {
        (kind, day, (f"{day:%j} {rank}",) * 3 if rank % 2 else (f"common {rank}",) * 3): 1
        + 1000 // (1 + rank)
        for kind in set(get_args(Kind)) - {"length", "duration"}
        for day in set(map(day_of, hours))
        for rank in range(
            retention.TALLIES_OF_A_GROWING_DAY if day == day_of(now) else retention.TALLIES_OF_A_PAST_DAY
        )
    }
    results = [{**key._asdict(), **asdict(sums), "stored_at": now} for key, sums in sample.results.items()]
    numbers = select(literal(1).label("n")).cte("numbers", recursive=True, nesting=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < sessions - len(closed)))
    key, moment = cast(numbers.c.n + 10**9, Text), literal(now - timedelta(8), tables.Instant)
    # Each session ends at a time of its own, as paging through them depends on it.
    if database.is_postgres:
        ended = moment - func.make_interval(0, 0, 0, 0, 0, 0, numbers.c.n)
    else:
        ended = func.datetime(moment, "-" + cast(numbers.c.n, Text) + " seconds")
    document = msgspec.json.encode(replace(closed[0], events=[], lists=[])).decode()
    with database.writing() as connection:
        insert(connection, tables.traffic, [{"hour": h, **traffic, "stored_at": now} for h in hours], "add")
        insert(connection, tables.results, [{"hour": h, **row} for h in hours for row in results], "add")
        days = set(map(day_of, hours))
        insert(connection, tables.daily_results, [{"day": d, **row} for d in days for row in results], "add")
        insert(connection, tables.tallies, tally_rows(tallies, now), "add")
        for name, rows in sum_rows({EXAMPLES[-1].id: experiment(days, sessions)}, now).items():
            insert(connection, tables.metadata.tables[name], rows, "add")
        for table, values in (
            (tables.sessions, (moment, ended, 1, False, document)),
            (tables.experiment_visitors, ("personal", "", moment, 1, 1, 0, 0, 0, 0, 0.0, 0)),
        ):
            second = key if table is tables.sessions else literal(EXAMPLES[-1].id)
            rest = (value if isinstance(value, ColumnElement) else literal(value) for value in values)
            connection.execute(table.insert().from_select(list(table.c), select(key, second, *rest, moment)))
    if database.is_postgres:
        # Months of traffic would be long since vacuumed and on disk. That work must not run beside the pages.
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
            connection.exec_driver_sql("CHECKPOINT")


@contextmanager
def serving(folder: Path, variables: dict[str, str]) -> Iterator[str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NEXTCLICK_")}
    command = [sys.executable, "-m", "nextclick", "serve", "--port", "0", "--data", str(folder)]
    environment = {**inherited, **variables, "NEXTCLICK_ADMIN_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def open_sessions(client: httpx.Client, count: int) -> None:
    client.put("/v1/catalog", json=[flatten(row) for row in SITE.catalog()]).raise_for_status()
    for change in EXAMPLES:
        client.put(f"/v1/rules/{change.id}", json=msgspec.to_builtins(change.rule)).raise_for_status()
    now = datetime.now(UTC)
    events = [
        replace(event, visitor_id=f"open-{number}", timestamp=None, scenario=APP)
        for number in range(count)
        for event in SITE.visit(SITE.visitor(number), now)
    ]
    for start in range(0, len(events), 1000):
        client.post("/v1/events", json=msgspec.to_builtins(events[start : start + 1000])).raise_for_status()


def milliseconds(call: Callable[[], httpx.Response], times: int) -> list[float]:
    spent = []
    for _ in range(times):
        began = time.perf_counter()
        call().raise_for_status()
        spent.append(1000 * (time.perf_counter() - began))
    return sorted(spent)


def measure(url: str, count: int) -> None:
    client = httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
    )
    open_sessions(client, count)
    client.post("/console/login", data={"token": TOKEN})
    began, slowest, shown = time.perf_counter(), 0.0, 0
    while shown < 0.95 * count:  # a few, sent all at once, have a bot's pace
        answer = client.get("/console")
        shown = int(re.search(r"Open sessions</span><strong>([\d,]+)", answer.text)[1].replace(",", ""))
        slowest = max(slowest, answer.elapsed.total_seconds())
        if time.perf_counter() - began > 180:
            sys.exit(f"Only {shown:,} open sessions show. {re.findall('notice warn.>([^<]*)', answer.text)}")
    print(f"First visit: complete after {time.perf_counter() - began:.1f} s, no page over {slowest:.2f} s")

    empty = statistics.median(milliseconds(lambda: client.get("/healthz"), 200))
    print(f"{'page':<52}{'median ms':>10}{'worst ms':>10}{'x /healthz':>12}")
    for path in PAGES:
        spent = milliseconds(lambda path=path: client.get(f"/console{path}"), 5)
        print(f"/console{path:<44}{spent[2]:>10.0f}{spent[-1]:>10.0f}{spent[2] / empty:>12.0f}")

    def clicks() -> list[float]:
        visits = iter(range(10**6))

        def click() -> httpx.Response:
            event = {"visitor_id": f"open-{next(visits) % count}", "item_id": "h101"}
            return client.post("/v1/events?recommend=true", json=event)

        spent, until = [], time.perf_counter() + 5
        while time.perf_counter() < until:
            spent += milliseconds(click, 1)
            time.sleep(0.002)
        return sorted(spent)

    def watch() -> None:
        while not stop.wait(1):
            client.get("/console?days=all")

    alone, stop = clicks(), threading.Event()
    client.get("/console")
    watcher = threading.Thread(target=watch)
    watcher.start()
    watched = clicks()
    stop.set()
    watcher.join()
    for name, at in (("median", 0.5), ("p99", 0.99), ("worst", 0.9999)):
        before, after = (spent[int(at * len(spent))] for spent in (alone, watched))
        print(f"Click, {name}: {before:.1f} ms, and {after:.1f} ms ({after / before:.1f}x) while watched")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sessions", type=int, default=1_000_000)
    parser.add_argument("--open", type=int, default=2000)
    parser.add_argument("--stack", action="store_true", help="a gateway on Kafka, Redis and PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as running:
        folder, variables = Path(running.enter_context(TemporaryDirectory())), {}
        if options.stack:
            settings, _ = running.enter_context(on_stack(folder))
            variables = {
                f"NEXTCLICK_{key.upper()}": getattr(settings, key) for key in ("kafka", "redis", "database")
            }
            variables["NEXTCLICK_WORKER_PARTITIONS"] = str(settings.worker.partitions)
        with closing(Database(variables.get("NEXTCLICK_DATABASE") or folder / FILE_NAME)) as database:
            fill(database, options.sessions)
        print(f"{options.sessions:,} closed sessions in {DAYS} days, and {options.open:,} open ones")
        measure(running.enter_context(serving(folder, variables)), options.open)


if __name__ == "__main__":
    main()
