"""A rule as the text of the editor's fields, and back. Errors name the editor's fields."""

import csv
import io
import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any, get_args

import msgspec
from starlette.datastructures import MultiDict

from nextclick.catalog.filters import keys_of
from nextclick.engine.strategies import find_strategy
from nextclick.errors import NextclickError
from nextclick.events import rules
from nextclick.events.rules import Range, Rule

TESTS = {
    "any_of": "is any of",
    "none_of": "is none of",
    "min": "is at least",
    "max": "is at most",
    "between": "is between",
    "max_age_days": "is newer than",
    "same": "is the same as",
    "different": "differs from",
    "higher": "is higher than",
    "lower": "is lower than",
    "facet": "matches facet",
}
RELATIONS: tuple[str, ...] = get_args(rules.Relation)  # tests that take no value
FACET_TESTS = ("any_of", "min", "max", "between")
ON_ITEMS = ("campaign", "pin", "boost", "bury", "block", "require")
_ROWS = {
    "filter": ("attribute", "test", "value"),
    "facet": ("attribute", "test", "value"),
    "variant": ("name", "strategy", "weight"),
}
_LONGEST_NAME = 256


class FormError(NextclickError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class RuleForm(MultiDict):
    """A table's rows are repeated fields, such as `filter_attribute`, `filter_test` and `filter_value`."""

    def text(self, name: str) -> str:
        return str(self.get(name, "")).strip()

    def rows(self, table: str) -> list[tuple[str, ...]]:
        """Those in which something was typed."""
        columns = (self.getlist(f"{table}_{column}") for column in _ROWS[table])
        rows = (tuple(cell.strip() for cell in row) for row in zip(*columns, strict=False))
        return [row for row in rows if row[0] or row[2]]

    def add_row(self, table: str, *cells: str) -> None:
        for column, cell in zip(_ROWS[table], cells, strict=True):
            self.append(f"{table}_{column}", cell)


def kind_of(rule: Rule) -> str:
    return type(rule).__name__.lower()


def blank_form(kind: str, strategy: str) -> RuleForm:
    form = RuleForm(items="one", importance="1", position="1", factor="2", most="2", measure="conversion")
    if kind in ("boost", "bury", "require"):
        form["items"] = "matching"
    form.add_row("variant", "control", "popular" if strategy != "popular" else "learned", "1")
    form.add_row("variant", "challenger", strategy, "1")
    return form


def own_filters(rule: Rule) -> tuple[rules.Filter, ...]:
    """Without the one that a boost by a number gives itself."""
    filters: tuple[rules.Filter, ...] = getattr(rule, "filters", ())
    return (
        () if isinstance(rule, rules.Boost) and filters == (rules.Filter(rule.by or "", min=0),) else filters
    )


def form_of(rule: Rule, zone: tzinfo) -> RuleForm:
    form = RuleForm([("scenarios", name) for name in rule.scenarios])
    for name, value in msgspec.structs.asdict(rule).items():
        if isinstance(value, datetime):
            form[name] = value.astimezone(zone).replace(tzinfo=None).isoformat(timespec="seconds")
        elif isinstance(value, str | int | float):
            form[name] = spelled(value)
    form["items"] = "one" if "item_id" in form else "matching"
    for test in own_filters(rule):
        for name, text in conditions(test):
            form.add_row("filter", test.attribute, name, text)
    if isinstance(rule, rules.Campaign):
        form["keywords"] = joined(rule.keywords)
        for facet, wanted in rule.facets.items():
            form.add_row("facet", facet, *facet_condition(wanted))
    if isinstance(rule, rules.Experiment):
        for variant in rule.variants:
            form.add_row("variant", variant.name, variant.strategy, spelled(variant.weight))
    return form


def rule_of(kind: str, form: RuleForm, zone: tzinfo) -> Rule:
    """Raises `FormError`."""
    starts_at, ends_at = (_moment(form, name, zone) for name in ("starts_at", "ends_at"))
    if starts_at and ends_at and ends_at <= starts_at:
        raise FormError("ends_at", "The end must come after the start.")
    if len(form.text("name")) > _LONGEST_NAME:
        raise FormError("name", f"A name may have at most {_LONGEST_NAME} characters.")
    fields: dict[str, Any] = {
        "kind": kind,
        "name": form.text("name") or None,
        "starts_at": starts_at,
        "ends_at": ends_at,
        "scenarios": form.getlist("scenarios"),
        **(_items(form, kind) if kind in ON_ITEMS else {}),
        **_own_fields(form, kind),
    }
    try:
        rule: Rule = msgspec.convert(fields, Rule)
    except msgspec.ValidationError as error:
        raise FormError("", f"This rule is beyond a limit: {error}.") from None
    return rule


def _items(form: RuleForm, kind: str) -> dict[str, Any]:
    if form.text("items") == "one":
        if not form.text("item_id"):
            raise FormError("item_id", "Choose an item: type its title or its id.")
        return {"item_id": form.text("item_id")}
    filters = _filters(form)
    if not filters and not (kind == "boost" and form.text("by")):
        raise FormError("filter_attribute", "Give at least one condition that the items must meet.")
    return {"filters": filters}


def _own_fields(form: RuleForm, kind: str) -> dict[str, Any]:
    def whole(name: str, label: str) -> int:
        number = _number(form.text(name), name, label, 1, rules.LONGEST_LIST)
        if not number.is_integer():
            raise FormError(name, f"{label} must be a whole number.")
        return int(number)

    match kind:
        case "campaign":
            importance = _number(form.text("importance") or "1", "importance", "The importance")
            keywords = split(form.text("keywords"), "keywords")
            return {"keywords": keywords, "facets": _facets(form), "importance": importance}
        case "pin":
            return {"position": whole("position", "The position")}
        case "boost":
            factor = _number(form.text("factor"), "factor", "The factor", 0.001, 1000)
            return {"factor": factor, "by": form.text("by") or None}
        case "cap":
            if not form.text("attribute"):
                raise FormError("attribute", "Name the attribute to cap, such as category or brand.")
            return {"attribute": form.text("attribute"), "most": whole("most", "The number of items")}
        case "scenario":
            top = whole("top", "The length") if form.text("top") else None
            strategy = _strategy(form.text("strategy"), "strategy") if form.text("strategy") else None
            matches = {"true": True, "false": False}.get(form.text("match_facets"))
            return {"top": top, "strategy": strategy, "filters": _filters(form), "match_facets": matches}
        case "experiment":
            return {"variants": _variants(form), "measure": form.text("measure") or "conversion"}
    return {}


def _filters(form: RuleForm) -> list[dict[str, Any]]:
    return [{"attribute": row[0], **_condition("filter", *row)} for row in form.rows("filter")]


def _facets(form: RuleForm) -> dict[str, Any]:
    facets = {}
    for name, test, text in form.rows("facet"):
        if name in facets:
            raise FormError("facet_attribute", f"The filter “{name}” comes twice. Put its values in one row.")
        condition = _condition("facet", name, test, text)
        facets[name] = condition.get("any_of", condition)
    return facets


def _condition(table: str, name: str, test: str, text: str) -> dict[str, Any]:
    field = f"{table}_value"
    if not name:
        raise FormError(f"{table}_attribute", f"Say which attribute the value “{text}” is of.")
    if test not in (FACET_TESTS if table == "facet" else TESTS):
        raise FormError(field, f"Choose a test for “{name}”.")

    def bound(text: str, label: str) -> float | str:
        if table == "filter" and rules.read_date(text.strip()):
            return text.strip()
        return _number(text, field, label, or_date=table == "filter")

    if test in RELATIONS:
        return {"relative": test}
    if test == "facet":
        return {"facet": text or name}
    if test == "max_age_days":
        return {
            test: _number(text.removesuffix("days"), field, f"The age of “{name}” in days", 0.001, 100_000)
        }
    if test in ("min", "max"):
        return {test: bound(text, f"The limit on “{name}”")}
    if test == "between":
        low, word, high = text.partition(" and ")
        if not word:
            raise FormError(field, f"Write the range of “{name}” as two numbers, like 50 and 150.")
        ends = sorted((bound(end, f"Each end of the range of “{name}”") for end in (low, high)), key=keys_of)
        return {"min": ends[0], "max": ends[1]}
    if not (values := split(text, field)):
        raise FormError(field, f"Give a value for “{name}”.")
    return {test: values}


def _variants(form: RuleForm) -> list[dict[str, Any]]:
    rows = form.rows("variant")
    names = {name for name, _, _ in rows if name}
    if not 2 <= len(rows) <= 8 or len(names) < len(rows):
        raise FormError("variant_name", "An experiment needs two to eight variants, each with its own name.")
    return [
        {
            "name": name,
            "strategy": _strategy(strategy, "variant_strategy"),
            "weight": _number(weight or "1", "variant_weight", f"The weight of “{name}”", 1e-6, 1e6),
        }
        for name, strategy, weight in rows
    ]


def _strategy(name: str, field: str) -> str:
    try:
        find_strategy(name)
    except NextclickError as error:
        raise FormError(field, str(error)) from None
    return name


def _number(
    text: str, field: str, label: str, least: float = -math.inf, most: float = math.inf, or_date: bool = False
) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        date = ", or a date like 2026-05-31" if or_date else ""
        raise FormError(field, f"{label} must be a number, written like 1200 or 1.5{date}.")
    if not least <= number <= most:
        raise FormError(field, f"{label} must be from {spelled(least)} to {spelled(most)}.")
    return number


def _moment(form: RuleForm, field: str, zone: tzinfo) -> datetime | None:
    if not form.text(field):
        return None
    try:
        moment = datetime.fromisoformat(form.text(field))
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise FormError(field, "Write the date and time like 2026-05-31 18:00.") from None


def conditions(test: rules.Filter | Range) -> Iterator[tuple[str, str]]:
    """Keys of `TESTS`, each with its value as typed."""
    for name in ("any_of", "none_of"):
        if values := getattr(test, name, ()):
            yield name, joined(values)
    if test.min is not None and test.max is not None:
        yield "between", f"{spelled(test.min)} and {spelled(test.max)}"
    elif test.min is not None:
        yield "min", spelled(test.min)
    elif test.max is not None:
        yield "max", spelled(test.max)
    if isinstance(test, rules.Filter):
        if test.max_age_days:
            yield "max_age_days", f"{spelled(test.max_age_days)} days"
        if test.relative:
            yield test.relative, ""
        if test.facet:
            yield "facet", test.facet


def facet_condition(wanted: rules.Value | rules.Values | Range) -> tuple[str, str]:
    if isinstance(wanted, Range):
        return next(conditions(wanted), ("min", ""))
    return "any_of", joined(wanted if isinstance(wanted, tuple) else [wanted])


def spelled(value: rules.Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def joined(values: Iterable[rules.Value]) -> str:
    """
    >>> joined(["Crete", "Prado, Brazil", 4.0])
    'Crete, "Prado, Brazil", 4'
    """
    texts = map(spelled, values)
    return ", ".join(
        '"' + text.replace('"', '""') + '"' if {",", '"', "\n"} & set(text) else text for text in texts
    )


def split(text: str, field: str) -> list[str]:
    try:
        lines = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    except csv.Error:
        raise FormError(
            field, "Put commas between values, and quotes around one that holds a comma."
        ) from None
    return [value.strip() for line in lines for value in line if value.strip()]
