"""Single values of outside data, checked. Each reader takes the field's name, for its refusals."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import msgspec

from nextclick.events import limits

# What programs write when they have no id. Taken as ids, they would merge strangers into one visitor.
NO_ID = frozenset(
    {"", "undefined", "Undefined", "UNDEFINED", "null", "Null", "NULL", "None", "NaN", "nan", "\\N"}
    | {"[object Object]", "(not set)", "00000000-0000-0000-0000-000000000000", "0" * 32}
)
LARGEST_NUMBER = 10**15
NO_NUMBER = frozenset({"", "nan", "null", "none", "n/a", "na", "#n/a", "-", "\\n"})
FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "granted", "instock", "available"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "denied", "outofstock", "unavailable"], False),
}
_GROUPING = re.compile(r"[\s'’$£¥\u20a0-\u20bf฿]")
_CURRENCY = r"(?:[A-Z]{3}|[A-Z]{1,2}\$|zł|kr|Kč|Ft|lei|Fr|Rs|Rp|RM|лв|руб|грн|円|元|원)\.?"
_NAMED_CURRENCY = re.compile(rf"^{_CURRENCY}(?=[-+\s]*\d)|(?<=\d)\s*{_CURRENCY}$")
_ACCOUNTING_MINUS = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]*\d)-$")
_POINT_DECIMAL = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?")
_COMMA_DECIMAL = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?")
_EITHER_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

_CONTAINERS = (dict, list)
_JSON_WORDS = {"None": "null", "nan": "null", "True": "true", "False": "false", "(": "[", ")": "]"}
_PYTHON_WORD = re.compile(r"""(['"])(?:(?!\1)[^\\]|\\.)*+\1?|None|nan|True|False|[()]""")

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_decode = msgspec.json.Decoder().decode


class Invalid(Exception):
    """Why one row is set aside: a `reason` to count by, and a `detail` about this row alone."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class Unused(Invalid):
    """A valid event that is of no use here. Its text is not kept: an `identify` holds names and addresses."""

    REASON = "event is of a kind that is not used"


def shown(value: object) -> str:
    """A value as a message may quote it: short, on one line, and encodable."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a very large number"
    return _short.repr(value)


def decode_json(data: bytes | str) -> Any:
    try:
        value = _decode(data)
    except UnicodeError:
        raise Invalid("text is not valid UTF-8") from None
    except msgspec.DecodeError as error:
        raise Invalid("not valid JSON", str(error)) from None
    except RecursionError:
        raise _too_deep() from None
    if isinstance(data, bytes):
        openings = data.count(b"{") + data.count(b"[")
    else:
        openings = data.count("{") + data.count("[")
    if openings > limits.NESTING:
        check_nesting(value)
    return value


def check_nesting(value: object) -> None:
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(limits.NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)  # type: ignore[attr-defined]
            if type(inner) in _CONTAINERS
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> Invalid:
    return Invalid("nested too deeply", f"the limit is {limits.NESTING} levels")


def text(name: str, value: object, longest: int = limits.EVENT_BYTES) -> str | None:
    """Text as it is, and a number as its digits. Blank text is no value."""
    if type(value) is not str:
        value = "".join(value) if isinstance(value, str) else _digits(name, value)
    if len(value) > longest:
        raise Invalid(f"{name} is too long", f"{len(value):,} characters; the limit is {longest:,}")
    return value if value and not value.isspace() else None


def _digits(name: str, value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):  # numpy's too
        value = int(value)
    if isinstance(value, Decimal) and value.is_finite():
        value = int(value) if value == value.to_integral_value() else float(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        if abs(value) > 2**53:
            raise Invalid(f"{name} has lost digits", f"{value} is a rounded number; write it as text")
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, UUID) or (type(value) is int and value.bit_length() <= 1024):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    raise Invalid(f"{name} must be text or a number", shown(value))


def identifier(name: str, value: object) -> str | None:
    """
    >>> [identifier("item_id", value) for value in ("007", 7, 7.0, "undefined")]
    ['007', '7', '7', None]
    """
    found = (
        value
        if type(value) is str and len(value) <= limits.ID_LENGTH
        else text(name, value, limits.ID_LENGTH)
    )
    return None if found is None or found.strip() in NO_ID else found


def number(name: str, value: object, decimal_mark: str | None = None) -> float | None:
    """Without a `decimal_mark`, `1.234` has decimals, as in JSON, and `1,234` is refused.

    >>> [number("price", value) for value in ("1,234.5", "1.234,5", "12,5 €", "149.00 USD", "n/a")]
    [1234.5, 1234.5, 12.5, 149.0, None]
    """
    if isinstance(value, str):
        value = _spelled_number(name, value, decimal_mark)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        raise Invalid(f"{name} must be a number", shown(value))
    if value != value:
        return None
    if not -LARGEST_NUMBER < value < LARGEST_NUMBER:
        raise Invalid(f"{name} is out of range", shown(value))
    return float(value)


def _spelled_number(name: str, value: str, decimal_mark: str | None) -> float | None:
    bare = _bare_number(value)
    if bare.lower() in NO_NUMBER:
        return None
    mark = decimal_mark_of(bare) or decimal_mark
    if mark is None and "," in bare:
        refuse_ambiguous_number(name, value)
    if mark and not (_COMMA_DECIMAL if mark == "," else _POINT_DECIMAL).fullmatch(bare):
        raise Invalid(f"{name} must be a number", shown(value))
    if mark == ",":
        bare = bare.replace(".", "").replace(",", ".")
    elif mark == ".":
        bare = bare.replace(",", "")
    try:
        return float(bare)
    except ValueError:
        raise Invalid(f"{name} must be a number", shown(value)) from None


def is_ambiguous_number(value: str) -> bool:
    return bool(_EITHER_DECIMAL.fullmatch(_bare_number(value)))


def refuse_ambiguous_number(name: str, value: str) -> None:
    if is_ambiguous_number(value):
        raise Invalid(
            f"{name} is ambiguous", f"{shown(value)} may have decimals or thousands; write it as 1234.50"
        )


def _bare_number(value: str) -> str:
    plain = unicodedata.normalize("NFKC", value[:100]).replace("−", "-").strip()
    bare = _GROUPING.sub("", _NAMED_CURRENCY.sub("", plain))
    return _ACCOUNTING_MINUS.sub(r"-\1\2", bare) if bare.endswith((")", "-")) else bare


def decimal_mark_of(value: str) -> str | None:
    """The decimal mark that a spelled number implies, if it implies one."""
    bare = _bare_number(value)
    point, comma = _POINT_DECIMAL.fullmatch(bare), _COMMA_DECIMAL.fullmatch(bare)
    if bool(point) == bool(comma):
        return None
    return "." if point else ","


def count(name: str, value: object) -> int | None:
    if isinstance(value, str) and _EITHER_DECIMAL.fullmatch(value):
        value = re.sub("[.,]", "", value)
    found = number(name, value)
    if found is not None and (found < 0 or not found.is_integer()):
        raise Invalid(f"{name} must be a whole number", shown(value))
    return None if found is None else int(found)


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool):
        return value
    spelled = re.sub("[ _]", "", text(name, value) or "").lower()
    if spelled not in FLAGS:
        raise Invalid(f"{name} must be true or false", shown(value))
    return FLAGS[spelled]


def unpacked(value: object) -> object:
    """A cell that holds a list or an object, as JSON or as Python prints it. Anything else stays as it is."""
    if not isinstance(value, str) or value[:1] + value[-1:] not in ("[]", "{}"):
        return value
    try:
        return decode_json(value)
    except Invalid:
        pass
    if value[1] == "'" and len(value) <= limits.EVENT_BYTES:
        try:
            return decode_json(_PYTHON_WORD.sub(_as_json, value))
        except (Invalid, UnicodeError):
            pass
    return value


def _as_json(word: re.Match[str]) -> str:
    """Python's own parser would take seconds over a megabyte of such cells."""
    if word[0] in _JSON_WORDS:
        return _JSON_WORDS[word[0]]
    text = word[0][1:-1]
    if "\\" in text:
        text = text.encode("latin-1", "backslashreplace").decode("unicode_escape")
    return msgspec.json.encode(text).decode()


def mapping(name: str, value: object) -> Mapping[Any, Any]:
    value = unpacked(value)
    # Parquet's maps arrive as lists of pairs.
    if isinstance(value, list) and all(isinstance(v, dict) and v.keys() == {"key", "value"} for v in value):
        return {text(name, pair["key"]): pair["value"] for pair in value}
    if not isinstance(value, (dict, Mapping)):
        raise Invalid(f"{name} must be an object", shown(value))
    return value


def check_count(name: str, found: int, most: int) -> None:
    if found > most:
        raise Invalid(f"too many {name}", f"{found:,}; the limit is {most:,}")


def check_size(name: str, record: object, most: int) -> None:
    """Also keeps out text that cannot be stored or sent, such as half a surrogate pair."""
    try:
        size = len(msgspec.json.encode(record))
    except UnicodeError:
        raise Invalid("text is not valid UTF-8") from None
    except TypeError as error:
        raise Invalid(f"{name} holds a value that JSON cannot", str(error)) from None
    if size > most:
        raise Invalid(f"{name} is too large", f"{size:,} bytes; the limit is {most:,}")
