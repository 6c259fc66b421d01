"""Lists that come from the catalog's text and embeddings, before any click."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextclick import CatalogRow, Engine, EngineSettings, NextclickError
from tests.engine.clicks import event, ids_for, items_for, restored, visits


def shop(*titles, **settings):
    engine = Engine(EngineSettings(**settings))
    engine.update_catalog(CatalogRow(f"filler{n}", f"Plain filler {n}") for n in range(30))
    engine.update_catalog(CatalogRow(title, title) for title in titles)
    return engine


def matches(engine, query, visitor="ann"):
    found = items_for(engine, event(visitor, query=query))
    return [item.item_id for item in found if item.reason == "Matches your search"]


def test_each_of_many_unclicked_items_shows_its_own_nearest():
    engine, chance = Engine(), random.Random(0)
    rows = [
        CatalogRow(
            f"{n // 5}-{n % 5}",
            f"Model m{n // 5}x {chance.choice(['red', 'blue'])} chair",
            attributes={"category": "chairs"},
        )
        for n in range(5000)
    ]
    engine.update_catalog(rows)
    for row, nearest in zip(rows, engine.similar([row.item_id for row in rows], 4), strict=True):
        assert {item.item_id.split("-")[0] for item in nearest} == {row.item_id.split("-")[0]}


def test_a_search_for_an_unclicked_name_outweighs_the_visit_and_the_crowd():
    headphones = [f"Headphones {n}" for n in range(8)]
    engine = shop(*headphones, "Zephyr travel kettle")
    engine.process(event(f"v{n}", headphones[(n + step) % 8], step) for n in range(80) for step in range(3))
    engine.process([event("ann", headphones[0], 10), event("ann", headphones[1], 11)])
    assert (
        ids_for(engine, event("ann", seconds=12, query="zephyr travel kettle"))[0] == "Zephyr travel kettle"
    )


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("tents", "Dome Tent"),
        ("qualita", "Caffè Qualità Oro"),
        ("炊飯器", "象印圧力炊飯器五合"),
        ("ЧАЙНИК", "Стальной чайник"),
        ("straße", "Strasse 5"),
    ],
)
def test_a_word_is_found_however_it_is_written(query, title):
    assert matches(shop(title), query) == [title]


def test_the_language_chooses_the_stems_also_for_a_restored_catalog(tmp_path):
    engine = shop("Katzen Futter")
    assert matches(engine, "katze") == []
    with (tmp_path / "snapshot").open("w+b") as file:
        engine.snapshot(file)
        file.seek(0)
        german = Engine.restore(file, EngineSettings(language="german"))
    assert matches(german, "katze", "bob") == ["Katzen Futter"]
    with pytest.raises(NextclickError, match="klingon"):
        Engine(EngineSettings(language="klingon"))


def test_an_item_with_all_the_words_comes_before_those_with_some():
    engine = shop(
        *(f"Red lamp {n}" for n in range(400)), *(f"Blue tent {n}" for n in range(400)), "Red tent 7"
    )
    assert matches(engine, "red tent")[0] == "Red tent 7"


def test_what_every_item_shares_is_no_likeness():
    engine = Engine()
    engine.update_catalog(CatalogRow(f"i{n}", attributes={"condition": "new"}) for n in range(50))
    assert {item.reason for item in items_for(engine, event("ann", "i0"))} == {"From the catalog"}


def test_a_new_item_is_a_neighbour_at_once():
    engine = shop("Copper kettle", "Steel kettle")
    assert ids_for(engine, event("ann", "Copper kettle"))[0] == "Steel kettle"
    engine.update_catalog([CatalogRow("new", "Small copper kettle")])
    assert ids_for(engine, event("bob", "Copper kettle"))[0] == "new"


def nearest_to(item_id, *rows):
    engine = shop()
    engine.update_catalog(rows)
    return ids_for(engine, event("ann", item_id))[0]


def test_a_row_close_by_in_the_catalog_beats_a_slightly_better_match_far_off():
    between = [CatalogRow(f"between{n}", f"Spoon s{n}x") for n in range(200)]
    far, near = CatalogRow("far", "Rose garden mug tall"), CatalogRow("near", "Rose garden mug wide pink")
    own = CatalogRow("own", "Rose garden mug")
    assert nearest_to("own", far, *between, own, near) == "near"
    assert nearest_to("own", near, far, *between, own) == "far"


def test_a_general_title_beats_a_slightly_better_match_with_a_rare_word():
    engine = shop(*(f"History h{n}x" for n in range(20)), "Rome Ostia", "Rome history")
    engine.update_catalog(CatalogRow(f"between{n}", f"Spoon s{n}x") for n in range(200))
    engine.update_catalog([CatalogRow("own", "Ancient Rome")])
    assert ids_for(engine, event("ann", "own"))[0] == "Rome history"


@pytest.mark.parametrize(
    ("twins", "order"), [([], ["Red Sea", "Blue Lake"]), (["twin"], ["Blue Lake", "Red Sea"])]
)
def test_a_title_that_many_rows_name_comes_first_unless_products_share_titles(twins, order):
    def place(item_id, title):
        return CatalogRow(item_id, title, attributes={"category": "places"})

    engine = shop(*(f"{words} n{n}x" for n in range(20) for words in ("Red Sea", "Blue", "Lake")))
    engine.update_catalog(place(title, title) for title in ("Red Sea", "Blue Lake", "Ostia"))
    engine.update_catalog(place(twin, "Ostia") for twin in twins)
    assert ids_for(engine, event("ann", "Ostia"))[: len(twins) + 2] == [*twins, *order]


@pytest.mark.parametrize(("order", "nearest"), [("lines", "next"), ("chance", "far"), ("alphabet", "far")])
def test_the_next_row_needs_little_in_common_only_where_the_catalog_keeps_lines_together(order, nearest):
    titles = [f"{kind} line{n}x" for n in range(60) for kind in ("Bowl", "Jug", "Tray")]
    if order == "chance":
        random.Random(0).shuffle(titles)
    elif order == "alphabet":
        titles = sorted(" ".join(reversed(title.split())) for title in titles)
    engine = Engine()
    engine.update_catalog([CatalogRow("far", "Rose vase"), *(CatalogRow(each, each) for each in titles)])
    engine = restored(engine)
    engine.update_catalog(
        [CatalogRow("own", "Rose mug"), CatalogRow("next", "Wide tall green fern leaf mug")]
    )
    assert ids_for(engine, event("ann", "own"))[0] == nearest


def test_the_same_price_marks_a_product_line():
    own, close = CatalogRow("own", "Mug rose", price=4.95), CatalogRow("close", "Mug fern", price=4.9)
    assert nearest_to("own", own, close, CatalogRow("same", "Mug tulip", price=4.95)) == "same"


def test_neighbours_that_were_trained_on_outlast_an_edit_for_ten_minutes_on_every_worker():
    def add(item_id):
        attributes = {"description": "Keeps the rain out on a long night in the hills"}
        for engine in owner, follower:
            engine.update_catalog([CatalogRow(item_id, item_id, attributes=attributes)])

    def alike(engine, item_id):
        return {each.item_id for each in engine.similar([item_id], 5)[0] if each.source == "content"}

    owner, follower = shop("stove"), shop("stove")
    add("tent"), add("tarp")
    clicks = [event("ann", "tent"), event("ann", "stove", 10), event("bob", "tarp", 20)]
    owner.process(clicks), follower.learn(clicks)
    add("poncho")
    for engine in owner, follower, restored(owner):
        assert alike(engine, "tent") == {"tarp"}
        assert alike(engine, "tarp") == {"tent", "poncho"} and alike(engine, "poncho") == {"tent", "tarp"}
        engine.learn([event("cat", "stove", 700)])
        assert alike(engine, "tent") == {"tarp", "poncho"}


def test_embeddings_find_neighbours_that_share_no_word():
    chance, engine = np.random.default_rng(0), Engine()
    topics = chance.normal(size=(100, 384))
    engine.update_catalog(
        CatalogRow(
            f"{n // 4}-{n % 4}",
            f"w{n}x",
            embedding=tuple((topics[n // 4] + 0.5 * chance.normal(size=384)).tolist()),
        )
        for n in range(400)
    )
    nearest = restored(engine).similar([f"{topic}-0" for topic in range(100)], 3)
    right = [item.item_id.startswith(f"{topic}-") for topic, items in enumerate(nearest) for item in items]
    assert sum(right) >= 297


_WORDS = ["oak", "pine", "desk", "shelf", "stool"]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.none() | st.sets(st.sampled_from(_WORDS), min_size=1)),
        max_size=60,
    )
)
def test_the_index_follows_any_changes_of_the_catalog(changes):
    engine, titles = shop(), {}
    engine.process(visits("a b c d"))
    for item, words in changes:
        titles[item] = words or set()
        if words:
            engine.update_catalog([CatalogRow(item, " ".join(sorted(words)))])
        else:
            engine.remove_from_catalog([item])
    engine = restored(engine)
    for word in _WORDS:
        assert set(matches(engine, word, word)) == {item for item, words in titles.items() if word in words}
