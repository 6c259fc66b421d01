"""Keys, and every route of the API and the console against every role."""

import re
from contextlib import closing
from types import SimpleNamespace

from nextclick.api.operations import OPERATIONS
from nextclick.console.app import PAGES
from tests.api.harness import new_id
from tests.console.harness import Merchandiser

ROLES = ("viewer", "merchandiser", "server", "admin")
PEOPLE, STEERING, SERVERS = (
    {"viewer", "merchandiser", "admin"},
    {"merchandiser", "admin"},
    {"server", "admin"},
)
RULES = "/v1/(campaigns|scenarios|experiments|rules|rule-history)"
TRACKERS = r"(/com\.snowplow.*|/i|(/beacon)?/v1/(batch|track|page|screen|identify|group|alias|\w))"
# The first line that matches says who may. None stands for a caller without a key.
API = [
    ("GET /(healthz|readyz)", {None, *ROLES}),
    (rf"\w+ (/v1/(events|forget|recommendations(/stream)?)|{TRACKERS})", {None, *SERVERS}),
    (r"\w+ /v1/keys.*", {"admin"}),
    (f"GET ({RULES}.*|/metrics)", PEOPLE),
    (f"(PUT|DELETE) {RULES}/.*", STEERING),
    ("GET /v1/(catalog|feed).*", set(ROLES)),
    (r"\w+ /v1/(catalog|feed|visitors|users|erasures).*", SERVERS),
]
CONSOLE = [(r"\w+ /(keys|revoke)", {"admin"}), ("GET .*|POST /preview", PEOPLE), ("POST .*", STEERING)]


def allowed(table, route):
    found = (roles for pattern, roles in table if re.fullmatch(pattern, f"{route.method} {route.path}"))
    roles = next(found, None)
    assert roles, f"Say who may use {route.method} {route.path}"
    return roles


def signed_in(server, secret):
    return closing(Merchandiser(SimpleNamespace(url=server.url, token=secret)))


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def test_every_endpoint_against_every_role(server):
    callers = [(role, bearer(server.new_key(role)[1])) for role in ROLES]
    callers += [("admin", bearer(server.token)), (None, {}), ("wrong", bearer("nck_wrong"))]
    for operation in OPERATIONS:
        for role, headers in callers:
            path = operation.path.format(id=new_id())
            status = server.anyone.request(operation.method, path, headers=headers).status_code
            roles = allowed(API, operation)
            if role in roles or roles == {None, *ROLES}:
                assert status in (200, 204, 400, 404), (operation.method, operation.path, role)
            else:
                assert status == (403 if role in ROLES else 401), (operation.method, operation.path, role)


def test_every_console_action_against_every_role(embedded):
    for role in PEOPLE:
        with signed_in(embedded, embedded.new_key(role)[1]) as console:
            for page in PAGES:
                path = re.sub(r"\{.*?\}", "a", page.path)
                response = (
                    console.send_form(path) if page.method == "POST" else console.get(f"/console{path}")
                )
                expected = (200, 400, 404) if role in allowed(CONSOLE, page) else (403,)
                assert response.status_code in expected, (page.method, page.path, role)
    secret = embedded.new_key("server")[1]
    with embedded.client(**bearer(secret)) as client:
        assert client.post("/console/login", data={"token": secret}).status_code == 403
        for page in PAGES:
            response = client.request(page.method, f"/console{page.path}")
            assert response.headers["location"].startswith("/console/login")


def test_a_revoked_key_and_its_sign_in_end_at_once(server):
    name, secret = server.new_key("admin")
    with signed_in(server, secret) as console:
        assert name in console.read("/keys")
        server.call("DELETE", f"/v1/keys/{name}")
        assert console.get("/console").status_code == 303
    assert server.anyone.get("/v1/rules", headers=bearer(secret)).status_code == 401
    assert server.anyone.post("/v1/batch", json={"writeKey": secret, "batch": []}).status_code == 401
    assert name not in [key["name"] for key in server.call("GET", "/v1/keys")]


def test_keys_are_made_and_revoked_in_the_console(embedded):
    with closing(Merchandiser(embedded)) as console:
        secret = re.search(r"nck_\w+", console.send_form("/keys", name="Zoë O'Neil", role="viewer").text)[0]
        assert embedded.anyone.get("/v1/rules", headers=bearer(secret)).status_code == 200
        assert secret not in console.get("/console/keys").text
        assert secret.encode() not in b"".join(path.read_bytes() for path in embedded.data.iterdir())
        for name, role in (
            ("zoë o'neil", "admin"),
            ("Admin token", "admin"),
            ("<b>", "admin"),
            ("Al", "boss"),
        ):
            assert console.send_form("/keys", name=name, role=role).status_code == 400
        assert console.send_form("/revoke", name="Zoë O'Neil").status_code == 303
    assert embedded.anyone.get("/v1/rules", headers=bearer(secret)).status_code == 401


def test_the_history_says_who(server):
    (name, secret), rule_id = server.new_key("merchandiser"), new_id()
    rule = {"kind": "block", "item_id": "nothing"}
    server.anyone.put(f"/v1/rules/{rule_id}", json=rule, headers=bearer(secret)).raise_for_status()
    server.call("DELETE", f"/v1/rules/{rule_id}")
    history = [change["by"] for change in server.call("GET", "/v1/rule-history") if change["id"] == rule_id]
    assert history == [name, "admin token"]
    with signed_in(server, secret) as console:
        page = console.read("/history")
    assert f"{name} Made {rule_id}" in page and f"admin token Deleted {rule_id}" in page
