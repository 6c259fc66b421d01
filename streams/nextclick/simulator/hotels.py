"""The site's hotels and its search. The places are real; the hotels are invented."""

import itertools
from dataclasses import dataclass, replace
from random import Random

from nextclick.events.contract import CatalogRow

ADDRESS = "https://travel.example"
DESTINATIONS = {
    "beach": ("Antalya", "Crete", "Mallorca", "Algarve", "Bodrum", "Sardinia"),
    "city": ("Lisbon", "Istanbul", "Prague", "Rome", "Copenhagen"),
    "mountain": ("Tyrol", "Dolomites", "Cappadocia"),
}
KINDS = {
    "beach": ("resort", "resort", "hotel", "villa", "apartment"),
    "city": ("hotel", "hotel", "boutique", "apartment", "hostel"),
    "mountain": ("lodge", "lodge", "hotel", "boutique", "apartment"),
}
BOARDS = {
    "beach": ("breakfast", "half board", "all inclusive", "all inclusive"),
    "city": ("room only", "breakfast", "breakfast"),
    "mountain": ("room only", "breakfast", "half board"),
}
AMENITIES = ("pool", "spa", "family", "quiet", "parking", "pets")

_FIRST_NAMES = """Amber Azure Cedar Copper Coral Fable Fig Heron Indigo Ivory Juniper Lantern Larch Linden
    Marigold Meridian Myrtle Olive Opal Quince Saffron Sienna Solstice Swallow Tamarind Thistle Willow"""
_SECOND_NAMES = {
    "beach": ("Bay", "Cove", "Sands", "Shore", "Lagoon", "Palms"),
    "city": ("Court", "Square", "Gate", "Yard", "Quarter", "Arcade"),
    "mountain": ("Peak", "Ridge", "Valley", "Pass", "Springs", "Meadow"),
}
_TITLES = {"apartment": "Apartments", "boutique": "House", "villa": "Villas"}
_PRICE_FACTORS = {"hostel": 0.5, "apartment": 0.8, "villa": 1.4, "all inclusive": 1.35, "half board": 1.15}

Filters = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Hotel:
    item_id: str
    title: str
    destination: str
    setting: str
    kind: str
    stars: int
    board: str
    amenities: tuple[str, ...]
    price: float
    rating: float
    available: bool
    group: str | None
    url: str
    # What photos and reviews convey and the catalog does not: only clicks can reveal these.
    charm: float
    style: float

    def matches(self, parameter: str, value: str) -> bool:
        if parameter == "price":
            return self.price <= int(value)
        if parameter == "stars":
            return self.stars >= int(value)
        if parameter == "amenity":
            return value in self.amenities
        return bool(getattr(self, parameter) == value)

    def row(self) -> CatalogRow:
        return CatalogRow(
            self.item_id,
            self.title,
            self.url,
            price=self.price,
            available=self.available,
            group=self.group,
            attributes={
                "destination": self.destination,
                "setting": self.setting,
                "kind": self.kind,
                "stars": float(self.stars),
                "board": self.board,
                "amenity": self.amenities,
                "rating": self.rating,
            },
        )


class Hotels:
    """Every hotel, by id and through the site's own search."""

    def __init__(self, random: Random) -> None:
        self.all = _invent(random)
        self.by_id = {hotel.item_id: hotel for hotel in self.all}
        # The site orders results by rating and commission, which is only loosely what visitors want.
        on_sale = (hotel for hotel in self.all if hotel.available)
        ranked = sorted(on_sale, key=lambda hotel: -hotel.rating - random.gauss(0, 0.8))
        self._results: dict[Filters, list[Hotel]] = {(): ranked}

    def search(self, filters: Filters) -> list[Hotel]:
        """The hotels on sale that pass every filter. `price` is a ceiling and `stars` a floor."""
        if filters not in self._results:
            self._results[filters] = [h for h in self.search(filters[:-1]) if h.matches(*filters[-1])]
        return self._results[filters]


def _invent(random: Random) -> list[Hotel]:
    hotels: list[Hotel] = []
    for setting, destinations in DESTINATIONS.items():
        names = [" ".join(pair) for pair in itertools.product(_FIRST_NAMES.split(), _SECOND_NAMES[setting])]
        random.shuffle(names)
        for destination in destinations:
            for _ in range(random.randint(16, 26)):
                hotel = _hotel(random, f"h{len(hotels) + 101}", names.pop(), destination, setting)
                hotels += _with_suites(hotel) if hotel.stars > 3 and random.random() < 0.2 else [hotel]
    return hotels


def _hotel(random: Random, item_id: str, name: str, destination: str, setting: str) -> Hotel:
    kind, board = random.choice(KINDS[setting]), random.choice(BOARDS[setting])
    stars = 2 if kind == "hostel" else random.choice((2, 3, 3, 3, 4, 4, 4, 5))
    price = 22 * 1.55**stars * _PRICE_FACTORS.get(kind, 1) * _PRICE_FACTORS.get(board, 1)
    charm = random.gauss(0, 0.6)
    return Hotel(
        item_id=item_id,
        title=f"{name} {_TITLES.get(kind, kind.title())}",
        destination=destination,
        setting=setting,
        kind=kind,
        stars=stars,
        board=board,
        amenities=tuple(sorted(random.sample(AMENITIES, random.randint(2, 3)))),
        price=float(round(price * random.lognormvariate(0, 0.2))),
        rating=round(min(9.8, 7.4 + 0.2 * stars + 0.6 * charm + random.gauss(0, 0.4)), 1),
        available=random.random() > 0.03,
        group=None,
        url=f"{ADDRESS}/hotels/{item_id}",
        charm=charm,
        style=random.uniform(-1, 1),
    )


def _with_suites(hotel: Hotel) -> list[Hotel]:
    """The hotel and its dearer variant, as one group."""
    standard = replace(hotel, group=hotel.item_id)
    suites = replace(
        standard,
        item_id=f"{hotel.item_id}s",
        title=f"{hotel.title}, Suites",
        price=float(round(hotel.price * 1.45)),
        url=f"{hotel.url}s",
    )
    return [standard, suites]
