"""The HTTP side of views. The filters themselves have unit tests."""
import gzip
import hashlib
import json
import threading

import pytest

from harness import PATIENCE, Broken
from harness.flood import Flood
from harness.kubelet import METRICS_TYPE, metrics, pod, pod_list

pytestmark = pytest.mark.shared_gate
PODS, METRICS = "/namespaces/team-a/pods", "/namespaces/team-a/metrics"
JSON_TYPE = {"Content-Type": "application/json"}
MANY_PODS = [(f"team-{'ab'[number % 2]}", f"pod-{number}") for number in range(1000)]


@pytest.mark.own_gate  # which has no snapshot of an earlier test
@pytest.mark.parametrize("path, source, asked_for, media_type", [
    ("/pods", "/pods", "application/json", "application/json"),
    ("/stats/summary", "/stats/summary", "application/json", "application/json"),
    ("/metrics/cadvisor", "/metrics/cadvisor", "text/plain", "text/plain"),
    ("/devices", "/pods", "application/json", "application/json"),
    ("/metrics/devices", "/pods", "application/json", "text/plain"),
])
def test_a_tenant_sees_its_own_pod_however_it_asks(gate, client, api, kubelet, path, source, asked_for, media_type):
    headers = {"Accept": "application/vnd.google.protobuf", "Accept-Encoding": "zstd", "Range": "bytes=9-",
               "If-None-Match": "*", "If-Modified-Since": "Mon, 02 Jan 2006 15:04:05 GMT"}

    response = client.get(f"/namespaces/team-a{path}", api.user("* *.*", namespace="team-a"), headers)

    assert response.status == 200 and response.headers.get("Content-Type").startswith(media_type)
    assert "web" in response.text
    assert not any(foreign in response.text for foreign in ["team-b", "vault", "machine_cpu_cores"])
    [request] = kubelet.requests
    assert (request.path, request.headers.all("Accept")) == (source, [asked_for])
    assert request.headers.names() == {"host", "authorization", "accept"}
    assert "kubelet-gate/view" in gate.last_event(response)["annotations"]


def test_a_namespace_without_pods_has_an_empty_list(client, api):
    assert client.get("/namespaces/team-c/pods", api.admin()).json() == pod_list([])


def test_a_neighbours_deeply_nested_pod_breaks_no_view(gate, api, kubelet):
    pods = pod_list()
    pods["items"][1]["metadata"]["managedFields"] = "nested"
    kubelet.answer("/pods", json.dumps(pods).replace('"nested"', '{"f":' * 5000 + "{}" + "}" * 5000), 200, JSON_TYPE)

    assert gate.get(PODS, api.admin()).json()["items"] == pods["items"][:1]
    assert "gpu-web" in gate.get("/namespaces/team-a/devices", api.admin()).text
    assert len(gate.get("/pods", api.user("get nodes.kubelet-gate/pods-redacted")).json()["items"]) == 2


ODDITIES = {"stray byte": b'{"f:a\xffb":{}}', "half a surrogate pair": b'{"f:a\\ud800b":{}}',
            "depth": b'{"f":' * 9990 + b"{}" + b"}" * 9990, "size": b'{"f:%s":{}}' % (b"\\u003c" * 1_800_000),
            "count": b"{%s}" % b",".join(b'"%x":{}' % number for number in range(550_000))}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_odd_pod_changes_no_other_view_and_its_own_stays_valid(gate, api, kubelet, oddity):
    shipper = api.user("get nodes.kubelet-gate/pods-redacted", "get nodes.kubelet-gate/devices")
    views = [("/namespaces/team-b/pods", api.admin()), ("/namespaces/team-b/devices", api.admin()),
             ("/pods", shipper), ("/metrics/devices", shipper)]
    usual = [gate.get(*view).text for view in views]
    pods = pod_list()
    pods["items"][0]["metadata"]["managedFields"] = [{"fieldsV1": "HERE"}]
    kubelet.answer("/pods", json.dumps(pods).encode().replace(b'"HERE"', ODDITIES[oddity]), 200, JSON_TYPE)

    assert [gate.get(*view).text for view in views] == usual
    own = gate.get(PODS, api.admin()).text
    assert json.loads(own)["items"][0]["spec"] == pods["items"][0]["spec"]
    assert ("f:a\ufffdb" in own) == (oddity in ("stray byte", "half a surrogate pair"))
    assert ("kubelet-gate/omitted" in own) == (oddity == "depth")


def test_the_kubelets_headers_about_the_whole_body_are_dropped(client, api, kubelet):
    kubelet.answer("/pods", pod_list(), 200, {"ETag": '"whole"', "Accept-Ranges": "bytes"})

    assert client.get(PODS, api.admin()).headers.names().isdisjoint({"etag", "accept-ranges"})


@pytest.mark.parametrize("accepted, compressed", [("gzip", True), ("br, GZIP;q=0.5", True), ("gzip;q=0", False)])
@pytest.mark.parametrize("pods", [MANY_PODS[:2], MANY_PODS], ids=["small", "large"])
def test_a_view_is_compressed_for_callers_that_want_it(client, api, kubelet, pods, accepted, compressed):
    kubelet.answer("/pods", pod_list(pods))

    response = client.get(PODS, api.admin(), {"Accept-Encoding": accepted})

    assert response.headers.get("Content-Encoding") == ("gzip" if compressed else None)
    assert json.loads(gzip.decompress(response.body) if compressed else response.body) == pod_list(pods[::2])
    assert "accept-encoding" not in kubelet.requests[0].headers.names()


def test_the_redacted_list_is_for_callers_without_the_full_right(gate, client, api):
    redacted = "get nodes.kubelet-gate/pods-redacted"

    lesser, full = (client.get("/pods", api.user(*rights)) for rights in [[redacted], [redacted, "get nodes/pods"]])

    assert [item["metadata"]["name"] for item in lesser.json()["items"]] == ["web", "vault"]
    assert "secret-of" not in lesser.text
    assert gate.last_event(lesser)["annotations"]["kubelet-gate/view"] == "redacted-pods"
    assert full.json() == pod_list()


@pytest.mark.parametrize("failure", [
    ("down", 500), ({"kind": "SubjectAccessReview", "status": {"allowed": False, "evaluationError": "timeout"}}, 201),
], ids=["error", "authorizer's error"])
def test_a_review_that_fails_gives_no_lesser_view(gate, api, kubelet, failure):
    def fail_for_the_full_right(request):
        return api.usual(request) if b"pods-redacted" in request.body else request.reply(*failure)
    api.on(api.ACCESS_REVIEWS, fail_for_the_full_right)

    assert gate.get("/pods", api.user("get nodes/pods", "get nodes.kubelet-gate/pods-redacted")).status == 503
    assert kubelet.requests == []


WHOLE = json.dumps(pod_list())


@pytest.mark.parametrize("path, body, status, headers", [
    (PODS, WHOLE, 500, JSON_TYPE), (PODS, WHOLE, 206, JSON_TYPE), (PODS, WHOLE, 302, {"Location": "/team-b"}),
    (PODS, WHOLE, 200, {"Content-Type": "application/yaml"}), (PODS, WHOLE[:-1], 200, JSON_TYPE),
    (PODS, "", 200, JSON_TYPE), (PODS, json.dumps(pod("team-b", "vault")), 200, JSON_TYPE),
    (PODS, gzip.compress(WHOLE.encode()), 200, {**JSON_TYPE, "Content-Encoding": "gzip"}),
    (METRICS, metrics(), 200, {"Content-Type": "application/vnd.google.protobuf"}),
    (METRICS, metrics() + 'a{namespace="team-b\n', 200, METRICS_TYPE),
], ids=["error", "part", "redirect", "another type", "cut", "empty", "another kind", "compressed", "protobuf",
        "bad line"])
def test_what_a_filter_does_not_understand_is_a_bad_gateway(gate, client, api, kubelet, path, body, status, headers):
    kubelet.answer("*", body, status, headers)

    response = client.get(path, api.admin())

    assert response.status == 502
    assert "team-b" not in response.text + str(response.headers)
    assert gate.outcome(response) == "view_failed"


@pytest.mark.parametrize("ending", [lambda request: request.close(), lambda request: request.chunk("{team-b\n")],
                         ids=["cut", "nonsense"])
def test_a_view_that_fails_late_looks_broken(client, api, kubelet, ending):
    started = threading.Event()

    def fail_late(request):
        request.start(200, METRICS_TYPE)
        request.chunk(metrics(MANY_PODS * 4))
        started.wait(PATIENCE)
        ending(request)
    kubelet.on("/metrics", fail_late)
    response = client.send("GET", METRICS, api.admin())
    assert response.status == 200

    started.set()

    with pytest.raises(Broken):
        while data := response.read_some():
            assert b"team-b" not in data


def test_a_view_streams_and_is_held_back_by_its_reader(client, api, kubelet):
    line = f'a{{namespace="team-a",pod="web",filler="{"x" * 1000}"}} 1\n'.encode()
    flood = Flood(line * 64)
    kubelet.on("/metrics", lambda request: flood.answer(request, METRICS_TYPE))

    response = client.send("GET", METRICS, api.admin())

    assert response.status == 200
    flood.wait_until_held_back()
    flood.stop()
    assert hashlib.sha256(response.body).digest() == flood.digest.digest()
