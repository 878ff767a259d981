"""HTTP that is old or loose, and that Go accepts: from load balancers on one side, from exporters on the other."""
import socket
import ssl

import pytest

from harness import WEBSOCKET, Broken, wait_for
from harness.gate import dial, tls_context
from harness.wire import Headers, Wire

shared_gate = pytest.mark.shared_gate


def request_in_http10(path, user, headers=()):
    return Headers([("Authorization", f"Bearer {user.token}"), *headers]).after(f"GET {path} HTTP/1.0")


def read_to_an_orderly_end(sock):
    """Raises OSError at a reset, and at a TLS stream that ends without its closing message."""
    return b"".join(iter(lambda: sock.recv(65536), b""))


@pytest.fixture(params=["TLS", "TCP"])
def caller(request, lab, api):
    """A socket that takes no cut for an end, its gate, and a user."""
    admin = api.admin()
    gate = lab.start_gate(local_listen_address="127.0.0.1:0", local_user=admin.name)
    if request.param == "TCP":
        sock = dial(gate.local_address)
    else:
        context = tls_context()
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        sock = context.wrap_socket(dial(gate.address), suppress_ragged_eofs=False)
    with sock:
        yield sock, gate, admin


@shared_gate
def test_http10_gets_one_answer_whatever_it_asks_for(gate, api, kubelet):
    client = gate.connect()

    response = client.send_raw(request_in_http10("/healthz", api.admin(), [("Connection", "keep-alive")]) * 2)

    assert (response.status, response.text, response.headers.get("Connection")) == (200, "ok", "close")
    assert client.wire.receive_rest() == b""
    assert len(kubelet.requests) == 1


@shared_gate
def test_http10_opens_no_tunnel(gate, api, kubelet):
    response = gate.connect().send_raw(request_in_http10("/exec/team-a/web/main?command=id", api.admin(), WEBSOCKET))

    assert response.status != 101
    assert not any("upgrade" in request.headers.names() for request in kubelet.requests)


def test_a_whole_body_of_unknown_length_ends_in_good_order(caller, kubelet):
    sock, _, admin = caller
    kubelet.on("/metrics", lambda request: (request.start(), request.chunk("up 1\n" * 200_000), request.end()))

    sock.sendall(request_in_http10("/metrics", admin))

    head, _, body = read_to_an_orderly_end(sock).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and b"chunked" not in head
    assert body == b"up 1\n" * 200_000


def test_a_cut_body_of_unknown_length_does_not(caller, kubelet):
    sock, gate, admin = caller
    kubelet.on("/metrics", lambda request: (request.start(), request.chunk("up 1\n"), request.close()))

    sock.sendall(request_in_http10("/metrics", admin))

    with pytest.raises(OSError) as problem:
        read_to_an_orderly_end(sock)
    assert not isinstance(problem.value, socket.timeout)
    assert gate.outcome(admin) == "upstream_failed"


def test_a_unix_socket_cannot_show_a_cut_and_so_carries_only_sized_answers_in_http10(lab, api, kubelet, tmp_path):
    admin = api.admin()
    gate = lab.start_gate(local_listen_address=f"unix:{tmp_path}/s", local_user=admin.name)
    kubelet.on("/metrics", lambda request: (request.start(), request.chunk("up 1\n"), request.hang()))

    def answer_to(path):
        with Wire(dial(gate.local_address)) as wire:
            wire.send(request_in_http10(path, admin))
            return wire.receive_rest()

    assert answer_to("/healthz").endswith(b"\r\n\r\nok")
    refusal = answer_to("/metrics")
    assert refusal.startswith(b"HTTP/1.1 505") and refusal.endswith(b"needs HTTP/1.1\n")
    assert wait_for(lambda: gate.events()[1:], "the second event")[0]["responseStatus"]["code"] == 505


@shared_gate
@pytest.mark.parametrize("host", ["fd00::1:10250", "fd00::1"])
def test_an_ipv6_host_may_lack_its_brackets(client, api, host):
    assert client.get("/healthz", api.admin(), {"Host": host}).status == 200


LOOSE = {
    "length and chunks": "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
                         "5\r\nup 1\n\r\n0\r\n\r\n",
    "one length twice": "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nup 1\n",
    "bare LF": "HTTP/1.1 200 OK\nContent-Type: text/plain\nContent-Length: 5\n\nup 1\n",
    "folded": "HTTP/1.1 200 OK\r\nContent-Type: text/plain;\r\n\tversion=0.0.4\r\nContent-Length: 5\r\n\r\nup 1\n",
}


@shared_gate
@pytest.mark.parametrize("answer", LOOSE.values(), ids=LOOSE)
def test_a_loose_answer_is_framed_anew_and_its_connection_is_not_used_again(gate, api, kubelet, answer):
    kubelet.on("/metrics", lambda request: (request.wire.send(answer), request.hang()))
    client, admin = gate.connect(), api.admin()

    assert [client.get("/metrics", admin).text for _ in range(2)] == ["up 1\n"] * 2


@shared_gate
def test_a_loose_answer_that_is_cut_short_is_cut_short_for_the_caller(client, api, kubelet):
    answer = "HTTP/1.1 200 OK\nContent-Length: 5\nTransfer-Encoding: chunked\n\n5\r\nup 1\n\r\n"
    kubelet.on("/metrics", lambda request: (request.wire.send(answer), request.hang_up_cleanly()))

    with pytest.raises(Broken):
        client.get("/metrics", api.admin())


@shared_gate
@pytest.mark.parametrize("head, cause", [("Vary: a\rb", "bare CR"), ("Transfer-Encoding: gzip", "Transfer-Encoding"),
                                         ("Content-Length: 1\r\nContent-Length: 2", "Content-Length")])
def test_an_answer_that_cannot_be_relayed_is_refused_with_its_cause(gate, api, kubelet, head, cause):
    kubelet.on("/metrics", lambda request: request.wire.send(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\nab"))

    response = gate.get("/metrics", api.admin())

    assert response.status == 502 and cause in response.text and "token" not in response.text
