"""The catalog and the rules over HTTP, in both modes."""

import pytest

from nextclick.rules.files import read_rules
from tests.api.harness import ids


def test_a_patch_keeps_the_other_fields(server, shelf):
    item = shelf.items[0]
    before = server.call("GET", f"/v1/catalog/{item}")
    patches = [{"item_id": item, "Price": "9,50", "image": None}, {"item_id": item, "colour": ["red"]}]
    server.call("PATCH", "/v1/catalog", patches)
    del before["image"]
    assert server.call("GET", f"/v1/catalog/{item}") == before | {"price": 9.5, "colour": ["red"]}


def test_a_put_replaces_the_row_and_the_later_row_wins(server, shelf):
    item = shelf.items[0]
    server.call("PUT", "/v1/catalog", [{"item_id": item, "price": 1}, {"item_id": item, "title": "Later"}])
    assert server.call("GET", f"/v1/catalog/{item}") == {"item_id": item, "title": "Later", "available": True}


def test_a_wrong_row_changes_nothing(server, shelf):
    rows = [{"item_id": shelf.items[0], "price": 1}, {"item_id": "b", "price": "dear"}]
    response = server.admin.put("/v1/catalog", json=rows)
    assert response.status_code == 400 and "price" in response.text and "index 1" in response.text
    assert server.call("GET", f"/v1/catalog/{shelf.items[0]}")["price"] == 10


def test_a_list_holds_one_variant_of_a_group(server, shelf, visitor):
    shelf.ask(visitor, type="request")
    server.call("PATCH", "/v1/catalog", [{"item_id": item, "group": shelf.name} for item in shelf.items[:10]])
    for served in (server.latest(visitor), shelf.ask(visitor, type="request")):
        assert len(ids(served)) == 3 and set(shelf.items[10:]) < set(ids(served))


def test_a_campaign_takes_a_slot_until_it_is_deleted(server, shelf):
    path, keyword = f"/v1/campaigns/{shelf.name}-sale", shelf.name.replace("-", "")
    campaign = {"item_id": shelf.items[7], "keywords": [keyword], "starts_at": "2020-01-01", "ends_at": None}
    assert server.call("PUT", path, campaign)["starts_at"] == "2020-01-01T00:00:00Z"
    served = shelf.once(lambda served: served["items"][0]["source"] == "campaign", query=keyword)
    assert ids(served)[0] == shelf.items[7] and served["items"][0]["rule_id"] == f"{shelf.name}-sale"
    assert f"{shelf.name}-sale" in server.call("GET", "/v1/campaigns")

    server.call("DELETE", path)
    mended = server.latest(served["visitor_id"])
    assert len(ids(mended)) == 4 and not any("rule_id" in item for item in mended["items"])
    assert server.admin.get(path).status_code == 404


def test_an_experiment_tells_the_page_what_to_show(server, shelf):
    arms = {"ours": "learned", "none": "holdout", "theirs": "external"}
    rule_id = shelf.rule("experiment", variants=[{"name": name, "strategy": arms[name]} for name in arms])
    for name, strategy in arms.items():
        served = shelf.once(lambda served, name=name: served.get("variant") == name)
        assert served["experiment"] == rule_id and server.latest(served["visitor_id"]) == served
        assert (served.get("control"), len(served["items"])) == (
            (None, 4) if name == "ours" else (strategy, 0)
        )


def test_the_history_is_a_file_for_replay(server, shelf, tmp_path):
    rule_id = shelf.rule("pin", item_id=shelf.items[0])
    shelf.rule("pin", item_id=shelf.items[1])
    server.call("DELETE", f"/v1/rules/{rule_id}")
    (tmp_path / "rules.json").write_bytes(server.admin.get("/v1/rule-history").content)
    changes = [change for change in read_rules(tmp_path / "rules.json") if change.id == rule_id]
    assert [change.rule and change.rule.item_id for change in changes] == [*shelf.items[:2], None]
    assert changes[0].at < changes[1].at < changes[2].at


@pytest.mark.parametrize(
    ("path", "rule", "named"),
    [
        ("campaigns/x", {}, "item_id"),
        ("campaigns/x", {"item_id": "a", "keyword": "b"}, "keyword"),
        ("campaigns/x", {"item_id": "a", "ends_at": "soon"}, "ends_at"),
        ("campaigns/x", {"item_id": "a", "facets": {"stars": 10**30}}, "out of range"),
        ("scenarios/x", {"strategy": "magic"}, "magic"),
        ("rules/x", {"item_id": "a"}, "kind"),
    ],
)
def test_a_wrong_rule_is_refused(server, path, rule, named):
    response = server.admin.put(f"/v1/{path}", json=rule)
    assert response.status_code == 400 and named in response.json()["error"]
    assert "x" not in server.call("GET", "/v1/rules")


def test_a_campaign_does_not_overwrite_a_scenario(server, shelf):
    assert server.admin.put(f"/v1/campaigns/{shelf.name}", json={"item_id": "a"}).status_code == 409
    assert server.admin.delete(f"/v1/campaigns/{shelf.name}").status_code == 404
    assert server.call("GET", f"/v1/scenarios/{shelf.name}")["top"] == 4
