"""What an audit event says. Sinks and audit policies have files of their own."""
import datetime
import re
import uuid

import pytest

from harness import NODE, SPDY, wait_for

pytestmark = pytest.mark.shared_gate


def stages(gate, response):
    gate.last_event(response)
    return [event["stage"] for event in gate.events(response)]


def test_an_allowed_read_leaves_one_event_in_the_api_servers_form(gate, client, api, kubelet):
    user = api.user("get nodes/metrics", groups=["scrapers"], node=NODE)
    kubelet.answer("/metrics/cadvisor", "up 1\n")

    response = client.get("/metrics/cadvisor?a=b", user, {"User-Agent": "Prometheus/3.0"})

    assert stages(gate, response) == ["ResponseComplete"]
    event = dict(gate.last_event(response))
    received, ended = (datetime.datetime.strptime(event.pop(name), "%Y-%m-%dT%H:%M:%S.%fZ")
                       for name in ["requestReceivedTimestamp", "stageTimestamp"])
    assert datetime.datetime.utcnow() - datetime.timedelta(minutes=1) < received <= ended <= datetime.datetime.utcnow()
    assert uuid.UUID(event.pop("auditID")).version == 4
    assert re.fullmatch(r"node-1/[-\d]+T[:.\d]+Z/\d+/\d+", event["annotations"].pop("kubelet-gate/sequence"))
    assert event == {
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "stage": "ResponseComplete",
        "requestURI": "/metrics/cadvisor?a=b", "verb": "get", "user": user.info, "sourceIPs": ["127.0.0.1"],
        "userAgent": "Prometheus/3.0", "responseStatus": {"metadata": {}, "code": 200},
        "objectRef": {"apiGroup": "kubelet-gate", "apiVersion": "v1", "resource": "nodes",
                      "subresource": "metrics-cadvisor", "name": NODE},
        "annotations": {
            "authorization.k8s.io/decision": "allow",
            "authorization.k8s.io/reason": f'RBAC: allowed by a binding of "{user.name}"',
            "kubelet-gate/node": NODE, "kubelet-gate/route": "metrics-cadvisor", "kubelet-gate/method": "GET",
            "kubelet-gate/grant": "get nodes/metrics", "kubelet-gate/outcome": "ok",
            "kubelet-gate/bytes-sent": "5", "kubelet-gate/bytes-received": "0"}}


@pytest.mark.parametrize("method, path, known, status, outcome, decision", [
    ("GET", "//pods", False, 400, "bad_request", None), ("GET", "/pods", False, 401, "unauthenticated", None),
    ("GET", "/pods", True, 403, "forbidden", "forbid"), ("GET", "/spec", True, 404, "no_route", None),
    ("POST", "/pods", True, 405, "wrong_method", None),
    ("POST", "/exec/team-a/web/app", True, 403, "forbidden", "forbid"),
])
def test_a_refusal_leaves_one_event(gate, client, api, method, path, known, status, outcome, decision):
    user = api.user() if known else None

    response = client.request(method, path, user)

    event = gate.last_event(response)
    assert gate.events(response) == [event]
    assert (event["requestURI"], event["user"]) == (path, user.info if known else {})
    assert (event["responseStatus"]["code"], event["responseStatus"]["status"]) == (status, "Failure")
    assert event["annotations"]["kubelet-gate/outcome"] == outcome
    assert event["annotations"].get("authorization.k8s.io/decision") == decision


@pytest.mark.parametrize("method, path, verb, subresource", [
    ("GET", "/containerLogs/team-a/web/app", "get", "log"), ("GET", "/exec/team-a/web/app", "create", "exec"),
    ("POST", "/attach/team-a/web/app", "create", "attach"), ("GET", "/portForward/team-a/web", "create", "portforward"),
    ("POST", "/run/team-a/web/app", "create", "exec"),
])
def test_a_path_that_names_a_pod_has_that_pod_as_its_object(gate, api, method, path, verb, subresource):
    for user in [api.admin(), api.user()]:
        event = gate.last_event(gate.request(method, path, user))

        assert event["verb"] == verb
        assert event["objectRef"] == {
            "apiVersion": "v1", "resource": "pods", "namespace": "team-a", "name": "web", "subresource": subresource}


def test_a_log_stream_is_recorded_while_it_is_open_and_at_its_end(gate, client, api, kubelet):
    kubelet.on("*", lambda request: (request.start(), request.hang()))

    response = client.send("GET", "/containerLogs/team-a/web/app?follow=true", api.admin())

    assert [event["stage"] for event in wait_for(lambda: gate.events(response))] == ["ResponseStarted"]
    response.cancel()
    assert stages(gate, response) == ["ResponseStarted", "ResponseComplete"]


def test_a_command_is_on_record_before_the_kubelet_hears_of_it(gate, api, kubelet):
    user, on_record = api.admin(), []
    kubelet.on("*", lambda request: (on_record.extend(gate.events(user)), kubelet.usual(request)))
    client = gate.connect()

    response = client.request("POST", "/exec/team-a/web/app?command=id", user, SPDY)
    client.wire.send("abc")
    client.wire.receive_exactly(3)
    client.close()

    assert [(event["stage"], event["requestURI"]) for event in on_record] == [
        ("RequestReceived", "/exec/team-a/web/app?command=id")]
    assert stages(gate, response) == ["RequestReceived", "ResponseStarted", "ResponseComplete"]
    last = gate.last_event(response)
    assert last["responseStatus"]["code"] == 101
    assert [last["annotations"][f"kubelet-gate/bytes-{way}"] for way in ["sent", "received"]] == ["3", "3"]


def test_a_call_that_the_api_server_relays_is_marked_as_such(lab, gate, api):
    api.grant("kube-apiserver-kubelet-client", "get nodes/pods")
    headers = {"X-Forwarded-Uri": f"/api/v1/nodes/{NODE}/proxy/pods", "X-Forwarded-For": "192.0.2.7, not an address"}

    response = gate.get("/pods", headers=headers, certificate=lab.ca.client("kube-apiserver-kubelet-client"))

    event = gate.last_event(response)
    assert (response.status, event["user"]["username"]) == (200, "kube-apiserver-kubelet-client")
    assert event["annotations"]["kubelet-gate/relayed"] == "true"
    assert event["sourceIPs"] == ["192.0.2.7", "127.0.0.1"], "the one certain address comes last"


def test_a_callers_text_stays_text(gate, client, api):
    user = api.user(name=str(uuid.uuid4()) + '\n"},"x":"\x1b[2J')

    response = client.get('/pods?"\\', user, {"User-Agent": '"\\\xff\xfe'})

    event = gate.last_event(response)
    assert (event["user"]["username"], event["requestURI"]) == (user.name, '/pods?"\\')
    assert event["userAgent"].startswith('"\\')
    assert response.text.count("\n") == 1 and "\x1b" not in response.text + gate.log
