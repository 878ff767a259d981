"""Keep-alive, pipelining, TLS and addresses, toward callers."""
import re
import ssl
import subprocess

import pytest

from harness.gate import dial, tls_context
from harness.wire import Wire

shared_gate = pytest.mark.shared_gate


@shared_gate
def test_each_request_on_a_connection_has_its_own_identity(client, api, kubelet):
    allowed, refused = api.user("get nodes/healthz"), api.user()

    statuses = [client.get("/healthz", user).status for user in [allowed, None, refused, allowed]]

    assert statuses == [200, 401, 403, 200]
    assert len(kubelet.requests) == 2


@shared_gate
def test_requests_sent_ahead_get_their_own_answers(client, api, kubelet):
    user = api.user("get nodes/log")
    kubelet.on("*", lambda request: request.reply(request.path))
    release = api.hold(api.TOKEN_REVIEWS)
    paths = [f"/logs/{number}" if number % 4 else "/pods" for number in range(20)]

    responses = [client.send("GET", path, user) for path in paths]
    release.set()

    for path, response in zip(paths, responses):
        assert response.text.startswith("Forbidden") if path == "/pods" else response.text == path
    assert kubelet.seen("/pods") == []


@shared_gate
def test_a_refused_requests_body_is_not_taken_for_the_next_request(client, api, kubelet):
    user = api.user("get nodes/healthz")
    inner = "GET /healthz/inner HTTP/1.1\r\nHost: localhost\r\n\r\n"

    assert client.request("PUT", "/debug/flags/v", user, body=inner).status == 403
    assert client.get("/healthz", user).status == 200
    assert [request.path for request in kubelet.requests] == ["/healthz"]


@shared_gate
def test_the_answer_to_head_has_no_body(client, api):
    user = api.user("get nodes/healthz")

    assert client.request("HEAD", "/nothing", user).body == b""
    assert client.get("/healthz", user).text == "ok"


@shared_gate
def test_a_log_shipper_that_declares_an_empty_body_and_closes(gate, api, kubelet):
    kubelet.on("/pods", lambda request: (request.wire.send("HTTP/1.1 200 OK\r\n\r\n{}"), request.hang_up_cleanly()))
    client = gate.connect()

    response = client.request("GET", "/pods", api.user("get nodes/pods"), {"Connection": "close"}, body="")

    assert (response.status, response.text) == (200, "{}")
    assert ("Transfer-Encoding", "chunked") in response.headers, "a body must never end with the connection"
    assert client.wire.receive_rest() == b""


@shared_gate
def test_plain_http_on_the_tls_port_gets_nowhere(gate, api, kubelet):
    with Wire(dial(gate.address)) as wire:
        wire.send(f"GET /pods HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.admin().token}\r\n\r\n")
        assert b"200" not in wire.receive_rest()[:15]
    assert kubelet.requests == []


@shared_gate
def test_a_caller_without_alpn_verifies_the_gate_and_speaks_http1(lab, gate, api):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(lab.ca.cert)

    assert gate.connect(context=context).get("/healthz", api.admin()).text == "ok"


def test_without_a_certificate_the_gate_signs_its_own_and_says_so(lab, api):
    gate = lab.start_gate(tls_cert_file=None, tls_private_key_file=None, client_ca_file=None)

    assert gate.get("/healthz", api.admin()).status == 200
    assert "self-signed" in gate.log
    with pytest.raises(ssl.SSLCertVerificationError):
        gate.connect(ca=lab.ca)


def tls12():
    context = tls_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


def test_the_minimum_tls_version_can_be_raised(lab):
    gate = lab.start_gate(tls_min_version="VersionTLS13")

    assert gate.connect().wire.socket.version() == "TLSv1.3"
    with pytest.raises(ssl.SSLError):
        gate.connect(context=tls12())


def test_cipher_suites_go_by_their_iana_names(lab):
    gate = lab.start_gate(tls_cipher_suites="TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256")

    assert gate.connect(context=tls12()).wire.socket.cipher()[0] == "ECDHE-ECDSA-CHACHA20-POLY1305"


@pytest.mark.parametrize("curves, offered, accepted", [
    (None, "X25519", True), (None, "P-384", True), (None, "ffdhe2048", False),
    ("P-384", "P-384", True), ("P-384", "X25519", False)])
def test_only_the_listed_key_exchanges_are_accepted(lab, curves, offered, accepted):
    gate = lab.start_gate(tls_curves=curves)
    address = re.search(r"secure listener on (\S+)", gate.log)[1]

    client = subprocess.run(["openssl", "s_client", "-tls1_3", "-groups", offered, "-connect", address],
                            input="", capture_output=True, text=True, timeout=30)

    assert (" Temp Key: " in client.stdout) == accepted, client.stdout + client.stderr


@pytest.mark.private_network
def test_ipv6_on_every_side(lab, api):
    kubelet = lab.start_kubelet(lab.ca.server("::1"), "::1")
    gate = lab.start_gate(upstream=kubelet.url, secure_listen_address="[::1]:0", admin_listen_address="[::1]:0")

    response = gate.get("/healthz", api.admin())

    assert response.status == 200
    assert kubelet.requests[0].headers.get("Host") == f"[::1]:{kubelet.port}"
    assert gate.last_event(response)["sourceIPs"] == ["::1"]
    assert gate.admin("/livez").status == 200


@pytest.mark.private_network
def test_a_bare_port_takes_both_families_and_ipv4_may_stand_in_brackets(lab, api):
    gate = lab.start_gate(secure_listen_address=":0", admin_listen_address="[127.0.0.1]:0")

    for ip in ["127.0.0.1", "::1"]:
        response = gate.connect(address=(ip, gate.address[1])).get("/healthz", api.admin())
        assert gate.last_event(response)["sourceIPs"] == [ip]
    assert gate.admin("/livez").status == 200
