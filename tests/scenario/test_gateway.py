"""One gate for every node: rights per node, and no trust in what a node says of itself."""
import socket

import pytest

from harness import WEBSOCKET, Authority

A, B, V6 = "192.0.2.1", "192.0.2.2", "2001:db8::1"
LINK_LOCAL = "169.254.7.7"
pytestmark = pytest.mark.private_network(A, B, V6, LINK_LOCAL)


def via(node, path="/healthz"):
    return f"/api/v1/nodes/{node}/proxy{path}"


def test_each_request_goes_to_its_node_with_that_nodes_rights(lab, api, protocol):
    a, b = lab.start_node("a", A), lab.start_node("b.example", V6)
    gateway = lab.start_gateway()
    client, of_a, of_all = gateway.connect(protocol), api.user("get nodes/metrics", names=["a"]), api.admin()

    assert client.get(via("a", "/metrics/cadvisor?x=1"), of_a).status == 200
    assert client.get(via("b.example", "/metrics"), of_a).status == 403
    response = client.get(via("b.example", "/metrics/probes"), of_all)

    assert [[request.target for request in node.requests] for node in [a, b]] == [
        ["/metrics/cadvisor?x=1"], ["/metrics/probes"]]
    event = gateway.last_event(response)
    assert event["objectRef"]["name"] == event["annotations"]["kubelet-gate/node"] == "b.example"


def test_only_a_caller_with_the_right_learns_whether_a_node_exists(lab, api):
    lab.start_node("known", A)
    gateway, nobody = lab.start_gateway(), api.user()

    known, other = (gateway.get(via(node), nobody) for node in ["known", "other"])

    assert (known.status, known.text.replace("known", "other")) == (other.status, other.text) and other.status == 403
    assert gateway.get(via("other")).status == 401
    for path in [via("other"), "/healthz", via("known:22"), via("https:known:10250"), via(A)]:
        assert gateway.get(path, api.admin()).status == 404


def test_own_node_is_the_node_in_the_path(lab, api):
    lab.start_node("a", A), lab.start_node("b", B)
    gateway, agent = lab.start_gateway(), api.user("get nodes/healthz", names=["@own-node"], node="a")

    assert [gateway.get(via(node), agent).status for node in "aba"] == [200, 403, 200]


def test_tenant_views(lab, api):
    lab.start_node("a", A)
    gateway, tenant = lab.start_gateway(), api.user("list pods", namespace="team-a")

    pods = gateway.get(via("a", "/namespaces/team-a/pods"), tenant).json()["items"]

    assert [pod["metadata"]["name"] for pod in pods] == ["web"]
    assert gateway.get(via("a", "/namespaces/team-b/pods"), tenant).status == 403


def test_a_scraper_beside_the_gateway_holds_no_credential(lab, api):
    lab.start_node("a", A)
    api.grant("prometheus", "get nodes/metrics")
    gateway = lab.start_gateway(secure_listen_address=None, local_listen_address="127.0.0.1:0", local_user="prometheus")

    assert [gateway.connect_local().get(via("a", path)).status for path in ["/metrics", "/pods"]] == [200, 403]


@pytest.mark.parametrize("with_certificate", [False, True])
def test_no_sensitive_route_and_no_nodes_proxy_on_a_token(lab, api, with_certificate):
    node, own, admin = lab.start_node("a", A), lab.ca.client("gateway"), api.admin()
    credential = dict(upstream_client_cert_file=own.cert, upstream_client_key_file=own.key) if with_certificate else {}
    gateway = lab.start_gateway(legacy_nodes_proxy=True, **credential)

    assert gateway.get(via("a", "/exec/team-a/web/app"), admin, WEBSOCKET).status == 403
    for path in ["/attach/team-a/web/app", "/portForward/team-a/web", "/run/team-a/web/app",
                 "/checkpoint/team-a/web/app"]:
        assert gateway.request("POST", via("a", path), admin).status == 403
    assert gateway.request("PUT", via("a", "/debug/flags/v"), admin, body="9").status == 403
    for path in ["/containerLogs/team-a/web/app", "/debug/pprof/heap"]:
        assert gateway.get(via("a", path), admin).status == (200 if with_certificate else 403)
    assert [request.certified for request in node.requests] == (["gateway"] * 2 if with_certificate else [])


def test_a_node_that_claims_anothers_address_gets_neither_its_answers_nor_its_connection(lab, api):
    honest = lab.start_node("honest", A, lab.ca.node("honest", A))
    api.nodes.put("liar", honest.port, InternalIP=A)
    gateway = lab.start_gateway()

    assert [gateway.get(via(node), api.admin()).status for node in ["honest", "liar"]] == [200, 502]
    assert len(honest.requests) == 1


def test_a_certificate_must_name_the_node_itself(lab, api):
    certificates = {"address": lab.ca.server(A), "a.wild": lab.ca.server("*.wild"),
                    "listed": lab.ca.node("x", "listed"), "foreign": Authority(lab.directory).node("foreign"),
                    "twice": lab.ca.server(A, common_name=["system:node:twice", "system:node:x"])}
    refused = {name: lab.start_node(name, A, certificate) for name, certificate in certificates.items()}
    lab.start_node("named", A, lab.ca.server("named"))
    gateway = lab.start_gateway()

    for name, kubelet in refused.items():
        assert gateway.get(via(name), api.admin()).status == 502
        assert kubelet.requests == []
    assert gateway.get(via("named"), api.admin()).status == 200


def test_loopback_and_link_local_addresses_are_never_dialled(lab, api):
    addresses = ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", "localhost", "127.1",
                 "0x7f000001", LINK_LOCAL, f"::ffff:{LINK_LOCAL}", "fe80::1"]
    listener = lab.start_kubelet(host="::")
    for number, address in enumerate(addresses):
        api.nodes.put(f"node-{number}", listener.port, InternalIP=address)
    gateway = lab.start_gateway()

    for number, address in enumerate(addresses):
        response = gateway.get(via(f"node-{number}"), api.admin())
        assert response.status == 502 and "loopback or link-local" in response.text, address
    assert listener.connections == 0


@pytest.mark.parametrize("types, wanted", [(None, A), ("ExternalIP,InternalIP", B), ("ExternalDNS", None)])
def test_the_preferred_type_of_address_is_dialled(lab, api, types, wanted):
    kubelet = lab.start_kubelet(lab.ca.node("a"), "0.0.0.0")
    api.nodes.put("a", kubelet.port, Hostname="a", ExternalIP=B, InternalIP=A)

    response = lab.start_gateway(kubelet_preferred_address_types=types).get(via("a"), api.admin())

    assert response.status == (200 if wanted else 502)
    assert [request.headers.get("Host").split(":")[0] for request in kubelet.requests] == ([wanted] if wanted else [])


def test_a_dead_node_slows_no_other(lab, api):
    lab.start_node("alive", A), lab.start_node("refusing", B).stop()
    hanging = lab.start_node("hanging", B)
    hanging.on("*", lambda request: request.hang())
    with socket.create_server((B, 0)) as silent:
        api.nodes.put("silent", silent.getsockname()[1], InternalIP=B)
        gateway, admin = lab.start_gateway(), api.admin()
        client = gateway.connect("h2")
        for _ in range(20):
            client.send("GET", via("hanging"), admin)
        hanging.wait_for_request("/healthz", 20)
        for _ in range(5):
            client.send("GET", via("silent"), admin)

        assert [client.get(via(node), admin).status for node in ["alive", "refusing", "alive"]] == [200, 502, 200]
        assert gateway.metric("requests_total") == 3, "the others are still waiting"


def test_a_sweep_reuses_each_nodes_connection(lab, api):
    nodes = {f"node-{number}": lab.start_node(f"node-{number}", A) for number in range(5)}
    client, admin = lab.start_gateway().connect(), api.admin()

    assert {client.get(via(name), admin).status for name in list(nodes) * 3} == {200}
    assert [kubelet.connections for kubelet in nodes.values()] == [1] * 5
