"""The console's words for periods, rules, strategies and sources."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from nextclick.console.rule_forms import RELATIONS, TESTS, conditions, facet_condition, own_filters, spelled
from nextclick.events import rules
from nextclick.events.rules import Rule


class Kind(NamedTuple):
    label: str
    purpose: str
    section: str


PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", "all": "All"}
KINDS = {
    "campaign": Kind(
        "Campaign", "Gives an item one slot when a visitor searches for something.", "campaigns"
    ),
    "pin": Kind("Pin", "Holds an item at a fixed position.", "rules"),
    "boost": Kind("Boost", "Ranks items higher, or by a number such as margin.", "rules"),
    "bury": Kind("Bury", "Shows items only when nothing else is left.", "rules"),
    "block": Kind("Block", "Never shows these items.", "rules"),
    "require": Kind("Allow only", "Shows nothing but these items.", "rules"),
    "cap": Kind("Cap", "Limits how many items of a list share a category or brand.", "rules"),
    "scenario": Kind("Scenario", "A place on the site, with its length, strategy and filters.", "scenarios"),
    "experiment": Kind(
        "Experiment", "Splits visitors between strategies, to see which sells.", "experiments"
    ),
}
# In the order of the editor's menu: those that most shops need come first.
STRATEGIES = {
    "learned": "ranked for each visitor, from all signals",
    "rerank": "the site's own results, in a personal order",
    "recent": "the visitor's own recent items",
    "latest": "what was published last",
    "popular": "what is popular now",
    rules.HOLDOUT: "show no list",
    rules.EXTERNAL: "the site's present recommender",
    "neighbours": "what others viewed with the same items",
    "keywords": "what others chose after the same search",
    "content": "items with similar attributes",
    "classic": "five slots, from campaigns, similar items and keywords",
    "cosine": "items liked in the same sessions",
    "day_cosine": "items liked in the same sessions, on weekdays or at weekends",
    "markov": "the likeliest next item",
    "best_path": "where the most similar path went on",
    "top_paths": "where the commonest paths go",
    "next_search": "searches to try next, not items",
    "bought_together": "what shares a cart or an order",
    "missions": "the visitor's present goal, with room for another",
    "linked": "linked pages, new and buried ones too",
    "factors": "related items, even for those with few clicks",
    "history": "the visitor's own items of earlier visits",
    "similar_visitors": "what visitors with a like history viewed",
    "returning": "own history, mixed with similar visitors'",
    "cohorts": "what is popular in their country, on their device or from their referrer",
    rules.CRITIQUE: "like this item, with the changes that the visitor asks for",
}
MEASURES = {
    "conversion": "Conversion",
    "revenue": "Revenue per visitor",
    "clicks": "Clicks per visitor",
    "price_checks": "Price checks per visitor",
}
# A source that is not here is shown by its own name.
SOURCES = {
    "session": "Viewed earlier in the visit",
    "history": "Viewed on an earlier visit",
    "neighbours": "Viewed with the same items",
    "keywords": "Chosen after the same search",
    "content": "Similar to the item or search",
    "popular": "Popular with other visitors",
    "catalog": "Filled from the catalog",
    "campaign": "Campaign",
    "pin": "Pinned",
    "new": "New in the catalog",
    "purchases": "Bought before",
    "latest": "Among the latest",
    "cosine": "Liked in the same sessions",
    "day_cosine": "Liked in the same sessions, on such days",
    "paths": "Where other visitors went next",
    "bought_together": "In the same baskets",
    "linked": "Linked pages",
    "factors": "Related items",
    "cohorts": "Popular with like visitors",
    "given": "Among the site's own results",
    "site": "The site's own recommender",
}


def source_words(source: str) -> str:
    return SOURCES.get(source) or source.replace("_", " ").capitalize()


def status(rule: Rule, now: datetime) -> Literal["Active", "Scheduled", "Ended"]:
    if rule.ends_at and rule.ends_at <= now:
        return "Ended"
    return "Scheduled" if rule.starts_at and rule.starts_at > now else "Active"


def describe(rule: Rule, title_of: Callable[[str], str]) -> str:
    """
    >>> describe(rules.Campaign(item_id="h1", keywords=("spa",), facets={"price": rules.Range(max=99)}), str)
    'Shows h1 after a search for “spa”, or where price is at most 99.'
    """
    match rule:
        case rules.Cap():
            return f"At most {rule.most} of a list's items share one {rule.attribute}."
        case rules.Scenario():
            return f"Only items whose {_filters(rule.filters)}." if rule.filters else ""
        case rules.Experiment():
            return " against ".join(variant.strategy for variant in rule.variants)
    items = f"items whose {_filters(rule.filters)}" if own_filters(rule) else "every item"
    items = items if rule.filters else title_of(str(rule.item_id))
    one = f"one of the {items}" if rule.filters else items
    match rule:
        case rules.Campaign():
            return f"Shows {one}{',' * bool(rule.filters)} {_triggers(rule)}."
        case rules.Pin():
            return f"Position {rule.position} holds {one}."
        case rules.Boost():
            each = f" for each doubling of {rule.by}" if rule.by else ""
            return f"Multiplies by {spelled(rule.factor)}{each} the score of {items}."
        case rules.Bury():
            return f"Ranks last {items}."
        case rules.Block():
            return f"Never shows {items}."
        case rules.Require():
            return f"Shows only {items}."


def _filters(filters: Iterable[rules.Filter]) -> str:
    return " and ".join(_test(test.attribute, *each) for test in filters for each in conditions(test))


def _test(attribute: str, test: str, text: str) -> str:
    if test in RELATIONS:
        return f"{attribute} {TESTS[test]} that of the item in view"
    if test == "facet":
        return f"{attribute} matches the page's facet “{text}”"
    single = {"any_of": "is", "none_of": "is not"} if "," not in text else {}
    return f"{attribute} {single.get(test, TESTS[test])} {text}"


def _triggers(campaign: rules.Campaign) -> str:
    keywords = " or ".join(f"“{keyword}”" for keyword in campaign.keywords)
    facets = " and ".join(_test(name, *facet_condition(each)) for name, each in campaign.facets.items())
    searches = [f"for {keywords}"] * bool(keywords) + [f"where {facets}"] * bool(facets)
    return f"after a search {', or '.join(searches)}" if searches else "to every visitor"
