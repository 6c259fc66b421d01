"""A shop to try methods in, and random traffic that gives every method something to learn."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from nextclick import CatalogRow, Engine, EngineSettings, Event
from nextclick.events.rules import ListOptions

MONDAY = datetime(2025, 3, 3, 10, tzinfo=UTC)
DOCS = Path(__file__).parents[2] / "docs"


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def ids(items):
    return [item.item_id for item in items]


class Shop:
    """Time stands still unless a test moves `now`, so that nothing decays."""

    def __init__(self, strategy, catalog=(), **settings):
        self.engine = Engine(EngineSettings(strategy=strategy, max_items=2000, **settings))
        self.engine.update_catalog(catalog)
        self.now, self._visitors = MONDAY, 0

    def visit(self, steps, visitor=None, pause=0, **fields):
        """`"a b:purchase ?sea"` views a, buys b and searches for "sea". Gives the last list."""
        self._visitors += 1
        visitor, events = visitor or f"visitor {self._visitors}", []
        for step in steps.split():
            item_id, _, kind = step.partition(":")
            given = {"type": "search", "query": step[1:]} if step[0] == "?" else {"item_id": item_id}
            events.append(
                {"visitor_id": visitor, "type": kind or "view", "timestamp": self.now} | given | fields
            )
            self.now += timedelta(seconds=pause)
        return self.engine.process([Event(**event) for event in events]).recommendations[-1].items

    def sessions(self, *sessions, **fields):
        for steps in sessions:
            self.visit(steps, **fields)
        self.engine.close_sessions()

    def answer(self, visitor="asker", type="request", **fields):
        """Takes the fields as JSON would give them."""
        output = self.engine.process([{"visitor_id": visitor, "type": type, "timestamp": self.now, **fields}])
        assert not output.rejects, output.rejects
        return output.recommendations[0]

    def ask(self, visitor="asker", **fields):
        return self.answer(visitor, **fields).items

    def scores(self, source, visitor="asker", **fields):
        return {item.item_id: item.score for item in self.ask(visitor, **fields) if item.source == source}


def catalog(items):
    return [
        CatalogRow(
            f"item{number}",
            price=10.0 + 7 * number,
            available=number % 9 != 4,
            published_at=MONDAY - timedelta(days=number),
            group=f"group{number // 2}" if number < 6 else None,
            attributes={
                "category": ("tents", "stoves", "maps")[number % 3],
                "links": (f"item{(number + 3) % items}", f"item{number + 40}"),
            },
        )
        for number in range(items)
    ]


def traffic(visits=70, items=30, seed=0):
    """Overlapping visits from Friday to Sunday, in time order. Some visitors come back."""
    random, events = Random(seed), []
    for _ in range(visits):
        person, clock = random.randrange(visits // 2), MONDAY + timedelta(days=random.choice((4, 5, 6)))
        clock += timedelta(minutes=random.randrange(150))
        who = {"visitor_id": f"visitor{person}.{random.randrange(2)}", "user_id": f"user{person}"}
        for fields in _visit(random, items):
            clock += timedelta(seconds=random.randrange(1, 90))
            events.append(Event(timestamp=clock, **who, **fields))
    return sorted(events, key=lambda event: event.timestamp)


def _visit(random, items):
    shelf, page = random.randrange(3), None

    def item():
        # Now and then, one that the catalog links to but does not hold.
        return f"item{shelf + 3 * int(random.random() ** 2 * items / 3) + 40 * (random.random() < 0.05)}"

    yield {"type": "enter", "referrer": f"https://site{shelf}.example/", "traits": {"country": "DFI"[shelf]}}
    searches = 0
    for _ in range(random.randrange(4, 14)):
        draw = random.random()
        if draw < 0.25:
            searches += 1
            yield {"type": "search", "query": f"word{shelf} step{searches}"}
        elif draw < 0.75:
            item_id = item()
            yield {"type": "view", "item_id": item_id, "url": f"/{item_id}", "referrer": page}
            page = f"/{item_id}"
            if random.random() < 0.4:
                yield {"type": random.choice(("price_check", "add_to_cart", "dismiss")), "item_id": item_id}
        elif draw < 0.85:
            yield {"type": "purchase", "item_ids": (item(), item(), item())}
        else:
            listed = (item(), item(), f"item{random.randrange(100)}")
            yield {"type": "request", "item_ids": listed, "options": ListOptions(top=random.randrange(1, 12))}
