"""In a process of its own, where no other test has loaded any compiled code."""

import subprocess
import sys

import pytest

SCRIPT = """
import gc
from datetime import UTC, datetime

from numba.core.dispatcher import Dispatcher

from nextclick import Engine, EngineSettings
from nextclick.engine.strategies import STRATEGIES
from nextclick.events.rules import Boost, Campaign, Cap, RuleChange
from nextclick.hosts.warm_up import warm_up
from nextclick.simulator import TravelSite

def compiled():
    functions = [each for each in gc.get_objects() if type(each).__base__ is Dispatcher]
    return {(each.__module__, each.__name__, str(types)) for each in functions for types in each.signatures}

warm_up(EngineSettings(), *STRATEGIES)
warm = compiled()
assert warm
for strategy in (*STRATEGIES, "weighted(markov:3, content)", "mixed(cosine, recent)"):
    site, engine = TravelSite(1), Engine(EngineSettings(strategy=strategy))
    rows = list(site.catalog())
    engine.update_catalog(rows[::2])
    rules = Campaign(item_id=rows[0].item_id), Boost(item_id=rows[2].item_id), Cap(attribute="group", most=1)
    for year, visitors in ((2024, 200), (2025, 10), (2026, 10)):
        events = list(site.events(visitors, start=datetime(year, 1, 1, tzinfo=UTC), days=2))
        engine.learn(events[::2], practise=True)
        assert engine.process(events[1::2]).recommendations
        engine.update_rules(RuleChange(str(number), rule) for number, rule in enumerate(rules))
        engine.remove_from_catalog([rows[4].item_id])
        engine.neighbours(rows[0].item_id), engine.keywords(rows[0].item_id), engine.top_keywords(5)
        engine.popular(5), engine.tick(3600)
assert compiled() == warm, sorted({each[:2] for each in compiled() - warm})
"""


@pytest.mark.soak
def test_a_site_that_runs_for_years_compiles_nothing_after_the_warm_up():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
