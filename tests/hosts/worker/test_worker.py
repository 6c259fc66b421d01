"""One worker."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from nextclick import CatalogRow, Recommendation
from nextclick.catalog.rows import flatten
from nextclick.events.rules import Block, Pin, RuleChange, Scenario
from nextclick.simulator import TravelSite
from tests.hosts.harness import answerable, assert_each_counted_once, eventually, traffic, view


def items(recommendation):
    return {item.item_id for item in recommendation.items}


def test_a_one_partition_worker_gives_the_lists_of_replay_across_restarts(make_site):
    site, events = make_site(worker_snapshot_seconds=1), traffic(300)
    rows = list(TravelSite().catalog())
    catalog = site.write("catalog.jsonl", [flatten(row) for row in rows])
    rules = site.write("rules.jsonl", [RuleChange("pin", Pin(item_id=rows[0].item_id))])
    inputs, lists = ("--catalog", catalog, "--rules", rules), site.folder / "lists.jsonl"
    site.run("replay", site.write("all.jsonl", events), *inputs, "--out", lists)
    replayed = msgspec.json.Decoder(Recommendation).decode_lines(lists.read_bytes())
    assert replayed[0].items[0].rule_id == "pin"
    # In a lull, where a tick on a slow machine closes only what the next event would.
    half = max(
        range(1000, len(events) - 1000), key=lambda at: events[at].timestamp - events[at - 1].timestamp
    )

    first = site.write("first.jsonl", events[:half])
    assert f"Sent {half:,} events" in site.run("send", first, *inputs, "--speed", 100_000)
    worker = site.start_worker()
    site.settle()
    worker.stop()
    site.send(events[half:])
    worker = site.start_worker()
    assert worker.logged("Loaded a snapshot")
    site.settle()

    assert site.recommendations() == replayed
    eventually(lambda: worker.metric("ranker_loss_total") > 0 < worker.metric("ranker_examples_total"))
    keys = [message.key().decode() for message in site.messages(site.topics.recommendations)]
    assert keys == [each.visitor_id for each in replayed]


def test_bad_messages_become_rejects_and_the_stream_goes_on(make_site):
    site = make_site()
    worker = site.start_worker()
    good = view("ann", "tent", event_id="good")
    bad = [b"{", None, b"\xff\xfe", b'{"visitor_id": "undefined", "item_id": "a"}', b"\x01" * 990_000]
    unknown = [b'{"visitor_id": "ann", "type": "peek", "item_id": "a"}'] * 4
    site.send_raw((b"ann", value, 0) for value in [*bad, *unknown, good, good])
    site.settle()

    assert [each.event_id for each in site.recommendations()] == ["good"]
    rejects = site.rejects(9)
    assert [each.origin for each in rejects] == [
        f"{site.topics.clicks} partition 0 offset {n}" for n in range(9)
    ]
    assert (rejects[3].reason, rejects[3].original) == ("visitor_id is missing", bad[3].decode())
    eventually(lambda: worker.metric("rejects_total", reason=rejects[-1].reason) == 4)
    eventually(lambda: worker.metric("redeliveries_total") == 1)
    assert worker.metric("recommendations_total") == 1
    assert worker.metric("latency_seconds_count") == 2
    assert worker.get("/healthz") == worker.get("/readyz") == (200, "ok\n")
    worker.await_log("Setting messages aside")
    [line] = [line for line in site.run("status", status=1).splitlines() if "Rejects" in line]
    assert line.startswith("WRONG")
    assert "input.types" in line


def test_catalog_rules_and_erasures_take_effect_without_a_restart(make_site):
    site = make_site(engine_partial_catalog="true")
    site.publisher.catalog([CatalogRow("stove", available=False)]).result()
    worker = site.start_worker()
    site.send([view("ann", item, at) for at, item in enumerate(["tent", "stove", "lamp", "rope", "map"])])
    asked = iter(range(10**6))

    def offered():
        name = f"asker-{next(asked)}"
        site.send([view(name, "tent", 10)])
        return items(
            eventually(lambda: [each for each in site.recommendations() if each.visitor_id == name])[0]
        )

    assert offered() == {"lamp", "rope", "map"}
    site.send_raw([(b"junk", b"not json", 0)], site.topics.catalog)
    site.publisher.catalog([CatalogRow("stove"), CatalogRow("lamp")]).result()
    site.publisher.remove_from_catalog(["lamp"]).result()
    site.publisher.rules(
        [RuleChange("odd", Scenario(strategy="none")), RuleChange("no-rope", Block(item_id="rope"))]
    ).result()
    eventually(lambda: offered() == {"stove", "map"})
    assert worker.logged("Skipped a record")
    assert worker.logged("Skipped a rule")
    site.publisher.rules([RuleChange("no-rope")]).result()
    eventually(lambda: "rope" in offered())

    open_before = len(site.recommendations()) - 4
    eventually(lambda: worker.metric("state_size", kind="open_sessions") == open_before)
    site.publisher.erasure("ann", datetime.now(UTC)).result()
    eventually(lambda: worker.metric("state_size", kind="open_sessions") == open_before - 1)
    worker.kill()
    site.start_worker()
    site.close_all_sessions([view("ann", "tent")])
    assert len(site.sessions()) == open_before - 1
    assert "ann" not in {session.visitor_id for session in site.sessions()}


@pytest.mark.soak
def test_sessions_close_on_a_quiet_stream_even_after_a_restart(make_site):
    site = make_site()
    worker = site.start_worker()
    site.send([view("ann", "tent", 0), view("bob", "tent", 1798)])
    assert [each.visitor_id for each in site.sessions(1)] == ["ann"]
    site.send([view("cat", "tent", 1798 * 2)])
    site.settle()
    worker.stop()
    site.start_worker()
    # Only the idle time passes: the years since these events do not.
    assert [each.visitor_id for each in site.sessions(2)] == ["ann", "bob"]


def test_a_partition_an_hour_behind_keeps_its_sessions_whole(make_site):
    site = make_site(partitions=2)
    site.start_worker()
    events = []
    for step in range(3):
        ahead, behind = view("ann", f"a{step}", 3600 + step * 1500), view("bob", f"b{step}", step * 1500)
        events += [msgspec.structs.replace(each, event_id=each.item_id) for each in (ahead, behind)]
        site.send_raw([(b"ann", events[-2], 0), (b"bob", events[-1], 1)])
        site.settle()
    site.close_all_sessions(events)
    assert sorted((each.visitor_id, each.event_count) for each in site.sessions()) == [("ann", 3), ("bob", 3)]


def test_a_huge_session_and_batch_stop_nothing(make_site):
    site = make_site()
    facets = {f"name{n}": tuple(f"{n}-{k}" * 90 for k in range(2)) for n in range(40)}
    events = [view("ann", f"item{n}", n * 10, facets=facets, event_id=str(n)) for n in range(100)]
    site.send(events)
    worker = site.start_worker()
    site.close_all_sessions(events)

    [session] = site.sessions()
    assert session.event_count == 100
    assert (session.events[0].event_id, session.events[-1].event_id) == ("0", "99")
    assert len(site.recommendations()) == 101
    assert any(not message.key().endswith(b"/1") for message in site.messages(site.topics.observations))
    worker.kill()
    successor = site.start_worker(wait=False)
    eventually(lambda: successor.events_learned == 101)


@pytest.mark.soak
def test_a_damaged_snapshot_falls_back_to_the_one_before(make_site):
    site, events = make_site(worker_snapshot_seconds=0.5), traffic(120)
    worker, folder = site.start_worker(), Path(site.settings.snapshots)
    for start in range(0, 1000, 250):
        written = len(worker.logged("Wrote a snapshot"))
        site.send(events[start : start + 250])
        site.settle()
        worker.await_log("Wrote a snapshot", written + 1)
    worker.stop()
    oldest, middle, newest = sorted(folder.iterdir())
    data = bytearray(newest.read_bytes())
    data[len(data) // 2] ^= 1
    newest.write_bytes(data)
    middle.write_bytes(middle.read_bytes().replace(b"initial", b"initia1", 1))

    worker = site.start_worker()
    assert [line["file"] for line in worker.logged("Skipped a snapshot")] == [newest.name, middle.name]
    assert worker.logged("Loaded a snapshot")[0]["file"] == oldest.name
    site.send(events[1000:])
    sent = assert_each_counted_once(site, events)
    eventually(lambda: worker.events_learned == len(sent))


@pytest.mark.soak
def test_deleted_clicks_are_named_and_skipped_only_by_choice(make_site):
    site, events = make_site(), [view(f"v{n}", "tent", n, event_id=str(n)) for n in range(30)]
    site.send(events[:10])
    worker = site.start_worker()
    site.settle()
    worker.stop()
    site.send(events[10:])
    site.delete_records(site.topics.clicks, 0, 25)

    gap = f"Retention has deleted offsets 10 to 24 of {site.topics.clicks} partition 0"
    error = site.run("worker", status=1).splitlines()[-1]
    assert gap in error
    assert "--skip-gaps" in error
    assert gap in site.run("status", status=1)
    site.start_worker("--skip-gaps")
    site.settle()
    assert [each.event_id for each in site.recommendations()] == [
        e.event_id for e in events[:10] + events[25:]
    ]


@pytest.mark.soak
def test_a_gap_between_snapshot_and_log_stops_start_up(make_site):
    site, events = make_site(), traffic(20)
    worker = site.start_worker()
    site.send(events[:50])
    site.settle()
    [end] = site.cluster.ends([(site.topics.observations, 0)]).values()
    site.send(events[50:100])
    site.settle()
    worker.stop()
    for snapshot in Path(site.settings.snapshots).iterdir():
        snapshot.unlink()
    site.delete_records(site.topics.observations, 0, end)

    assert f"of {site.topics.observations} partition 0 are in no snapshot" in site.run("worker", status=1)
    worker = site.start_worker("--skip-gaps")
    site.send(events[100:])
    site.settle()
    assert len(site.recommendations()) == len(answerable(events))
    worker.await_log("Wrote a snapshot")
