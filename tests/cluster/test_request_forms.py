"""Unusual requests get from the gate what they get from the real kubelet, though the gate holds only `get`."""
import pytest

from calls import wait_for
from gates import REVIEW_RIGHTS, Gate, rights_to_read
from kube import NODE, unique
from routes import running_pods
from streams import Refused, WebSocket

pytestmark = pytest.mark.usefixtures("node_at_rest")


@pytest.fixture(scope="module")
def reader(cluster):
    with Gate(cluster, cluster.account(*REVIEW_RIGHTS, *rights_to_read(cluster))) as running:
        yield running


@pytest.mark.parametrize("path", [
    "/healthz", "/healthz/ping", "/metrics", "/metrics/slis", "/metrics/cadvisor", "/metrics/resource",
    "/metrics/probes", "/configz", "/flagz", "/statusz", "/pods", "/runningpods/", "/stats/summary", "/logs/"])
def test_head(cluster, reader, path):
    through, direct = (server.request("HEAD", path, cluster.admin) for server in (reader, cluster.kubelet))
    assert through.status == direct.status
    assert direct.status != 200 or through.headers["Content-Type"] == direct.headers["Content-Type"]


@pytest.mark.parametrize("body", [None, "only_cpu_and_memory=true"])
def test_post_for_statistics(cluster, reader, body):
    def has_disk_figures(server):
        response = server.request("POST", "/stats/summary", cluster.admin,
                                  {"Content-Type": "application/x-www-form-urlencoded"}, body)
        return "fs" in response.json()["node"]
    assert has_disk_figures(reader) == has_disk_figures(cluster.kubelet) == (body is None)


@pytest.mark.parametrize("node", [f"{NODE}:10250", f"https:{NODE}:10250", f"https:{NODE}:"])
def test_a_node_with_its_port(cluster, reader, node):
    path = f"/api/v1/nodes/{node}/proxy/healthz"
    assert reader.get(path, cluster.admin).body == cluster.api_server.get(path, cluster.admin).body == b"ok"


def test_an_unsupported_subprotocol(cluster, tenants, gate):
    def refusal(server):
        with pytest.raises(Refused) as refused:
            with WebSocket(server, cluster.admin, "/exec/team-a/web/main?command=id&output=1", ["v9.example.com"]):
                pass
        return refused.value.response
    through = refusal(gate)
    assert through.status == refusal(cluster.kubelet).status == 403
    assert "subprotocols" in through.text


def test_a_pod_that_has_only_its_sandbox(cluster, reader):
    name, pods = unique("empty"), "/api/v1/namespaces/team-a/pods"

    def containers(server):
        listed = running_pods(server.get("/runningpods/", cluster.admin))
        return [names for metadata, names in listed if metadata["name"] == name]

    cluster.api("POST", pods, {"metadata": {"name": name}, "spec": {
        "nodeName": NODE, "serviceAccountName": "app", "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "main", "image": "localhost/absent:1", "imagePullPolicy": "Never"}]}})
    try:
        assert wait_for("its sandbox", lambda: containers(cluster.kubelet)) == containers(reader) == [[]]
    finally:
        cluster.api("DELETE", f"{pods}/{name}")
