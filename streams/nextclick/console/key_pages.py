"""Managing keys, and the history of what each has changed."""

from starlette.responses import Response

from nextclick.console.call import NotFound, PageCall, redirect
from nextclick.console.rule_forms import kind_of
from nextclick.errors import NextclickError
from nextclick.events.rules import Rule, RuleChange
from nextclick.hosts.backend import Unavailable
from nextclick.hosts.keys import LONGEST_NAME, PURPOSES

PAGE_ROWS = 100


async def keys(call: PageCall) -> Response:
    return await _keys(call, revoked=call.query("revoked"))


async def create(call: PageCall) -> Response:
    """It answers with the page itself, since the secret must not pass through a URL."""
    name, role = call.form.text("name"), call.form.text("role")
    try:
        secret = await call.console.keys.create(name, role, call.key)
    except NextclickError as error:
        status = 503 if isinstance(error, Unavailable) else 400
        return await _keys(call, status, mistake=str(error), name=name, role=role)
    return await _keys(call, secret=secret, made=name)


async def revoke(call: PageCall) -> Response:
    if not await call.console.keys.revoke(call.form.text("name")):
        raise NotFound("There is no such key. It may have been revoked already.")
    return redirect("/keys", revoked="1")


async def history(call: PageCall) -> Response:
    rows: list[tuple[RuleChange, str, Rule | None]] = []
    standing: dict[str, Rule | None] = {}
    for change in await call.backend.rule_history():
        earlier, standing[change.id] = standing.get(change.id), change.rule
        rows.append((change, _verb(change, earlier), change.rule or earlier))
    page = call.query("page")
    number = min(int(page), len(rows) // PAGE_ROWS) if page.isdecimal() and len(page) < 10 else 0
    return await call.render(
        "history.html",
        rows=rows[::-1][number * PAGE_ROWS : (number + 1) * PAGE_ROWS],
        page=number,
        more=len(rows) > (number + 1) * PAGE_ROWS,
        existing=set(call.backend.rules),
        kind_of=kind_of,
    )


def _verb(change: RuleChange, earlier: Rule | None) -> str:
    if change.rule is None:
        return "Deleted"
    ends_at = change.rule.ends_at
    if earlier and ends_at and ends_at != earlier.ends_at and change.at and ends_at <= change.at:
        return "Ended"
    return "Changed" if earlier else "Made"


async def _keys(call: PageCall, status: int = 200, **values: object) -> Response:
    values = dict.fromkeys(("revoked", "mistake", "name", "role", "secret", "made"), "") | values
    listed = await call.console.keys.listed()
    return await call.render("keys.html", status, keys=listed, roles=PURPOSES, longest=LONGEST_NAME, **values)
