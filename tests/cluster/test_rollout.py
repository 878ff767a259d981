"""docs/migration.md on three nodes: from bare kubelets, through observing, to enforcing with node accounts.

It has a cluster of its own, because it ends by looking at every grant there is. The kubelets sign their own
certificates, as on kubeadm, so the page's commands run as they are printed.
"""
import collections
import concurrent.futures
import json
import subprocess

import pytest

from calls import Server, wait_for
from chart import NAME, SERVICE_ACCOUNT, load_image, prometheus_with, query
from gates import BINARY
from guarding import never_failing
from kube import NODE, RBAC, running_cluster
from pages import blocks, follow

SCRAPE = {"scrape_configs": [{
    "job_name": "kubelet", "scheme": "https", "metrics_path": "/metrics/resource",
    "kubernetes_sd_configs": [{"role": "node"}], "tls_config": {"insecure_skip_verify": True},
    "authorization": {"credentials_file": f"{SERVICE_ACCOUNT}/token"}}]}


@pytest.fixture
def fleet(real_cluster_possible):
    """A new cluster of three nodes."""
    with running_cluster(borrow=False) as fleet:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: fleet.add_node(name, certificate="self-signed"), ["node-b", "node-c"]))
        fleet.script("kubelet", "--self-signed")
        load_image(fleet)
        yield fleet


def port_10250(cluster, name):
    """The kubelet, or the gate in its place, since both serve the same certificate."""
    node = cluster.node(name)
    return Server(node.kubelet.url, node.path("/var/lib/kubelet/pki/kubelet.crt"), name)


def echoes(session):
    session.stdin.write(b"here\n")
    return session.stdout.readline() == b"here\n"


def nodes_by_holder_of_nodes_proxy(cluster):
    """Read from RBAC itself, so as not to rest on the product's own scan. "*" stands for every node."""
    rules = {role["metadata"]["name"]: role.get("rules") or []
             for role in cluster.api("GET", f"{RBAC}/clusterroles")["items"]}
    nodes = collections.defaultdict(set)
    for binding in cluster.api("GET", f"{RBAC}/clusterrolebindings")["items"]:
        for rule in rules.get(binding["roleRef"]["name"], []):
            groups, resources = set(rule.get("apiGroups", [])), set(rule.get("resources", []))
            if groups & {"", "*"} and resources & {"nodes/proxy", "*/proxy", "*"}:
                for subject in binding.get("subjects", []):
                    nodes[subject.get("namespace"), subject["name"]].update(rule.get("resourceNames") or "*")
    return dict(nodes)


def test_three_nodes_go_from_observing_to_enforcing_and_a_fourth_joins(fleet, tmp_path):
    def run(*steps):
        return follow(fleet, tmp_path, *steps)

    def agent_gets(path):
        return [port_10250(fleet, node).get(path, agent).status for node in nodes]

    def scraped(since):
        """The nodes whose latest scrape succeeded, and began after `since`."""
        up = f'up == 1 and timestamp(up) > {since}'
        return sorted(series["metric"]["instance"] for series in query(prometheus, up))

    def wait_for_scrapes():
        now = wait_for("Prometheus", lambda: query(prometheus, "vector(time())"))[0]["value"][1]
        wait_for(f"scrapes of {nodes}", lambda: scraped(now) == nodes)

    built_in = nodes_by_holder_of_nodes_proxy(fleet)
    nodes = [NODE, "node-b", "node-c"]
    agent = fleet.account()
    revoke_nodes_proxy = fleet.grant(agent.user, "get nodes/proxy")
    prometheus = prometheus_with(fleet, "default", SCRAPE, ca=False)
    fleet.grant(prometheus.user, "get nodes/metrics", "list nodes", "watch nodes")
    prometheus.start()
    assert agent_gets("/pods") == [200] * 3

    # Observing changes nothing for anyone, not even on a connection from before.
    observe, report, suggest, enforce = blocks("migration.md", "sh", "Observe first")
    own_log = f"/api/v1/namespaces/default/pods/{prometheus.name}/log?limitBytes=1"
    with fleet.background("kubectl", "exec", "-i", prometheus.name, "--", "cat", stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as session:
        assert echoes(session)
        with never_failing(lambda: fleet.api_server.get(own_log, fleet.admin),
                           lambda: port_10250(fleet, "node-b").get("/pods", agent)):
            run(observe)
        assert echoes(session)
    assert agent_gets("/pods") == [200] * 3
    wait_for_scrapes()

    # The report names the agent alone, and the suggested role keeps it working once the gates enforce.
    assert agent.user in run(report)
    summary = json.loads(fleet.run(BINARY, "audit", "report", "-o", "json", tmp_path / "gate.log").stdout)
    assert {(row["user"], row["route"]) for row in summary["wouldBeRefused"]} == {(agent.user, "pods")}
    said = run(suggest, enforce)
    assert all(line in said for line in blocks("install.md", "text", "Guard every node")[0].splitlines())
    assert agent_gets("/pods") == [200] * 3
    assert agent_gets("/configz") == [403] * 3  # it never used this, so its nodes/proxy no longer opens it
    assert fleet.api_server.get("/api/v1/nodes/node-b/proxy/configz", agent).status == 403
    revoke_nodes_proxy()

    # A node joins as an autoscaler would start it, and nobody does anything for it.
    fleet.add_node("node-d", certificate="self-signed")
    wait_for("its gate", lambda: "Audit-Id" in port_10250(fleet, "node-d").get("/healthz").headers)
    nodes.append("node-d")
    pod = fleet.start_pod("default", "node-d", "echo joined; sleep 3600")["metadata"]["name"]
    wait_for("its log", lambda: fleet.kubectl("logs", pod, check=False).stdout == "joined\n")
    assert fleet.kubectl("exec", pod, "--", "hostname").stdout == f"{pod}\n"
    wait_for_scrapes()
    assert fleet.pod("default", prometheus.name)["status"]["containerStatuses"][0]["restartCount"] == 0
    assert agent_gets("/pods") == [200] * 4

    assert nodes_by_holder_of_nodes_proxy(fleet) == built_in | {(f"{NAME}-nodes", node): {node} for node in nodes}
    scan = fleet.run(BINARY, "rbac", "scan", "--fail-on=nodes-proxy", "-o", "json")
    assert json.loads(scan.stdout)["nodesProxy"] == []
