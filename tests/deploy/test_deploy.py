"""With no container: the files are checked against their schemas, and their commands run on the stack."""

import json
import re
import urllib.error
import urllib.request
from pathlib import Path

import kubernetes_validate
import promql_parser
import pytest
import yaml

from tests.agents.site import Site, wait_until
from tests.ports import free_port

ROOT = Path(__file__).parents[2]
ROLES = ("worker", "agents", "gateway")
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
MANIFESTS = [
    manifest
    for name in yaml.safe_load((ROOT / "deploy/kubernetes/kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text())
]
CONTAINERS = {
    container["name"]: container
    for manifest in MANIFESTS
    if manifest["kind"] == "Deployment"
    for container in manifest["spec"]["template"]["spec"]["containers"]
}


def queries():
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    panels = json.loads((ROOT / "deploy/dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", [])]
    return [each["expr"].replace("$__rate_interval", "1m") for each in group["rules"] + targets]


def variables(role):
    return {each["name"]: each["value"] for each in CONTAINERS[role].get("env", [])}


def fetch(url, body=None):
    request = urllib.request.Request(url, body and json.dumps(body).encode())
    request.add_header("Authorization", "Bearer a-token-for-this-test-alone")
    request.add_header("Content-Type", "application/json")
    try:
        with urllib.request.urlopen(request, timeout=30) as answer:
            return answer.read().decode() or "empty"
    except (urllib.error.URLError, ConnectionError):
        return None


def test_the_manifests_fit_the_kubernetes_schemas():
    assert {kubernetes_validate.validate(manifest, "1.33", strict=True) for manifest in MANIFESTS} == {"1.33"}


@pytest.mark.parametrize("role", ROLES)
def test_compose_and_kubernetes_run_the_same_thing(role):
    service, container = SERVICES[role], CONTAINERS[role]
    assert service["command"] == container["args"]
    assert variables(role).items() <= service["environment"].items()
    probe = f":{container['ports'][0]['containerPort']}{container['readinessProbe']['httpGet']['path']}"
    assert probe in service["healthcheck"]["test"][-1]


def test_the_commands_serve_a_click_their_probes_and_every_metric_that_is_queried(environment, tmp_path):
    environment["NEXTCLICK_ADMIN_TOKEN"] = "a-token-for-this-test-alone"
    with Site(environment, tmp_path) as site:
        addresses, programs = {}, []
        for role, container in CONTAINERS.items():
            ports = {str(port["containerPort"]): str(free_port()) for port in container["ports"]}
            here = {"0.0.0.0": "127.0.0.1", **ports}
            arguments = [here.get(word, word) for word in container["args"]]
            settings = {name: here.get(value, value) for name, value in variables(role).items()}
            programs.append(site.start("-m", "nextclick", *arguments, **settings))
            addresses[role] = f"http://127.0.0.1:{next(iter(ports.values()))}"

        def ready():
            assert [program.poll() for program in programs] == [None] * len(ROLES)
            return all(
                fetch(addresses[role] + container[probe]["httpGet"]["path"])
                for role, container in CONTAINERS.items()
                for probe in ("startupProbe", "livenessProbe", "readinessProbe")
            )

        wait_until(ready, 200)
        clicks = [
            {"visitor_id": "ann", "item_id": item, "timestamp": f"2026-01-05T{hour}:00:00Z"}
            for item, hour in (("tent", 10), ("stove", 12))
        ]
        assert fetch(addresses["gateway"] + "/v1/events", clicks)
        (session,) = wait_until(lambda: site.stored() and site.reader.sessions("ann"))
        assert [event.item_id for event in session.events] == ["tent"]

        served = fetch(addresses["worker"] + "/metrics") + fetch(addresses["agents"] + "/metrics")
        names = set(re.findall(r"^(?:# TYPE )?(\w+)", served, re.MULTILINE))
        for query in queries():
            promql_parser.parse(query)
            assert set(re.findall(r"(?:nextclick|process)_\w+", query)) <= names

        for program in programs:
            program.terminate()
        assert [program.wait(60) for program in programs] == [0] * len(ROLES)
