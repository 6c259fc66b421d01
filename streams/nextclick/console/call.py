"""What a page is given: the request, the recommender, and a way to render."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from nextclick.console import wording
from nextclick.console.access import ROOT
from nextclick.console.background import in_page_thread
from nextclick.console.catalog_index import CatalogIndex
from nextclick.console.figures import Figures
from nextclick.console.open_sessions import open_sessions_of
from nextclick.console.rule_forms import RuleForm, spelled
from nextclick.events.contract import FUNNEL, CatalogRow
from nextclick.hosts.backend import Backend
from nextclick.hosts.keys import Key, KeyRing, Role
from nextclick.pages import environment
from nextclick.report.insights import HELPERS, duration

_NOBODY = Key("", "viewer")  # on the page that signs in


class NotFound(Exception):
    pass


def url(path: str, **query: str | None) -> str:
    """Ids may hold any character, so they go in the query and never in the path."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}{path}?{given}" if given else f"{ROOT}{path}"


def redirect(path: str, **query: str | None) -> Response:
    return RedirectResponse(url(path, **query), 303)


class Console:
    """What all pages share."""

    def __init__(self, backend: Backend, keys: KeyRing, demo: bool) -> None:
        self.keys = keys
        self.backend, self.zone = backend, ZoneInfo(backend.settings.engine.time_zone)
        self.open_sessions, self.index = open_sessions_of(backend), CatalogIndex(backend)
        self.pages = environment("nextclick.console", url("/static"))
        assert self.pages.loader
        self.pages.loader = ChoiceLoader([self.pages.loader, PackageLoader("nextclick.report")])
        self.pages.auto_reload = False
        self.pages.filters.update(clock=self.clock, spelled=spelled, source_words=wording.source_words)
        self.pages.globals.update(
            HELPERS,
            demo=demo,
            zone=self.zone,
            settings=backend.settings.engine,
            depths={depth: step for step, depth in FUNNEL.items()},
            url=url,
            item_url=lambda item_id: url("/item", id=item_id),
            row_of=self.row_of,
            title_of=self.title_of,
            wording=wording,
        )
        # Compiled now, or the first visit would wait for them.
        for name in "base", "parts", "layout", "widgets", "insights", "overview":
            self.pages.get_template(f"{name}.html")

    def row_of(self, item_id: str) -> CatalogRow:
        return self.backend.catalog.get(item_id) or CatalogRow(item_id)

    def title_of(self, item_id: str) -> str:
        return self.row_of(item_id).title or item_id

    def clock(self, moment: datetime, pattern: str = "%d %b %Y, %H:%M") -> str:
        try:
            return moment.astimezone(self.zone).strftime(pattern)
        except OverflowError:  # the first or last day that there is
            return moment.strftime(pattern)


@dataclass
class PageCall:
    console: Console
    request: Request
    key: Key = _NOBODY
    csrf_token: str = ""
    form: RuleForm = field(default_factory=RuleForm)

    def __post_init__(self) -> None:
        self.backend, self.now = self.console.backend, datetime.now(UTC)
        self.figures = Figures(self.backend, self.console.open_sessions)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def role(self) -> Role:
        return self.key.role

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        """In a thread, so `values` must be the page's own, and not change."""
        values |= {
            "now": self.now,
            "ago": self._ago,
            "csrf_token": self.csrf_token,
            "signed_in": self.key,
            "may_steer": self.key.may("merchandiser"),
            "warnings": [*self.backend.problems(), *self.figures.warnings],
        }
        page = await in_page_thread(lambda: self.console.pages.get_template(template).render(values))
        return HTMLResponse(page, status)

    def _ago(self, moment: datetime) -> str:
        seconds = (self.now - moment).total_seconds()
        if seconds >= 24 * 3600:
            return self.console.clock(moment, "%d %b %Y")
        unit = 1 if seconds < 60 else 60 if seconds < 3600 else 3600
        return "just now" if seconds < 5 else f"{duration(seconds // unit * unit)} ago"
