"""--observe-only decides as the kubelet would and records what enforcing would change; --refuse-relayed-calls."""
import pytest

from harness import WEBSOCKET, run, wait_for
from harness.kubelet import METRICS_TYPE
from trouble import EXEC, EXEC_RIGHTS, LOGS, RUN, follow_log, open_tunnel, times

RELAYED = {"X-Forwarded-Uri": "/api/v1/nodes/node-1/proxy/pods"}


def observe(lab, fine_grained=1, **flags):
    lab.kubelet.answer("/metrics", f'kubernetes_feature_enabled{{name="KubeletFineGrainedAuthz",stage="BETA"}} '
                                   f'{fine_grained}\n', 200, METRICS_TYPE)
    gate = lab.start_gate(observe_only=True, **flags)
    lab.kubelet.wait_for_request("/metrics")
    gate.wait_for_metric("upstream_idle_connections", 1)
    lab.kubelet.requests.clear()
    return gate


def would_refuse(gate, about):
    return gate.last_event(about)["annotations"].get("kubelet-gate/would-refuse")


def test_what_the_kubelet_allows_is_forwarded_and_the_missing_right_is_recorded(lab, api, kubelet):
    gate = observe(lab, routes=["pods", "container-logs", "stats", "run"])
    cases = [("GET", "/pods", ["get nodes/proxy"], "get nodes.kubelet-gate/pods"),
             ("GET", "/pods", ["get nodes/proxy", "get nodes.kubelet-gate/pods-redacted"],
              "get nodes.kubelet-gate/pods"),
             ("GET", "/pods", ["get nodes/pods"], None), ("GET", "/stats/summary", ["get nodes/stats"], None),
             ("GET", LOGS, ["get nodes/proxy"], "get pods/log"),
             ("POST", RUN, ["create nodes/proxy"], "create nodes.kubelet-gate/run, create pods/exec"),
             ("GET", "/configz", ["get nodes/configz"], "route off"),
             ("GET", "/debug/of%20tomorrow/", ["get nodes/proxy"], "no route"),
             ("DELETE", "/metrics/slis", ["delete nodes/metrics"], "no route")]
    for method, path, rights, missing in cases:
        response = gate.request(method, path, api.user(*rights))

        assert (response.status, would_refuse(gate, response)) == (200, missing), path
        assert (kubelet.requests[-1].method, kubelet.requests[-1].target) == (method, path)
    assert gate.metric("would_refuse_total") == sum(missing is not None for *_, missing in cases)


def test_nothing_else_is_forwarded(lab, api, kubelet):
    gate = observe(lab)
    for method, path, rights, status in [
            ("GET", "/pods", ["get nodes.kubelet-gate/pods"], 403), ("GET", LOGS, ["get pods/log"], 403),
            ("GET", EXEC, EXEC_RIGHTS, 403), ("POST", RUN, ["get nodes/proxy"], 403),
            ("GET", "/metrics", ["get nodes/proxy"], 403), ("HEAD", "/healthz", ["get nodes/healthz"], 403),
            ("GET", "/statusz", ["get nodes/statusz"], 404), ("GET", "/elsewhere", ["get nodes/metrics"], 404),
            ("GET", "/stats/%2e%2e/pods", ["get nodes/stats"], 400)]:
        assert gate.request(method, path, api.user(*rights)).status == status, path
    assert gate.get("/pods", api.user("get nodes/pods", names=["@own-node"], node="node-1")).status == 403
    assert gate.get("/healthz").status == 401
    assert kubelet.requests == []


def test_an_older_kubelet_knows_no_fine_grained_rights(lab, api):
    gate = observe(lab, fine_grained=0)
    assert [gate.get("/pods", api.user(f"get nodes/{right}")).status for right in ("pods", "proxy")] == [403, 200]


def test_routes_that_only_the_gate_has_are_enforced(lab, api):
    gate = observe(lab)
    for path, right in [("/namespaces/team-a/pods", "list pods"), ("/devices", "get nodes.kubelet-gate/devices"),
                        ("/api/v1/nodes/node-1/proxy/pods", "get nodes.kubelet-gate/pods")]:
        assert [gate.get(path, api.user(each)).status for each in ("* nodes/proxy", right)] == [403, 200]


def test_a_failed_audit_sink_blocks_nothing(lab, api):
    open_tunnel(observe(lab, audit_log_path="/dev/full"), api.user("get nodes/proxy"))


def test_a_slow_second_verdict_blocks_nothing(lab, api):
    gate = observe(lab)
    api.on(api.ACCESS_REVIEWS, lambda request: request.hang() if b"kubelet-gate" in request.body
           else api.usual(request))
    response = gate.get("/pods", api.user("get nodes/proxy"))
    assert (response.status, would_refuse(gate, response)) == (200, None)


def test_a_stream_is_rechecked_by_the_kubelets_rules(lab, api, kubelet):
    gate, user = observe(lab, **times("500ms")), api.user("get nodes/proxy")
    response, source = follow_log(gate.connect(), kubelet, user)
    asked = len(api.access_reviews())
    wait_for(lambda: len(api.access_reviews()) > asked + 1, "two rechecks")
    source.chunk("later\n")
    assert response.read_line() == "later\n"

    user.revoke()
    assert (gate.outcome(response), would_refuse(gate, response)) == ("revoked", "get pods/log")


def test_it_is_announced_and_is_not_for_a_gateway(lab):
    assert "get nodes/proxy runs commands" in observe(lab).wait_for_log("--observe-only")
    assert run("serve", **lab.flags(gateway=True, observe_only=True)).returncode == 2


@pytest.mark.parametrize("headers", [RELAYED, {"Connection": "upgrade-of-a-kind"}], ids=["marked", "unmarked"])
def test_relayed_calls_can_be_refused_on_every_route(lab, api, kubelet, headers):
    strict, admin = lab.start_gate(refuse_relayed_calls=True), api.admin()
    for path in ["/pods", "/metrics", "/logs/", LOGS, "/namespaces/team-a/pods"]:
        assert strict.get(path, admin, headers).status == 403
    assert kubelet.requests == []

    assert strict.get("/pods", admin).status == lab.gate.get("/pods", admin, headers).status == 200
    assert strict.connect().send("GET", EXEC, admin, WEBSOCKET).status == 101


def test_while_observing_a_relayed_call_is_only_recorded(lab, api):
    gate = observe(lab, refuse_relayed_calls=True)
    response = gate.get("/pods", api.admin(), RELAYED)
    assert (response.status, would_refuse(gate, response)) == (200, "relayed through nodes/proxy")
