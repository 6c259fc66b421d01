"""All the methods together: through a worker on real servers, and through the HTTP API."""

from itertools import cycle

import msgspec
from msgspec.structs import replace

from nextclick import Engine
from nextclick.catalog.rows import flatten
from nextclick.engine.strategies import STRATEGIES
from nextclick.events.rules import RuleChange, Scenario
from tests.api.fixtures import PATIENT
from tests.api.harness import Server, ids
from tests.hosts.harness import Site
from tests.methods.shop import catalog, code_blocks, traffic


def test_a_worker_runs_every_strategy_at_once_and_across_a_restart(environment, tmp_path, followers):
    sources = msgspec.json.encode(followers).decode()
    site = Site(environment | {"PYTHONPATH": str(tmp_path)}, tmp_path, 1, engine_sources=sources)
    rules = [RuleChange(f"by {name}", Scenario(strategy=name)) for name in STRATEGIES]
    names = cycle([rule.id for rule in rules] + ["by rerank"])
    events = [replace(event, scenario=next(names)) for event in traffic(visits=200)]
    engine, half = Engine(site.settings.engine), len(events) // 2
    engine.update_catalog(catalog(30))
    engine.update_rules(rules)
    expected = engine.process(events).recommendations
    try:
        site.publisher.catalog(catalog(30)).result()
        site.publisher.rules(rules).result()
        site.send(events[:half])
        worker = site.start_worker()
        site.settle()
        worker.stop()
        site.send(events[half:])
        assert site.start_worker().logged("Loaded a snapshot")
        site.settle()
        assert site.recommendations() == expected
    finally:
        site.close()
    sources_run = engine._state.sources.values()
    shown = {item.source for each in expected for item in each.items}
    assert shown >= {reason.source for source in sources_run for reason in source.reasons}


def test_the_docs_requests_over_http(tmp_path):
    with Server(tmp_path, PATIENT) as server:
        server.call(
            "PUT",
            "/v1/catalog",
            [flatten(row) | {"item_id": f"tent-{n}"} for n, row in enumerate(catalog(30))],
        )
        server.call("PUT", "/v1/scenarios/next", {"strategy": "markov"})
        for visitor in "ann", "bob":
            for item_id in "tent-1", "tent-2":
                server.ask(visitor, item_id=item_id, type="add_to_cart")
        assert server.ask("cem", item_id="tent-1", scenario="next")["items"][0]["source"] == "paths"
        assert "not running" in server.ask("cem", type="request", options={"strategy": "factors"})["notice"]

        examples = [
            msgspec.json.decode(block)
            for page in ("ranking.md", "methods.md")
            for block in code_blocks(page, "json")
        ]
        cart, results, cheaper = [
            server.ask(each.pop("visitor_id"), **each) for each in examples if "visitor_id" in each
        ]
        assert (ids(cart)[0], len(ids(cart))) == ("tent-2", 4)
        assert sorted(ids(results)) == sorted(f"tent-{n}" for n in (7, 8, 9, 10, 11, 12))
        assert {item["source"] for item in cheaper["items"]} == {"critique"}
        assert all(int(item_id.removeprefix("tent-")) < 12 for item_id in ids(cheaper))
