"""The gateway's row-by-row judgement agrees with the engine's."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick import Engine
from nextclick.engine.strategies import find_strategy
from nextclick.events import rules
from nextclick.events.contract import CatalogRow, Event, RecommendedItem
from nextclick.rules.eligibility import Eligibility
from nextclick.rules.resolver import Resolver
from nextclick.settings import EngineSettings

ITEMS = list("abcdef")
VALUES = st.sampled_from(["Red", "red ", "blue", "4", 4.0, 12.5, True, "red > dark", "2024-04-30"])
ROWS = st.builds(
    CatalogRow,
    st.sampled_from(ITEMS),
    price=st.sampled_from([None, 0.0, 4.0, 12.5]),
    available=st.sampled_from([True, True, False]),
    group=st.sampled_from([None, None, "g"]),
    attributes=st.dictionaries(
        st.sampled_from(["Colour", "colour", "size"]), VALUES | st.just(("red", "blue"))
    ),
)
NAMES = st.sampled_from(["colour", "size", "price", "item_id", "absent"])
LISTED = st.lists(VALUES | st.sampled_from(ITEMS), min_size=1, max_size=3).map(tuple)
FILTERS = st.tuples(
    st.builds(rules.Filter, NAMES, any_of=LISTED)
    | st.builds(rules.Filter, NAMES, none_of=LISTED)
    | st.builds(rules.Filter, NAMES, min=st.sampled_from([0, 4, 5]), max=st.sampled_from([None, 4, 20]))
    | st.builds(rules.Filter, NAMES, relative=st.sampled_from(["same", "different", "higher", "lower"]))
    | st.builds(rules.Filter, NAMES, facet=st.just("colour"))
    | st.builds(rules.Filter, NAMES, max_age_days=st.sampled_from([0.5, 2]))
)
SCENARIOS = st.sampled_from([(), ("side",), ("home",)])
VARIANTS = (rules.Variant("one", "popular"), rules.Variant("two", "learned"))
RULES = st.dictionaries(
    st.sampled_from(["side", "default", "third", "fourth"]),
    st.builds(rules.Block, filters=FILTERS, scenarios=SCENARIOS)
    | st.builds(rules.Block, item_id=st.sampled_from(ITEMS))
    | st.builds(rules.Require, filters=FILTERS, scenarios=SCENARIOS)
    | st.builds(rules.Scenario, filters=FILTERS, strategy=st.sampled_from([None, "popular"]))
    | st.builds(rules.Cap, attribute=st.just("colour"), most=st.just(1))
    | st.builds(rules.Experiment, variants=st.just(VARIANTS), scenarios=SCENARIOS),
).map(lambda found: dict(sorted(found.items())))


@settings(max_examples=150, deadline=None)
@given(
    rows=st.lists(ROWS, max_size=8),
    holding=RULES,
    scenario=st.sampled_from(["side", "home", "default", "search"]),
    visitor=st.sampled_from("uvw"),
    partial_catalog=st.booleans(),
    in_view=st.sampled_from([None, "a", "b"]),
    facets=st.sampled_from([None, {"Colour": ("red",)}, {"price": ("5",), "size_min": ("4",)}]),
)
def test_both_allow_the_same_lists(rows, holding, scenario, visitor, partial_catalog, in_view, facets):
    engine = Engine(EngineSettings(max_items=1000, partial_catalog=partial_catalog))
    now, options = datetime(2024, 5, 1, tzinfo=UTC), rules.ListOptions(top=20)
    engine.update_catalog(rows)
    engine.update_rules(rules.RuleChange(*each) for each in holding.items())
    engine.process([Event(item, "view", now, item) for item in ITEMS])
    asked = Event(visitor, "request", now, in_view, facets=facets, scenario=scenario, options=options)
    [made] = engine.process([asked]).recommendations

    resolver = Resolver(holding, engine.settings, find_strategy, lambda spec: spec)
    spec = resolver.resolve(scenario, options, visitor, now.timestamp())
    eligibility = Eligibility(engine.catalog, spec, partial_catalog, 0).at(now.timestamp(), asked)

    # It drops none of the engine's items, and finds no other to add.
    others = [RecommendedItem(item, 0, "", "") for item in ITEMS if eligibility.is_complete]
    chosen = eligibility.choose([*made.items, *others], 20, [in_view] if in_view else [])
    if spec.rules.caps:  # a product's first variant may be over a cap, and a later one not
        chosen = [item for item in chosen if item in made.items or not engine.catalog[item.item_id].group]
    assert chosen == made.items
    assert (made.experiment, made.variant) == (spec.experiment, spec.variant)
