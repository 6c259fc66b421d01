"""Visitors and their tastes, which no event states."""

from dataclasses import dataclass
from random import Random

from nextclick.simulator.hotels import AMENITIES, BOARDS, DESTINATIONS, KINDS, Hotel

BUDGETS = (60, 80, 100, 100, 150, 150, 200, 300)
_COUNTRIES = ("DE", "DE", "DE", "GB", "GB", "TR", "TR", "NL", "FR", "SE")
_FAVOURITES = {
    "DE": ("Mallorca", "Prague", "Tyrol"),
    "GB": ("Algarve", "Lisbon", "Dolomites"),
    "TR": ("Bodrum", "Istanbul", "Cappadocia"),
    "NL": ("Crete", "Copenhagen", "Tyrol"),
    "FR": ("Sardinia", "Rome", "Dolomites"),
    "SE": ("Antalya", "Copenhagen", "Tyrol"),
}
# Weekdays bring city breaks; weekends bring families who plan a holiday.
_SETTINGS = {
    False: ("beach",) * 3 + ("city",) * 5 + ("mountain",) * 2,
    True: ("beach",) * 7 + ("city",) * 2 + ("mountain",),
}
_STEADY = ("destination", "destination", "destination", "price", "price", "kind", "stars", "board")


@dataclass(frozen=True, slots=True)
class Visitor:
    """Someone planning a trip. `steady` is the search parameter that they keep while they vary the rest."""

    visitor_id: str
    traits: dict[str, str]
    setting: str
    destinations: tuple[str, ...]
    budget: int
    stars: int
    kind: str
    board: str
    amenity: str
    style: float
    steady: str
    keenness: float

    def liking(self, hotel: Hotel) -> float:
        """The log-odds that the hotel holds their interest: about -5 for a poor match, 2 for a fine one."""
        excess = hotel.price / self.budget - 1
        return (
            hotel.charm
            + (0.0 if hotel.destination in self.destinations else -1.5)
            + (0.0 if hotel.setting == self.setting else -1.5)
            + (-2.0 * excess if excess > 0 else 0.8 * excess)
            + (0.0 if hotel.stars >= self.stars else -0.7)
            + (0.7 if hotel.kind == self.kind else 0.0)
            + (0.4 if hotel.board == self.board else 0.0)
            + (0.5 if self.amenity in hotel.amenities else 0.0)
            + hotel.style * self.style
            - 0.6
        )


def invent_visitor(random: Random, weekend: bool) -> Visitor:
    country, setting = random.choice(_COUNTRIES), random.choice(_SETTINGS[weekend])
    places = DESTINATIONS[setting]
    favourite = _FAVOURITES[country][list(DESTINATIONS).index(setting)]
    first = favourite if random.random() < 0.35 else random.choice(places)
    steady = random.choice(_STEADY)
    others = () if steady == "destination" else (random.choice(places), random.choice(places))
    budget = random.choice(BUDGETS)
    mobile = random.random() < (0.7 if weekend else 0.5)
    return Visitor(
        visitor_id=f"sim-{random.getrandbits(80):020x}",
        traits={"country": country, "device": "mobile" if mobile else "desktop"},
        setting=setting,
        destinations=(first, *others),
        budget=budget,
        stars=2 + (budget >= 100) + (budget >= 200),
        kind=random.choice(KINDS[setting]),
        board=random.choice(BOARDS[setting]),
        amenity="family" if weekend and random.random() < 0.4 else random.choice(AMENITIES),
        style=random.uniform(-1.5, 1.5),
        steady=steady,
        keenness=random.random() * (0.8 if mobile else 1.0),
    )
