"""The chart's inline shape, in the order that docs/inline.md gives."""
import contextlib
import json
import re
import subprocess

from calls import Server, wait_for
from chart import NAME, Agent, Release, namespace
from gates import BINARY
from kube import NODE, NODE_IP, unique

API_SERVER_USER = "kube-apiserver-kubelet-client"
VALUES = dict(shape="inline", apiServer={"host": "localhost"}, rbac={"acceptRootInEveryPod": True})


@contextlib.contextmanager
def guarded_node(release, self_signed=False):
    """The canary's steps, and afterwards the steps back."""
    cluster = release.cluster
    with cluster.kubelet_restarted("127.0.0.1", self_signed):
        cluster.kubectl("label", "node", NODE, "kubelet-gate/inline=true")
        try:
            yield release.wait()
        finally:
            cluster.kubectl("label", "node", NODE, "kubelet-gate/inline-")
            wait_for("the gate to leave the port", lambda: not release.pods())


def hostname_by_exec(cluster):
    return cluster.kubectl("exec", "--namespace=team-a", "web", "--container=main", "--", "hostname").stdout.strip()


def page_by_port_forward(cluster):
    with cluster.background("kubectl", "port-forward", "--namespace=team-a", "web", ":8080",
                            stdout=subprocess.PIPE, text=True) as forward:
        return Server("http://" + re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]).get("/").text


def statuses_of_relayed_calls(cluster):
    holder = cluster.account("get nodes/proxy")
    return {cluster.api_server.get(f"/api/v1/nodes/{NODE}/proxy{path}", holder).status
            for path in ("/pods", "/containerLogs/team-a/web/main", "/logs/")}


def test_inline_from_install_to_uninstall(cluster, tenants):
    with Release(cluster, "privileged") as release, namespace(cluster, unique("agents")) as agents:
        values = VALUES | dict(
            kubelet={"certFile": f"{cluster.pki}/kubelet-serving.crt", "keyFile": f"{cluster.pki}/kubelet-serving.key"},
            tls={"caBundle": cluster.ca.read_text(), "publishTo": [agents]})
        assert "kubectl label node NODE kubelet-gate/inline=true" in release.install(**values)
        agent = Agent(cluster, agents).start()
        release.cleanup.callback(cluster.grant(agent.user, "get nodes.kubelet-gate/metrics-resource @own-node"))
        assert cluster.review(API_SERVER_USER, "create nodes.kubelet-gate/exec")["allowed"]
        assert release.pods() == []

        with guarded_node(release) as first:
            assert hostname_by_exec(cluster) == "web"
            assert page_by_port_forward(cluster) == "hello-team-a\n"
            assert cluster.kubectl("get", "--raw", f"/api/v1/nodes/{NODE}/proxy/healthz").stdout == "ok"
            events = [json.loads(line) for line in release.log().splitlines() if line.startswith("{")]
            assert any(event["user"].get("username") == API_SERVER_USER
                       and event["requestURI"].startswith("/exec/team-a/web/main") for event in events)

            assert "node_cpu_usage_seconds_total" in agent.curl(f"{NODE_IP}:10250", "/metrics/resource").text
            assert agent.curl(f"{NODE_IP}:10250", "/pods").status == 403
            kubelets_port = Server(f"https://{NODE_IP}:10250", cluster.ca)
            assert kubelets_port.get("/pods", cluster.account("get nodes/proxy")).status == 403
            assert statuses_of_relayed_calls(cluster) == {200}
            passed, logs = release.test()
            assert passed and "the gate may create nodes/proxy" in logs, logs
            assert all(f"kubectl {each}: the API server's call passed the gate" in logs for each in ("logs", "exec"))

            release.install(**values, legacyNodesProxy=True, refuseRelayedCalls=True)
            assert release.wait()["metadata"]["uid"] != first["metadata"]["uid"]
            assert statuses_of_relayed_calls(cluster) == {403}
            assert kubelets_port.get("/pods", cluster.account("get nodes/proxy")).status == 200
            assert hostname_by_exec(cluster) == "web"

            release.helm("rollback", NAME, "1")
            release.wait()
            assert kubelets_port.get("/pods", cluster.account("get nodes/proxy")).status == 403
            assert hostname_by_exec(cluster) == "web"

        release.helm("uninstall", NAME)
        assert release.leftovers() == []
        assert hostname_by_exec(cluster) == "web"


def test_inline_defaults_fit_a_self_signed_kubelet(cluster, tenants):
    with Release(cluster, "privileged") as release:
        release.install(**VALUES)
        with guarded_node(release, self_signed=True):
            assert hostname_by_exec(cluster) == "web"
            assert cluster.kubectl("logs", "--namespace=team-a", "web", "--container=main").stdout == "hello-team-a\n"

            release.install(**VALUES, inline={"apiServerUsers": ["someone-else"]}, podLabels={"forgets": "verdicts"})
            release.wait()
            passed, logs = release.test()
            assert not passed, logs
            assert re.search(f"FAILED  kubectl exec: .*{API_SERVER_USER}.*inline.apiServerUsers", logs), logs


def test_check_inline_fails_where_the_api_server_goes_around_the_gate(cluster, tenants, start_gate):
    """The kubelet keeps its port here, so logs and exec work, as they do through the tunnel of k3s."""
    result = cluster.run(BINARY, "check-inline", "--namespace=team-b", "--pod=vault", "--admin-url",
                         start_gate().admin.url, "--kubeconfig", cluster.env["KUBECONFIG"], check=False)
    assert result.returncode == 1 and result.stdout.count("it works, but the gate never saw the call") == 2, result


def test_inline_follows_a_rotated_certificate(cluster, tenants):
    """The folder is laid out as the kubelet does it: one file for each pair, and an absolute link to the latest."""
    folder = cluster.state / unique("rotating")
    folder.mkdir()
    current = folder / "kubelet-server-current.pem"

    def rotate(name):
        pair = cluster.issue(f"/CN=system:node:{NODE}", f"subjectAltName=IP:{NODE_IP},DNS:{name}")
        (folder / name).write_text("".join(path.read_text() for path in pair))
        (folder / "link").symlink_to(folder / name)
        (folder / "link").replace(current)

    def served_names():
        with Server(f"https://{NODE_IP}:10250", cluster.ca).connect() as connection:
            return [value for _, value in connection.getpeercert()["subjectAltName"]]

    rotate("first")
    with Release(cluster, "privileged") as release:
        release.install(**VALUES, kubelet=dict(certFile=str(current), keyFile=str(current), rotatesCertificate=True))
        with guarded_node(release):
            assert "first" in served_names()
            rotate("second")
            wait_for("the new certificate", lambda: "second" in served_names())
            assert hostname_by_exec(cluster) == "web"
