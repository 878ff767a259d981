"""Whom the gate takes for the kubelet, what it shows it, and how it reuses connections."""
import re

import pytest

from harness import NODE, Authority, wait_for

shared_gate = pytest.mark.shared_gate


@pytest.fixture
def changed_certificate(lab, kubelet):
    def change(certificate):
        kubelet.use_certificate(certificate, lab.ca)
        kubelet.drop_connections()
    yield change
    change(lab.ca.node(NODE))


@shared_gate
@pytest.mark.parametrize("make, status", [
    (lambda ca: ca.server("127.0.0.1"), 200), (lambda ca: ca.server(NODE), 200),
    (lambda ca: ca.server(common_name=f"system:node:{NODE}"), 200),
    (lambda ca: ca.node("node-2"), 502), (lambda ca: ca.node("node-2", NODE), 502),
    (lambda ca: ca.server(common_name=NODE), 502), (lambda ca: ca.server(NODE, lifetime=-60), 502),
    (lambda ca: ca.client(f"system:node:{NODE}"), 502), (lambda ca: Authority(ca.directory).node(NODE), 502),
], ids=["dialled address", "node's name", "node's subject", "another node", "another node that lists this one",
        "common name alone", "expired", "client certificate", "another CA"])
def test_the_kubelets_certificate_must_name_the_address_or_the_node(
        lab, api, kubelet, changed_certificate, make, status):
    changed_certificate(make(lab.ca))

    response = lab.gate.get("/healthz", api.admin())

    assert response.status == status
    assert status == 200 or (kubelet.requests == [] and "certificate" in response.text)


def test_a_server_name_replaces_both_names(lab, api, kubelet):
    gate = lab.start_gate(upstream_server_name="kubelet.example")
    kubelet.use_certificate(lab.ca.node(NODE, "127.0.0.1"))
    assert gate.get("/healthz", api.admin()).status == 502

    kubelet.use_certificate(lab.ca.server("kubelet.example"))
    assert gate.get("/healthz", api.admin()).status == 200


def test_a_kubelet_with_a_ca_of_its_own_can_be_pinned(lab, api, kubelet):
    own = Authority(lab.directory).server(NODE)
    gate = lab.start_gate(upstream_ca_file=own.cert)
    assert gate.get("/healthz", api.admin()).status == 502, "the cluster's CA no longer counts"

    kubelet.use_certificate(own)
    assert gate.get("/healthz", api.admin()).status == 200


def test_verification_is_never_skipped_silently(lab, api, kubelet):
    kubelet.use_certificate(Authority(lab.directory).server("other.example"))
    gate = lab.start_gate(upstream_insecure_skip_verify=True)

    assert gate.get("/healthz", api.admin()).status == 200
    assert "--upstream-insecure-skip-verify" in gate.log


def test_an_upstream_may_be_given_by_name(lab, api, kubelet):
    gate = lab.start_gate(upstream=f"https://localhost:{kubelet.port}")

    assert gate.get("/healthz", api.admin()).status == 200


def test_no_credential_is_sent_unless_named(lab, api, kubelet):
    own = lab.ca.client("gate")
    api.write_kubeconfig(lab.kubeconfig, user={"client-certificate": str(own.cert), "client-key": str(own.key)})

    lab.start_gate(upstream_token_file=None).get("/healthz", api.admin())
    lab.start_gate(upstream_client_cert_file=own.cert, upstream_client_key_file=own.key).get("/healthz", api.admin())

    assert [(request.certified, request.headers.get("Authorization")) for request in kubelet.requests] == [
        (None, None), ("gate", None)]


@shared_gate
@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_of_the_gate_itself_names_the_right_that_it_lacks(client, api, kubelet, status):
    kubelet.answer("/stats/summary", "Forbidden (user=gate)", status)

    response = client.get("/stats/summary", api.admin())

    assert response.status == 502 and "get nodes/stats" in response.text


@shared_gate
def test_callers_share_one_connection_to_the_kubelet(gate, api, kubelet, protocol):
    for _ in range(5):
        gate.get("/healthz", api.admin(), protocol=protocol)

    assert len(kubelet.requests) == 5 and len({request.connection for request in kubelet.requests}) == 1


def test_a_burst_leaves_a_bounded_pool_behind(lab, api):
    upstream = lab.start_kubelet()
    gate, release = lab.start_gate(upstream=upstream.url), upstream.hold("/healthz")
    callers = [(gate.connect("h2"), api.admin()) for _ in range(3)]
    responses = [client.send("GET", "/healthz", user) for client, user in callers for _ in range(90)]
    upstream.wait_for_request("/healthz", 270)

    release.set()

    assert {response.text for response in responses} == {"ok"}
    wait_for(lambda: len(upstream.open_wires) == 256, "the gate to close the rest")


@shared_gate
def test_a_read_is_retried_once_if_the_kubelet_had_closed_its_connection(gate, api, kubelet):
    user = api.admin()
    gate.get("/healthz", user)
    kubelet.on("/pods", lambda request: request.close() if len(kubelet.seen("/pods")) == 1 else request.reply("again"))
    kubelet.on("/configz", lambda request: request.close())

    assert gate.get("/pods", user).text == "again"
    assert gate.get("/configz", user).status == 502
    assert len(kubelet.seen("/configz")) == 2


@shared_gate
@pytest.mark.parametrize("method, path", [("POST", "/run/team-a/web/app"), ("GET", "/exec/team-a/web/app")])
def test_a_command_is_never_retried(gate, api, kubelet, method, path):
    gate.get("/healthz", api.admin())
    kubelet.on(path, lambda request: request.close())

    assert gate.request(method, path, api.admin()).status == 502
    assert len(kubelet.seen(path)) == 1


@shared_gate
def test_bytes_after_an_answer_never_become_the_next_callers(gate, api, kubelet):
    answer = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
    kubelet.on("/pods", lambda request: request.wire.send(f"{answer}mine{answer}lost"))

    assert gate.get("/pods", api.admin()).text == "mine"
    assert gate.get("/healthz", api.admin()).text == "ok"


@shared_gate
@pytest.mark.parametrize("answer", [
    "nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Type: a\rSet-Cookie: b\r\nContent-Length: 0\r\n\r\n",
    f"HTTP/1.1 200 OK\r\nVary: {'a' * 40000}\r\nContent-Length: 0\r\n\r\n",
], ids=["not HTTP", "two lengths", "unknown coding", "bare CR", "huge head"])
def test_an_ambiguous_answer_is_a_bad_gateway(client, api, kubelet, answer):
    kubelet.on("/pods", lambda request: request.wire.send(answer))

    assert client.get("/pods", api.admin()).status == 502


def test_a_caller_that_gave_up_on_a_slow_kubelet_is_logged_with_its_phase(gate, api, kubelet):
    user = api.admin()
    kubelet.on("/stats/summary", lambda request: request.hang())
    response = gate.connect().send("GET", "/stats/summary", user)
    kubelet.wait_for_request("/stats/summary")

    response.cancel()

    assert re.search(rf"{user.name} at 127.0.0.1 left after \d+ ms.*waiting.*stats", gate.wait_for_log("left after"))
