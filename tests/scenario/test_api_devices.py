"""The aggregated API's single devices, its watch, and a namespace's metrics from all nodes."""
import copy
import json

import pytest

from harness import Broken
from harness.kubelet import METRICS_TYPE, metrics
from test_api_service import BASE, Aggregator, assert_status
from trouble import times

PODS, DEVICES = "/api/v1/namespaces/team-a/pods", f"{BASE}/namespaces/team-a/devices"
TABLE = [("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")]


def trainer(name, version, *healths, phase="Running"):
    devices = [{"resourceID": f"gpu-{number}", "health": health} for number, health in enumerate(healths)]
    return {"metadata": {"name": name, "namespace": "team-a", "resourceVersion": str(version)},
            "spec": {"nodeName": "n", "containers": [{"name": "main", "env": [{"value": "secret"}]}]},
            "status": {"phase": phase, "containerStatuses": [{"name": "main", "allocatedResourcesStatus": [
                {"name": "example.com/gpu", "resources": devices}] * bool(devices)}]}}


def pod_list(*pods):
    return {"kind": "PodList", "metadata": {"resourceVersion": "5"}, "items": copy.deepcopy(list(pods))}


@pytest.fixture
def front(lab, api):
    api.grant("alice", "* *.kubelet-gate", namespace="team-a")
    return Aggregator(lab)


def test_one_device_by_its_name(front, api):
    api.answer(PODS, pod_list(trainer("train-0", 5, "Healthy", "Unhealthy")))
    api.grant("bob", "get devices.kubelet-gate", namespace="team-a", names=["train-0-1"])

    device = front.get(f"{DEVICES}/train-0-1", "bob").json()
    assert (device["kind"], device["metadata"]["name"], device["health"]) == ("Device", "train-0-1", "Unhealthy")
    assert api.seen(PODS)[0].query == {"fieldSelector": "metadata.name=train-0"}
    assert len(front.get(f"{DEVICES}/train-0-0", headers=TABLE).json()["rows"]) == 1
    assert front.get(f"{DEVICES}/train-0-0", "bob").status == 403
    for name in ("train-0-2", "train-0-01", "nothing"):
        assert_status(front.get(f"{DEVICES}/{name}"), 404, "NotFound", "no such device")


def test_selectors_on_the_name_and_the_namespace(front, api):
    api.answer(PODS, pod_list(trainer("a", 5, "Healthy", "Healthy", "Healthy")))
    for selector, names, for_pods in [
            ("metadata.name=a-1", ["a-1"], "metadata.name=a"),
            ("metadata.name!=a-1,metadata.name!%3Da-0", ["a-2"], None),
            ("metadata.namespace=team-a", ["a-0", "a-1", "a-2"], "metadata.namespace=team-a")]:
        items = front.get(f"{DEVICES}?fieldSelector={selector}").json()["items"]
        assert [item["metadata"]["name"] for item in items] == names
        assert api.seen(PODS)[-1].query.get("fieldSelector") == for_pods


def watch(front, api, query, before, headers=()):
    """Returns the caller's side, and a function that has the API server send an event."""
    api.on(PODS, lambda request: (request.start(200, {"Content-Type": "application/json"}), request.hang())
           if "watch" in request.query else request.reply(pod_list(*before)))
    response = front.gate.connect(certificate=front.certificate).send(
        "GET", f"{DEVICES}?watch=true&{query}", None, [("X-Remote-User", "alice"), *headers])
    assert response.status == 200
    upstream = api.seen(PODS)[-1]
    return response, lambda kind, pod: upstream.chunk(json.dumps({"type": kind, "object": pod}, separators=",:") + "\n")


def events_of(response, count):
    events = [json.loads(response.read_line()) for _ in range(count)]
    assert "secret" not in str(events)
    return [(event["type"], *map(event["object"]["metadata"].get, ("name", "resourceVersion")),
             event["object"]["health"]) for event in events]


def test_a_watch_reports_just_what_changed_since_the_list(front, api):
    response, send = watch(front, api, "resourceVersion=5", [trainer("a", 4, "Healthy", "Healthy"),
                                                             trainer("b", 5, "Healthy")])
    assert [(each.query["resourceVersion"], each.query.get("resourceVersionMatch")) for each in api.seen(PODS)] == [
        ("5", "Exact"), ("5", None)]

    send("MODIFIED", trainer("a", 6, "Healthy", "Healthy"))
    send("ADDED", trainer("plain", 7))
    send("MODIFIED", trainer("a", 8, "Unhealthy"))
    send("ADDED", trainer("c", 9, "Healthy"))
    send("MODIFIED", trainer("b", 10, "Healthy", phase="Succeeded"))
    send("DELETED", trainer("b", 11, "Healthy", phase="Succeeded"))
    send("DELETED", trainer("c", 12, "Healthy"))
    assert events_of(response, 5) == [
        ("MODIFIED", "a-0", "8", "Unhealthy"), ("DELETED", "a-1", "8", "Healthy"), ("ADDED", "c-0", "9", "Healthy"),
        ("DELETED", "b-0", "10", "Healthy"), ("DELETED", "c-0", "12", "Healthy")]

    send("ERROR", {"kind": "Status", "code": 410})
    assert json.loads(response.read_line()) == {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
    send("SOMETHING", {})
    with pytest.raises(Broken):
        response.body


def test_a_device_enters_and_leaves_a_selection_and_kubectl_gets_rows(front, api):
    response, send = watch(front, api, "fieldSelector=health%3DUnhealthy", [], TABLE)
    for version, health in enumerate(["Healthy", "Unhealthy", "Healthy"]):
        send("MODIFIED", trainer("a", version, "Healthy", health))

    events = [json.loads(response.read_line()) for _ in range(2)]
    assert [(event["type"], event["object"]["kind"], event["object"]["rows"][0]["cells"][4]) for event in events] == [
        ("ADDED", "Table", "gpu-1"), ("DELETED", "Table", "gpu-1")]
    assert len(api.seen(PODS)) == 1


def test_a_watch_is_refused_or_ended_as_a_client_expects(lab, api):
    front = Aggregator(lab, **times("500ms"))
    api.grant("alice", "watch devices.kubelet-gate", namespace="team-a")
    api.answer(PODS, {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}, 410)
    assert_status(front.get(f"{DEVICES}?watch=1&resourceVersion=1"), 410, "Expired", "too old")
    for query in ("sendInitialEvents=true", "resourceVersion=1%26a", "timeoutSeconds=x"):
        assert front.get(f"{DEVICES}?watch=1&{query}").status == 400
    assert [front.get(path).status for path in (DEVICES, f"{BASE}/devices?watch=1")] == [403, 403]

    response, _ = watch(front, api, "", [])
    del api.rules["alice"]
    with pytest.raises(Broken):
        response.body


@pytest.mark.private_network("192.0.2.2", "192.0.2.3", "192.0.2.4", "192.0.2.5")
def test_one_call_has_a_namespaces_metrics_from_all_its_nodes_and_says_which_are_missing(lab, api):
    nodes = {name: lab.start_node(name, f"192.0.2.{2 + n}") for n, name in enumerate(["one", "two", "hung", "other"])}
    for name, node in nodes.items():
        node.answer("/metrics/cadvisor", metrics([("team-a", f"on-{name}"), ("team-b", "web")]), 200, METRICS_TYPE)
    nodes["hung"].on("/metrics/cadvisor", lambda request: request.hang())
    pages = {"": (["one", "<none>", "hung", "one"], "a/b"), "a/b": (["two", *(f"gone-{n}" for n in range(20))], "")}

    def page(request):
        names, following = pages[request.query.get("continue", "")]
        request.reply({"columnDefinitions": [{"name": "Name"}, {"name": "Node"}], "metadata": {"continue": following},
                       "rows": [{"cells": ["pod", name]} for name in names]})
    api.on(PODS, page)
    api.grant("alice", "get metrics.kubelet-gate", namespace="team-a")
    front, path = Aggregator(lab), "/metrics/cadvisor"

    lines = front.get(f"{BASE}/namespaces/team-a{path}").text.splitlines()

    assert sorted(line for line in lines if line.startswith("container_")) == [
        f'container_threads{{node="{name}",namespace="team-a",pod="on-{name}"}} 1' for name in ("one", "two")]
    assert len(set(lines)) == len(lines) and lines[0].startswith("#") and not nodes["other"].requests
    assert {line for line in lines if line.startswith("kubelet_gate_node_up")} == {
        f'kubelet_gate_node_up{{node="{name}"}} {int(name in ("one", "two"))}'
        for name in ("one", "two", "hung", *(f"gone-{n}" for n in range(20)))}
    assert front.get(f"{BASE}/namespaces/team-b{path}").status == 403

    front.gate.connect(certificate=front.certificate).send("GET", f"{BASE}/namespaces/team-a{path}", None,
                                                           {"X-Remote-User": "alice"}).status
    front.gate.close_clients()  # while the hung node is still awaited
    api.answer(PODS, "", 500)
    assert_status(front.get(f"{BASE}/namespaces/team-a{path}"), 502, "InternalError", "where the pods run")
    assert len(nodes["one"].requests) == 1, "the answer is shared"
    assert Aggregator(lab, routes=["stats"]).get(f"{BASE}/namespaces/team-a{path}").status == 403
