"""Whatever fails, the SQL totals are those of each committed session counted once."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import TopicPartition

from nextclick.events.contract import Reject, visitor_hash
from nextclick.kafka.clients import connect
from tests.agents.site import AGENTS, wait_until
from tests.analytics.visits import NOON, assert_holds_exactly, random_visits, step, visit

DOOMED = random_visits(20, seed=1, start=NOON - timedelta(days=9))
REJECT = Reject("no visitor_id", "clicks:0:7", '{"query": "\0"}')


def publish_among_aborted(site, sessions):
    for start in range(0, len(sessions), 100):
        site.publish(site.topics.sessions, DOOMED, abort=True)
        site.publish(site.topics.sessions, sessions[start : start + 100])
    site.publish(site.topics.sessions, DOOMED, abort=True)


@pytest.mark.soak
def test_agents_that_join_freeze_and_are_killed_among_aborted_transactions(site):
    sessions = random_visits(3000)
    publish_among_aborted(site, sessions[:2500])
    site.publish(site.topics.rejects, [REJECT] * 5, abort=True)
    site.publish(site.topics.rejects, [REJECT] * 3)
    first, second = site.start(), site.start()
    wait_until(site.stored)
    first.kill()
    wait_until(lambda: site.stored() == 2500)

    site.await_commits()
    publish_among_aborted(site, sessions[2400:2600])
    wait_until(lambda: site.stored() == 2600)
    second.send_signal(signal.SIGSTOP)
    third = site.start()
    publish_among_aborted(site, sessions[2600:2800])
    wait_until(lambda: site.stored() > 2600)
    second.send_signal(signal.SIGCONT)
    publish_among_aborted(site, sessions[2800:])

    site.await_commits()
    assert_holds_exactly(site.reader, sessions)
    assert site.reader.summary().top("reject") == [(("no visitor_id",), 3)]
    for agents in (second, third):
        agents.terminate()
    assert [second.wait(30), third.wait(30)] == [0, 0]


@pytest.mark.soak
def test_outages_of_postgres_and_kafka(site, servers):
    sessions = random_visits(500)
    agents = site.start()
    publish_among_aborted(site, sessions[:100])
    wait_until(lambda: site.stored() == 100 and agents.get("/readyz")[0] == 200)

    servers.stop("postgres")
    publish_among_aborted(site, sessions[100:200])
    wait_until(lambda: "Cannot use the database" in agents.get("/readyz")[1])
    assert agents.get("/healthz")[0] == 200
    servers.start("postgres")
    wait_until(lambda: site.stored() == 200 and agents.get("/readyz")[0] == 200)

    servers.restart("kafka")
    publish_among_aborted(site, sessions[200:400])
    wait_until(lambda: site.stored() == 400)

    # A batch that could not be stored must not be acknowledged on the way out.
    servers.stop("postgres")
    publish_among_aborted(site, sessions[400:])
    wait_until(lambda: "Cannot use the database" in agents.get("/readyz")[1])
    agents.terminate()
    assert agents.wait(30) == 0
    assert all(json.loads(line)["level"] for line in agents.output().splitlines())
    assert servers.database.split(":")[2].partition("@")[0] not in agents.output()
    servers.start("postgres")
    site.start()
    site.await_commits()
    assert_holds_exactly(site.reader, sessions)


def test_bad_records_are_passed_by_and_erasures_hold(site):
    def of(visitor, start=NOON):
        return visit(
            step("search", query=visitor, shows=[visitor]),
            step("view", visitor),
            visitor=visitor,
            start=start,
        )

    uneven = of("uneven")
    uneven.lists[0].sources += ("one too many",)
    bad = [b"\xff", b"{}", b"[" * 5000, uneven]
    site.publish(site.topics.sessions, [of("a\0b"), *bad, of("ann"), of("x" * 9000)])
    agents = site.start()
    wait_until(lambda: site.stored() == 3)
    assert site.reader.sessions("a\0b") == [of("a\0b")]

    now = datetime.now(UTC)
    site.publish(site.topics.erasures, [b"?", {"visitor_hash": visitor_hash("ann"), "at": now}])
    wait_until(lambda: not site.reader.sessions("ann"))
    later = of("ann", now + timedelta(seconds=1))
    site.publish(site.topics.sessions, [of("ann"), of("ann", NOON + timedelta(hours=1)), later])
    site.await_commits()
    assert site.reader.sessions("ann") == [later]
    metrics = agents.get("/metrics")[1]
    assert 'nextclick_agents_skipped_total{agent="sessions"} 4.0' in metrics
    assert 'nextclick_agents_skipped_total{agent="erasures"} 1.0' in metrics


@pytest.mark.soak
def test_a_gap_left_by_retention_stops_the_agents_until_it_is_skipped(site):
    sessions = [visit(step("view", "a"), start=NOON + timedelta(hours=hours)) for hours in range(3)]
    site.publish(site.topics.sessions, sessions[:1])
    agents = site.start()
    wait_until(site.stored)
    agents.terminate()
    agents.wait(30)

    site.publish(site.topics.sessions, sessions[1:2])
    admin = connect(site.settings)
    everything = [TopicPartition(site.topics.sessions, number, -1) for number in range(3)]
    for deletion in admin.delete_records(everything).values():
        deletion.result()
    refused = site.start()
    assert refused.wait(60) == 1
    assert "Traceback" not in refused.output()
    last = refused.output().splitlines()[-1]
    assert last.startswith("nextclick: Offsets ")
    assert site.topics.sessions in last

    site.publish(site.topics.sessions, sessions[2:])
    site.start(*AGENTS, "--skip-gaps")
    site.await_commits()
    assert site.reader.sessions() == [sessions[2], sessions[0]]


def test_a_missing_or_unreachable_database_gets_one_line(site, servers):
    missing = site.start(NEXTCLICK_DATABASE="")
    unknown = site.start(NEXTCLICK_DATABASE=servers.database + "_unknown")
    for program, cause in ((missing, "Set NEXTCLICK_DATABASE"), (unknown, "does not exist")):
        assert program.wait(60) == 1
        (line,) = program.output().splitlines()
        assert cause in line
