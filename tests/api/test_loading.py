"""When `serve --rules` loads its file."""

import hashlib

from tests.api.harness import Server, new_id

PIN = '[first]\nkind = "pin"\nitem_id = "{}"\n'


def pinned(server):
    return server.call("GET", "/v1/rules/first")["item_id"]


def test_a_new_gateway_loads_the_file_only_if_it_has_changed(tmp_path, environment):
    def gateway():
        return Server(tmp_path / new_id(), environment, "--rules", path)

    (path := tmp_path / "rules.toml").write_text(PIN.format("a"))
    with gateway() as first:
        assert pinned(first) == "a"
        first.call("PUT", "/v1/rules/first", {"kind": "pin", "item_id": "b"})
    with gateway() as second:
        assert pinned(second) == "b"
    path.write_text(PIN.format("c"))
    with gateway() as third:
        assert pinned(third) == "c"


def test_a_file_that_the_last_release_loaded_is_not_loaded_again(tmp_path, environment):
    (path := tmp_path / "rules.toml").write_text(PIN.format("a"))
    with Server(tmp_path, environment) as server:
        server.call("PUT", "/v1/rules/first", {"kind": "pin", "item_id": "b"})
    (server.data / "rules.loaded").write_text(hashlib.sha256(path.read_bytes()).hexdigest())
    with Server(tmp_path, environment, "--rules", path) as server:
        assert pinned(server) == "b"
