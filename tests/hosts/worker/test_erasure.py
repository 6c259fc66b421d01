"""An erasure reaches all that a worker has written."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from nextclick.events.contract import user_visitor, visitor_hash
from nextclick.kafka.config_reader import read_erasures
from nextclick.stores.redis_reader import StoredVisitor
from tests.hosts.harness import eventually, view


@pytest.mark.soak
def test_a_users_devices_leave_redis_and_the_snapshots_with_no_more_traffic(make_site):
    site, typed = make_site(partitions=2, worker_snapshot_seconds=0.5), "zanzibarxq"
    worker, devices = site.start_worker(), ["phone", "laptop"]
    site.send(view(device, "tent", user_id="ann", type="purchase") for device in devices)
    site.send(
        [view("phone", None, 1, type="search", query=typed), view("phone", "stove", 2), view("bob", "tent")]
    )
    site.settle()

    def files_with_text():
        try:
            files = list(Path(site.settings.snapshots).glob("*.snapshot"))
            return sum(typed.encode() in each.read_bytes() for each in files)
        except FileNotFoundError:
            return -1

    eventually(lambda: files_with_text() == 3)
    assert all(site.redis("visitor", device).excluded == ["tent"] for device in devices)
    site.publisher.erasure(user_visitor("ann"), datetime.now(UTC)).result()

    eventually(lambda: all(site.redis("visitor", device) == StoredVisitor() for device in devices))
    assert site.redis("visitor", "bob").recommendation
    hashes = set(map(visitor_hash, [*devices, user_visitor("ann")]))
    eventually(lambda: read_erasures(site.settings, site.cluster).keys() == hashes)
    eventually(lambda: files_with_text() == 0)
    assert not worker.logged("Discarding memory")


@pytest.mark.soak
def test_an_erased_visitor_leaves_other_generations_which_still_work(make_site):
    site, typed = make_site(worker_snapshot_seconds=0.5), "zanzibarxq"
    worker = site.start_worker()
    site.send([view("ann", None, type="search", query=typed), view("ann", "stove", 1)])
    site.send([view("bob", "tent", 2), view("bob", "lamp", 3)])
    site.settle()
    site.run("backfill", "--name", "spare", "--no-switch")
    site.run("backfill", "--name", "new")
    worker.await_log("Switched the model")

    def generations_with_text():
        try:
            files = Path(site.settings.snapshots).glob("[0-9]*")
            return {each.stem.partition("-")[2] for each in files if typed.encode() in each.read_bytes()}
        except FileNotFoundError:
            return None

    eventually(lambda: generations_with_text() == {"initial", "spare", "new"})
    site.publisher.erasure("ann", datetime.now(UTC)).result()
    eventually(lambda: generations_with_text() == set())

    for count, name in enumerate(["spare", "initial"], 2):
        site.run("backfill", "--switch-to", name)
        worker.await_log("Switched the model", count)
        site.send([view(name, "tent", 10)])
        assert site.recommendations(3 + count)[-1].items[0].item_id == "lamp"
    assert not worker.logged("Could not")
