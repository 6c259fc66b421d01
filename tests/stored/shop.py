"""The made-up shop whose state `write.py` stores. Tests know it only from the fixtures."""

from datetime import UTC, datetime, timedelta
from random import Random

END = datetime(2025, 3, 9, 18, tzinfo=UTC)  # a Sunday
KINDS = ("tent", "lamp", "map")
SEARCHES = {"tent": "dome", "lamp": "torch", "map": "chart"}


def row(item_id, **fields):
    title = item_id.replace("-", " ").title()
    return {"item_id": item_id, "title": title, "url": f"/{item_id}", "price": 10.0, **fields}


CATALOG = [
    *(
        row(f"{kind}-{n}", price=10.0 + 7 * n, category=kind, margin=n % 4)
        for kind in KINDS
        for n in range(12)
    ),
    row("guide", links=["tent-0", "tent-1", "lamp-0"], category="tent", image="/guide.png", waterproof=True),
    row("sold-out", available=False, group="boots"),
    *map(row, ("kayak", "paddle", "rope", "hook")),
]
_OFFERS = {"scenarios": ["offers"]}
RULES = {
    "sale": {"kind": "campaign", "item_id": "map-9", "keywords": ["bargain"]},
    "recall": {"kind": "block", "item_id": "lamp-2"},
    "offers": {"kind": "scenario", "top": 4, "strategy": "popular"},
    "first": {"kind": "pin", "item_id": "lamp-9", **_OFFERS},
    "margins": {"kind": "boost", "by": "margin", "factor": 1.5, **_OFFERS},
    "last": {"kind": "bury", "item_id": "tent-0", **_OFFERS},
    "cheap": {"kind": "require", "filters": [{"attribute": "price", "max": 75.0}], **_OFFERS},
    "variety": {"kind": "cap", "most": 2, **_OFFERS},
    "next": {"kind": "scenario", "strategy": "markov"},
    "trial": {
        "kind": "experiment",
        "scenarios": ["home"],
        "variants": [{"name": "a", "strategy": "learned"}, {"name": "b", "strategy": "popular"}],
    },
}


def event(visitor, minutes, type="view", item_id=None, **fields):
    """`minutes` count from `END`."""
    time = (END + timedelta(minutes=minutes)).isoformat()
    made = {"visitor_id": visitor, "type": type, "timestamp": time, "item_id": item_id, **fields}
    return {name: value for name, value in made.items() if value is not None}


def traffic(visits, seed=0):
    """Three days of visits, the last of them over an hour before `END`."""
    random, events = Random(seed), []
    for number in range(visits):
        person = random.randrange(visits // 3)
        visitor, start = f"v{person}.{random.randrange(2)}", -4000 + number * 3900 / visits
        for step, fields in enumerate(_visit(random, KINDS[person % 3])):
            events.append(event(visitor, round(start + step / 2, 1), user_id=f"u{person}", **fields))
    return sorted(events, key=lambda each: each["timestamp"])


def _visit(random, kind):
    origin = {"referrer": f"https://{kind}.example/", "traits": {"country": kind[:2].upper()}}
    yield {"type": "enter", "scenario": "home", **origin}
    if random.random() < 0.5:
        yield {"type": "search", "query": kind}
        yield {"type": "search", "query": SEARCHES[kind], "facets": {"size": ["large"]}}
    number, items = int(12 * random.random() ** 2), []
    for _ in range(4):
        items.append(f"{kind}-{number % 12}")
        number += random.choice((1, 1, 2, 3))
    # Everyone goes back to their first item. Counts cannot show that, so only a trained ranker knows it.
    for item_id, before in zip([*items, items[0]], [None, *items], strict=True):
        yield {"item_id": item_id, "url": f"/{item_id}", "referrer": before and f"/{before}"}
    if random.random() < 0.4:
        yield from ({"type": "add_to_cart", "item_id": item_id} for item_id in items[:2])
        yield {"type": "purchase", "item_ids": items[:2], "value": 80.0}


def before():
    """Named visitors. The sessions of Cy, of Eve and of the two who leave are closed by the rest."""
    return [
        *(event("eve-laptop", -55 + n, item_id=f"map-{n}", user_id="eve") for n in (1, 3, 4)),
        event("cy", -50, item_id="tent-0"),
        event("cy", -49, "dismiss", "tent-1"),
        *(event(visitor, -48, item_id="lamp-0") for visitor in ("erased", "erased-later")),
        event("ann", -10, "search", query="tent", traits={"country": "TE"}),
        event("ann", -9, item_id="tent-3"),
        event("bob", -8, item_id="lamp-0", event_id="bob-1"),
        event("bob", -7, "purchase", "lamp-1", value=1200.0),
    ]


def after():
    """What hosts get after their snapshot."""
    return [
        event("ann", -5, item_id="tent-4", event_id="ann-1"),
        event("bob", -4, "dismiss", "lamp-3"),
        *(event(f"dee-{n}", -3, item_id=item_id) for n in range(3) for item_id in ("rope", "hook")),
    ]


def requests(strategy):
    """They teach nothing, so one strategy's do not change the next one's lists."""
    angles = [
        ("ann", {}),
        ("at-tent", {"item_id": "tent-1"}),
        ("at-map", {"item_id": "map-0"}),
        ("searching", {"query": "lamp"}),
        ("with-cart", {"item_ids": ["tent-0", "tent-5", "map-2"]}),
    ]
    if strategy in ("history", "similar_visitors", "returning"):
        angles.append(("eve-phone", {"user_id": "eve"}))
    options = {"strategy": strategy}
    if strategy == "critique":
        options["critiques"] = [{"attribute": "price", "want": "higher"}]
    return [
        event(visitor, 0, "request", event_id=f"{strategy} {visitor}", options=options, **fields)
        for visitor, fields in angles
    ]


def unfinished_visits():
    """Each stops just before the visitor would go back to their first item."""
    return [
        [event(f"new-{kind}-{first}", 1 + n / 2, item_id=f"{kind}-{(first + 2 * n) % 12}") for n in range(4)]
        for kind in ("tent", "map")
        for first in range(10)
    ]
