"""What a merchandiser or a developer may ask of a list."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

LONGEST_LIST = 100
MOST_RULES = 5000
DEFAULT_SCENARIO, SEARCH_SCENARIO = "default", "search"
# Strategies for experiments. Both give empty lists: the site shows nothing, or its present recommender's.
HOLDOUT, EXTERNAL = CONTROLS = "holdout", "external"
CRITIQUE = "critique"

Attribute = str | float | bool | tuple[str, ...]
Length = Annotated[int, Meta(ge=1, le=LONGEST_LIST)]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Value = Name | int | float | bool
Values = Annotated[tuple[Value, ...], Meta(max_length=1000)]
Relation = Literal["lower", "higher", "same", "different"]

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")


def read_date(text: str) -> datetime | None:
    """A date or a time as ISO 8601 writes it, in UTC unless it says otherwise."""
    try:
        return _in_utc(datetime.fromisoformat(text)) if _DATE.fullmatch(text) else None
    except ValueError:
        return None


class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Range(_Part, frozen=True):
    """Both ends are included."""

    min: float | None = None
    max: float | None = None

    def holds(self, number: float) -> bool:
        return (self.min is None or number >= self.min) and (self.max is None or number <= self.max)


class Filter(_Part, frozen=True):
    """A test of one catalog column, which may be `item_id`. Other text is compared without regard to case.

    `min` and `max` are numbers or dates. `relative` compares with the item in view, and `facet` takes the
    values that the event gives for the facet of that name.
    """

    attribute: Name
    any_of: Values = ()
    none_of: Values = ()
    min: float | Name | None = None
    max: float | Name | None = None
    max_age_days: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    relative: Relation | None = None
    facet: Name | None = None

    def __post_init__(self) -> None:
        if not (self.any_of or self.none_of or self.varies) and self.min is None and self.max is None:
            raise ValueError("a filter needs any_of, none_of, min, max, max_age_days, relative or facet")
        for end in "min", "max":
            if isinstance(bound := getattr(self, end), date):
                msgspec.structs.force_setattr(self, end, bound.isoformat())
            elif isinstance(bound, str) and not read_date(bound):
                raise ValueError(f"{end} must be a number, or a date like 2026-05-31")

    @property
    def varies(self) -> bool:
        """Whether it depends on the list's page or time."""
        return bool(self.max_age_days or self.relative or self.facet)


Filters = Annotated[tuple[Filter, ...], Meta(max_length=16)]


class Critique(_Part, frozen=True):
    """How an attribute must compare with that of the item in view."""

    attribute: Name
    want: Relation


class Preference(_Part, frozen=True):
    """A wish for one of some values or, with none, for a high number. A negative weight reverses it."""

    attribute: Name
    weight: Annotated[float, Meta(ge=-1000, le=1000)] = 1.0
    any_of: Values = ()


class ListOptions(_Part, frozen=True):
    """What one event overrides of its scenario. Its filters hold beside the scenario's."""

    top: Length | None = None
    strategy: Name | None = None
    filters: Filters | None = None
    critiques: Annotated[tuple[Critique, ...], Meta(max_length=16)] = ()
    preferences: Annotated[tuple[Preference, ...], Meta(max_length=16)] = ()

    def __post_init__(self) -> None:
        if self.critiques or self.preferences:
            if self.strategy not in (None, CRITIQUE):
                raise ValueError(f"critiques and preferences need the strategy {CRITIQUE}, or none")
            msgspec.structs.force_setattr(self, "strategy", CRITIQUE)


class _Rule(_Part, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    """In force from `starts_at` until just before `ends_at`, in event time.

    It holds in all scenarios unless some are named.
    """

    name: Name | None = None
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    scenarios: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()

    def __post_init__(self) -> None:
        for field in ("starts_at", "ends_at"):
            msgspec.structs.force_setattr(self, field, _in_utc(getattr(self, field)))
        if self.starts_at and self.ends_at and self.ends_at <= self.starts_at:
            raise ValueError("ends_at must be after starts_at")


class _OnItems(_Rule, frozen=True, kw_only=True):
    """About one item, or about the items that pass all of some filters."""

    item_id: Name | int | None = None
    filters: Filters = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.item_id is None) == (not self.filters):
            raise ValueError("give either item_id or filters")
        if self.item_id is not None:
            msgspec.structs.force_setattr(self, "item_id", str(self.item_id))

    @property
    def selection(self) -> tuple[Filter, ...]:
        return self.filters or (Filter("item_id", any_of=(str(self.item_id),)),)


class Campaign(_OnItems, frozen=True, kw_only=True):
    """Takes one slot after a search for any of `keywords`, or for all of `facets`; with neither, always."""

    keywords: Annotated[tuple[Name, ...], Meta(max_length=1000)] = ()
    facets: Annotated[dict[Name, Value | Values | Range], Meta(max_length=16)] = {}
    importance: float = 1.0


class Pin(_OnItems, frozen=True, kw_only=True):
    position: Length = 1


class Boost(_OnItems, frozen=True, kw_only=True):
    """Multiplies scores by `factor`; with `by`, once for each doubling of 1 + that numeric attribute."""

    factor: Annotated[float, Meta(ge=0.001, le=1000)] = 2.0
    by: Name | None = None

    def __post_init__(self) -> None:
        if self.by and self.item_id is None and not self.filters:
            msgspec.structs.force_setattr(self, "filters", (Filter(self.by, min=0),))
        super().__post_init__()


class Bury(_OnItems, frozen=True, kw_only=True):
    """Shown only when nothing else is left."""


class Block(_OnItems, frozen=True, kw_only=True):
    """Never shown."""


class Require(_OnItems, frozen=True, kw_only=True):
    """Nothing else is shown."""


class Cap(_Rule, frozen=True, kw_only=True):
    """At most so many items of a list share a value of the attribute."""

    attribute: Name = "category"
    most: Length


class Scenario(_Rule, frozen=True, kw_only=True):
    """A placement on the site, named by the rule's id. What it leaves out comes from the settings.

    With `match_facets`, items must match those of the event's facets that name catalog attributes. Unless it
    is given, that holds in the scenario `search` alone.
    """

    top: Length | None = None
    strategy: Name | None = None
    filters: Filters = ()
    match_facets: bool | None = None


class Variant(_Part, frozen=True):
    name: Name
    strategy: Name
    weight: Annotated[float, Meta(gt=0, le=1e6)] = 1.0


class Experiment(_Rule, frozen=True, kw_only=True):
    """Splits visitors between strategies, in proportion to the weights. A visitor keeps theirs."""

    variants: Annotated[tuple[Variant, ...], Meta(min_length=2, max_length=8)]
    measure: Literal["conversion", "revenue", "clicks", "price_checks"] = "conversion"  # gets the verdict

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({variant.name for variant in self.variants}) < len(self.variants):
            raise ValueError("variants need different names")

    @property
    def has_control(self) -> bool:
        return any(variant.strategy in CONTROLS for variant in self.variants)


Rule = Campaign | Pin | Boost | Bury | Block | Require | Cap | Scenario | Experiment


class RuleChange(_Part, frozen=True):
    """Sets the rule with this id, or with no `rule` deletes it. `at` is when, for a replay of the change."""

    id: Name
    rule: Rule | None = None
    at: datetime | None = None
    by: Name | None = None  # the name of the key that made the change

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "at", _in_utc(self.at))


def _in_utc(moment: datetime | None) -> datetime | None:
    return moment.replace(tzinfo=UTC) if moment and moment.tzinfo is None else moment
