"""Erasing users, many at once, and oneself."""

import pytest

from nextclick.api.operations.erasures import MOST_ERASURES
from tests.api.harness import eventually, ids, new_id


def test_a_user_is_erased_with_their_device_by_one_call(server, shelf, visitor):
    user = new_id()
    shelf.ask(visitor, user_id=user, type="dismiss", item_ids=shelf.items[:10])

    def users_list():
        return ids(server.call("GET", "/v1/recommendations", user_id=user, scenario=shelf.name))

    eventually(lambda: len(users_list()) == 2)
    server.call("DELETE", f"/v1/users/{user}")
    eventually(lambda: server.latest(visitor).get("fallback"))
    eventually(lambda: len(users_list()) == 4)


def test_many_are_erased_in_one_call(server):
    *leaving, staying = visitors = [new_id() for _ in range(30)]
    server.lists([{"visitor_id": each, "item_id": "a"} for each in visitors])
    body = {"visitor_ids": [*leaving, leaving[0]], "user_ids": [1042]}
    assert server.call("POST", "/v1/erasures", body) == {"erased": 30}
    assert all(server.latest(each)["fallback"] for each in leaving)
    assert "fallback" not in server.latest(staying)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"user_ids": "ann"}, "user_ids is not an array"),
        ({"user_ids": ["ann", None]}, "user_ids[1]"),
        ({"users": ["ann"]}, "users"),
        ({"user_ids": list(range(MOST_ERASURES))}, "10,000"),
    ],
)
def test_a_wrong_call_erases_nobody(embedded, visitor, body, named):
    embedded.ask(visitor, item_id="a")
    response = embedded.admin.post("/v1/erasures", json={"visitor_ids": [visitor], **body})
    assert response.status_code == 400 and named in response.json()["error"]
    assert "fallback" not in embedded.latest(visitor)


def test_a_visitor_may_erase_themselves_and_nobody_else(server, visitor):
    def forget(visitor_id, origin="https://www.shop.example"):
        body = {"visitor_id": visitor_id}
        return server.anyone.post("/v1/forget", json=body, headers={"Origin": origin}).status_code

    server.ask(visitor, item_id="a")
    assert [forget("42"), forget(f"user:{visitor}"), forget(visitor, "https://other.example")] == [403] * 3
    assert "fallback" not in server.latest(visitor)
    assert forget(visitor) == 204 and server.latest(visitor)["fallback"]
