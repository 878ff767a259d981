"""Forms of request that the kubelet or the API server's proxy takes, and messages that name the true cause."""
import email.utils
import time

import pytest

from harness import NODE, WEBSOCKET, Broken
from trouble import EXEC, follow_log, hang_up

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
shared_gate = pytest.mark.shared_gate


@shared_gate
@pytest.mark.parametrize("path, right", [
    ("/healthz", "healthz"), ("/healthz/ping", "healthz"), ("/metrics", "metrics"), ("/metrics/slis", "metrics"),
    ("/metrics/cadvisor", "metrics"), ("/metrics/resource", "metrics"), ("/metrics/probes", "metrics"),
    ("/configz", "configz"), ("/flagz", "configz"), ("/statusz", "statusz")])
def test_head_needs_the_right_to_get_and_has_no_body(client, api, kubelet, path, right):
    user = api.user(f"get nodes/{right}")
    assert client.request("HEAD", path, api.user()).status == 403

    head, whole = client.request("HEAD", path, user), client.get(path, user)

    assert (head.status, head.body, head.headers.get("Content-Length")) == (200, b"", str(len(whole.body)))
    assert [request.method for request in kubelet.requests] == ["GET", "GET"]


@shared_gate
@pytest.mark.parametrize("path", ["/pods", "/stats/summary", "/logs/", "/exec/team-a/web/app", "/debug/pprof/heap"])
def test_head_is_refused_where_the_kubelet_refuses_it(client, api, kubelet, path):
    assert client.request("HEAD", path, api.admin()).status == 405
    assert kubelet.requests == []


@shared_gate
@pytest.mark.parametrize("query, headers, body, sent", [
    ("", {}, b"", ""), ("", {"Content-Type": "application/json"}, b'{"num_stats": 1}', ""),
    ("", FORM, b"only_cpu_and_memory=true", "?only_cpu_and_memory=true"),
    ("?a=1", FORM, b"b=%41+c HTTP/1.1\r\n#", "?a=1&b=%41+c%20HTTP%2F1.1%0D%0A%23")])
def test_a_post_for_statistics_is_a_read(client, api, kubelet, query, headers, body, sent):
    response = client.request("POST", f"/stats/summary{query}", api.user("get nodes/stats"), headers, body)

    assert response.status == 200
    [request] = kubelet.requests
    assert (request.method, request.target, request.body) == ("GET", f"/stats/summary{sent}", b"")


@shared_gate
@pytest.mark.parametrize("form", ["{node}:{port}", "https:{node}:{port}", "https:{node}:", ":{node}:{port}"])
def test_a_node_may_be_named_with_the_kubelets_port(gate, api, kubelet, form):
    user, node = api.user("get nodes/healthz", names=[NODE]), form.format(node=NODE, port=kubelet.port)
    assert gate.get(f"/api/v1/nodes/{node}/proxy/healthz", user).status == 200
    assert gate.get(f"/api/v1/nodes/{node.replace(NODE, 'node-2')}/proxy/healthz", api.admin()).status == 404


@shared_gate
def test_another_port_is_refused_as_such(gate, api, kubelet):
    response = gate.get(f"/api/v1/nodes/{NODE}:9100/proxy/metrics", api.admin())

    assert response.status == 404 and "9100 is not the kubelet's port" in response.text
    for node in [f"ftp:{NODE}:{kubelet.port}", f"{NODE}:0", f"{NODE}:65536", f"https:{NODE}:{kubelet.port}:1"]:
        assert gate.get(f"/api/v1/nodes/{node}/proxy/metrics", api.admin()).status == 404
    assert kubelet.requests == []


@pytest.mark.private_network("192.0.2.2")
def test_a_gateway_knows_each_kubelets_port(lab, api):
    port, user = lab.start_node("node-2", "192.0.2.2").port, api.user("get nodes/healthz", names=["node-2"])
    gateway = lab.start_gateway()

    assert gateway.get(f"/api/v1/nodes/https:node-2:{port}/proxy/healthz", user).status == 200
    assert "not the kubelet's port" in gateway.get("/api/v1/nodes/node-2:9100/proxy/healthz", user).text


@shared_gate
def test_an_unsupported_subprotocol_is_not_blamed_on_the_gate(gate, api, kubelet):
    kubelet.on(EXEC.partition("?")[0], lambda request: (request.wire.send("HTTP/1.1 403 Forbidden\r\n\r\n"),
                                                        request.close()))
    response = gate.get(EXEC, api.admin(), WEBSOCKET)
    assert response.status == 403 and "subprotocols" in response.text and "lacks" not in response.text

    kubelet.answer(EXEC.partition("?")[0], "Forbidden (user=gate, verb=get, resource=nodes)", 403)
    response = gate.get(EXEC, api.admin(), WEBSOCKET)
    assert response.status == 502 and "the gate lacks get nodes/proxy" in response.text


def policy(lab, *routes):
    return lab.write("policy.yaml", f"{{apiVersion: kubelet-gate/v1, kind: Policy, routes: [{', '.join(routes)}]}}")


OPEN, GUARDED = "anonymous: true", "grants: [{require: [get /feed]}]"
KEPT = "{name: kept, paths: [/kept], stream: true, anonymous: true}"


def feed(access):
    return f"{{name: feed, paths: [/feed], stream: true, {access}}}"


@pytest.mark.parametrize("before, after", [(OPEN, []), (OPEN, [feed(GUARDED)]), (GUARDED, [])],
                         ids=["open, then removed", "open, then guarded", "guarded, then removed"])
def test_a_stream_ends_as_soon_as_a_reload_closes_its_route(lab, api, kubelet, before, after):
    api.grant("system:unauthenticated", "get /feed")
    gate = lab.start_gate(policy_file=policy(lab, KEPT, feed(before)))
    lost, _ = follow_log(gate.connect(), kubelet, None if before == OPEN else api.admin(), "/feed")
    kept, source = follow_log(gate.connect(), kubelet, None, "/kept")

    policy(lab, KEPT, *after)
    hang_up(gate)

    assert gate.outcome(lost) == "revoked"
    with pytest.raises(Broken):
        lost.body
    source.chunk("later\n")
    assert kept.read_line() == "later\n"


def test_a_clock_that_runs_ahead_does_not_expire_a_valid_token(lab, api):
    """The API server's clock is two hours behind the gate's."""
    date = {"Date": email.utils.formatdate(time.time() - 7200, usegmt=True)}
    api.answer(api.JWKS, {"keys": [key.jwk() for key in api.keys]}, 200, date)
    valid, expired = (api.user("get nodes/healthz", lifetime=lifetime) for lifetime in (-3600, -10800))
    valid.expires += 7200
    lab.gate.wait_for_log("clock is 720")

    assert [lab.gate.get("/healthz", user).status for user in (valid, valid, expired)] == [200, 200, 401]
    assert len(api.token_reviews()) == 1


def test_without_the_api_servers_time_the_refusal_points_at_the_clock(gate, api):
    gate.wait_for_metric("signing_keys", 1)
    assert "clock" in gate.get("/healthz", api.user(lifetime=-3600)).text
