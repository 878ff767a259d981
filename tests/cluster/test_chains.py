"""The gate trusts the chains that kubectl and the kubelet trust, and no others, but for the listed differences.

$KUBELET_GATE_CHAINS is how many chains to generate, beside those that chain_cases.py lists. Unless it is set,
kubectl, which is slow to start, is spared the listed chains for which the kubelet's verdict holds on both sides.
"""
import contextlib
import http.client
import json
import os
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import chain_cases
from calls import wait_for
from certificates import presenting
from gates import command_line
from listener import Listener

GENERATED = int(os.environ.get("KUBELET_GATE_CHAINS", 20))


@pytest.fixture(scope="module")
def chains(cluster):
    if cluster.version < (1, 34):
        pytest.skip("the verdicts are those of Go 1.25, which builds Kubernetes 1.34")
    return [*chain_cases.chains(), *map(chain_cases.generated, range(GENERATED))]


def compare(verdicts, side):
    """Takes a case, Go's verdict and the gate's for each case. A generated one may need a search that OpenSSL lacks."""
    generated = {go for case, go, _ in verdicts if case.go_trusts is None}
    assert generated == {True, False}, "the generated chains must be of both sorts"
    misrecorded = [case.name for case, go, _ in verdicts
                   if case.go_trusts is not None and go != (side in case.go_trusts)]
    differing = [(case.name, go) for case, go, gate in verdicts
                 if (gate and not go if case.go_trusts is None else gate != case.gate_trusts(side))]
    assert not misrecorded and not differing, f"Go's verdict changed: {misrecorded}; the gate differs: {differing}"


def test_servers_are_trusted_as_by_kubectl(cluster, chains, tmp_path):
    if "KUBELET_GATE_CHAINS" not in os.environ:
        chains = [case for case in chains
                  if case.unreadable or case.go_trusts not in (chain_cases.TRUSTED, chain_cases.REFUSED)]
    verdicts = []
    config, bundle = tmp_path / "kubeconfig", tmp_path / "bundle.pem"
    with Listener(cluster) as listener:
        for case in [*chains, *chain_cases.host_names(), *chain_cases.bundles()]:
            listener.context = presenting(case.presented, tmp_path, ssl.PROTOCOL_TLS_SERVER)
            bundle.write_text(case.bundle)
            config.write_text(json.dumps({
                "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "users": [{"name": "a", "user": {"token": "a"}}],
                "clusters": [{"name": "a", "cluster": {
                    "server": listener.url, "tls-server-name": case.host, "certificate-authority": str(bundle)}}]}))
            verdicts.append((case, bool(listener.hear_kubectl(config)), bool(listener.hear_gate(config))))
    compare(verdicts, "server")


def authenticates(server, context):
    """None of these callers has a right, so 403 means that the server knows who it is."""
    address = urlsplit(server.url)
    connection = http.client.HTTPSConnection(address.hostname, address.port, timeout=30, context=context)
    with contextlib.closing(connection):
        try:
            connection.request("GET", "/pods")
            response = connection.getresponse()
        except (ssl.SSLError, ConnectionError):  # Go ends the handshake if it cannot read a certificate
            return False
        assert response.status in (401, 403), response.read()
        return response.status == 403


@contextlib.contextmanager
def kubelet_also_trusting(cluster, bundle):
    """The kubelet reads its client CAs again when their file changes."""
    def replace(text):
        draft = cluster.ca.with_suffix(".new")
        draft.write_text(text)
        draft.replace(cluster.ca)
    original = cluster.ca.read_text()
    replace(original + bundle)
    try:
        yield
    finally:
        replace(original)


def test_callers_are_trusted_as_by_the_kubelet(cluster, start_gate, chains, tmp_path):
    cases = [case for case in chains if not case.unreadable]
    contexts = [presenting(case.presented, tmp_path, ssl.PROTOCOL_TLS_CLIENT) for case in cases]
    bundle = tmp_path / "bundle.pem"
    bundle.write_text("".join(dict.fromkeys(case.bundle for case in cases)))
    gate = start_gate(client_ca_file=bundle)
    with kubelet_also_trusting(cluster, bundle.read_text()):
        wait_for("the kubelet to read the bundle", lambda: authenticates(cluster.kubelet, contexts[0]), timeout=90)
        compare([(case, authenticates(cluster.kubelet, context), authenticates(gate, context))
                 for case, context in zip(cases, contexts)], "client")


def test_an_expired_client_certificate_is_named_when_the_kubelet_refuses_it(cluster, start_gate, tmp_path):
    expired = chain_cases.leaf(None, days=(-2, -1))
    pair = tmp_path / "pair.pem"
    pair.write_text(expired.pem + expired.key_pem)
    gate = start_gate(upstream_token_file=None, upstream_client_cert_file=pair, upstream_client_key_file=pair)

    response = gate.get("/healthz", cluster.admin)

    assert response.status == 502 and "client certificate expired at" in response.text


def test_the_hybrid_key_exchange_alone_serves_kubectl_and_reaches_the_kubelet(cluster, gate, start_gate):
    if cluster.version < (1, 33):
        pytest.skip("Kubernetes offers X25519MLKEM768 from 1.33")
    libssl = re.search(r"/\S*libssl\.so\S*", Path(f"/proc/{gate.process.pid}/maps").read_text())[0]
    if b"X25519MLKEM768" not in Path(libssl).read_bytes():
        result = cluster.run(*command_line("check", gate.flags | {"tls_curves": "X25519MLKEM768"}), check=False)
        assert result.returncode == 2 and "needs OpenSSL 3.5" in result.stderr
        return
    hybrid = start_gate(tls_curves="X25519MLKEM768")
    assert cluster.kubectl("--server", hybrid.url, "get", "--raw", "/healthz").stdout == "ok"
