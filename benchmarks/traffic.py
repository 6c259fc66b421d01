"""A busy day of the simulated hotel site, as its pages would send it, with its catalog, rules and stock."""

from random import Random

from msgspec.structs import replace

from nextclick import Event
from nextclick.events.rules import Boost, Campaign, Filter, RuleChange
from nextclick.simulator import TravelSite

BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{}.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/{}.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/{}.0",
)
SCENARIOS = {"enter": "home", "search": "search", "view": "item", "add_to_cart": "cart"}
SEEN = 0.4  # of the lists, which send an impression
CAMPAIGNS = 20


class Site:
    def __init__(self, seed=0):
        self._site, self._chance = TravelSite(seed), Random(seed)
        self.catalog = self._site.catalog()

    def rules(self):
        places = sorted({row.attributes["destination"] for row in self.catalog})[:CAMPAIGNS]
        campaigns = [
            Campaign(filters=(Filter("destination", any_of=(place,)),), keywords=(place,)) for place in places
        ]
        rules = [*campaigns, Boost(filters=(Filter("stars", min=4),), factor=1.2)]
        return [RuleChange(f"rule{number}", rule) for number, rule in enumerate(rules)]

    def stock_change(self):
        return replace(self._chance.choice(self.catalog), available=self._chance.random() > 0.05)

    def events(self, count):
        events, browsers, chance = [], {}, self._chance
        for event in self._site.events(visitors=count // 8, days=1):
            browser = browsers.setdefault(
                event.visitor_id, chance.choice(BROWSERS).format(chance.randrange(120, 140))
            )
            event.user_agent, event.scenario = browser, SCENARIOS.get(event.type)
            events.append(event)
            if event.scenario and chance.random() < SEEN:
                seen = Event(event.visitor_id, "impression", event.timestamp, event_id=f"{event.event_id}i")
                events.append(replace(seen, user_agent=browser, recommendation_id=f"{event.event_id}-1"))
            if len(events) >= count:
                break
        return events
