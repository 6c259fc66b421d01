"""Jinja, set up once."""

from pathlib import Path
from typing import Any

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nextclick.errors import NextclickError

STATIC = Path(__file__).parent / "static"


def environment(package: str, static_url: str | None = None) -> Environment:
    """Loads `package`'s templates folder, then base.html and parts.html.

    Pages link to `static_url`, where the caller serves `STATIC`. Without it they hold their styles and
    scripts, and so work as single files.
    """
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("nextclick.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_function"] = lambda value, **_: msgspec.json.encode(value).decode()
    pages.globals.update(static_url=static_url, static_text=_static_text)
    pages.filters.update(counted=counted, money=money, number=number, percent=percent)
    return pages


def write_page(path: Path, package: str, template: str, **values: Any) -> None:
    """Renders a template as one self-contained file."""
    page = environment(package).get_template(template).render(values)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise NextclickError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def number(value: float | None, decimals: int = 0) -> str:
    """
    >>> number(1234.56, 1)
    '1,234.6'
    """
    return "–" if value is None else f"{value:,.{decimals}f}"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "session"), counted(1200, "session")
    ('1 session', '1,200 sessions')
    """
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def money(value: float | None) -> str:
    """
    >>> money(39.9), money(1200), money(-0.001)
    ('39.90', '1,200', '0')
    """
    if value is None:
        return "–"
    cents = round(value, 2) + 0.0
    return number(cents, 0 if cents.is_integer() else 2).replace("-", "−")


def percent(value: float | None, decimals: int = 1) -> str:
    """
    >>> percent(0.25)
    '25.0%'
    """
    return "–" if value is None else f"{value:.{decimals}%}"


def _static_text(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))
