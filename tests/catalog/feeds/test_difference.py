from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextclick.catalog.feeds.difference import FeedDifference
from nextclick.catalog.feeds.spool import write_spool
from nextclick.catalog.feeds.staging import FeedRequest, StagedFeed, stage
from nextclick.catalog.store import Catalog
from nextclick.errors import NextclickError
from nextclick.events.contract import CatalogRow
from nextclick.events.settings import InputSettings
from tests.catalog.feeds.samples import shop
from tests.events.generated import seeded


def applied(catalog, difference):
    written = [row for rows in difference.changed_rows() for row in rows]
    for item_id in difference.withdrawn:
        catalog.remove(item_id)
    assert all(map(catalog.put, written))
    return written


@pytest.fixture
def take(tmp_path):
    catalog, loads = Catalog(), [None]

    def take(text):
        (path := tmp_path / "feed").write_text(text)
        staged = stage(FeedRequest(str(path), InputSettings(), 100), spool := BytesIO())
        difference = FeedDifference(catalog, staged, spool)
        list(difference.compare())
        difference.check(loads[-1], "force it")
        applied(catalog, difference)
        loads.append(difference.load())
        return loads[-1].changed, loads[-1].withdrawn

    return take


@seeded
@given(st.lists(st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(1, 2)), min_size=1), max_size=4))
def test_the_catalog_becomes_the_feed_by_the_fewest_changes(feeds):
    catalog, before = Catalog(), {}
    catalog.put(CatalogRow("by hand", price=1.0))
    for feed in feeds:
        write_spool((CatalogRow(item, price=float(price)) for item, price in feed), spool := BytesIO())
        difference = FeedDifference(catalog, StagedFeed("", "", {}, None, False), spool)
        list(difference.compare())
        size, written, after = difference.size_after, applied(catalog, difference), dict(feed)
        assert sorted(row.item_id for row in written) == sorted(dict(after.items() - before.items()))
        assert {row.item_id: row.price for row in catalog.values()} == after | {"by hand": 1}
        assert size == len(catalog)
        before = after


def test_a_feed_may_withdraw_half_and_no_more(take):
    take(shop("a", range(10)))
    for text in (shop("a", range(4)), shop("other ids", range(10))):
        with pytest.raises(NextclickError, match=r"would withdraw \d+ of 10 items"):
            take(text)
    assert take(shop("a", range(5))) == (0, 5)


def test_a_table_cut_anywhere_but_between_rows_is_refused(take):
    take(whole := shop("shelf", range(10)))
    start = whole.index("shelf8")
    for end in range(start + 1, whole.index("shelf9")):
        with pytest.raises(NextclickError):
            take(whole[:end])


def test_newer_articles_may_replace_all_the_others(take):
    def articles(*days):
        item = "<item><guid>{0}</guid><pubDate>2024-03-{0:02}</pubDate></item>"
        return f"<rss><channel>{''.join(map(item.format, days))}</channel></rss>"

    take(articles(5, 6, 7, 8))
    for days in ([9], [1, 2, 3, 4]):
        with pytest.raises(NextclickError, match="would withdraw 4 of 4"):
            take(articles(*days))
    assert take(articles(9, 10, 11, 12)) == (4, 4)


def test_a_feed_is_not_read_past_the_most_rows(take):
    with pytest.raises(NextclickError, match="over 100 rows"):
        take(shop("a", range(101)))
