"""Every list is held to what the engine's own lists keep to."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from nextclick.errors import NextclickError
from nextclick.evaluation import evaluate, score_lists
from nextclick.events.contract import CatalogRow
from nextclick.settings import EngineSettings
from nextclick.simulator import TravelSite
from tests.evaluation.logs import LATER, MONDAY, scoring, visit

CATALOG = [
    *(CatalogRow(item_id, group=item_id[0]) for item_id in ("S1", "S2", "T1", "T2")),
    CatalogRow("T3", group="T", available=False),
    CatalogRow("gone", available=False),
    *map(CatalogRow, "ABC"),
]


def rank(text, listed, history=(), **settings):
    """The rank of the visit's last item in the list after its first, and the number of cases."""
    log = scoring(visit("v", text, LATER), [replace(event, event_id=None) for event in history])
    found = score_lists(log, {"v0": listed.split()}, catalog=CATALOG, settings=EngineSettings(**settings))
    mrr = found.scores.tasks["next"]["mrr@20"]
    return mrr.value and round(1 / (mrr.value * mrr.cases)), mrr.cases


@pytest.mark.parametrize(
    ("text", "listed", "expected"),
    [
        ("A S1", "S2", (1, 1)),  # any variant is a hit
        ("A S", "S2", (1, 1)),  # an event may name the group
        ("A T3", "T1", (1, 1)),  # one variant in stock is enough
        ("A B", "S1 S2 T1 T2 B", (3, 1)),  # a product takes one rank
        ("S1 S2 B", "S2 B", (1, 1)),  # a change of size is no step, and the page's own product takes no rank
        ("A B", "gone stranger B", (1, 1)),
        ("A B gone stranger", "B", (1, 1)),  # nobody may list these, so they are no cases
    ],
)
def test_products_and_the_catalog(text, listed, expected):
    assert rank(text, listed) == expected


def test_a_partial_catalog_allows_other_items():
    assert rank("A stranger", "gone X Y stranger", partial_catalog=True) == (3, 1)


def test_what_was_bought_in_the_visit_or_dismissed_takes_no_rank():
    yesterday = MONDAY - timedelta(days=1)
    assert rank("A B", "S1 C B", history=visit("v", "S2~ C!", yesterday)) == (2, 1)
    assert rank("A B", "S1 C B", history=visit("v", "S2~ C!")) == (1, 1)
    assert rank("A B", "S1 C B", history=visit("w", "S2~ C!")) == (3, 1)


@pytest.mark.parametrize(("readers", "hit_rate"), [(2, 0), (3, 0.5)])
def test_a_page_is_listed_by_all_only_once_the_engine_would(readers, hit_rate):
    history = [event for n in range(readers) for event in visit(f"w{n}", "A /b", MONDAY - timedelta(days=1))]
    log = scoring(visit("v", "A /b") + visit("u", "/b C", LATER), history=history)
    found = evaluate(log, ["learned", "vstan-live"]).as_json()
    assert [tasks["next"]["cases"] for tasks in found.values()] == [readers - 1] * 2
    assert [tasks["next"]["hr@5"] for tasks in found.values()] == [hit_rate] * 2


def test_a_catalog_of_other_ids_is_named():
    with pytest.raises(NextclickError, match="catalog has the log's items"):
        evaluate(scoring(visit("v", "X Y")), catalog=CATALOG)


def test_the_yardstick_gains_nothing_from_items_that_are_gone():
    history = [
        event for n in range(50) for event in visit(f"w{n}", f"A gone{n}", MONDAY + timedelta(seconds=n))
    ]
    log = scoring(visit("v", "A B", LATER), history=visit("old", "A B", MONDAY - timedelta(days=9)) + history)
    log += [event for n in range(12) for event in visit(f"u{n}", "A gone1", LATER + timedelta(minutes=1))]
    found = evaluate(log, ["vstan-live"], catalog=CATALOG).as_json()["vstan-live"]["next"]
    assert (found["cases"], found["mrr@20"]) == (1, 1)


def test_splitting_items_into_variants_changes_no_figure_of_the_yardstick():
    site = TravelSite()
    events = list(site.events(200))
    split = [replace(e, item_id=e.item_id and f"{e.item_id}/{n % 3}") for n, e in enumerate(events)]
    variants = [
        replace(row, item_id=f"{row.item_id}/{n}", group=row.group or row.item_id)
        for row in site.catalog()
        for n in range(3)
    ]
    whole, parts = (
        evaluate(log, ["learned", "vstan-live"], catalog=catalog)
        for log, catalog in ((events, site.catalog()), (split, variants))
    )
    assert parts.results["vstan-live"].scores.tasks == whole.results["vstan-live"].scores.tasks
    assert parts.ranking("next") == ["learned", "vstan-live"]
