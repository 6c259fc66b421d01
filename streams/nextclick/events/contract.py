"""The records that nextclick reads and writes. Their JSON is the public contract."""

from datetime import datetime
from hashlib import blake2b
from typing import Literal

from msgspec import Struct

from nextclick.events.rules import Attribute, ListOptions

EventType = Literal[
    "enter",
    "search",
    "view",
    "price_check",
    "add_to_cart",
    "booking",
    "checkout",
    "purchase",
    "dismiss",
    "impression",
    "request",
]
FUNNEL = {"view": 1, "price_check": 2, "add_to_cart": 3, "booking": 4, "checkout": 5, "purchase": 6}
EXCLUDING = frozenset({"purchase", "dismiss"})  # their items are not shown to that visitor again


def visitor_hash(visitor_id: str) -> str:
    """Stands for a visitor where the id itself must not be kept, as in the record of an erasure."""
    return blake2b(visitor_id.encode(), digest_size=16).hexdigest()


class Event(Struct, omit_defaults=True, gc=False):
    """One thing a visitor did, already checked. `nextclick.events.parse` makes these from outside data."""

    visitor_id: str
    type: EventType
    timestamp: datetime | None = None
    item_id: str | None = None
    event_id: str | None = None
    query: str | None = None
    facets: dict[str, tuple[str, ...]] | None = None
    item_ids: tuple[str, ...] | None = None
    user_id: str | None = None
    url: str | None = None
    referrer: str | None = None
    user_agent: str | None = None
    value: float | None = None
    result_count: int | None = None
    scenario: str | None = None
    recommendation_id: str | None = None
    consent: bool = True
    traits: dict[str, str] | None = None
    options: ListOptions | None = None


class RecommendedItem(Struct, omit_defaults=True, gc=False):
    item_id: str
    score: float
    source: str
    reason: str
    rule_id: str | None = None


class Recommendation(Struct, omit_defaults=True, gc=False):
    """The answer to one event."""

    recommendation_id: str
    event_id: str
    visitor_id: str
    session_id: str
    timestamp: datetime
    scenario: str
    items: list[RecommendedItem]
    experiment: str | None = None
    variant: str | None = None
    notice: str | None = None


class ShownList(Struct, omit_defaults=True, gc=False):
    """What a session keeps of a recommendation. `rule_ids` maps an item to the rule that placed it."""

    recommendation_id: str
    event_id: str
    scenario: str
    item_ids: tuple[str, ...]
    sources: tuple[str, ...]
    rule_ids: dict[str, str] | None = None
    experiment: str | None = None
    variant: str | None = None
    notice: str | None = None


class Keyword(Struct, gc=False):
    parameter: str
    value: str
    weight: float


class Profile(Struct, gc=False):
    """What a session says of its visitor. `items` holds each item's deepest funnel step, 1 to 6."""

    items: dict[str, int]
    keywords: tuple[Keyword, ...] = ()
    referrer: str | None = None
    searches: int = 0
    clicks: int = 0
    visitor_type: str | None = None


class Session(Struct, gc=False):
    """A visit, open or closed. A long one keeps only some of its events; `event_count` counts them all."""

    session_id: str
    visitor_id: str
    started_at: datetime
    ended_at: datetime
    event_count: int
    events: list[Event]
    profile: Profile
    lists: list[ShownList]
    bot: bool = False


class Reject(Struct, gc=False):
    """Input that was set aside.

    `reason` is one of a small set of phrases, fit to count by and naming the field; `detail` is about this
    row alone. `origin` is a file and line, or a topic, partition and offset.
    """

    reason: str
    origin: str
    original: str
    detail: str = ""


class CatalogRow(Struct, omit_defaults=True, gc=False):
    """One item of the catalog, whole. Outside nextclick the attributes stand beside the other fields."""

    item_id: str
    title: str | None = None
    url: str | None = None
    image: str | None = None
    price: float | None = None
    available: bool = True
    group: str | None = None
    attributes: dict[str, Attribute] = {}
