"""The chart's node and gateway shapes and its sidecar example, from the image that scripts/image builds."""
import base64
import ctypes
import json

import pytest

from calls import Caller, wait_for
from chart import (CHART, NAME, Agent, Release, is_ready, load_image, namespace, prometheus_agent, query,
                   served_certificate)
from kube import BUSYBOX, NODE, NODE_IP, RBAC, unique
from pages import blocks, follow


@pytest.fixture
def agents(cluster):
    with namespace(cluster, unique("agents")) as name:
        yield name


def kernel_has_landlock():
    landlock_create_ruleset, only_tell_the_version = 444, 1
    return ctypes.CDLL(None).syscall(landlock_create_ruleset, None, ctypes.c_size_t(0), only_tell_the_version) > 0


def may(cluster, user, right):
    return cluster.review(user, right)["allowed"]


def test_node_shape_from_install_to_uninstall(cluster, tenants, agents):
    with Release(cluster) as release:
        values = dict(tls={"publishTo": [agents]}, callerRoles={"create": True, "aggregateTenantRights": True})
        assert release.server_name in release.install(**values)
        agent = prometheus_agent(release, agents, "cadvisor")
        binding = {"metadata": {"name": agent.name}, "subjects": [{"kind": "User", "name": agent.user}],
                   "roleRef": {"kind": "ClusterRole", "name": f"{NAME}-metrics-own-node"}}
        cluster.api("POST", f"{RBAC}/clusterrolebindings", binding)
        release.cleanup.callback(cluster.api, "DELETE", f"{RBAC}/clusterrolebindings/{agent.name}")
        cluster.grant(agent.user, "list pods", "watch pods", namespace=release.namespace)
        agent.start()
        first = release.wait()

        # Nothing in the pod opens another node.
        gate_user = f"system:serviceaccount:{release.namespace}-nodes:{NODE}"
        assert may(cluster, gate_user, f"get nodes/metrics {NODE}")
        assert not any(may(cluster, gate_user, right) for right in (
            f"get nodes/proxy {NODE}", f"get nodes/log {NODE}", "get secrets", "get nodes/pods node-b"))
        assert not any(may(cluster, f"system:serviceaccount:{release.namespace}:{NAME}", f"get nodes/{each} {NODE}")
                       for each in ("pods", "metrics", "proxy"))
        assert "node_cpu_usage_seconds_total" in agent.get_when_routed(release, "/metrics/resource").text
        assert agent.get(release, "/pods").status == 403
        assert agent.get(release, "/containerLogs/team-a/web/main").status == 403
        passed, logs = release.test()
        assert passed and "the gate may get nodes/stats" in logs and "upstream: it answers" in logs, logs
        assert ("the gate may get nodes/pods" in logs) == (cluster.version >= (1, 33))  # before, it takes nodes/proxy
        series = wait_for("Prometheus to scrape", lambda: query(agent, "machine_cpu_cores"))
        assert series[0]["metric"]["node"] == NODE

        gate = release.at(first["status"]["podIP"])
        same_account_off_the_node = Caller(agent.user, cluster.token(agents, agent.name))
        assert gate.get("/metrics/resource", same_account_off_the_node).status == 403
        assert f'"username":"{agent.user}"' in release.log()
        assert "system calls are not confined" not in release.log()
        assert ("file access is not confined" in release.log()) != kernel_has_landlock()

        viewer = cluster.account()
        cluster.kubectl("create", "rolebinding", unique("view"), "--namespace=team-a", "--clusterrole=view",
                        "--user", viewer.user)
        wait_for("view", lambda: cluster.review(viewer.user, "get pods.kubelet-gate/stats", "team-a")["allowed"])
        assert gate.get("/namespaces/team-a/stats/summary", viewer).status == 200
        assert gate.get("/namespaces/team-b/stats/summary", viewer).status == 403

        # An upgrade keeps the certificate, and shrinks the role with the routes.
        certificate = served_certificate(gate)
        release.install(**values, routes=["metrics-cadvisor"])
        second = release.wait()
        assert second["metadata"]["uid"] != first["metadata"]["uid"]
        assert served_certificate(release.at(second["status"]["podIP"])) == certificate
        assert agent.get_when_routed(release, "/metrics/resource").status == 403
        assert agent.get(release, "/metrics/cadvisor").status == 200
        wait_for("the role to shrink", lambda: not may(cluster, gate_user, f"get nodes/pods {NODE}"))

        release.helm("rollback", NAME, "1")
        assert served_certificate(release.at(release.wait()["status"]["podIP"])) == certificate
        assert agent.get_when_routed(release, "/metrics/resource").status == 200

        release.helm("uninstall", NAME)
        wait_for("the pods to end", lambda: not release.pods())
        assert release.leftovers() == []


def test_certificate_is_renewed_under_the_same_ca(cluster):
    def certificates():
        data = release.get("secret", f"{NAME}-tls")["data"]
        assert base64.b64decode(data["ca.crt"]).decode() == release.get("configmap", f"{NAME}-ca")["data"]["ca.crt"]
        return data["ca.crt"], data["tls.crt"]

    with Release(cluster) as release:
        values = dict(nodeSelector={"no": "node"}, tls={"extraNames": ["gate.example.com", NODE_IP]})
        release.install(nodeSelector=values["nodeSelector"])
        first = certificates()
        release.install(**values)
        renamed = certificates()
        secret = release.get("secret", f"{NAME}-tls")
        del secret["metadata"]["resourceVersion"]  # what follows ages it, as Helm's own doing
        secret["metadata"]["annotations"]["kubelet-gate/renew-after"] = "1"
        cluster.kubectl("apply", "--server-side", "--field-manager=helm", "--force-conflicts", "--filename=-",
                        input=json.dumps(secret))
        release.install(**values)
        (ca,), leaves = map(set, zip(first, renamed, certificates()))
        assert len(leaves) == 3

        path = cluster.pki / unique("ca")
        path.write_bytes(base64.b64decode(ca))
        for check in ("-verify_ip", NODE_IP), ("-verify_hostname", "gate.example.com"):
            cluster.run("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", path, *check,
                        input=base64.b64decode(certificates()[1]).decode())


def test_own_secret_and_a_certificate_for_each_node_on_the_hosts_network(cluster, tenants):
    """Container logs need nodes/proxy, which the gate then holds for its own node alone."""
    folder = cluster.state / unique("client")
    folder.mkdir()
    for source, name in zip(cluster.certificate(f"{NAME}:{NODE}").certificate, ("tls.crt", "tls.key")):
        source.rename(folder / name)
    with Release(cluster, "privileged") as release:
        certificate, key = cluster.issue("/CN=gate", f"subjectAltName=DNS:{release.server_name}")
        cluster.kubectl("create", "secret", "generic", "own", "--namespace", release.namespace,
                        f"--from-file=tls.crt={certificate}", f"--from-file=tls.key={key}",
                        f"--from-file=ca.crt={cluster.ca}")
        values = dict(routes=["container-logs"], node={"hostNetwork": True},
                      tls={"source": "secret", "secretName": "own"}, tokenAudiences=[NAME],
                      upstream={"clientCertificate": {"hostPath": str(folder), "nodes": [NODE]}})
        release.install(**values)
        first = release.wait()
        reader = cluster.account("get pods/log", namespace="team-a", audiences=[NAME])
        assert release.at(NODE_IP).get("/containerLogs/team-a/web/main", reader).text == "hello-team-a\n"
        assert may(cluster, f"{NAME}:{NODE}", f"get nodes/proxy {NODE}")
        assert not may(cluster, f"{NAME}:{NODE}", "get nodes/proxy node-b")
        assert not may(cluster, f"system:serviceaccount:{release.namespace}:{NAME}", f"get nodes/proxy {NODE}")

        release.install(**values, podLabels={"revision": "2"})  # must not stall on the port
        assert release.wait()["metadata"]["uid"] != first["metadata"]["uid"]
        passed, logs = release.test()
        assert passed, logs


def test_self_signed_kubelet(cluster):
    caller = cluster.account("get nodes.kubelet-gate/stats")
    with Release(cluster, "privileged") as release, cluster.kubelet_restarted(self_signed=True):
        assert "upstream.trust=kubelet-certificate" in release.install()
        advice = "check upstream.trust (on kubeadm, set it to kubelet-certificate)"
        wait_for("the gate to say why it is not ready", lambda: advice in release.readiness())
        assert advice in release.log() and "--upstream" not in release.log()
        assert release.helm("upgrade", NAME, CHART, "--reuse-values", "--wait", "--timeout=5s", check=False).returncode
        passed, logs = release.test()
        assert not passed and "self-signed" in logs, logs

        release.install("--wait", upstream={"trust": "kubelet-certificate"})
        gate = release.at(release.wait()["status"]["podIP"])
        assert gate.get("/stats/summary", caller).status == 200

        release.install()  # forgets the value
        wait_for("the new pod's complaint", lambda: advice in release.readiness())
        assert sorted(map(is_ready, release.pods())) == [False, True]
        assert gate.get("/stats/summary", caller).status == 200


def test_the_manuals_gateway_works_with_self_signed_kubelets(cluster, tenants, tmp_path):
    caller = cluster.account("get nodes.kubelet-gate/stats")
    install, = blocks("shapes.md", "sh", "Gateway")
    with cluster.kubelet_restarted(self_signed=True), Release(cluster, namespace=NAME) as release:
        follow(cluster, tmp_path, install.replace(f"kubectl create namespace {NAME}\n", ""))
        gateway = release.at(release.wait("deployment")["status"]["podIP"])
        path = f"/api/v1/nodes/{NODE}/proxy/stats/summary"
        wait_for("the node's answer", lambda: gateway.get(path, caller).status == 200)

        follow(cluster, tmp_path, *blocks("shapes.md", "sh", "What the administrator does"))
        path = "/apis/kubelet-gate/v1/namespaces/team-a/pods/web/stats"
        wait_for("the pod's statistics", lambda: '"web"' in cluster.kubectl("get", "--raw", path, check=False).stdout)


def test_gateway_shape_from_install_to_uninstall(cluster, agents):
    with Release(cluster) as release:
        values = dict(shape="gateway", tls={"publishTo": [agents]}, networkPolicy={"create": True},
                      gateway={"podDisruptionBudget": True}, audit={"skipAllowedScrapes": True})
        release.install(**values)
        prometheus, agent = prometheus_agent(release, agents, "cadvisor-by-gateway"), Agent(cluster, agents)
        release.cleanup.callback(
            cluster.grant(prometheus.user, "get nodes.kubelet-gate/metrics-cadvisor", "list nodes", "watch nodes"))
        release.cleanup.callback(cluster.grant(agent.user, "get nodes.kubelet-gate/stats @own-node"))
        prometheus.start()
        agent.start()
        release.wait("deployment")
        assert len(release.pods()) == 2

        stats = f"/api/v1/nodes/{NODE}/proxy/stats/summary"
        assert agent.get_when_routed(release, stats).json()["node"]["nodeName"] == NODE
        with cluster.extra_node(NODE_IP) as other:
            assert agent.get(release, stats.replace(NODE, other)).status == 403
        passed, logs = release.test()
        assert passed and "the gate may list nodes" in logs, logs
        wait_for("Prometheus to scrape", lambda: query(prometheus, "machine_cpu_cores"))

        release.install(**values, routes=["metrics-cadvisor"])
        release.wait("deployment")
        assert agent.get_when_routed(release, stats).status == 403
        release.helm("rollback", NAME, "1")
        release.wait("deployment")
        assert agent.get_when_routed(release, stats).status == 200
        release.helm("uninstall", NAME)
        assert release.leftovers() == []


def test_api_server_accepts_what_this_cluster_cannot_run(cluster):
    if cluster.version < (1, 34):
        pytest.skip("PreferSameNode needs Kubernetes 1.34")
    with Release(cluster) as release:
        values = {"upstream": {"nodeAccounts": {"enabled": False}},  # a dry run makes no namespace for their objects
                  "hostUsers": False, "node": {"trafficPolicy": "PreferSameNode"}, "dashboard": {"create": True},
                  "networkPolicy": {"create": True, "callers": [{"namespaceSelector": {}}]}}
        manifests = release.helm("template", NAME, CHART, "--skip-tests", "--values=-", input=json.dumps(values)).stdout
        result = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors",
                                 "--filename=-", "-ojson", input=manifests)
        assert '"hostUsers": false' in result.stdout and '"trafficDistribution": "PreferSameNode"' in result.stdout


def test_sidecar_example(cluster):
    load_image(cluster)
    example = (CHART / "examples/sidecar.yaml").read_text().replace("image: busybox:1", f"image: {BUSYBOX}")

    def in_agent(*arguments, **options):
        return cluster.kubectl("--namespace=sidecar-example", arguments[0], "daemonset/agent", "--container=agent",
                               *arguments[1:], **options)

    cluster.apply(example)
    try:
        cluster.kubectl("rollout", "status", "daemonset/agent", "--namespace=sidecar-example", "--timeout=90s")
        wait_for("the agent's first scrape", lambda: "node_cpu_usage_seconds_total" in in_agent("logs").stdout)
        assert "No such file" in in_agent("exec", "--", "ls", "/var/run/secrets", check=False).stderr
        refused = in_agent("exec", "--", "wget", "-qO-", "http://127.0.0.1:10270/metrics/cadvisor", check=False)
        assert "403" in refused.stderr
    finally:
        cluster.kubectl("delete", "--wait=false", "--filename=-", input=example)
