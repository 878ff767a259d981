"""What scripts/cluster promises to those who run it by hand."""
from pathlib import Path

from calls import wait_for
from chart import namespace
from kube import NODE, unique


def test_down_leaves_a_foreign_folder_alone(cluster, tmp_path):
    (tmp_path / "thesis.txt").write_text("only copy")
    for command in "down", "up":
        result = cluster.script(command, check=False, env={"KUBELET_GATE_CLUSTER": str(tmp_path)})
        assert result.returncode == 1 and "is not a cluster's folder" in result.stderr
    assert (tmp_path / "thesis.txt").read_text() == "only copy"


def test_up_does_not_replace_a_running_cluster(cluster):
    result = cluster.script("up", check=False)
    assert result.returncode == 1 and "already running" in result.stderr
    assert NODE in cluster.script("enter", "kubectl", "get", "nodes").stdout


def test_the_api_server_records_calls_to_nodes_proxy(cluster):
    caller = cluster.account("get nodes/proxy")
    path = f"/api/v1/nodes/{NODE}/proxy/healthz"
    assert cluster.api_server.get(path, caller).text == "ok"
    events = wait_for("the event", lambda: [e for e in cluster.audit_events() if e["user"]["username"] == caller.user])
    assert events[0]["requestURI"] == path


def test_an_added_node_runs_pods_that_others_reach_and_leaves_nothing_when_removed(cluster, tenants, add_node):
    def fetch(namespace, pod, address):
        return cluster.kubectl("exec", "--namespace", namespace, pod, "--container=main", "--", "timeout", "3",
                               "wget", "-qO-", f"http://{address}:8080", check=False).stdout

    node = add_node(labels={"pool": "added"})
    assert cluster.api("GET", f"/api/v1/nodes/{node.name}")["metadata"]["labels"]["pool"] == "added"
    with namespace(cluster, unique("far")) as far:
        pod = cluster.start_pod(far, node.name, "echo far | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp",
                                labels={"app": "far"})["metadata"]["name"]
        service = cluster.api("POST", f"/api/v1/namespaces/{far}/services", {
            "metadata": {"name": "far"}, "spec": {"selector": {"app": "far"}, "ports": [{"port": 8080}]}})["spec"]
        assert [each["metadata"]["name"] for each in node.kubelet.get("/pods", cluster.admin).json()["items"]] == [pod]
        assert fetch(far, pod, cluster.pod("team-a", "web")["status"]["podIP"]) == "hello-team-a\n"
        wait_for("the Service from a pod", lambda: fetch("team-a", "web", service["clusterIP"]) == "far\n")
        assert cluster.run("curl", "--silent", f"http://{service['clusterIP']}:8080").stdout == "far\n"
        assert any(event["objectRef"].get("name") == pod for event in cluster.audit_events("pods"))

        again = cluster.script("add-node", node.name, check=False)
        assert again.returncode == 1 and "already a node" in again.stderr
        cgroups = (node.state / "cgroups").read_text().split()
        cluster.remove_node(node.name)
        assert cluster.api("GET", f"/api/v1/namespaces/{far}/pods")["items"] == []
    assert node.name not in cluster.kubectl("get", "nodes").stdout
    assert not any(Path(path).exists() for path in [node.state, *cgroups])


def test_the_first_node_and_unknown_nodes_cannot_be_removed(cluster):
    for name, reason in (NODE, "runs the control plane"), ("absent", "there is no node"), ("../pki", "a node's name"):
        result = cluster.script("remove-node", name, check=False)
        assert result.returncode != 0 and reason in result.stderr
