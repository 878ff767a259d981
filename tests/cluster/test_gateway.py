"""One gate for all nodes, finding them through the real API server."""
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from calls import wait_for
from gates import DISCOVERY_RIGHTS, REVIEW_RIGHTS
from kube import NODE, NODE_IP, unique
from routes import families

pytestmark = pytest.mark.usefixtures("node_at_rest")


def proxy(node, path):
    return f"/api/v1/nodes/{node}/proxy{path}"


@pytest.fixture
def gateway(cluster, start_gate):
    return start_gate(gateway=True, node_name=None).wait_until_nodes_are_listed(cluster.admin)


def answer_once_known(gateway, caller, node):
    def answer():
        response = gateway.get(proxy(node, "/healthz"), caller)
        return response.status != 404 and response
    return wait_for(f"the gateway to learn of {node}", answer, timeout=15)


def test_it_answers_as_the_api_servers_node_proxy_does(cluster, tenants, gateway):
    caller, path = cluster.account("get nodes.kubelet-gate/metrics-resource"), proxy(NODE, "/metrics/resource")
    assert families(gateway.get(path, caller)) == families(cluster.api_server.get(path, cluster.admin)) != []
    assert cluster.api_server.get(path, caller).status == 403
    assert gateway.get(proxy(NODE, "/pods"), caller).status == 403


def test_it_serves_tenant_views(cluster, tenants, gateway):
    tenant = cluster.account("list pods", namespace="team-a")
    pods = gateway.get(proxy(NODE, "/namespaces/team-a/pods"), tenant).json()["items"]
    assert {pod["metadata"]["namespace"] for pod in pods} == {"team-a"}
    assert gateway.get(proxy(NODE, "/namespaces/team-b/pods"), tenant).status == 403


def test_rights_are_checked_per_node_before_a_node_is_revealed(cluster, gateway):
    caller = cluster.account(f"get nodes/healthz {NODE}")
    assert gateway.get(proxy(NODE, "/healthz"), caller).text == "ok"
    with cluster.extra_node(NODE_IP) as present:
        answer_once_known(gateway, cluster.admin, present)
        answers = [(node, gateway.get(proxy(node, "/healthz"), caller)) for node in (present, "absent")]
    assert [response.status for _, response in answers] == [403, 403]
    assert len({response.text.replace(node, "NODE") for node, response in answers}) == 1


def test_it_follows_nodes_as_they_come_and_go_and_verifies_each(cluster, gateway):
    with cluster.extra_node(NODE_IP) as node:
        assert answer_once_known(gateway, cluster.admin, node).status == 502  # that kubelet's certificate is node-a's
    wait_for("the node to go", lambda: gateway.get(proxy(node, "/healthz"), cluster.admin).status == 404, timeout=15)


def test_a_node_cannot_point_the_gateway_at_loopback(cluster, gateway):
    with socket.create_server(("127.0.0.1", 0)) as local, cluster.extra_node(*local.getsockname()) as node:
        assert answer_once_known(gateway, cluster.admin, node).status == 502
        local.setblocking(False)
        with pytest.raises(BlockingIOError):
            local.accept()


def test_a_silent_node_holds_up_no_other(cluster, gateway):
    with socket.create_server((NODE_IP, 0)) as silent, cluster.extra_node(*silent.getsockname()) as node, \
            ThreadPoolExecutor() as pool:
        waiting = pool.submit(answer_once_known, gateway, cluster.admin, node)
        silent.settimeout(30)
        with silent.accept()[0]:
            assert gateway.get(proxy(NODE, "/healthz"), cluster.admin).text == "ok"
            assert not waiting.done()
        silent.close()
        assert waiting.result().status == 502


def test_routes_that_need_nodes_proxy_take_a_client_certificate(cluster, tenants, gateway, start_gate):
    identity = cluster.certificate(unique("gateway"))
    cluster.grant(identity.user, *REVIEW_RIGHTS, *DISCOVERY_RIGHTS, "* nodes/proxy")
    with_certificate = start_gate(identity, gateway=True, node_name=None).wait_until_nodes_are_listed(cluster.admin)
    logs, run = proxy(NODE, "/containerLogs/team-a/web/main"), proxy(NODE, "/run/team-a/web/main?cmd=hostname")
    assert gateway.get(logs, cluster.admin).status == 403
    assert with_certificate.get(logs, cluster.admin).text == "hello-team-a\n"
    assert with_certificate.request("POST", run, cluster.admin).status == 403


def test_a_nodes_gate_takes_the_same_form_for_its_own_node_only(cluster, gate):
    assert gate.get(proxy(NODE, "/healthz"), cluster.admin).text == "ok"
    assert gate.get(proxy("node-b", "/healthz"), cluster.admin).status == 404
