"""A session's running totals. A long session keeps them for the events and lists that it has dropped."""

from msgspec import Struct, field


class Click(Struct, array_like=True, gc=False):
    """What followed a click on a listed item."""

    price_checked: bool = False
    bought: bool = False
    revenue: float = 0.0


class SeenList(Struct, array_like=True, gc=False):
    """`items` gives each item's place in `SessionTotals.listed`."""

    items: dict[str, int]
    clicks: dict[str, Click] = field(default_factory=dict)
    clicked: bool = False


class Listed(Struct, array_like=True, gc=False):
    """What became of the items that share a scenario, source, rule, experiment, variant and being seen."""

    placement: tuple[str, str, str, str, str, bool]
    shown: int = 0
    clicked: int = 0
    price_checked: int = 0
    bought: int = 0
    revenue: float = 0.0


class Exposure(Struct, array_like=True, gc=False):
    """A variant that gave the session a list. `number` and `time` are of the event that first saw one."""

    experiment: str
    variant: str
    number: int = 0
    time: float = 0.0
    impressions: int = 0


class TimedCounts(Struct, array_like=True, gc=False):
    """What the visitor did at one time, in epoch seconds. `number` is the event's, from 1."""

    number: int
    time: float
    views: int = 0
    price_checks: int = 0
    purchases: int = 0
    revenue: float = 0.0


class SessionTotals(Struct, omit_defaults=True, gc=False):
    """`types` and `revenue` leave out what is implausible, and `revenue` is less what was `refunded`."""

    types: dict[str, int] = field(default_factory=dict)
    revenue: float = 0.0
    refunded: float = 0.0
    implausible: int = 0
    lists: int = 0
    lists_seen: int = 0
    lists_clicked: int = 0
    lists_judged: int = 0
    hits: int = 0
    users: list[str] = field(default_factory=list)
    listed: list[Listed] = field(default_factory=list)
    exposures: list[Exposure] = field(default_factory=list)
    progress: list[TimedCounts] = field(default_factory=list)
    # What the credit for later events depends on.
    seen: dict[str, SeenList] = field(default_factory=dict)  # by the list's id
    seen_in: dict[str, str] = field(default_factory=dict)  # by item: the latest seen list that holds it
    credited: dict[str, str] = field(default_factory=dict)  # by opened item: the list that led to it, or ""
    last_item: str | None = None
    last_list: tuple[str, tuple[str, ...]] | None = None


class Trimmed(Struct, gc=False):
    """The dropped events came after the `first` that the session still holds.

    `totals` cover them, and so many of the `events` that it holds. So many of its `lists` answered those.
    """

    first: int = 0
    events: int = 0
    lists: int = 0
    totals: SessionTotals = field(default_factory=SessionTotals)
