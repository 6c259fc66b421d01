"""The shop's pages. They know nothing of recommending: the page script does that, as on any site."""

import re
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from nextclick.demo.pictures import picture
from nextclick.events.contract import CatalogRow
from nextclick.hosts.backend import Backend
from nextclick.pages import environment
from nextclick.simulator.hotels import AMENITIES, DESTINATIONS

NIGHTS = 5
STEPS = {"add_to_cart": "Your trip", "booking": "Guests", "checkout": "Payment", "done": "Booked"}
FACETS = {
    "destination": sorted(place for places in DESTINATIONS.values() for place in places),
    "price": ["60", "80", "100", "150", "200", "300"],
    "stars": ["3", "4", "5"],
    "kind": ["hotel", "resort", "apartment", "boutique", "villa", "lodge", "hostel"],
    "board": ["room only", "breakfast", "half board", "all inclusive"],
    "amenity": list(AMENITIES),
}
_RANGES = {"price": "..{}", "stars": "{}+"}  # as the facet of an event
_RESULTS = 24
_LONGEST_QUERY = 200
_STOP_WORDS = {"a", "in", "the", "with", "and", "hotel", "hotels"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def shop_routes(backend: Backend) -> list[BaseRoute]:
    shop = _Shop(backend)
    return [
        Route("/", shop.home),
        Route("/shop/search", shop.search),
        Route("/shop/hotels/{item_id}", shop.hotel),
        Route("/shop/hotels/{item_id}/picture.svg", shop.picture),
        Route("/shop/hotels/{item_id}/{step}", shop.booking),
        Mount("/shop/static", StaticFiles(directory=Path(__file__).parent / "static")),
        Route("/shop/{rest:path}", shop.missing),
    ]


class _Shop:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pages = environment("nextclick.demo")
        self._pages.globals.update(facets=FACETS, nights=NIGHTS, steps=STEPS, query="")

    async def home(self, _request: Request) -> Response:
        places = ("Crete", "Lisbon", "Tyrol", "Mallorca", "Prague", "Dolomites")
        found = {place: self._find("", {"destination": place}) for place in places}
        return self._page("home.html", places={place: hotels for place, hotels in found.items() if hotels})

    async def search(self, request: Request) -> Response:
        given = request.query_params
        query = given.get("q", "").strip()[:_LONGEST_QUERY]
        chosen = {name: given[name] for name, values in FACETS.items() if given.get(name) in values}
        hotels = self._find(query, chosen)
        told = {name: _RANGES.get(name, "{}").format(value) for name, value in chosen.items()}
        return self._page(
            "search.html", query=query, chosen=chosen, told=told, hotels=hotels[:_RESULTS], count=len(hotels)
        )

    async def hotel(self, request: Request) -> Response:
        hotel = self._hotel(request)
        return self._page("hotel.html", hotel=hotel) if hotel else await self.missing(request)

    async def booking(self, request: Request) -> Response:
        hotel, step = self._hotel(request), request.path_params["step"]
        if not hotel or step not in STEPS:
            return await self.missing(request)
        if not hotel.available and step != "done":
            return RedirectResponse(f"/shop/hotels/{quote(hotel.item_id)}", 303)
        order = request.query_params.get("order") or token_hex(8)
        return self._page("booking.html", hotel=hotel, step=step, order=order)

    async def picture(self, request: Request) -> Response:
        if not (hotel := self._hotel(request)):
            return await self.missing(request)
        drawing = picture(hotel.item_id, str(hotel.attributes.get("setting")))
        return Response(drawing, media_type="image/svg+xml", headers={"Cache-Control": "max-age=3600"})

    async def missing(self, _request: Request) -> Response:
        return self._page("missing.html", 404)

    def _hotel(self, request: Request) -> CatalogRow | None:
        return self._backend.catalog.get(request.path_params["item_id"])

    def _find(self, query: str, chosen: Mapping[str, str]) -> list[CatalogRow]:
        words = set(re.findall(r"\w+", query.casefold())) - _STOP_WORDS
        hotels = [
            hotel
            for hotel in self._backend.catalog.values()
            if hotel.available
            and all(_passes(hotel, *facet) for facet in chosen.items())
            and all(word in f"{hotel.title} {[*hotel.attributes.values()]}".casefold() for word in words)
        ]
        return sorted(hotels, key=lambda hotel: -_number(hotel, "rating"))

    def _page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(self._pages.get_template(template).render(values), status, _HEADERS)


def _passes(hotel: CatalogRow, name: str, wanted: str) -> bool:
    if name == "price":
        return (hotel.price or 0) <= int(wanted)
    if name == "stars":
        return _number(hotel, "stars") >= int(wanted)
    value = hotel.attributes.get(name)
    return wanted in (value if isinstance(value, tuple) else (value,))


def _number(hotel: CatalogRow, name: str) -> float:
    value = hotel.attributes.get(name)
    return value if isinstance(value, float) else 0
