"""On untidy traffic the console, the report and SQL agree with each other, and with a plain recount."""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nextclick import Engine
from nextclick.console import background
from nextclick.console.figures import Figures
from nextclick.events import rules
from nextclick.events.contract import Event, OrderLine
from nextclick.events.log import read_log
from nextclick.report.log_summary import LogSummary
from nextclick.settings import EngineSettings
from nextclick.stores.reader import EVER
from tests.console.harness import NOW, Site

END = NOW + timedelta(days=3)
TRIAL = rules.Experiment(variants=(rules.Variant("a", "holdout"), rules.Variant("b", "popular")), ends_at=END)
PRICES = {f"i{number}": 5.0 * (number + 1) for number in range(12)}
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
KINDS = ["view"] * 5 + ["impression"] * 3 + ["search", "request", "purchase", "refund"]
FIGURES = ("sessions", "bots", "searches", "purchase", "revenue", "refunded")


def new_engine():
    engine = Engine()
    engine.update_catalog({"item_id": item, "price": price} for item, price in PRICES.items())
    engine.update_rules([rules.RuleChange("trial", TRIAL)])
    return engine


def traffic(seed):
    """Each visit as its events, each with the list that answered it; and all events as they are delivered."""
    draw, engine, visits, delivered, at = random.Random(seed), new_engine(), [], [], NOW
    for number in range(40):
        at += timedelta(hours=2)
        who, steps, last = f"v{draw.randrange(10)}", [], None
        sort = "long" if number == 15 else draw.choice(["plain"] * 5 + ["crawler", "mail", "no consent"])
        for place in range(800 if sort == "long" else draw.randrange(1, 12)):
            at += timedelta(seconds=3)
            kind = "request" if sort == "mail" else draw.choice(KINDS if place else ["view", "purchase"])
            if sort == "long" and place and draw.random() < 0.5:  # a person who scrolls, and so no bot
                kind = "impression"
            event = Event(who, kind, at, event_id=f"{number}-{place}", consent=sort != "no consent")
            event.user_agent = CRAWLER if sort == "crawler" else None
            if kind == "search":
                event.query = draw.choice(["tent", "stove"])
            elif kind == "impression":
                event.recommendation_id = last.recommendation_id
            elif kind == "view":
                event.item_id = draw.choice(list(PRICES))
                if last and last.item_ids and draw.random() < 0.3:
                    event.item_id, event.recommendation_id = last.item_ids[0], last.recommendation_id
            elif kind == "purchase":
                event.item_ids = tuple(draw.sample(list(PRICES), 2))
                event.value = sum(PRICES[item] for item in event.item_ids)
                if draw.random() < 0.5:
                    event.lines = tuple(OrderLine(item, 1, PRICES[item]) for item in event.item_ids)
            elif kind == "refund":
                event.value = float(draw.randrange(1, 30))
            [last] = engine.process([event]).lists or [last]
            steps.append((event, last))
            delivered += [event, replace(event)] if draw.random() < 0.1 else [event]
        visits.append((sort, steps))
    return visits, delivered


def recount(visits):
    total, people = Counter(), {}
    for sort, steps in visits:
        total["bots"] += sort == "crawler"
        if sort in ("crawler", "no consent"):
            continue
        kinds = Counter(event.type for event, _ in steps)
        total.update(sessions=sort != "mail", searches=kinds["search"], purchase=kinds["purchase"] > 0)
        lists, in_seen_list, via_list, opened = {}, set(), set(), set()
        for event, shown in steps:
            revenue = {"purchase": 1, "refund": -1}.get(event.type, 0) * (event.value or 0)
            total.update(revenue=revenue, refunded=max(-revenue, 0))
            if named := lists.get(event.recommendation_id):
                in_seen_list.update(named.item_ids)
                if named.variant and event.timestamp < END:
                    people.setdefault(event.visitor_id, Counter(variant=named.variant))
            for item in [event.item_id] if event.item_id else event.item_ids or ():
                if item in in_seen_list and (event.type == "view" or item not in opened):
                    via_list.add(item)
                opened.add(item)
                total["via lists"] += PRICES[item] if event.type == "purchase" and item in via_list else 0
            if event.visitor_id in people and event.timestamp < END:
                people[event.visitor_id].update(revenue=revenue, orders=event.type == "purchase")
            lists[shown.recommendation_id] = shown
    variants = defaultdict(lambda: [0, 0, 0])
    for person in people.values():
        for place, amount in enumerate((1, person["orders"] > 0, max(person["revenue"], 0))):
            variants[person["variant"]][place] += amount
    return total, dict(variants)


def figures_of(summary):
    return {name: getattr(summary.total(), name) for name in FIGURES}


@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.integers(1, 700))
def test_the_console_the_report_and_sql_agree_with_a_recount(seed, batch):
    visits, events = traffic(seed)
    total, variants = recount(visits)
    wanted = pytest.approx({name: total[name] for name in FIGURES})

    with TemporaryDirectory() as folder, patch.object(background, "WAIT_SECONDS", 300):
        site = Site(Path(folder, "figures.db"), new_engine())
        for start in range(0, len(events), batch):
            site.process(events[start : start + batch])
            if start < len(events) / 2:
                site.store()

        async def console():
            figures = Figures(site, site.open_sessions)
            return await figures.summary(EVER, results=True), await figures.whole_results("trial", TRIAL)

        site.store()
        shown, trial = asyncio.run(console())
        site.closed += site.engine.close_sessions().sessions
        site.store()
        stored, stored_variants = site.reader.summary(), site.reader.experiments()["trial"]
        site.database.close()

        Path(folder, "log.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(events))
        with read_log([Path(folder, "log.jsonl")]) as log:
            reported = LogSummary(log, EngineSettings()).summary

    assert any(session.trimmed for session in site.closed)
    for summary in (shown, stored, reported):
        assert figures_of(summary) == wanted
    for summary in (shown, stored):
        assert summary.results_by()[()].revenue == pytest.approx(total["via lists"])
    assert {
        a.name: [a.sums.exposed, a.sums.converted, a.revenue] for a in trial.arms if a.sums.exposed
    } == variants
    assert {
        name: [s.exposed, s.converted, s.revenue] for name, s in stored_variants.items() if s.exposed
    } == variants
