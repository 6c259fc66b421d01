import base64
import gzip
import json
from pathlib import Path

import pytest

from nextclick.catalog.feeds import download
from nextclick.catalog.rows import read_catalog
from nextclick.errors import NextclickError
from tests.catalog.feeds.samples import PRODUCTS, merchant_xml, published, shop

FEED = shop("a", range(50))


def test_a_url_may_have_a_password_and_be_compressed():
    with published(gzip.compress(FEED.encode())) as site:
        site.headers = {"Content-Encoding": "gzip"}
        assert len(list(read_catalog(site.url.replace("//", "//ann:secret@")))) == 50
    assert site.asked[0][1]["Authorization"] == "Basic " + base64.b64encode(b"ann:secret").decode()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 503}, "it answered 503"),
        ({"status": 206}, "it answered 206"),
        ({"headers": {"Content-Length": len(FEED) + 1}}, "cut short"),
        (
            {"body": gzip.compress(FEED.encode())[:-20], "headers": {"Content-Encoding": "gzip"}},
            "damaged gzip",
        ),
        ({"status": 302, "headers": {"Location": "/feed?token=secret"}}, "redirects without end"),
        ({"hangs": True}, "silent"),
        ({"body": FEED * 2}, "it is over"),
        ({"body": ""}, "no rows"),
        ({"body": "<html>Closed for today</html>"}, "is a web page"),
    ],
)
def test_a_failure_is_named_without_the_secrets_of_the_url(fault, message, monkeypatch):
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.2 if "hangs" in fault else 60)
    monkeypatch.setattr(download, "LARGEST_FEED", len(FEED) + 10)
    with published(FEED) as site, pytest.raises(NextclickError, match=message) as failed:
        vars(site).update(fault)
        list(read_catalog(site.url.replace("//", "//ann:secret@") + "?token=secret"))
    assert site.url in str(failed.value)
    assert "secret" not in str(failed.value)


def test_a_file_that_is_written_while_it_is_read_is_refused(tmp_path):
    (path := tmp_path / "feed").write_text(FEED)
    next(rows := read_catalog(path))
    path.write_text(FEED[:100])
    with pytest.raises(NextclickError, match="changed while it was read"):
        list(rows)


def test_replay_takes_a_url_and_lists_no_sold_out_item(run):
    Path("log.csv").write_text("visitor_id,timestamp,item_id\nann,1,oar\nbob,2,oar\nbob,3,kayak\n")
    with published(merchant_xml(PRODUCTS)) as site:
        status, _, said = run(f"replay log.csv --catalog {site.url} --out lists.jsonl")
    assert (status, "a Google Merchant feed" in said) == (0, True)
    lists = map(json.loads, Path("lists.jsonl").read_text().splitlines())
    assert {item["item_id"] for each in lists for item in each["items"]} == {"kayak-red", "007"}
