"""Has the installed release write its fixtures, and record what it does next.

    python -m tests.stored.write tests/stored/format-2 [engine] [embedded] [kafka] [manual]

Run it once, for a release that stores something in a new form. Never remake a released fixture.
"""

import base64
import io
import json
import re
import socket
import sqlite3
import subprocess
import sys
import tarfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import psycopg
import redis
from confluent_kafka import TopicPartition

import nextclick
from nextclick import Engine, EngineSettings
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import RuleChange
from nextclick.stack import programs
from nextclick.stack.stack import temporary_stack
from tests.stored import shop
from tests.stored.fixtures import COUNTING, examples, ids
from tests.stored.hosts import PARTITIONS, Embedded, Installation, kill, totals

STRATEGIES = [
    *sorted(COUNTING - {"followers"}),
    *("content", "classic", "missions", "linked", "critique", "rerank", "learned"),
]
OF_HOSTS = ("neighbours", "keywords", "markov", "bought_together", "learned")
LATER_RULES = {"first": None, "later": {"kind": "pin", "item_id": "compass", "scenarios": ["offers"]}}
TABLES = (
    *("sessions", "lists", "traffic", "results", "daily_results", "tallies", "item_keywords"),
    *("experiment_visitors", "experiments", "rejects", "reject_positions", "erasures"),
)
SUMS = {
    "sessions": "sum(event_count)",
    "lists": "sum(place), sum(revenue)",
    "traffic": "sum(sessions), sum(events), sum(searches), sum(purchase), sum(revenue), sum(lists)",
    "results": "sum(shown), sum(clicked), sum(revenue)",
    "daily_results": "sum(shown), sum(clicked), sum(revenue)",
    "tallies": "sum(count)",
    "item_keywords": "sum(count)",
    "experiment_visitors": "sum(sessions)",
}
QUERIES = {name: f"SELECT count(*), {SUMS.get(name, 0)} FROM {name}" for name in TABLES}
CLOSER = shop.event("closer", 600, "enter", event_id="closer")


def plain(value):
    return json.loads(msgspec.json.encode(value))


def pack(archive, files, expected):
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for name, data in {**files, "expected.json": msgspec.json.encode(expected)}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))


def taught(settings, events, method="process"):
    engine = Engine(settings)
    engine.update_catalog(shop.CATALOG)
    engine.update_rules(
        msgspec.convert({"id": id, "rule": rule}, RuleChange) for id, rule in shop.RULES.items()
    )
    for event in events:
        assert not getattr(engine, method)([event], partition=partition_of(event)).rejects
    engine.remove_from_catalog(["map-5"])
    engine.erase(visitor_hash("erased"), shop.END)
    return engine


def partition_of(event):
    return sum(event["visitor_id"].encode()) % 3


def snapshot(engine):
    engine.snapshot(file := io.BytesIO())
    return file.getvalue()


def answered(engine, events):
    return {"events": events, "lists": plain(engine.process(events).recommendations)}


def write_engine(out, folder):
    events = [*shop.traffic(450), *shop.before(), *shop.after()]
    engine = taught(EngineSettings(also_run=tuple(STRATEGIES), time_zone="Europe/Rome"), events)
    (folder / "followers.py").write_text(source := examples(out, "python", "extending.md")[0])
    sys.path.append(str(folder))
    settings = EngineSettings(
        strategy="followers", max_items=2000, sources={"followers": "followers:Followers"}
    )
    followers = taught(settings, [*shop.traffic(30), *shop.before()])
    files = {"engine.snapshot": snapshot(engine), "followers.snapshot": snapshot(followers)}

    def firsts(engine):
        visits = shop.unfinished_visits()
        return sum(ids(answered(engine, visit)["lists"][-1])[0] == visit[0]["item_id"] for visit in visits)

    items, sessions = sorted(engine.catalog), list(engine.open_sessions())
    expected = {
        "stats": engine.stats()._asdict(),
        "catalog": plain(dict(engine.catalog)),
        "rules": plain(engine.rules),
        "neighbours": {item: engine.neighbours(item) for item in items},
        "keywords": {item: engine.keywords(item) for item in items},
        "sessions": plain(sessions),
        "partitions": {each.visitor_id: engine.partition_of(each.visitor_id) for each in sessions},
        "redelivered": [(event, partition_of(event)) for event in events if "event_id" in event],
        "requests": {name: answered(engine, shop.requests(name)) for name in STRATEGIES},
        "followers": answered(followers, shop.requests("followers")),
        "ranker": {
            "visits": shop.unfinished_visits(),
            "trained": firsts(Engine.restore(io.BytesIO(files["engine.snapshot"]))),
            "untrained": firsts(taught(EngineSettings(), events, "learn")),
        },
    }
    clicks = [
        shop.event(visitor, 1 + n, item_id=f"tent-{5 + n}") for n in range(3) for visitor in ("ann", "cy")
    ]
    expected["clicks"] = answered(engine, clicks)
    expected["closed"] = plain(engine.close_sessions().sessions)
    pack(out / "engine.tar.xz", {**files, "followers.py": source.encode()}, expected)


def write_embedded(out, folder):
    def query(sql):
        with closing(sqlite3.connect(folder / "nextclick.db", timeout=60)) as connection:
            return connection.execute(sql).fetchone()[0]

    def journalled(kind):
        return query(f"SELECT count(*) FROM journal WHERE instr(entries, CAST('{kind}' AS BLOB))")

    def sums():
        with closing(sqlite3.connect(folder / "nextclick.db", timeout=60)) as connection:
            return totals(connection, QUERIES)

    with Embedded(folder) as host, ThreadPoolExecutor() as threads:
        host.serve()
        host.call("PUT", "/v1/catalog", shop.CATALOG)
        for id, rule in shop.RULES.items():
            host.call("PUT", f"/v1/rules/{id}", rule)
        host.call("POST", "/v1/events", [*shop.traffic(60), *shop.before(), {"item_id": "no-visitor"}])
        host.call("DELETE", "/v1/visitors/erased")  # which also takes the snapshot
        snapshot_id = query("SELECT id FROM snapshot")

        host.call("PUT", "/v1/catalog", [shop.row("compass")])
        host.call("DELETE", "/v1/catalog/map-5")
        for id, rule in LATER_RULES.items():
            host.call("PUT" if rule else "DELETE", f"/v1/rules/{id}", rule)
        host.call("POST", "/v1/events", shop.after())
        host.eventually(lambda: journalled("Tick"), host.server)
        # The server must die between journalling an erasure and the snapshot that follows it.
        threads.submit(host.http.delete, "/v1/visitors/erased-later")
        while not journalled("Erasure"):
            time.sleep(0.001)
        kill(host.server)
        files = {name: (folder / name).read_bytes() for name in ("nextclick.db", "nextclick.db-wal")}
        assert query("SELECT id FROM snapshot") == snapshot_id, "The server was too quick. Run this again."
        assert all(map(journalled, ("Events", "Tick", "CatalogChange", "RuleChanges", "Erasure")))

        expected = {"queries": QUERIES, "stored_totals": sums()}
        host.serve()
        paths = ["/v1/rules", "/v1/rule-history", "/v1/catalog/guide", "/v1/catalog/compass"]
        expected["resources"] = {path: host.call("GET", path) for path in paths}
        expected["latest"] = host.call("GET", "/v1/recommendations", visitor_id="ann")
        expected["in_snapshot"] = host.call("GET", "/v1/recommendations", visitor_id="cy")
        expected["redelivered"] = redelivered()
        expected["requests"] = {
            name: {"events": shop.requests(name), "lists": host.answers(shop.requests(name))}
            for name in OF_HOSTS
        }
        host.call("POST", "/v1/events", CLOSER)
        host.server.terminate()
        assert host.server.wait() == 0
        pack(out / "embedded.tar.xz", files, {**expected, "closers": [CLOSER], "totals": sums()})


def redelivered():
    return [event for event in shop.before() + shop.after() if "event_id" in event]


def write_kafka(out, folder):
    with temporary_stack() as stack:
        stack.start()
        variables = {**stack.variables, "NEXTCLICK_PREFIX": out.name, "NEXTCLICK_SNAPSHOTS": "."}
        with Installation(folder, variables) as site, psycopg.connect(stack.database, autocommit=True) as sql:
            files, expected = _run_and_crash(site, sql)
            files["postgres.sql"] = _dump(stack.database)
            with redis.Redis.from_url(stack.redis) as client:
                keys = {key.decode(): client.get(key).decode() for key in client.scan_iter()}
            files["redis.json"] = json.dumps(keys).encode()
            expected |= {"queries": QUERIES, "stored_totals": totals(sql, QUERIES)}
            expected["redis"] = site.in_redis(["ann", "bob", "cy", "erased", "erased-later"])
            pack(out / "kafka.tar.xz", files, expected | _go_on(site, sql))


def _run_and_crash(site, sql):
    def change(topic, values):
        site.produce(
            topic, [(0, key, value and msgspec.json.encode(value), 0) for key, value in values.items()]
        )

    def set_rules(rules):
        change("rules", {id: {"id": id, "rule": rule} for id, rule in rules.items()})

    def erase(visitor):
        change("erasures", {visitor_hash(visitor): {"visitor_hash": visitor_hash(visitor), "at": shop.END}})
        time.sleep(1)  # for the worker to have it, and all changes before it

    def send(events):
        wanted = len(site.messages("recommendations")) + len(events)
        site.send(events)
        site.eventually(lambda: len(site.messages("recommendations")) == wanted, worker)

    def ends(topic):
        with site.consumer() as consumer:
            places = [TopicPartition(f"{site.prefix}.{topic}", at) for at in range(PARTITIONS)]
            return [consumer.get_watermark_offsets(place, 30)[1] for place in places]

    site.logged(worker := site.start("worker"), "Answering")
    agents = site.start("agents")
    change("catalog", {row["item_id"]: row for row in shop.CATALOG})
    set_rules(shop.RULES)
    time.sleep(1)
    site.produce("clicks", [(0, "nobody", '{"item_id": "no-visitor"}', 0)])
    send([*shop.traffic(60), *shop.before()])
    erase("erased")
    worker.terminate()
    assert worker.wait() == 0
    older = [shop.event(f"old-{n}", -9000, item_id=item) for n in range(3) for item in ("kayak", "paddle")]
    (site.folder / "older.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(older))
    site.run("backfill", "older.jsonl", "--name", "spring", "--no-switch")
    files = {
        path.name: path.read_bytes()
        for kind in ("snapshot", "model")
        for path in site.folder.glob(f"*.{kind}")
    }
    starts = ends("observations")

    site.logged(worker := site.start("worker"), "Answering")
    change("catalog", {"compass": shop.row("compass"), "map-5": None})
    set_rules(LATER_RULES)
    erase("erased-later")
    send(shop.after())
    site.eventually(
        lambda: any(b"idle" in each.value() for each in site.messages("observations")[-1:]), worker
    )
    kill(worker)
    site.run("backfill", "--switch-to", "spring")
    site.run("backfill", "--switch-back")
    _await_stored(site, sql, agents)
    kill(agents)

    # The observations before the snapshot are left out, so that only the snapshot can give their counts.
    messages = {name: site.messages(name) for name in ("catalog", "rules", "erasures", "control")}
    messages["observations"] = [
        each for each in site.messages("observations") if each.offset() >= starts[each.partition()]
    ]
    messages["sessions"] = site.messages("sessions")[-3:]  # as if the agents had not committed them
    with site.consumer("workers") as consumer:
        committed = consumer.committed(
            [TopicPartition(f"{site.prefix}.clicks", at) for at in range(PARTITIONS)], 30
        )
    kafka = {
        "records": {name: list(map(_record, some)) for name, some in messages.items()},
        "starts": {"observations": starts, "clicks": ends("clicks")},
        "committed": [
            (each.offset, each.metadata.replace(f".{socket.gethostname()}.", ".host.")) for each in committed
        ],
    }
    return {**files, "kafka.json": json.dumps(kafka).encode()}, {"redelivered": redelivered()}


def _record(message):
    value = message.value() and base64.b64encode(message.value()).decode()
    return message.partition(), message.key().decode(), value


def _await_stored(site, sql, agents):
    closed = [each for each in site.records("sessions") if not each["visitor_id"].startswith("erased")]
    wanted = {each["session_id"] for each in closed}
    site.eventually(
        lambda: {id for (id,) in sql.execute("SELECT session_id FROM sessions")} == wanted, agents
    )


def _dump(database):
    command = [
        programs.install() / "bin/pg_dump",
        "--no-owner",
        "--inserts",
        "--rows-per-insert=500",
        database,
    ]
    # Without psql's own commands, so that any client can run it.
    return re.sub(rb"(?m)^(\\|--).*\n", b"", subprocess.check_output(command))


def _go_on(site, sql):
    worker, agents = site.start("worker"), site.start("agents")
    site.logged(worker, "Answering")
    expected = {"sizes": site.eventually(lambda: site.sizes(worker), worker)}
    expected["requests"] = {
        name: {"events": shop.requests(name), "lists": site.answers(shop.requests(name), worker)}
        for name in OF_HOSTS
    }
    expected["closers"] = [
        CLOSER | {"visitor_id": f"closer-{at}", "event_id": f"closer-{at}"} for at in range(PARTITIONS)
    ]
    for partition, closer in enumerate(expected["closers"]):
        site.answers([closer], worker, partition)
    time.sleep(1)
    _await_stored(site, sql, agents)
    return {**expected, "totals": totals(sql, QUERIES)}


def write_manual(out, _folder):
    root, parts = Path(nextclick.__file__).parents[2], ["# The examples of this release's manual\n"]
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        blocks = re.findall(r"(?ms)^ *```(?:python|toml|sh|sql)\n.*?```\n", page.read_text())
        blocks = [
            each
            for each in blocks
            if "```sh" not in each or re.search(r"(?m)(^ *|[|(] ?|\. )nextclick ", each)
        ]
        parts += [f"## {page.name}\n", *map(textwrap.dedent, blocks)] if blocks else []
    (out / "manual.md").write_text("\n".join(parts))


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(exist_ok=True)
    for part in sys.argv[2:] or ("manual", "engine", "embedded", "kafka"):
        with TemporaryDirectory() as folder:
            globals()[f"write_{part}"](out, Path(folder))
