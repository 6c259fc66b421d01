"""Kafka and Redis as people run them, through their bad days."""

import json
import signal
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.cimpl import NewTopic

from nextclick.kafka.clients import Unreachable, connect
from nextclick.kafka.replication import replication_warnings
from nextclick.kafka.topics import topic_configs
from nextclick.settings import load_settings
from nextclick.stores.database import Database
from nextclick.stores.reader import SqlReader
from tests.api.harness import Server
from tests.hosts.harness import Site, assert_each_counted_once, eventually, flowing, traffic, view
from tests.hosts.worker.test_group import await_answers
from tests.soak.brokers import addresses, brokers
from tests.stores.redis_servers import Endpoint, redis_server, sentinel

pytestmark = pytest.mark.timeout(900)

# Kafka's own unsigned tokens, which are meant for tests.
TOKENS = """
import base64, json, time

def token(lifetime=8):
    now = time.time()
    parts = [{"alg": "none"}, {"sub": "shop", "iat": now - 1, "exp": now + lifetime}]
    header, claims = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return f"{header}.{claims}.".replace("=", ""), now + lifetime

def forged():
    return "nonsense", time.time() + 60
"""


def site_on(nodes, folder, partitions, **variables):
    environment = {"NEXTCLICK_KAFKA": addresses(nodes), "NEXTCLICK_SNAPSHOTS": str(folder / "snapshots")}
    return closing(Site(environment, folder, partitions, **variables))


def warnings_of(site):
    """None while the cluster still names a dead broker to ask."""
    with suppress(KafkaException, Unreachable):
        return list(replication_warnings(site.settings, connect(site.settings)))


def test_three_brokers_keep_three_copies_and_each_may_die(tmp_path):
    with brokers(tmp_path, 3) as nodes:
        admin = connect(load_settings(environ={"NEXTCLICK_KAFKA": addresses(nodes)}))
        eventually(lambda: len(admin.list_topics(timeout=30).brokers) == 3)
        with site_on(nodes, tmp_path, 3) as site:
            made = admin.list_topics(timeout=30).topics
            for name, config in topic_configs(admin, site.topics.all).items():
                assert config["min.insync.replicas"] == "2"
                assert {len(each.replicas) for each in made[name].partitions.values()} == {3}
            events, worker = traffic(3000), site.start_worker()
            with flowing(site, events):
                for node in nodes:
                    await_answers(worker)
                    node.kill()
                    eventually(lambda: "out of sync" in str(warnings_of(site)))
                    await_answers(worker)
                    node.start()
                    eventually(lambda: warnings_of(site) == [])
            sent = assert_each_counted_once(site, events)
            eventually(lambda: worker.events_learned == len(sent))
            assert "In order" in site.run("status")

        admin.create_topics([NewTopic("lone.clicks", 1)])["lone.clicks"].result()
        with site_on(nodes, tmp_path, 1, prefix="lone") as site:
            said = site.run("status", status=1)
            assert "Fewer than 3 replicas, so a failed broker may lose records: lone.clicks." in said


def test_a_broker_that_freezes_or_is_down_at_the_start_costs_no_restore(tmp_path):
    # The freeze outlasts the transaction, and not the worker's membership of the group.
    options = json.dumps({"session.timeout.ms": 90_000})
    with brokers(tmp_path, 1) as [node], site_on([node], tmp_path, 2, librdkafka=options) as site:
        node.kill()
        events, worker = traffic(1500), site.start_worker(wait=False)
        worker.await_log("Waiting for Kafka")
        assert worker.get("/readyz")[0] == 503
        node.start()
        worker.await_log("Answering")
        with flowing(site, events):
            await_answers(worker)
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(22)
            assert worker.get("/readyz")[0] == 503
            node.process.send_signal(signal.SIGCONT)
            await_answers(worker)
        sent = assert_each_counted_once(site, events)
        eventually(lambda: worker.events_learned == len(sent))
        assert worker.metric("restores_total") == 0


def test_workers_and_agents_log_in_with_tokens_that_expire(tmp_path, environment, monkeypatch):
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    options = {
        "listener.security.protocol.map": "TOKENS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "TOKENS",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
        "listener.name.tokens.oauthbearer.sasl.jaas.config": (
            f'{module} required unsecuredLoginStringClaim_sub="broker";'
        ),
        "connections.max.reauth.ms": 60_000,
    }
    (tmp_path / "shop_tokens.py").write_text(TOKENS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    variables = {
        "kafka_token": "shop_tokens:token",
        "librdkafka": json.dumps({"security.protocol": "SASL_PLAINTEXT"}),
        "database": environment["NEXTCLICK_DATABASE"],
    }
    with brokers(tmp_path, 1, options, "TOKENS") as nodes, site_on(nodes, tmp_path, 1, **variables) as site:
        events, worker = traffic(300), site.start_worker()
        site.start("agents", "--monitor-port", "0")
        with flowing(site, events):
            time.sleep(20)
        assert_each_counted_once(site, events)
        eventually(lambda: stored_sessions(site) == len(site.sessions()))
        assert worker.metric("restores_total") == 0

        site.environment["NEXTCLICK_KAFKA_TOKEN"] = "shop_tokens:forged"
        assert "Cannot log in to Kafka" in site.start("worker").await_exit()


def test_personal_lists_are_back_soon_after_redis_fails_over(make_site, tmp_path):
    with (
        redis_server(tmp_path) as old,
        redis_server(tmp_path, "--replicaof", "127.0.0.1", old.port) as new,
        closing(Endpoint(old.port)) as endpoint,
    ):
        site = make_site(redis=endpoint.url, admin_token="t" * 32)
        worker = site.start_worker()
        with Server(tmp_path / "gateway", site.environment) as gateway:

            def is_answered(visitor):
                return not gateway.ask(visitor, item_id="tent").get("fallback")

            eventually(lambda: is_answered("ann"))
            new.replicaof("NO", "ONE")
            old.replicaof("127.0.0.1", new.port)
            endpoint.target = new.port
            eventually(lambda: is_answered("bob"))
            assert "It is a replica" in worker.await_log("Cannot use Redis")["message"]

            endpoint.drop_silently()
            site.send(traffic(5))
            eventually(lambda: is_answered("cat"))
        for answer in {each.visitor_id: each for each in site.recommendations()}.values():
            eventually(
                lambda answer=answer: new.exists(f"{site.settings.prefix}:v1:visitor:{answer.visitor_id}")
            )
        assert not worker.logged("Discarding memory")


def test_personal_lists_follow_a_failover_by_sentinel(make_site, tmp_path):
    with (
        redis_server(tmp_path) as old,
        redis_server(tmp_path, "--replicaof", "127.0.0.1", old.port) as new,
        sentinel(tmp_path, old) as watcher,
        closing(Endpoint(old.port)) as endpoint,
    ):
        site = make_site(redis=endpoint.url, admin_token="t" * 32)
        worker = site.start_worker()
        with Server(tmp_path / "gateway", site.environment) as gateway:

            def is_answered(visitor):
                endpoint.target = int(
                    watcher.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "shop")[1]
                )
                return not gateway.ask(visitor, item_id="tent").get("fallback")

            eventually(lambda: is_answered("ann"))
            eventually(
                lambda: [
                    each for each in watcher.sentinel_slaves("shop") if each["master-link-status"] == "ok"
                ]
            )
            old.process.kill()
            site.send([view("bob", "tent")])
            eventually(lambda: is_answered("cat") and endpoint.target == new.port)
        eventually(lambda: new.exists(f"{site.settings.prefix}:v1:visitor:bob"))
        assert not worker.logged("Discarding memory")

        site.environment["NEXTCLICK_REDIS"] = watcher.url
        assert "If it is a Sentinel" in site.run("status", status=1)


def stored_sessions(site):
    with closing(Database(site.settings.database)) as database:
        return SqlReader(database).summary().total().sessions
