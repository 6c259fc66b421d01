"""How a sign-in ends, and what becomes of a form that was open then."""

import html
import re
from contextlib import closing
from types import SimpleNamespace

from starlette.requests import Request

from nextclick.console.access import MOST_FAILURES, SIGNED_IN_SECONDS, Access
from nextclick.hosts.keys import KeyRing
from tests.api.harness import new_id
from tests.console.harness import MARKUP, Merchandiser


def submit(client, page, **typed):
    """The page's last form."""
    form = page.text.rpartition("<form")[2]
    hidden = re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', form)
    fields = {html.unescape(name): html.unescape(value) for name, value in hidden}
    return client.post(html.unescape(re.search('action="(.*?)"', form)[1]), data=fields | typed)


def test_a_sign_in_expires_and_wrong_tries_are_slowed():
    now, backend = [1000.0], SimpleNamespace(documents={})
    access, other = (
        Access(backend, KeyRing(backend, each), each, lambda: now[0]) for each in ("secret", "new")
    )
    request = Request({"type": "http", "path": "/", "headers": [], "client": ("127.0.0.1", 1)})
    cookie = f"nextclick_console={access.sign_in(request, 'secret')[1]}"
    returning = Request({"type": "http", "headers": [(b"cookie", cookie.encode())]})
    assert access.signed_in(returning) and not other.signed_in(returning)
    for _ in range(MOST_FAILURES):
        assert not access.must_wait(request) and not access.sign_in(request, "guess")
    assert access.must_wait(request)
    now[0] += SIGNED_IN_SECONDS
    assert not access.signed_in(returning) and not access.must_wait(request)


def test_typed_work_outlasts_its_sign_in(embedded):
    name = f"{MARKUP} & {new_id()}"
    fields = {"kind": "cap", "attribute": "price", "most": "100", "name": name}
    with closing(Merchandiser(embedded)) as console:
        console.cookies.clear()
        asked = console.send_form("/save", **fields)
        assert asked.status_code == 401 and MARKUP not in asked.text
        mistyped = submit(console, asked, token="wrong")
        offered = submit(console, mistyped, token=embedded.token)
        assert name not in console.read("/rules") and MARKUP not in offered.text
        assert submit(console, offered).status_code == 303 and name in console.read("/rules")

        # The same from a tab that was opened before that new sign-in.
        again = console.send_form("/save", **fields | {"name": f"{name} 2"})
        assert again.status_code == 403 and submit(console, again).status_code == 303
    made = [key for key, rule in embedded.call("GET", "/v1/rules").items() if name in rule.get("name", "")]
    assert len(made) == 2
    for rule_id in made:
        embedded.call("DELETE", f"/v1/rules/{rule_id}")


def test_a_form_that_is_not_ours_is_not_kept(embedded):
    with closing(Merchandiser(embedded)) as console:
        console.cookies.clear()
        assert console.send_form("/save", kind="cap", csrf_token="0" * 96).status_code == 303
        planted = {"token": embedded.token, "kept": "id=a&csrf_token=0"}
        assert console.post("/console/login?next=/console/delete", data=planted).status_code == 303
        console.cookies.clear()
        console.headers["Sec-Fetch-Site"] = "cross-site"
        assert console.send_form("/save", kind="cap").status_code == 303
