"""The admission policy on calls that the API server relays for holders of nodes/proxy.

No node has a gate here, and the kubelet gives the API server everything. So only the policy can refuse.
"""
import pytest

from calls import wait_for
from chart import NAME, Release
from kube import NODE
from streams import Refused, Spdy, WebSocket

PROXY = f"/api/v1/nodes/{NODE}/proxy"
VALUES = dict(shape="inline", apiServer={"host": "localhost"}, nodeSelector={"no": "node"},
              upstream={"nodeAccounts": {"enabled": False}}, rbac={"acceptRootInEveryPod": True})
WEB_LOG, VAULT_LOG = "/containerLogs/team-a/web/main", "/containerLogs/team-b/vault/main"
READS = ["/pods", "/runningpods/", "/healthz", "/metrics", "/metrics/cadvisor", "/stats/summary", "/configz", "/logs/",
         "/logs/pods/", WEB_LOG, VAULT_LOG, "/debug/pprof/cmdline"]


def is_refused(response):
    assert response.status != 403 or f"'{NAME}-relayed-calls'" in response.text, response
    return response.status == 403


def opened_by(cluster, caller, paths=READS):
    answers = {path: cluster.api_server.get(PROXY + path, caller) for path in paths}
    assert all(answer.status == 200 or is_refused(answer) for answer in answers.values()), answers
    return {path for path, answer in answers.items() if answer.status == 200}


@pytest.fixture(scope="module")
def holder(cluster):
    return cluster.account("* nodes/proxy")


@pytest.fixture(scope="module")
def release(cluster, tenants, holder):
    with Release(cluster, "privileged") as release:
        release.install(**VALUES)
        wait_for("the policy", lambda: not opened_by(cluster, holder, ["/healthz"]))
        yield release
    wait_for("the policy to go", lambda: opened_by(cluster, holder, ["/healthz"]))


@pytest.mark.parametrize("rights, paths", [
    ([], []),
    (["get nodes/metrics"], ["/metrics", "/metrics/cadvisor"]),
    ([f"get nodes.kubelet-gate/metrics-cadvisor {NODE}", "get nodes/stats another"], ["/metrics/cadvisor"]),
    (["get nodes/pods"], ["/pods", "/runningpods/"]),
    (["get nodes.kubelet-gate/pods-redacted"], []),  # the API server would get the whole list
    (["get nodes/log"], ["/logs/", "/logs/pods/"]),
    (["* nodes.kubelet-gate/*"], READS)], ids=lambda each: " ".join(each[:1]))
def test_a_relayed_read_needs_the_right_of_its_path(cluster, release, rights, paths):
    assert opened_by(cluster, cluster.account(*rights, "get nodes/proxy")) == set(paths)


def test_a_tenant_gets_only_its_own_logs(cluster, release):
    tenant = cluster.account("get nodes/proxy")
    cluster.grant(tenant.user, "get pods/log", namespace="team-a")
    assert opened_by(cluster, tenant, [*READS, f"{WEB_LOG}/../../../team-b/vault/main"]) == {WEB_LOG}


def test_only_whole_paths_match(cluster, release):
    scraper = cluster.account("get nodes/proxy", "get nodes/metrics", "get nodes/healthz", "get nodes/log")
    detours = ["/metrics/../pods", "/metrics/%2e%2e/pods", "/metrics%2f..%2fpods", "/healthz/../pods", "/healthz/..",
               "/logs/../pods", "/logs/pods/../../pods", "/logs/%252e%252e/pods", "/metrics%0a", "/metricsx", "/",
               "/kubelet-gate/probe/../../pods"]
    assert opened_by(cluster, scraper, detours) == set()
    assert opened_by(cluster, cluster.admin, detours[:1]) == {"/metrics/../pods"}
    assert cluster.api_server.get(f"{PROXY}/kubelet-gate/probe", scraper).status == 404


def test_a_relayed_port_forward_is_for_administrators(cluster, release, holder):
    path = f"{PROXY}/portForward/team-a/web"
    for caller in holder, cluster.account("* nodes/proxy", "* pods/portforward", "* nodes.kubelet-gate/port-forward"):
        for tunnel in WebSocket, Spdy:
            with pytest.raises(Refused) as refusal:
                tunnel.to_port(cluster.api_server, caller, path, 8080)
            assert is_refused(refusal.value.response)
    with Spdy.to_port(cluster.api_server, cluster.admin, path, 8080) as forward:
        forward.send(0, b"GET / HTTP/1.0\r\n\r\n")
        forward.read_until(0, b"hello-team-a")


def test_kubectl_is_not_touched_and_the_two_steps_of_a_migration_lift_it(cluster, release, holder):
    reader = cluster.account("get pods/log", namespace="team-a")
    assert cluster.api_server.get("/api/v1/namespaces/team-a/pods/web/log?container=main", reader).status == 200
    for values in {"observeOnly": True}, {}, {"legacyNodesProxy": True}:
        release.install(**VALUES, **values)
        wait_for(f"the effect of {values}", lambda: bool(opened_by(cluster, holder, ["/pods"])) == bool(values))
