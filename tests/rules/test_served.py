"""A scenario's filters over HTTP with no key, embedded and through Kafka."""

import asyncio

from nextclick.api.lists import Lists
from nextclick.events.contract import Event
from nextclick.hosts.gateway.host import gateway as connect
from nextclick.settings import load_settings
from tests.api.harness import Shelf, eventually, ids, new_id

FILTERS = [{"attribute": "shelf", "facet": "aisle"}, {"attribute": "price", "relative": "higher"}]


def dearer(server, shelf, *further):
    """Of the shelf's twelve items, six are dearer than the sixth."""
    server.call("PUT", f"/v1/scenarios/{shelf.name}", {"top": 3, "filters": [*FILTERS, *further]})
    return {"type": "request", "item_id": shelf.items[5], "scenario": shelf.name, "page_id": "one"}


def test_a_page_with_no_key_gets_dearer_items_of_its_aisle_and_no_repeats(server, shelf):
    asked = dearer(server, shelf) | {"facets": {"aisle": shelf.name}}

    def page(**fields):
        events = [asked | {"visitor_id": visitor} | fields for visitor in [new_id()] * 3]
        lists = server.anyone.post("/v1/events?recommend=all", json=events).json()["lists"]
        assert not any(each.get("fallback") for each in lists)
        return [len(ids(each)) for each in lists], {item for each in lists for item in ids(each)}

    eventually(lambda: page() == ([3, 3, 0], set(shelf.items[6:])))
    assert page(consent=False) == ([3, 3, 0], set(shelf.items[6:]))


def test_fallback_lists_obey_them_too(gateway):
    shelf = Shelf(gateway)
    # A fallback draws on 300 items that pass the fixed filters, and other tests share this catalog.
    asked = dearer(gateway, shelf, shelf.filter) | {"facets": {"aisle": (shelf.name,)}}

    async def fallbacks():
        async with connect(load_settings(environ=gateway.variables)) as backend:
            await backend.catch_up()
            events = [Event(shelf.name, event_id=str(number), **asked) for number in range(3)]
            return await Lists(backend).answers(events, [None] * 3)

    lists = asyncio.run(fallbacks())
    assert sorted(item.item_id for each in lists for item in each.items) == sorted(shelf.items[6:])
