"""Runs the examples of docs/agents.md as they stand."""

import re
from pathlib import Path

from sqlalchemy import text

from nextclick.events.contract import Recommendation, RecommendedItem
from nextclick.stores import tables
from nextclick.stores.sql import SqlStore
from tests.agents.site import wait_until
from tests.analytics.visits import NOON, step, visit

PAGE = (Path(__file__).parents[2] / "docs/agents.md").read_text()
OWN_AGENT, CONSUMER = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(QUERY,) = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)


def test_an_agent_of_your_own_gets_a_failed_batch_again(site, tmp_path):
    small, large, aborted = (
        visit(step("purchase", "a", value=value), visitor=str(value)) for value in (5, 1200, 9000)
    )
    site.publish(site.topics.sessions, [aborted], abort=True)
    site.publish(site.topics.sessions, [small, large])
    noted = tmp_path / "large-orders.txt"
    noted.mkdir()
    agent = site.start("-c", OWN_AGENT)
    wait_until(lambda: "large_orders failed" in agent.get("/readyz")[1])
    noted.rmdir()
    site.await_commits("large-orders")
    assert noted.read_text() == f"{large.session_id} 1200.0\n"


def test_the_consumer_reads_committed_recommendations(site):
    def answer(visitor):
        item = RecommendedItem("tent", 1.0, "popular", "Popular now")
        return Recommendation("r", "e", visitor, "s", NOON, "default", [item])

    site.publish(site.topics.recommendations, [answer("ann"), answer("bob")], abort=True)
    site.publish(site.topics.recommendations, [answer("ann")])
    consumer = site.start("-c", CONSUMER.replace("nextclick.recommendations", site.topics.recommendations))
    assert wait_until(lambda: consumer.output().endswith("\n") and consumer.output()) == "ann ['tent']\n"


def test_the_query_runs_and_every_table_is_described(site):
    site.database.migrate()
    SqlStore(site.database).add_sessions(
        [visit(step("enter", shows="ab"), step("purchase", "a", names=0, value=30))]
    )
    with site.database.reading() as connection:
        assert connection.execute(text(QUERY)).all() == [("default", "neighbours", 2, 1, 30)]
    assert [name for name in tables.metadata.tables if f"`{name}`" not in PAGE] == []
