"""What filters, campaigns, changes and pages cost the engine, each as a ratio to its plain case.

    python benchmarks/filters.py [ITEMS]

Cases take turns, and each figure is the median of its rounds, in CPU time.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median

from nextclick import CatalogRow, Engine, Event
from nextclick.events.rules import Block, Campaign, Filter, ListOptions, RuleChange, Scenario
from nextclick.settings import EngineSettings

ITEMS = int(sys.argv[1]) if sys.argv[1:] else 500_000
LISTS, ROUNDS = 600, 5
START = datetime(2026, 3, 2, tzinfo=UTC)

draw, clock = random.Random(1), count()


def row(number: int) -> CatalogRow:
    attributes = {"category": f"d{number % 10} > c{number % 100}", "brand": f"b{number % 997}"}
    return CatalogRow(
        f"i{number}",
        f"Item {number}",
        price=draw.randrange(100, 50_000) / 100,
        attributes=dict(attributes),
        published_at=START - timedelta(minutes=number),
    )


def clicks(length: int, fields: Callable[[int], dict[str, object]] = lambda _: {}) -> Iterator[Event]:
    for _ in range(length):
        step = next(clock)
        item_id, moment = f"i{int(ITEMS * draw.random() ** 4)}", START + timedelta(seconds=step / 10)
        yield Event(f"v{step // 5}", "view", moment, item_id, **fields(step))


def category(number: int) -> tuple[Filter, ...]:
    return (Filter("category", any_of=(f"d{number % 10} > c{number % 100}",)),)


def main() -> None:
    engine = Engine(EngineSettings(max_items=ITEMS * 2))
    engine.update_catalog(map(row, range(ITEMS)))
    engine.learn(list(clicks(ITEMS // 5)))
    upsell = Filter("category", relative="same"), Filter("price", relative="higher")
    rules = {f"s{n}": Scenario(filters=category(n)) for n in range(100)} | {
        f"c{n}": Campaign(filters=category(n), importance=n, scenarios=("promoted",)) for n in range(101)
    }
    rules |= {"upsell": Scenario(filters=upsell), "news": Scenario(strategy="latest")}
    engine.update_rules(RuleChange(*each) for each in rules.items())

    def change_a_row() -> None:
        engine.update_catalog([row(draw.randrange(ITEMS))])

    def change_a_rule() -> None:
        block = Block(
            filters=(Filter("brand", any_of=(f"b{draw.randrange(997)}",)),), scenarios=("promoted",)
        )
        engine.update_rules([RuleChange("block", block)])

    def named(name: str) -> Callable[[int], dict[str, object]]:
        return lambda _: {"scenario": name}

    def cheaper(step: int) -> dict[str, object]:
        return {"options": ListOptions(filters=(Filter("price", max=100 + step / 1000),))}

    # Each case: its peer, the events' fields, and what happens before every hundred of them.
    cases = {
        "No filter": (None, named("item"), None),
        "One scenario with a filter": ("No filter", named("s7"), None),
        "100 scenarios with filters": (
            "One scenario with a filter",
            lambda n: {"scenario": f"s{n % 100}"},
            None,
        ),
        "Same category and dearer": ("No filter", named("upsell"), None),
        "latest": ("No filter", named("news"), None),
        "A new scenario name each": ("No filter", lambda n: {"scenario": f"unknown{n}"}, None),
        "A new filter each": ("No filter", cheaper, None),
        "Five lists a page": ("No filter", lambda _: {"scenario": "item", "page_id": "p"}, None),
        "101 campaigns on filters": ("No filter", named("promoted"), None),
        "... and a row changes": ("101 campaigns on filters", named("promoted"), change_a_row),
        "... and a rule changes": ("101 campaigns on filters", named("promoted"), change_a_rule),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS + 1):
        for name, (_, fields, change) in cases.items():
            batches = [list(clicks(100, fields)) for _ in range(LISTS // 100)]
            began = time.process_time()
            for batch in batches:
                if change:
                    change()
                engine.process(batch)
            times[name].append((time.process_time() - began) / LISTS)
    costs = {name: median(found[1:]) for name, found in times.items()}
    print(f"{ITEMS:,} items")
    for name, (peer, *_) in cases.items():
        ratio = f"{costs[name] / costs[peer]:5.2f} times “{peer}”" if peer else ""
        print(f"{name:30} {costs[name] * 1e6:7.0f} µs a list  {ratio}")


if __name__ == "__main__":
    main()
