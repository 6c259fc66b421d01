"""What the pages say of their own figures: held back, of the earlier method, overlapping or not yet clear."""

import asyncio
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from starlette.requests import Request

from nextclick import Engine, Event
from nextclick.analytics.experiment_sums import Activity, ExperimentSums
from nextclick.console import background
from nextclick.console.call import Console, PageCall
from nextclick.console.experiment_pages import experiments
from nextclick.console.figure_pages import overview, results
from nextclick.events.rules import Experiment, RuleChange, Variant
from nextclick.hosts.keys import KeyRing
from nextclick.settings import Settings
from nextclick.stores import tables
from nextclick.stores.database import insert
from nextclick.stores.enrolments import sum_rows
from tests.console.harness import Site, words

TRIAL = Experiment(variants=(Variant("a", "popular"), Variant("b", "learned")))


class ShownSite(Site):
    def __init__(self, path, *experiment_ids):
        engine = Engine()
        engine.update_rules(RuleChange(each, TRIAL) for each in experiment_ids)
        super().__init__(path, engine)
        self.settings, self.catalog, self.documents, self.problems = Settings(), engine.catalog, {}, list

    def read(self, page):
        request = Request(
            {"type": "http", "path": "/", "query_string": b"", "headers": [], "server": ("shop", 80)}
        )
        shown = asyncio.run(page(PageCall(Console(self, KeyRing(self, "token"), False), request)))
        return words(httpx.Response(shown.status_code, content=shown.body))


@pytest.fixture(autouse=True)
def _pages_wait(monkeypatch):
    monkeypatch.setattr(background, "WAIT_SECONDS", 300)


def test_what_was_held_back_or_counted_by_the_earlier_method_is_shown(tmp_path):
    site, now = ShownSite(tmp_path / "site.db"), datetime.now(UTC)
    site.process(Event(f"v{n}", "view", now, f"tent{n % 2}") for n in range(50))
    site.process(Event(f"s{n}", "purchase", now, "tent", value=5, sender="f" * 12) for n in range(30))
    text = site.read(overview)
    assert "set aside as implausible: 20. They are in no figure. Sessions" in text
    assert "Sessions that taught nothing: 9." in text
    assert "Sessions beyond their address's share: 9." in text

    site.closed += site.engine.close_sessions().sessions
    site.store()
    with site.database.writing() as connection:
        connection.execute(tables.traffic.update().values(earlier=7))
    assert all(
        "7 of these 60 sessions were counted by the earlier method" in site.read(page)
        for page in (overview, results)
    )


def test_an_experiment_shows_its_overlap_its_lift_over_time_and_the_time_it_needs(tmp_path):
    site, now, sums = ShownSite(tmp_path / "site.db", "trial", "other"), datetime.now(UTC), ExperimentSums()
    for variant in "ab":
        for number in range(6000):
            at = now - timedelta(days=number // 2000)
            sums.assign(variant, at, 1)
            sums.expose(variant, at)
            sums.change(variant, at, Activity(), Activity(purchases=number % 10 == 0))
    with site.database.writing() as connection:
        for name, rows in sum_rows({"trial": sums}, now).items():
            insert(connection, tables.metadata.tables[name], rows, "add")
    text = site.read(experiments)
    assert text.count("They split its visitors between them") == 2
    for part in ("Not clear", "Lift over time", "How much longer"):
        assert part in text

    with site.database.writing() as connection:
        connection.execute(tables.experiment_days.update().values(earlier=1))
    assert "6 of these visitors were first counted by the earlier method" in site.read(experiments)
