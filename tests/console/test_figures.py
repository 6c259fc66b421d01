"""However sessions are spread between the engine and SQL, the figures are those of one plain analysis."""

import asyncio
import time
from datetime import timedelta
from typing import get_args

import pytest
from msgspec.structs import astuple

from nextclick.analytics.enrolment import Enrolments, Participation
from nextclick.analytics.experiments import ExperimentResults
from nextclick.analytics.facts import Kind, analyse
from nextclick.analytics.summary import Summary
from nextclick.console import background
from nextclick.console.background import WAIT_SECONDS, SingleFlight
from nextclick.console.figures import Figures
from nextclick.console.open_sessions import OpenSessions
from nextclick.demo.crowd import Crowd
from nextclick.engine.engine import Engine
from nextclick.events import rules
from nextclick.events.contract import Event
from nextclick.hosts.backend import Unavailable
from nextclick.simulator import TravelSite
from nextclick.stores.database import DatabaseUnavailable
from nextclick.stores.reader import EVER
from tests.console.harness import NOW, Site

TRIAL = rules.Experiment(variants=(rules.Variant("a", "popular"), rules.Variant("b", "learned")))


class TravelShop(Site):
    async def assert_exact(self):
        wanted, people, taking_part = Summary(), Enrolments(()), []
        for session in [*self.closed, *self.engine.open_sessions()]:
            wanted.add(facts := analyse(session))
            taking_part += [] if session.bot else [Participation.of(session, facts.totals)]
        people.add(taking_part)

        figures = Figures(self, self.open_sessions)
        found = await figures.summary(EVER, results=True, kinds=get_args(Kind))
        assert astuple(found.total()) == pytest.approx(astuple(wanted.total()))
        assert found.results == wanted.results
        assert all(found.tallies[kind] == wanted.tallies[kind] for kind in ("length", "referrer", "facet"))
        [trial] = await figures.results({"trial": TRIAL})
        assert trial.arms == ExperimentResults("trial", TRIAL, people.sums["trial"]).arms
        assert not figures.warnings


def new_engine():
    engine = Engine()
    engine.update_catalog(TravelSite().catalog())
    engine.update_rules([rules.RuleChange("trial", TRIAL)])
    return engine


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "WAIT_SECONDS", 300)
    site = TravelShop(tmp_path / "figures.db", new_engine())
    yield site
    site.database.close()


def test_figures_stay_exact_while_sessions_grow_close_and_are_stored(site):
    events = Crowd(TravelSite(), 0, NOW).history(new_engine(), NOW + timedelta(minutes=15))

    async def follow():
        for start in range(0, len(events), 500):
            site.process(events[start : start + 500])
            site.store()
            await site.assert_exact()
        assert site.closed and site.open_sessions.open_count
        site.closed += site.engine.close_sessions().sessions
        await site.assert_exact()  # closed, and not yet stored
        site.store()
        await site.assert_exact()

    asyncio.run(follow())
    assert not (site.open_sessions.counted or site.open_sessions.hours or site.open_sessions.minutes)


def test_a_returning_visitor_is_one_visitor_of_an_experiment(site):
    for at in (NOW, NOW + timedelta(days=1)):
        shown = site.process([Event("ann", "enter", at)]).lists[0]
        seen = Event("ann", "impression", at, recommendation_id=shown.recommendation_id)
        site.process([seen, Event("ann", "purchase", at, "h101", value=30)])
    site.store()
    trial = asyncio.run(Figures(site, site.open_sessions).whole_results("trial", TRIAL))
    [sums] = [arm.sums for arm in trial.arms if arm.name == shown.variant]
    assert (sums.exposed, sums.converted, sums.revenue, sums.revenue_squared) == (1, 1, 60, 3600)


def test_other_work_runs_while_sessions_are_analysed(site, monkeypatch):
    monkeypatch.setattr(background, "SLICE_SECONDS", 0)
    site.process([Event(f"v{number}", "view", NOW, "h101") for number in range(100)])

    async def counts_in_between():
        refreshing, counts = asyncio.ensure_future(site.open_sessions.refresh()), set()
        while not refreshing.done():
            counts.add(len(site.open_sessions.counted))
            await asyncio.sleep(0)
        return counts

    assert asyncio.run(counts_in_between()) == set(range(101))


def test_only_the_first_page_waits_for_slow_counting():
    async def waits():
        counting, seconds = SingleFlight(asyncio.Event().wait), []
        for _ in range(2):
            began = time.monotonic()
            assert not await counting.run()
            seconds.append(time.monotonic() - began)
        return seconds

    first, second = asyncio.run(waits())
    assert second < WAIT_SECONDS * 0.9 < first


def test_a_missing_half_is_named_and_the_other_shown(site):
    async def unavailable(_look):
        raise Unavailable("The model is being loaded.")

    async def sessions_and_warnings():
        figures = Figures(site, OpenSessions(site))
        return (await figures.summary(EVER)).total().sessions, " ".join(figures.warnings)

    site.process([Event("ann", "enter", NOW), Event("bob", "enter", NOW + timedelta(days=1))])
    site.store()
    reader, site.reader = site.reader, None
    sessions, warnings = asyncio.run(sessions_and_warnings())
    assert sessions == 1 and "NEXTCLICK_DATABASE" in warnings
    site.reader, site.inspect = reader, unavailable
    sessions, warnings = asyncio.run(sessions_and_warnings())
    assert sessions == 1 and "being loaded" in warnings


def test_an_experiment_never_passes_for_unused_because_sql_cannot_be_read(site, monkeypatch):
    def fail(_):
        raise DatabaseUnavailable("The database is down.")

    monkeypatch.setattr(type(site.reader), "experiments", fail)
    with pytest.raises(Unavailable, match="is down"):
        asyncio.run(Figures(site, site.open_sessions).experiments())
