"""Which key exchanges and cipher suites the gate offers. The hellos are read raw, as Python may lack the hybrid."""
import io
import pathlib
import re
import socket
import ssl
import struct

import pytest

from harness import run
from harness.gate import dial, tls_context
from harness.wire import PATIENCE

HYBRID, X25519, P256, P384, P521 = 0x11ec, 29, 23, 24, 25
SUPPORTED_GROUPS, KEY_SHARE = 10, 51
MODERN, CBC = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"


def openssl_has_hybrid(gate):
    library = re.search(r"/\S*libssl\.so\S*", pathlib.Path(f"/proc/{gate.process.pid}/maps").read_text())[0]
    return b"X25519MLKEM768" in pathlib.Path(library).read_bytes()


def vector(stream, length_size):
    return stream.read(int.from_bytes(stream.read(length_size), "big"))


def entries(data):
    """Extensions and key shares both are a number and a vector, over and over."""
    stream, found = io.BytesIO(data), {}
    while number := stream.read(2):
        found[int.from_bytes(number, "big")] = vector(stream, 2)
    return found


def receive_record(sock):
    with sock.makefile("rb") as stream:
        head = stream.read(5)
        return head + stream.read(int.from_bytes(head[3:], "big"))


def extensions(record):
    from_client = record[5] == 1
    hello = io.BytesIO(record[5 + 4 + 2 + 32:])  # after the record's head, the message's, the version and the random
    vector(hello, 1)  # the session ID
    _ = (vector(hello, 2), vector(hello, 1)) if from_client else hello.read(3)  # suites and compression
    return entries(vector(hello, 2))


@pytest.mark.parametrize("curves, groups", [
    (None, [HYBRID, X25519, P256, P384, P521]), ("P-384,X25519", [P384, X25519]),
    ("X25519MLKEM768,P-256", [HYBRID, P256])])
def test_the_hybrid_key_exchange_comes_first_on_both_sides(lab, api, curves, groups):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        upstream.settimeout(PATIENCE)
        gate = lab.start_gate(upstream=f"https://127.0.0.1:{upstream.getsockname()[1]}", tls_curves=curves)
        gate.connect(context=tls_context(curve=None)).send("GET", "/healthz", api.admin())
        with upstream.accept()[0] as sock:
            client_hello = receive_record(sock)
    with dial(gate.address) as sock:
        sock.sendall(client_hello)
        server_hello = receive_record(sock)

    lacks_it = HYBRID in groups and not openssl_has_hybrid(gate)
    groups = groups[lacks_it:]
    offer = extensions(client_hello)
    assert [group for group, in struct.iter_unpack(">H", offer[SUPPORTED_GROUPS][2:])] == groups
    assert list(entries(offer[KEY_SHARE][2:])) == groups[:2 if HYBRID in groups else 1]
    assert list(entries(extensions(server_hello)[KEY_SHARE])) == groups[:1]
    assert ("needs OpenSSL 3.5" in gate.log) == (lacks_it and curves is not None)


def tls12(ciphers):
    context = tls_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)
    return context


def test_unsupported_cipher_suites_are_named_and_the_rest_are_used(lab):
    gate = lab.start_gate(tls_cipher_suites=[CBC, MODERN, "TLS_RSA_WITH_AES_128_GCM_SHA256"])

    assert gate.log.count(f"not supported: {CBC}, TLS_RSA_WITH_AES_128_GCM_SHA256\n") == 1
    assert gate.connect(context=tls12("ALL")).wire.socket.cipher()[0] == "ECDHE-ECDSA-AES256-GCM-SHA384"
    with pytest.raises(ssl.SSLError):
        gate.connect(context=tls12("ECDHE-ECDSA-AES128-SHA256:ECDHE-ECDSA-AES128-GCM-SHA256"))


def test_a_list_with_no_supported_cipher_suite_is_an_error(lab):
    result = run("check", **lab.flags(tls_cipher_suites=CBC))

    assert result.returncode == 2 and f"none of these is supported: {CBC}" in result.stderr
