"""The replayed agents of docs/agents.md: their requests as their sources describe them, with their roles."""
import gzip
import json
import pathlib
import re
import typing

import pytest
import yaml

from harness import NODE
from harness.kubelet import pod_list

pytestmark = pytest.mark.shared_gate

ROOT = pathlib.Path(__file__).resolve().parents[2]
METRICS = ["/metrics", "/metrics/cadvisor", "/metrics/probes", "/metrics/resource"]
GO = {"Accept-Encoding": "gzip"}
SCRAPE = GO | {"Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
               "X-Prometheus-Scrape-Timeout-Seconds": "10"}


class Agent(typing.NamedTuple):
    targets: list
    headers: dict
    protocols: tuple = ("http/1.1", "h2")
    scheme: str = "Bearer"
    on_each_node: bool = True
    sees_whole_pods: bool = False


AGENTS = {
    "prometheus": Agent(METRICS, SCRAPE, on_each_node=False),
    "vmagent": Agent(METRICS, GO | {"Accept": "text/plain;version=0.0.4;q=1,*/*;q=0.1"}, ("http/1.1",),
                     on_each_node=False),
    "metrics-server": Agent(["/metrics/resource"], GO, on_each_node=False),
    "opentelemetry-collector": Agent(["/stats/summary", "/pods"], GO | {"Content-Type": "application/json"},
                                     scheme="bearer"),
    "fluent-bit": Agent(["/pods"], {"Content-Length": "0", "User-Agent": "Fluent-Bit", "Connection": "close"},
                        ("http/1.1",)),
    "datadog-agent": Agent(["/healthz", "/healthz?verbose=True", "/pods", "/pods?verbose=True", "/stats/summary",
                            "/configz", *METRICS[:3]], GO, sees_whole_pods=True),
    "telegraf": Agent(["/stats/summary", "/pods"], GO | {"Accept": "application/json"}),
    "grafana-alloy": Agent(["/pods", *METRICS], SCRAPE, on_each_node=False),
}


def holder_of_role(api, name, node=NODE):
    user = api.user(node=node)
    for rule in next(yaml.safe_load_all((ROOT / f"policy/agents/{name}.yaml").read_text()))["rules"]:
        assert rule["apiGroups"] == ["kubelet-gate"]
        user.grant(*(f"{verb} {resource.replace('/', '.kubelet-gate/')}" for verb in rule["verbs"]
                     for resource in rule["resources"]), names=rule.get("resourceNames", ()))
    return user


def call(gate, agent, user, target, protocol="http/1.1"):
    credential = {"Authorization": f"{agent.scheme} {user.token}"}
    return gate.get(target, headers=agent.headers | credential, protocol=protocol)


def text_of(response):
    return (gzip.decompress(response.body) if response.headers.get("Content-Encoding") else response.body).decode()


def test_these_are_the_agents_of_the_manual():
    tested = dict(re.findall(r"\| `([\w-]+)\.yaml` \|.*\| (.*) \|", (ROOT / "docs/agents.md").read_text()))
    assert tested.keys() == {role.stem for role in ROOT.glob("policy/agents/*.yaml")}
    assert {name for name, how in tested.items() if how != "read"} == AGENTS.keys()


@pytest.mark.parametrize("name, protocol", [(name, each) for name, agent in AGENTS.items() for each in agent.protocols])
def test_its_role_serves_its_requests(gate, api, kubelet, name, protocol):
    agent, user = AGENTS[name], holder_of_role(api, name)
    for target in agent.targets:
        response = call(gate, agent, user, target, protocol)
        assert response.status == 200, target
        assert kubelet.requests[-1].path == target.partition("?")[0]
        text = text_of(response)
        if target.startswith("/pods"):
            pod = json.loads(text)["items"][0]
            assert (pod["metadata"]["uid"], pod["metadata"]["labels"]) == ("uid-web", {"app": "web"})
            assert pod["spec"]["containers"][0]["image"] == "web:1"
            assert ("secret-of-" in text) == agent.sees_whole_pods
        elif target.startswith("/stats"):
            assert json.loads(text)["node"]["cpu"] == {"usageNanoCores": 7}
        elif target.startswith("/metrics"):
            assert "machine_cpu_cores 2\n" in text
            assert kubelet.requests[-1].headers.get("Accept") == agent.headers.get("Accept")
        else:
            assert text == "ok"


@pytest.mark.parametrize("name", AGENTS)
def test_its_role_gives_little_else(gate, api, kubelet, name):
    agent, user = AGENTS[name], holder_of_role(api, name)
    others = {"/pods", "/stats/summary", "/configz", "/logs/", "/containerLogs/team-a/web/app", "/exec/team-a/web/app"}
    for target in others - set(agent.targets):
        assert call(gate, agent, user, target).status == 403, target
    assert kubelet.requests == []

    from_elsewhere = call(gate, agent, holder_of_role(api, name, node="another-node"), agent.targets[0])
    assert from_elsewhere.status == (403 if agent.on_each_node else 200)


def test_fluent_bit_can_find_the_end_of_the_body(gate, api):
    """It looks for these headers as plain substrings, and takes a reply with neither as finished."""
    response = call(gate, AGENTS["fluent-bit"], holder_of_role(api, "fluent-bit"), "/pods")
    framing = [name for name, _ in response.headers if re.search("content-length|transfer-encoding", name, re.I)]
    assert framing in (["Content-Length"], ["Transfer-Encoding"])
    assert "content-encoding" not in response.headers.names()


def test_fluent_bit_is_told_of_a_token_that_ends_in_a_newline(gate, api, kubelet):
    token = holder_of_role(api, "fluent-bit").token
    with gate.connect() as client:
        response = client.send_raw(f"GET /pods HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {token}\n\r\n\r\n")
        assert response.status == 400 and "newline" in response.text
    assert kubelet.requests == []


def test_datadog_is_not_sent_to_the_read_only_port_by_an_outage(gate, api):
    api.answer(api.TOKEN_REVIEWS, "etcd is down", 500)
    assert call(gate, AGENTS["datadog-agent"], holder_of_role(api, "datadog-agent"), "/healthz").status == 503


def test_a_teams_alloy_needs_only_a_prefix(gate, api):
    response = call(gate, AGENTS["grafana-alloy"], api.user("list pods", namespace="team-a"), "/namespaces/team-a/pods")
    assert [pod["metadata"]["name"] for pod in json.loads(text_of(response))["items"]] == ["web"]


def test_netdata_sees_its_annotations(gate, api, kubelet):
    pods = pod_list()
    pods["items"][0]["metadata"]["annotations"] = {"netdata.cloud/ignore": "true", "note": "hidden"}
    kubelet.answer("/pods", pods)

    seen = gate.get("/pods", holder_of_role(api, "netdata")).json()

    assert seen["items"][0]["metadata"]["annotations"] == {"netdata.cloud/ignore": "true"}
