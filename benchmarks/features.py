"""What an event of each kind of traffic costs the engine, beside plain views; and at ten times the size.

    python -m benchmarks.features [--events N] [NAME ...]

Events are parsed, answered and written as JSON in batches of 500, as by a worker with a backlog. The catalog
has 20,000 rows with titles, and each visitor keeps to one part of it. Plain views run before each kind.
"""

import argparse
import gc
import time
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from random import Random

import msgspec

from benchmarks.scale import COLOURS, KINDS, item_id, row
from nextclick import Engine
from nextclick.events.parse import Parser
from nextclick.events.rules import Experiment, RuleChange, Variant
from nextclick.hosts.rounds import in_rounds

ITEMS, BATCH, AT_ONCE = 20_000, 500, 400
START = datetime(2026, 1, 5, tzinfo=UTC)


class Visit:
    """Each method gives the pages of one visit, and a page is a list of events' own fields."""

    def __init__(self, chance, number, size):
        self.chance, self.number, self.size = chance, number, size
        self.home = int(ITEMS ** chance.random())

    def item(self):
        return item_id((self.home + int(self.chance.expovariate(0.02))) % ITEMS)

    def items(self):
        return list(dict.fromkeys(self.item() for _ in range(self.size)))

    def views(self, many=5, **fields):
        return [[{"item_id": self.item(), **fields}] for _ in range(many)]

    def long_visits(self):
        return self.views(self.size)

    def signed_in(self):
        return self.views(user_id=f"user-{self.chance.randrange(self.size)}")

    def keyless(self):
        return self.views(sender=f"{self.chance.randrange(self.size):016x}")

    def no_consent(self):
        return self.views(consent=False)

    def long_lists(self):
        return self.views(options={"top": self.size})

    def widgets(self):
        pages = [{"item_id": self.item(), "page_id": f"{self.number}-{page}"} for page in range(5)]
        return [[page, *[{**page, "type": "request"}] * (self.size - 1)] for page in pages]

    def searches(self):
        def query():
            choose = self.chance.choice
            return f"{choose(COLOURS)} {choose(KINDS)} x{int(self.size ** self.chance.random())}"

        return [page for _ in range(2) for page in ([{"query": query()}], *self.views(1))]

    def results(self):
        asked = {"type": "request", "item_ids": (found := self.items()), "options": {"strategy": "rerank"}}
        return [*self.views(2), [asked], [{"item_id": self.chance.choice(found)}]]

    def carts(self):
        added = [[{"type": "add_to_cart", "item_id": each, "scenario": "cart"}] for each in self.items()]
        return [*self.views(2), *added]

    def orders(self):
        lines = [{"item_id": each, "price": 9.5} for each in self.items()]
        return [*self.views(2), [{"type": "purchase", "order_id": str(self.number), "lines": lines}]]

    def dismissals(self):
        return [*self.views(self.size, type="dismiss"), *self.views()]

    experiment = new_items = views


SIZES = {
    "long_visits": 100,
    "signed_in": 1000,
    "keyless": 1000,
    "no_consent": 1,
    "long_lists": 10,
    "widgets": 3,
    "searches": 500,
    "results": 25,
    "carts": 3,
    "orders": 5,
    "dismissals": 2,
    "experiment": 1,
    "new_items": 2,  # for each 10,000 events
}


def messages(name, size):
    """Without end. Visits take turns, and open a hundred pages a second."""
    chance, numbers = Random(0), count()

    def visit():
        number = next(numbers)
        return f"visitor-{number:016}", iter(getattr(Visit(chance, number, size), name)())

    visits = [visit() for _ in range(AT_ONCE)]
    for turn in count():
        visitor, pages = visits[place := chance.randrange(AT_ONCE)]
        if (page := next(pages, None)) is None:
            visits[place] = visit()
        when = START + timedelta(seconds=turn / 100)
        for fields in page or ():
            yield msgspec.json.encode({"visitor_id": visitor, "timestamp": when, **fields})


def microseconds(name, size, events):
    engine, parser = Engine(), Parser()
    engine.update_catalog(map(row, range(ITEMS)))
    if name == "experiment":
        variants = Variant("ours", "learned"), Variant("popular", "popular")
        engine.update_rules([RuleChange("split", Experiment(variants=variants))])
    stream, seconds = messages(name, size), []
    for turn in range(events // BATCH):
        if name == "new_items" and turn % (10_000 // BATCH // size) == 0:
            engine.update_catalog([row(ITEMS + turn)])
        batch, began = list(islice(stream, BATCH)), time.process_time()
        parsed, _, rejects = parser.parse_messages(batch, str)
        order = (
            in_rounds(parsed, [event.timestamp.timestamp() for event in parsed])
            if name == "widgets"
            else None
        )
        output = engine.process([parsed[at] for at in order] if order else parsed)
        assert output.recommendations_json and not rejects and not output.rejects
        assert len(output.sessions_json) == len(output.closed)
        seconds.append(time.process_time() - began)
    later = seconds[len(seconds) // 2 :]
    return sum(later) / len(later) / BATCH * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=SIZES)
    parser.add_argument("--events", type=int, default=60_000)
    arguments = parser.parse_args()
    gc.disable()
    print(f"{'':14}{'size':>7}{'µs':>7}{'÷ views':>9}{'at ten times':>14}")
    for name in arguments.names:
        plain, size = microseconds("views", 1, arguments.events), SIZES[name]
        usual = microseconds(name, size, arguments.events)
        large = f"{microseconds(name, size * 10, arguments.events) / plain:14.1f}" if size > 1 else ""
        print(f"{name:14}{size:7}{usual:7.0f}{usual / plain:9.1f}{large}", flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
