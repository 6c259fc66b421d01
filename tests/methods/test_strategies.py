"""Hybrids, when sources run, and sources from outside the package."""

import os
import subprocess
import sys

import msgspec
import pytest
from pytest import approx

from nextclick import Engine, Event, NextclickError
from nextclick.engine.sources import PlainSource, Proposal
from nextclick.engine.strategies import STRATEGIES, find_strategy
from nextclick.events.contract import visitor_hash
from nextclick.events.rules import Experiment, RuleChange, Scenario, Variant
from nextclick.settings import load_settings
from tests.methods.shop import DOCS, MONDAY, Shop, code_blocks, ids


def hybrid(name):
    """`cosine` gives b .82 and c .58; `popular` gives x 8, y 4, b 2 and c 1."""
    shop = Shop(name)
    shop.sessions("a b", "a b", "a c", *["x"] * 8, *["y"] * 4)
    return shop.ask(item_id="a")


def test_weighted():
    expected = {"b": 3 / 4 + 2 / 32, "c": 3 / 4 / 2**0.5 + 1 / 32, "x": 1 / 4, "y": 1 / 8}
    assert {item.item_id: item.score for item in hybrid("weighted(cosine:3, popular)")} == approx(
        expected, 1e-3
    )


def test_switching():
    assert ids(hybrid("switching(cosine, popular)")) == ["b", "c", "x", "y"]
    assert ids(hybrid("switching(bought_together,popular,cosine)")) == ["x", "y", "b", "c"]


def test_mixed():
    assert ids(hybrid("mixed(cosine, popular)")) == ["b", "x", "c", "y"]
    assert ids(hybrid("mixed(cosine:0.25, popular)")) == ["x", "y", "b", "c"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("blended(learned, popular)", "no hybrid 'blended'"),
        ("mixed(learned)", "2 to 8"),
        ("mixed(learned:0, popular, content)", "positive weights"),
        ("mixed(mixed(learned, popular), content)", "2 to 8"),
        ("mixed(learned, lerned)", "no strategy 'lerned'"),
        ("switching(learned:2, popular)", "Leave out the weights"),
        ("mixed(rerank, popular)", "Use it alone"),
        ("followers:Followers", "no strategy"),
    ],
)
def test_a_wrong_strategy_is_explained(name, message, followers):
    with pytest.raises(NextclickError, match=message):
        find_strategy(name)
    assert "followers" not in sys.modules


def running(shop):
    return {kind.name for kind in shop.engine._state.sources if kind.learns}


def test_a_source_runs_only_while_something_names_it():
    shop = Shop("learned", also_run=("factors",))
    assert running(shop) == {"baskets", "factors"}
    trial = Experiment(variants=(Variant("a", "learned"), Variant("b", "mixed(markov, best_path)")))
    shop.engine.update_rules([RuleChange("home", Scenario(strategy="cohorts")), RuleChange("trial", trial)])
    assert running(shop) == {"baskets", "factors", "cohorts", "paths"}
    shop.engine.update_rules([RuleChange("trial")])
    assert running(shop) == {"baskets", "factors", "cohorts"}


def test_a_caller_is_told_when_their_strategy_is_not_running():
    shop = Shop("learned")
    shop.sessions("a b")
    answer = shop.answer(item_id="a", options={"strategy": "markov"})
    assert ids(answer.items) == ["b"]
    assert answer.notice.startswith("The strategy markov is not running, so learned answered.")

    shop.engine.update_rules([RuleChange("next", Scenario(strategy="best_path"))])
    shop.sessions("a b")
    answer = shop.answer(item_id="a", options={"strategy": "markov"})
    assert (answer.items[0].source, answer.notice) == ("paths", None)


def test_a_scenario_can_be_previewed_before_its_source_runs():
    shop = Shop("learned")
    shop.sessions("a b")
    change = RuleChange("next", Scenario(strategy="markov"))
    assert ids(shop.engine.preview([Event("v", "view", MONDAY, "a", scenario="next")], [change])) == ["b"]


def test_the_docs_describe_every_strategy():
    text = (DOCS / "methods.md").read_text()
    assert [name for name in STRATEGIES if f"`{name}`" not in text] == []


def test_the_docs_requests_and_scenarios_are_sound():
    shop = Shop("learned")
    for block in code_blocks("methods.md", "json"):
        given = msgspec.json.decode(block)
        if "visitor_id" in given:
            assert shop.answer(**given).notice is None
        else:
            shop.engine.update_rules([msgspec.convert({"id": "from the docs", "rule": given}, RuleChange)])


def test_the_docs_own_source_from_the_docs_own_settings(followers, tmp_path):
    (tmp_path / "nextclick.toml").write_text(code_blocks("extending.md", "toml")[0])
    shop = Shop("learned")
    shop.engine = Engine(load_settings(tmp_path / "nextclick.toml", {}).engine)
    shop.sessions("tent pegs", "tent pegs", "tent stove", "map tent")
    assert [(item.item_id, item.source, item.reason) for item in shop.visit("tent")] == [
        ("pegs", "followers", "Visitors opened this after tent"),
        ("stove", "followers", "Visitors opened this after tent"),
        ("map", "neighbours", "Visitors who viewed tent also viewed this"),
    ]


def test_a_package_offers_its_source_by_an_entry_point(followers, tmp_path):
    declared = msgspec.toml.decode(code_blocks("extending.md", "toml")[1])["project"]["entry-points"]
    [(group, entries)] = declared.items()
    (tmp_path / "shop-1.dist-info").mkdir()
    (tmp_path / "shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    (tmp_path / "shop-1.dist-info/entry_points.txt").write_text(
        f"[{group}]\nfollowers = {entries['followers']}\n"
    )
    log = [{"visitor_id": who, "item_id": item, "timestamp": MONDAY} for who, item in ("1a", "1b", "2a")]
    (tmp_path / "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(log))
    command = [
        sys.executable,
        "-m",
        "nextclick",
        "replay",
        "log.jsonl",
        "--strategy",
        "followers",
        "--out",
        "o.jsonl",
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ, check=True)
    assert "Visitors opened this after a" in (tmp_path / "o.jsonl").read_text()


class Sloppy(PlainSource):
    """Remembers closed sessions and visitors, and proposes some nonsense."""

    def __init__(self):
        self.closed, self.visitors = [], set()

    def learn_click(self, visit):
        self.visitors.add(visit.visitor)

    def learn_session(self, visit):
        self.closed += visit.items

    def propose(self, visit):
        yield from (Proposal("nowhere", 1), Proposal("a", float("nan")), Proposal("a", -1))
        yield from (Proposal(item_id, len(self.visitors)) for item_id in self.closed[:1] * 500)

    def erase(self, visitor):
        self.visitors.discard(visitor)


def test_a_plain_source_hears_of_closings_and_erasures_and_its_nonsense_is_left_out(followers):
    shop = Shop("sloppy", sources={"sloppy": f"{__name__}:Sloppy"})
    shop.visit("a b", "ann")
    shop.visit("a b", "bob")
    assert not shop.scores("sloppy")
    shop.engine.close_sessions()
    assert shop.scores("sloppy") == {"b": 2}
    shop.engine.erase(visitor_hash("ann"), MONDAY)
    assert shop.scores("sloppy") == {"b": 1}


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"mine": "followers:Missing"}, "Cannot load the source mine"),
        ({"mine": "json:JSONDecoder"}, "not a subclass of PlainSource"),
        ({"popular": "followers:Followers"}, "cannot be called 'popular'"),
        ({"markov": "followers:Followers"}, "cannot be called 'markov'"),
    ],
)
def test_a_wrong_source_stops_the_start_even_if_nothing_uses_it_yet(sources, message, followers):
    with pytest.raises(NextclickError, match=message):
        Shop("learned", sources=sources)


class Fragile(PlainSource):
    def learn_click(self, visit):
        if "poison" in visit.items:
            raise KeyError("poison")

    def propose(self, visit):
        return [Proposal("b", 1)]


def test_a_source_that_raises_is_set_aside_and_lists_go_on(followers, caplog):
    shop = Shop("fragile", sources={"fragile": f"{__name__}:Fragile"})
    shop.sessions("a b c")
    assert shop.visit("a")[0].source == "fragile"
    shop.visit("poison")
    assert {item.source for item in shop.visit("a")} == {"popular"}
    assert "poison" in shop.engine.failed_sources["fragile"] and "fragile" in caplog.text
