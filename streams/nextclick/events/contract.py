"""The records that nextclick reads and writes. Their JSON is the public contract."""

from datetime import datetime
from hashlib import blake2b
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from nextclick.events.limits import EMBEDDING_LENGTH, ITEM_IDS, NAME_LENGTH, QUERY_LENGTH
from nextclick.events.rules import Attribute, ListOptions
from nextclick.events.trimmed import Trimmed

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
    "remove_from_cart",
    "refund",
    "sign_out",
]
FUNNEL = {"view": 1, "price_check": 2, "add_to_cart": 3, "booking": 4, "checkout": 5, "purchase": 6}
EXCLUDING = frozenset({"purchase", "dismiss"})  # their items are not shown to that visitor again
USER_PREFIX = "user:"

_new_hasher = blake2b(digest_size=16).copy


def visitor_hash(visitor_id: str) -> str:
    """Stands for a visitor where the id itself must not be kept, as in the record of an erasure."""
    hasher = _new_hasher()
    hasher.update(visitor_id.encode())
    return hasher.hexdigest()


def user_visitor(user_id: str) -> str:
    """The visitor id that stands for a signed-in user apart from any device."""
    return USER_PREFIX + user_id


def user_hash(user_id: str) -> str:
    """Empty if nobody is signed in."""
    return user_id and visitor_hash(user_visitor(user_id))


class FieldSpec(NamedTuple):
    """The one declaration of an input field. `nextclick.events.fields` says how each kind is read."""

    kind: str
    description: str
    limit: int | None = None  # on the characters of text, or the length of a list
    anonymous: bool = False  # kept without consent, since the list is made from it
    custom: bool = False  # no tracker has it, so a site may add it to an event's properties


class OrderLine(Struct, frozen=True, omit_defaults=True, gc=False):
    """`price` is that of one."""

    item_id: str
    quantity: float = 1
    price: float | None = None


class Event(Struct, omit_defaults=True, gc=False):
    """One thing a visitor did, already checked. `nextclick.events.parse` makes these from outside data."""

    # Fingerprints are hashed from the encoded fields, so a new field goes last.
    visitor_id: Annotated[str, FieldSpec("id", "The device. Without a key, 16 characters or more.")]
    type: Annotated[EventType, FieldSpec("type", "By default `view` with an item, `search` with a query.")]
    timestamp: Annotated[
        datetime | None, FieldSpec("time", "RFC 3339 or epoch time. Ignored without a key.")
    ] = None
    item_id: Annotated[str | None, FieldSpec("id", "The item.", anonymous=True)] = None
    event_id: Annotated[str | None, FieldSpec("id", "With one, an event sent again counts once.")] = None
    query: Annotated[str | None, FieldSpec("text", "Free text.", QUERY_LENGTH, anonymous=True)] = None
    facets: Annotated[
        dict[str, tuple[str, ...]] | None, FieldSpec("facets", "Search filters.", anonymous=True, custom=True)
    ] = None
    item_ids: Annotated[
        tuple[str, ...] | None,
        FieldSpec("ids", "A cart, order or list to re-rank.", ITEM_IDS, anonymous=True),
    ] = None
    user_id: Annotated[str | None, FieldSpec("id", "The user; may replace `visitor_id`. Needs a key.")] = None
    url: Annotated[str | None, FieldSpec("text", "The page.")] = None
    referrer: Annotated[str | None, FieldSpec("text", "The page that led to it.")] = None
    user_agent: Annotated[str | None, FieldSpec("text", "The browser.")] = None
    value: Annotated[float | None, FieldSpec("number", "The money paid or refunded.")] = None
    result_count: Annotated[int | None, FieldSpec("count", "A search's results.", custom=True)] = None
    scenario: Annotated[
        str | None, FieldSpec("text", "The placement of the list.", NAME_LENGTH, anonymous=True, custom=True)
    ] = None
    recommendation_id: Annotated[str | None, FieldSpec("id", "The list seen or clicked.", custom=True)] = None
    consent: Annotated[bool, FieldSpec("flag", "If false, a list uses this event alone.", custom=True)] = True
    traits: Annotated[dict[str, str] | None, FieldSpec("traits", "Such as the country or device.")] = None
    options: Annotated[
        ListOptions | None, FieldSpec("options", "For this list. Filters need a key.", anonymous=True)
    ] = None
    order_id: Annotated[str | None, FieldSpec("id", "A line of an order counts once.", custom=True)] = None
    lines: Annotated[
        tuple[OrderLine, ...] | None,
        FieldSpec("lines", "Of a cart or an order. They give `item_ids` and `value`.", ITEM_IDS),
    ] = None
    page_id: Annotated[
        str | None, FieldSpec("id", "Lists for one page repeat no item.", anonymous=True, custom=True)
    ] = None
    sender: Annotated[
        str | None, FieldSpec("sender", "Set by the server: a keyed hash of a keyless caller's network.")
    ] = None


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
    held_back: bool = False  # it taught nothing, as its sender had taught too much
    trimmed: Trimmed | None = None
    user_id: str | None = None  # the user that the device was last linked to in this session
    prices: dict[str, float] | None = None  # in the catalog, of the items of orders that give none
    implausible: list[int] | None = None  # the numbers, from 1, of orders and refunds that are not believed
    experiments: dict[str, datetime | None] | None = None  # once closed: those that ran in it, and their ends
    surplus: bool = False  # it is no visit, as its sender had opened too many sessions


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

    item_id: Annotated[str, FieldSpec("id", "The id that events use.")]
    title: Annotated[str | None, FieldSpec("text", "Reasons quote it.")] = None
    url: Annotated[str | None, FieldSpec("text", "The item's page.")] = None
    image: Annotated[str | None, FieldSpec("text", "The URL of its picture.")] = None
    price: Annotated[float | None, FieldSpec("number", "In the site's currency.")] = None
    available: Annotated[bool, FieldSpec("flag", "If false, no list holds it.")] = True
    group: Annotated[str | None, FieldSpec("id", "A list holds one variant of a group at most.")] = None
    attributes: dict[str, Attribute] = {}
    published_at: Annotated[datetime | None, FieldSpec("time", "When the item first appeared.")] = None
    embedding: Annotated[
        tuple[float, ...] | None, FieldSpec("numbers", "A vector of its content.", EMBEDDING_LENGTH)
    ] = None
    in_feed: bool = False  # it came with a whole feed, and is withdrawn when it leaves it
