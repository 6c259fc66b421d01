"""nextclick beside Serenade, bol.com's recommender in Rust (the `serenade` crate, 0.3.1).

    python -m benchmarks.serenade BINARIES LOG.parquet [--only accuracy|lists|servers]...

BINARIES is the folder of its `serving` and `evaluator`. Both products learn the log's first four fifths and
answer the rest. Serenade has the parameters of its README. It does not learn live, while nextclick goes on
learning from each click, and that is in its time. Serenade's time for a list is its evaluator's, less that of
a run with little to answer; it includes the evaluator's own metrics. Each server has one worker.
"""

import argparse
import http.client
import itertools
import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl
import psutil

from benchmarks.accuracy import cell, replayed, scored
from benchmarks.http import clicks, measure, start
from benchmarks.rig import first_events, wait_for
from nextclick import Engine
from nextclick.hosts.garbage import rare_collections
from nextclick.kafka.send import batched
from nextclick.settings import EngineSettings

TOP = 21  # as in Serenade's README
MOST_TIMED = 40_000
COPIES = 4
SECONDS = 4
TOKEN = "benchmark-" + "0" * 30
CONFIG = """config_type = "toml"
[server]
host = "127.0.0.1"
port = {port}
num_workers = 1
[data]
training_data_path = "train.txt"
[model]
m_most_recent_sessions = 1502
neighborhood_size_k = 288
max_items_in_session = 4
num_items_to_recommend = {top}
idf_weighting = 1
[logic]
enable_business_logic = false
[hyperparam]
training_data_path = "train.txt"
test_data_path = "test.txt"
validation_data_path = "test.txt"
num_iterations = 1
save_records = false
out_path = "results.csv"
enable_business_logic = false
n_most_recent_sessions_range = [100, 2500]
neighborhood_size_k_range = [50, 1500]
last_items_in_session_range = [1, 20]
idf_weighting_range = [0, 5]
"""
QUESTION = "/v1/recommend?user_consent=true&session_id={}&item_id={}"


class Serenade:
    def __init__(self, binaries, log_path, folder):
        self.binaries, self.folder = binaries, folder
        visit = (pl.col("timestamp").diff() > timedelta(minutes=30)).fill_null(False).cum_sum()
        self.rows = (
            pl.read_parquet(log_path)
            .with_row_index("row")
            .with_columns(visit=visit.over("visitor_id"))
            .with_columns(
                SessionId=pl.col("row").min().over("visitor_id", "visit"),
                ItemId=pl.col("item_id").rank("dense"),
                Time=pl.col("timestamp").dt.epoch("s"),
            )
        )
        self.known = int(len(self.rows) * 0.8)
        self.timed = self.rows.slice(self.known, MOST_TIMED)
        self.write("train.txt", self.rows.head(self.known))

    def write(self, name, rows):
        rows.select("SessionId", "ItemId", "Time").write_csv(self.folder / name, separator="\t")

    @contextmanager
    def running(self, program, top, port=0):
        (self.folder / "config.toml").write_text(CONFIG.format(top=top, port=port))
        command = [self.binaries / program, "config.toml"]
        with psutil.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    @contextmanager
    def server(self, top):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with self.running("serving", top, port) as process:
            assert any("start httpd" in line for line in process.stdout), "Serenade did not start"
            wait_for(process.net_connections)
            yield process, port

    def lists(self):
        """Sessions that began in the first four fifths are sent whole."""
        item_ids = dict(self.rows.select("ItemId", "item_id").unique().iter_rows())
        asked = self.rows.filter(pl.col("row").max().over("SessionId") >= self.known)
        with self.server(40) as (_, port):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for event_id, session, item in asked.select("event_id", "SessionId", "ItemId").iter_rows():
                connection.request("GET", QUESTION.format(session, item))
                yield str(event_id), [item_ids[each] for each in json.load(connection.getresponse())]

    def evaluate(self, rows):
        """The number of lists, and the CPU time of the whole run."""
        # Several copies of each session, so that the lists outweigh the building of the index.
        copies = [pl.col("SessionId") * COPIES + copy for copy in range(COPIES)]
        self.write("test.txt", pl.concat(rows.with_columns(copy, Time="row") for copy in copies))
        with self.running("evaluator", TOP) as process:
            count = int(re.search(r"Qty test evaluations: (\d+)", process.stdout.read())[1])
            return count, sum(process.cpu_times()[:2])

    def requests(self):
        pairs = self.timed.select("SessionId", "ItemId").rows()
        for turn in itertools.count():
            for session, item in pairs:
                path = QUESTION.format(f"{turn}-{session}", item)
                yield f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def compare_accuracy(serenade, log_path):
    ours, theirs = replayed(log_path), scored(log_path, serenade.lists())
    print(f"{'HR@5 / MRR@20':28}{'nextclick':>17}{'Serenade':>17}{'ratio':>14}")
    for task in ("next", "new"):
        ratio = [a / b for a, b in zip(ours[task], theirs[task], strict=True)]
        print(f"{task:28}{cell(ours[task]):>17}{cell(theirs[task]):>17}{cell(ratio, 2):>14}")


def show(what, ours, theirs):
    print(f"{what:28}{ours:17,.0f}{theirs:17,.0f}{ours / theirs:14.2f}", flush=True)


def compare_lists(serenade, history, timed):
    engine = Engine(EngineSettings(top=TOP))
    for batch in batched(history[:-2000]):
        engine.learn(batch, practise=True)
    engine.process(history[-2000:])
    began = time.process_time()
    count = sum(len(engine.process(batch).lists) for batch in batched(timed))
    ours = (time.process_time() - began) / count
    (few, idle), (many, busy) = map(serenade.evaluate, (serenade.timed.head(50), serenade.timed))
    theirs = (busy - idle) / (many - few)
    show(f"µs for a list of {TOP}", ours * 1e6, theirs * 1e6)
    show("lists a CPU-second", 1 / ours, 1 / theirs)


def under_load(process, port, requests):
    measure(port, [process], requests, 1)
    per_second, per_cpu_second, _ = measure(port, [process], requests, SECONDS)
    return per_second, per_cpu_second, psutil.Process(process.pid).memory_info().rss / 1e6


def compare_servers(serenade, history, timed):
    with ExitStack() as stack:
        variables = {"SERVE_EVENTS_PER_SECOND": "1e9", "ENGINE_TOP": str(TOP), "ADMIN_TOKEN": TOKEN}
        named = {f"NEXTCLICK_{name}": value for name, value in variables.items()}
        process = start(stack, serenade.folder, named, "serve", "--port", "0")
        port = int(re.search(r"http://127.0.0.1:(\d+)", process.stdout.readline())[1])
        connection = http.client.HTTPConnection("127.0.0.1", port)
        shift = datetime.now(UTC) - timedelta(hours=1) - history[-1].timestamp  # or it would be forgotten
        for first in range(0, len(history), 1000):
            batch = history[first : first + 1000]
            body = [msgspec.structs.replace(each, timestamp=each.timestamp + shift) for each in batch]
            connection.request(
                "POST", "/v1/events", msgspec.json.encode(body), {"Authorization": f"Bearer {TOKEN}"}
            )
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
        wait_for(lambda: psutil.Process(process.pid).cpu_percent(0.5) < 5)
        ours = under_load(process, port, clicks(timed))
    with serenade.server(TOP) as (process, port):
        theirs = under_load(process, port, serenade.requests())
    names = ("requests a second", "requests a CPU-second", "server's resident MB")
    for figures in zip(names, ours, theirs, strict=True):
        show(*figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--only", action="append", choices=["accuracy", "lists", "servers"])
    arguments = parser.parse_args()
    parts = arguments.only or ["accuracy", "lists", "servers"]
    with TemporaryDirectory() as folder, rare_collections():
        serenade = Serenade(arguments.binaries.resolve(), arguments.log, Path(folder))
        if "accuracy" in parts:
            compare_accuracy(serenade, arguments.log)
        if parts != ["accuracy"]:
            events = first_events(arguments.log, serenade.known + MOST_TIMED)
            print(f"{'':28}{'nextclick':>17}{'Serenade':>17}{'ratio':>14}")
        for part, compare in (("lists", compare_lists), ("servers", compare_servers)):
            if part in parts:
                compare(serenade, events[: serenade.known], events[serenade.known :])


if __name__ == "__main__":
    main()
