"""A gateway as an aggregated API server: who may name a user, what is served, and errors as Status objects."""
import gzip

import pytest

from harness import Authority, run, wait_for
from harness.kubelet import METRICS_TYPE, metrics, pod

BASE = "/apis/kubelet-gate/v1"
WEB = f"{BASE}/namespaces/team-a/pods/web"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
ON_NODES = pytest.mark.private_network("192.0.2.2", "192.0.2.3")


class Aggregator:
    def __init__(self, lab, ca=None, **flags):
        self.ca = ca or Authority(lab.directory)
        self.ca_file = lab.write("front/ca.crt", self.ca.cert.read_bytes())
        self.gate = lab.start_gateway(**{"requestheader_client_ca_file": self.ca_file,
                                         "requestheader_allowed_names": "front-proxy", **flags})
        self.certificate = self.ca.client("front-proxy")

    def get(self, path, user="alice", headers=(), **keywords):
        named = [("X-Remote-User", user)] if user else []
        return self.gate.get(path, None, [*named, *headers], certificate=self.certificate, **keywords)


def assert_status(response, code, reason, words):
    status = response.json()
    assert (response.status, status["kind"], status["code"], status["reason"]) == (code, "Status", code, reason)
    assert words in status["message"]


def place(api, name, node):
    api.answer(f"/api/v1/namespaces/team-a/pods/{name}", {
        "kind": "Table", "columnDefinitions": [{"name": "Name"}, {"name": "Node"}], "rows": [{"cells": [name, node]}]})


def test_discovery_is_for_any_user(lab):
    front = Aggregator(lab)
    assert front.get("/apis").json()["groups"][0]["name"] == front.get("/apis/kubelet-gate").json()["name"]
    assert [(each["name"], each["verbs"]) for each in front.get(BASE).json()["resources"]] == [
        ("devices", ["get", "list", "watch"])]
    assert front.get("/openapi/v2").json()["swagger"] == "2.0"
    where, = front.get("/openapi/v3").json()["paths"].values()
    assert "health" in front.get(where["serverRelativeURL"]).json()["components"]["schemas"][
        "kubelet-gate.v1.Device"]["properties"]
    assert_status(front.gate.get(BASE), 401, "Unauthorized", "token")


def test_the_named_user_is_reviewed_and_audited(lab, api, protocol):
    front = Aggregator(lab, requestheader_uid_headers="X-Remote-Uid", refuse_relayed_calls=True)
    response = front.get(f"{BASE}/namespaces/team-a/devices", protocol=protocol, headers=[
        ("X-Remote-Group", "a, b"), ("x-remote-group", "c"), ("X-Remote-Uid", "7"), ("Audit-ID", "from-above"),
        ("X-Remote-Extra-Example.com%2fScope", "x"), ("X-Remote-Extra-Example.com%2fScope", "y"),
        ("X-Forwarded-Uri", BASE), ("Authorization", f"Bearer {api.admin().token}")])

    assert_status(response, 403, "Forbidden", "list devices.kubelet-gate in the namespace team-a")
    [review] = api.access_reviews()
    assert (review["user"], review["uid"], review["groups"], review["extra"]) == (
        "alice", "7", ["a, b", "c", "system:authenticated"], {"example.com/scope": ["x", "y"]})
    event = front.gate.last_event(response)
    assert event["user"]["username"] == "alice" and "kubelet-gate/relayed" not in event["annotations"]
    assert event["annotations"]["kubelet-gate/api-server-audit-id"] == "from-above"


def test_headers_name_nobody_without_the_front_proxys_certificate(lab, api):
    front, headers = Aggregator(lab), {"X-Remote-User": "root", "X-Remote-Group": "system:masters"}
    for certificate in [None, front.ca.client("someone"), Authority(lab.directory).client("front-proxy")]:
        assert front.gate.get(BASE, None, headers, certificate=certificate).status == 401

    for caller, certificate in [(api.user(name="bob"), None), (None, lab.ca.client("bob"))]:
        response = front.gate.get(BASE, caller, headers, certificate=certificate)
        assert front.gate.last_event(response)["user"]["username"] == "bob"


def test_the_front_proxy_is_never_an_ordinary_identity(lab, api):
    front = Aggregator(lab, ca=lab.ca)
    api.grant("front-proxy", "* *.*")
    for headers in [[], [("X-Remote-User", "")], [("X-Remote-User", "a"), ("X-Remote-User", "b")],
                    [("X-Remote-User", "a"), ("X-Remote-Extra-%00", "b")]]:
        assert front.get(BASE, None, headers).status == 401
    assert front.gate.get(BASE, certificate=lab.ca.client("bob")).status == 200


def test_a_new_ca_reaches_open_connections(lab):
    front, successor = Aggregator(lab), Authority(lab.directory)
    client, named = front.gate.connect(certificate=front.certificate), {"X-Remote-User": "alice"}
    assert client.get(BASE, None, named).status == 200

    lab.write("front/ca.crt", successor.cert.read_bytes())

    wait_for(lambda: client.get(BASE, None, named).status == 401, "the old CA to go")
    assert front.gate.get(BASE, None, named, certificate=successor.client("front-proxy")).status == 200


def test_the_settings_come_from_the_config_map_and_no_certificate_counts_before(lab, api):
    gateway, certificate = lab.start_gateway(api_service=True), lab.ca.client("front-proxy")
    assert gateway.get(BASE, certificate=certificate).status == gateway.admin("/readyz").status == 503

    listed = {"kind": "ConfigMapList", "metadata": {"resourceVersion": "1"}, "items": [{
        "metadata": {"name": "extension-apiserver-authentication"},
        "data": {"requestheader-client-ca-file": lab.ca.cert.read_text(),
                 "requestheader-allowed-names": '["front-proxy"]', "requestheader-username-headers": '["X-Who"]'}}]}
    api.on(CONFIG_MAPS, lambda request: request.hang() if "watch" in request.query else request.reply(listed))

    wait_for(lambda: gateway.admin("/readyz").status == 200, "the settings")
    assert [gateway.get(BASE, None, {name: "alice"}, certificate=certificate).status
            for name in ("X-Who", "X-Remote-User")] == [200, 401]


def test_each_named_user_has_limits_of_its_own(lab):
    front = Aggregator(lab, caller_qps=0.01, caller_burst=1)
    client = front.gate.connect("h2", front.certificate)
    assert [client.get(BASE, None, {"X-Remote-User": user}).status for user in "aab"] == [200, 429, 200]


@ON_NODES
def test_a_pods_part_comes_from_its_node_and_a_dead_node_fails_only_its_own(lab, api):
    living, dead = lab.start_node("living", "192.0.2.2"), lab.start_node("dead", "192.0.2.3")
    living.answer("/metrics/cadvisor", metrics([("team-a", "web"), ("team-a", "other"), ("team-b", "web")]), 200,
                  METRICS_TYPE)
    dead.stop()
    for name, node in [("web", "living"), ("other", "living"), ("db", "dead"), ("pending", "<none>")]:
        place(api, name, node)
    api.gate_tokens.add("pod-reader")
    api.grant("alice", "* *.kubelet-gate", namespace="team-a")
    front = Aggregator(lab, pod_reader_token_file=lab.write("reader/token", "pod-reader"))

    assert [line for line in front.get(f"{WEB}/metrics").text.splitlines() if line[0] != "#"] == [
        'container_threads{namespace="team-a",pod="web"} 1']
    for name in "web", "other":
        body = front.get(f"{BASE}/namespaces/team-a/pods/{name}/metrics", headers=[("Accept-Encoding", "gzip")]).body
        assert gzip.decompress(body).decode().splitlines()[1:] == [
            f'container_threads{{namespace="team-a",pod="{name}"}} 1']
    assert [each["podRef"]["name"] for each in front.get(f"{WEB}/stats").json()["pods"]] == ["web"]
    assert_status(front.get(f"{BASE}/namespaces/team-a/pods/db/stats"), 502, "InternalError", "on the node dead")
    assert_status(front.get(f"{BASE}/namespaces/team-a/pods/pending/stats"), 404, "NotFound", "no node yet")
    assert_status(front.get(f"{BASE}/namespaces/team-a/pods/absent/stats"), 404, "NotFound", "no such pod")

    assert_status(front.get(f"{BASE}/namespaces/team-b/pods/vault/stats"), 403, "Forbidden", "pods.kubelet-gate/stats")
    assert {request.headers.get("Authorization") for request in api.requests if "/pods/" in request.path} == {
        "Bearer pod-reader"}
    assert not any("team-b" in request.path for request in api.requests)


@ON_NODES
def test_a_nodes_read_routes(lab, api):
    node = lab.start_node("node-2", "192.0.2.2")
    front = Aggregator(lab, routes=["stats", "pods", "metrics-cadvisor", "exec"])
    api.grant("alice", "get nodes.kubelet-gate/stats", "get nodes.kubelet-gate/pods-redacted", names=["node-2"])
    api.grant("root", "* *.*")

    assert front.get(f"{BASE}/nodes/node-2/stats").json()["node"]
    assert "secret-of" not in front.get(f"{BASE}/nodes/node-2/pods-redacted").text
    assert [request.path for request in node.requests] == ["/stats/summary", "/pods"]
    for path, user, status in [("nodes/node-2/metrics-cadvisor", "alice", 403), ("nodes/node-3/stats", "alice", 403),
                               ("nodes/node-2/configz", "root", 403), ("nodes/node-2/exec", "root", 404),
                               ("nodes/node-2/container-logs", "root", 404), ("nodes/node-2/pprof", "root", 404),
                               ("namespaces/team-a/pods/web/stats", "root", 403)]:
        assert front.get(f"{BASE}/{path}", user).json()["code"] == status, path
    assert len(node.requests) == 2


def test_the_list_comes_from_the_api_server(lab, api):
    front, pods, listed = Aggregator(lab), "/api/v1/namespaces/team-a/pods", f"{BASE}/namespaces/team-a/devices"
    api.grant("alice", "list devices.kubelet-gate", namespace="team-a")
    web = pod("team-a", "web")
    web["spec"]["nodeName"] = "node-2"
    api.answer(pods, {"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": [web]})

    response = front.get(f"{listed}?labelSelector=app%3Dweb")
    assert [item["device"] for item in response.json()["items"]] == ["gpu-web"] and "secret-of" not in response.text
    assert api.seen(pods)[0].query["labelSelector"] == "app=web"
    assert [front.get(path).status for path in (f"{BASE}/devices", f"{WEB}/devices")] == [403, 403]
    api.grant("bob", "get pods.kubelet-gate/devices", namespace="team-a", names=["web"])
    assert [each["device"] for each in front.get(f"{WEB}/devices?limit=1", "bob").json()["items"]] == ["gpu-web"]
    assert api.seen(pods)[1].query == {"fieldSelector": "metadata.name=web"}
    assert_status(front.get(f"{listed}?watch=true"), 403, "Forbidden", "watch devices")
    assert_status(front.gate.request("DELETE", listed, api.admin()), 405, "MethodNotAllowed", "Allow")

    api.answer(pods, {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}, 410)
    assert_status(front.get(listed), 410, "Expired", "too old")
    assert_status(front.get(f"{WEB}%5C/stats"), 400, "BadRequest", "backslash")
    api.answer(pods, {"kind": "Status", "code": 429}, 429)
    assert_status(front.get(listed), 429, "TooManyRequests", "throttling")
    api.answer(pods, {"kind": "Status", "code": 403}, 403)
    assert_status(front.get(listed), 502, "InternalError", "list pods")


def test_it_is_off_unless_asked_for_and_needs_a_gateway(lab, api):
    assert lab.start_gateway().get(BASE, api.admin()).status == 404
    for flags in [dict(api_service=True), dict(gateway=True, api_service=True, requestheader_allowed_names="a")]:
        assert run("serve", **lab.flags(**flags)).returncode == 2


def test_showing_the_pod_readers_token_to_nodes_is_warned_of(lab):
    Aggregator(lab, pod_reader_token_file=lab.upstream_token_file).gate.wait_for_log("every node is shown the token")


def test_one_user_cannot_queue_many_reads_of_pods_at_the_api_server(lab, api):
    front = Aggregator(lab)
    client = front.gate.connect("h2", front.certificate)
    for user, team in ("alice", "team-a"), ("bob", "team-b"):
        api.grant(user, "list devices.kubelet-gate", namespace=team)
        api.answer(f"/api/v1/namespaces/{team}/pods", {"kind": "PodList", "metadata": {}, "items": []})

    def ask(user, team):
        return client.send("GET", f"{BASE}/namespaces/{team}/devices", None, {"X-Remote-User": user})
    release = api.hold("/api/v1/namespaces/team-a/pods")
    waiting = [ask("alice", "team-a") for _ in range(16)]
    api.wait_for_request("/api/v1/namespaces/team-a/pods", 16)

    assert [ask("alice", "team-a").status, ask("bob", "team-b").status] == [429, 200]
    release.set()
    assert all(response.body for response in waiting) and ask("alice", "team-a").status != 429
