"""The makers' own clients, pointed at our endpoints."""

import pytest
import requests
from rudderstack.analytics.client import Client as RudderStack
from segment.analytics.client import Client as Segment
from snowplow_tracker import Emitter, PageView, SelfDescribing, SelfDescribingJson, Subject, Tracker

from tests.api.harness import Server, ids, new_id

ECOMMERCE = "iglu:com.snowplowanalytics.snowplow.ecommerce"
BROWSER = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)", "Origin": "https://www.shop.example"}


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def item(shelf):
    return shelf.items[0]


def viewed(server, visitor):
    return ids(server.ask(visitor, type="request", scenario="recently_viewed"))


@pytest.mark.parametrize("method", ["post", "get"])
def test_snowplow(server, visitor, item, method):
    failures = []
    with requests.Session() as session:
        emitter = Emitter(
            server.url,
            method=method,
            batch_size=1,
            session=session,
            on_failure=lambda *why: failures.append(why),
        )
        tracker = Tracker("shop", emitter, Subject().set_domain_user_id(visitor).set_user_id("ann"))
        action = SelfDescribingJson(
            f"{ECOMMERCE}/snowplow_ecommerce_action/jsonschema/1-0-2", {"type": "product_view"}
        )
        for each in (item, "last"):
            product = SelfDescribingJson(f"{ECOMMERCE}/product/jsonschema/1-0-0", {"id": each})
            tracker.track(PageView("https://www.shop.example/"))
            tracker.track(SelfDescribing(action, context=[product]))
    assert not failures and item in viewed(server, visitor)


@pytest.mark.parametrize("maker", [Segment, RudderStack])
def test_segment_and_rudderstack(server, visitor, item, maker):
    errors = []
    client = maker("any-key", host=server.url, on_error=lambda *why: errors.append(why), upload_interval=0.05)
    client.identify("ann", {"email": "ann@shop.example"}, anonymous_id=visitor)
    for each in (item, "last"):
        client.track("ann", "Product Viewed", {"product_id": each}, anonymous_id=visitor)
    client.shutdown()
    assert not errors and item in viewed(server, visitor)


@pytest.mark.parametrize("maker", [Segment, RudderStack])
def test_a_user_id_alone_needs_the_token_as_write_key(embedded, maker):
    user = new_id()
    with pytest.raises(Exception, match="only with the admin token"):
        maker("any-key", host=embedded.url, sync_mode=True).track(user, "Product Viewed", {"product_id": "a"})
    assert embedded.latest(f"user:{user}")["fallback"]
    maker(embedded.token, host=embedded.url, sync_mode=True).track(
        user, "Product Viewed", {"product_id": "a"}
    )
    assert "fallback" not in embedded.latest(f"user:{user}")


def test_a_browsers_call_counts_once_and_unused_kinds_pass(embedded, visitor):
    call = {
        "anonymousId": visitor,
        "messageId": "m",
        "event": "Product Viewed",
        "properties": {"product_id": "a"},
    }
    for path in ("/v1/t", "/v1/track"):
        assert embedded.anyone.post(path, json=call, headers=BROWSER).json()["accepted"] == 1
    assert embedded.anyone.post("/v1/i", json=call, headers=BROWSER).json()["ignored"] == 1
    assert embedded.ask(visitor, type="request")["recommendation_id"].endswith("-2")


def test_only_allowed_pages_may_load_the_pixel(embedded, visitor):
    def status(page):
        query = {"e": "pv", "tv": "js-4", "duid": visitor}
        return embedded.anyone.get("/i", params=query, headers={"Referer": page}).status_code

    assert (status("https://www.shop.example/a"), status("https://elsewhere.example/")) == (200, 403)


def test_a_sites_own_format_is_mapped(tmp_path, visitor):
    variables = {
        "NEXTCLICK_INPUT_FIELDS": '{"visitor_id": "device.id", "item_id": "sku", "type": "action"}',
        "NEXTCLICK_INPUT_TYPES": '{"opened": "view"}',
    }
    events = [{"device": {"id": visitor}, "sku": sku, "action": "opened"} for sku in "ab"]
    with Server(tmp_path, variables) as server:
        served = server.anyone.post("/v1/events?recommend=true", json=events).json()
    assert (served["visitor_id"], ids(served)) == (visitor, ["a"])
