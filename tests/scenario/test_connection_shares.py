"""What a caller makes its connections hold, and the time that they take, costs that caller first."""
import contextlib

import h2.errors
import hpack
import pytest
from hyperframe.frame import HeadersFrame, SettingsFrame, WindowUpdateFrame

from harness import PATIENCE, Broken, wait_for
from harness.gate import dial, tls_context
from trouble import follow_log, process_status, start_confined

LIMIT = "64Mi"
API_SERVER = "kube-apiserver-kubelet-client"
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SettingsFrame().serialize()


def fields(token, path="/metrics", method="GET"):
    return [(":method", method), (":scheme", "https"), (":path", path), (":authority", "localhost"),
            ("authorization", f"Bearer {token}")]


def burst(head, flags=("END_HEADERS", "END_STREAM")):
    """100 requests. Compression makes all but the first a few bytes long."""
    encoder = hpack.Encoder()
    return b"".join(HeadersFrame(stream, encoder.encode(head), flags=flags).serialize() for stream in range(1, 200, 2))


def send_each(sockets, data):
    for sock in sockets:
        with contextlib.suppress(OSError):  # the gate may have cut it
            sock.sendall(data)


@pytest.fixture
def strangers():
    """Opens connections that last until the test ends. With a protocol, they do their handshake."""
    with contextlib.ExitStack() as stack:
        def connect(address, count, protocol=None):
            context, sockets = protocol and tls_context(protocol), []
            for _ in range(count):
                with contextlib.suppress(ConnectionError):
                    sock = dial(address)
                    sockets.append(stack.enter_context(context.wrap_socket(sock) if context else sock))
            return sockets
        yield connect


def shed(gate):
    return gate.metric("shed_total", resource="memory")


def test_a_burst_of_junk_stays_under_the_limit_and_spares_a_scraper_at_its_address(lab, api, scraper, strangers):
    gate = start_confined(lab, memory_limit=LIMIT, request_read_timeout="1h", audit_log_path="/dev/null")
    known = gate.connect("h2")
    assert known.get("/metrics", scraper).status == 200
    flood = strangers(gate.address, 1000, "h2")
    api.delay(api.TOKEN_REVIEWS, 1)

    send_each(flood, PREFACE + burst(fields("junk") + [("user-agent", "a" * 2400)]))

    while True:
        assert known.get("/metrics", scraper).status == 200
        assert gate.get("/metrics", scraper).status == 200
        if shed(gate) > 0 and gate.metric("open_requests") == 0:
            break
    assert int(process_status(gate)["VmHWM"].split()[0]) < 64 * 1024
    assert "strangers at 127.0.0.1" in gate.log


UNFINISHED = {
    "streams": ("h2", 16, PREFACE + burst(fields("junk") + [("accept", "a" * 3000)] * 9, ["END_HEADERS"])),
    "handshakes": (None, 800, bytes.fromhex("16 0301 4000 01")),
}


@pytest.mark.parametrize("protocol, count, start", UNFINISHED.values(), ids=UNFINISHED)
def test_what_strangers_leave_unfinished_is_cut_and_given_back(lab, scraper, strangers, protocol, count, start):
    gate = lab.start_gate(memory_limit=LIMIT, request_read_timeout="1h", tls_handshake_timeout="1h",
                          audit_log_path="/dev/null")
    known = gate.connect()
    assert known.get("/metrics", scraper).status == 200
    quiet = gate.metric("memory_held_bytes")

    flood = strangers(gate.address, count, protocol)
    send_each(flood, start)

    wait_for(lambda: shed(gate) > 0, "some to be cut")
    assert gate.metric("memory_held_bytes") <= gate.metric("memory_budget_bytes")
    assert known.get("/metrics", scraper).status == 200
    assert gate.get("/metrics", scraper).status == 200
    for sock in flood:
        sock.close()
    wait_for(lambda: gate.metric("memory_held_bytes") < quiet + (256 << 10), "the memory to be given back")


def test_strangers_cannot_keep_every_place_at_their_address(lab, scraper, strangers):
    gate = lab.start_gate(max_connections_per_address=40, tls_handshake_timeout="1h")
    known = gate.connect()
    assert known.get("/metrics", scraper).status == 200
    oldest, *_ = strangers(gate.address, 39)

    assert gate.get("/metrics", scraper).status == 200

    assert oldest.recv(1) == b""
    assert known.get("/metrics", scraper).status == 200


def test_closing_followed_logs_is_no_rapid_reset(lab, api):
    kubelet = lab.start_kubelet(None)  # without TLS, so that they come faster than the limit on resets allows
    client, admin = lab.start_gate(upstream=kubelet.url).connect("h2"), api.admin()
    kubelet.on("/containerLogs/team-a/web/main",
               lambda request: (request.start(), request.chunk("hello\n"), request.hang()))

    for _ in range(8):
        logs = [client.send("GET", "/containerLogs/team-a/web/main?follow=true", admin) for _ in range(60)]
        assert {log.read_line() for log in logs} == {"hello\n"}
        for log in logs:
            log.cancel()

    assert client.get("/healthz", admin).status == 200
    assert client.goaway is None


def test_a_known_user_that_resets_streams_before_their_answers_is_sent_away(gate, api, kubelet):
    client, admin = gate.connect("h2"), api.admin()
    assert client.get("/healthz", admin).status == 200

    for stream in range(3, 1000, 2):
        client.h2.send_headers(stream, fields(admin.token), end_stream=True)
        client.h2.reset_stream(stream)
    client.flush()

    with pytest.raises(Broken):
        while True:
            client.pump()
    assert client.goaway.error_code == h2.errors.ErrorCodes.ENHANCE_YOUR_CALM


# Inline, one connection from the API server carries the calls of every tenant.

def log_of(namespace):
    return f"/containerLogs/{namespace}/web/main"


@pytest.fixture
def shared(lab, api, kubelet):
    """The gate, the API server's connection to it, and team-b's followed log with the kubelet's side of that."""
    gate = lab.start_gate(memory_limit=LIMIT, http2_max_concurrent_streams=1000, max_requests_per_caller=1000)
    api.grant(API_SERVER, "* *.*")
    client = gate.connect("h2", lab.ca.client(API_SERVER))
    kubelet.on(log_of("team-b"), lambda request: (request.start(), kubelet.stopped.wait()))
    log = client.send("GET", log_of("team-b") + "?follow=true")
    assert log.status == 200
    return gate, client, log, kubelet.wait_for_request(log_of("team-b"))


def assert_still_follows(log, upstream):
    upstream.chunk("still here\n")
    assert log.read_line() == "still here\n"


def test_a_tenant_that_does_not_read_loses_its_own_calls_and_not_the_shared_connection(shared, kubelet):
    gate, client, log, upstream = shared
    kubelet.on(log_of("team-a"), lambda request: request.reply(bytes(512 << 10)))

    def stall_more():
        for response in [client.send("GET", log_of("team-a")) for _ in range(20)]:
            with contextlib.suppress(Broken):
                response.status
        assert_still_follows(log, upstream)
        return shed(gate) > 0
    wait_for(stall_more, "team-a to be cut", timeout=4 * PATIENCE)

    assert_still_follows(log, upstream)
    assert client.get("/healthz").status == 200
    assert "for the namespace team-a" in gate.wait_for_log("shedding")


def test_a_tenant_that_gives_up_before_its_answers_does_not_end_the_shared_connection(shared):
    _, client, log, upstream = shared

    for stream in range(3, 10003, 2):
        client.h2.send_headers(stream, fields("", log_of("team-a"))[:-1], end_stream=True)
        client.h2.reset_stream(stream)
    client.flush()

    assert client.get("/healthz").status == 200
    assert_still_follows(log, upstream)


@pytest.mark.parametrize("limit", ["max_connections", "max_connections_per_address"])
def test_a_user_cannot_keep_every_place(lab, api, scraper, limit):
    gate, hog = lab.start_gate(**{limit: 40}), api.user()
    known, *hogs = [gate.connect() for _ in range(40)]
    assert known.get("/metrics", scraper).status == 200
    assert {client.get("/metrics", hog).status for client in hogs} == {403}

    assert gate.get("/metrics", scraper).status == 200

    with pytest.raises((Broken, ConnectionError)):
        hogs[0].get("/metrics", hog)
    assert known.get("/metrics", scraper).status == 200


def test_a_connection_that_has_failed_lingers_without_its_requests(lab, scraper, strangers):
    gate = lab.start_gate(request_read_timeout="1h", audit_log_path="/dev/null")
    sock, = strangers(gate.address, 1, "h2")
    sock.sendall(UNFINISHED["streams"][2])
    wait_for(lambda: gate.metric("memory_held_bytes") > 2 << 20, "the requests to be held")

    sock.sendall(WindowUpdateFrame(0, 0).serialize())  # an error of the whole connection

    gate.wait_for_metric("requests_total", 100)
    assert gate.metric("memory_held_bytes") < 1 << 20


def test_unfinished_requests_on_the_shared_connection_are_cut_before_any_tenants(shared):
    gate, client, log, upstream = shared

    for stream in range(3, 1999, 2):
        client.h2.send_headers(stream, fields("", log_of("team-a"))[:-1] + [("accept", "a" * 4000)] * 8)
    client.flush()

    assert "the work of 127.0.0.1" in gate.wait_for_log("shedding")
    assert_still_follows(log, upstream)


def test_open_streams_take_no_more_memory_than_the_budget_counts(lab, api, kubelet):
    """What OpenSSL holds for a connection is an estimate, and differs between its versions."""
    gate, user = start_confined(lab, max_requests_per_caller=400), api.user("get pods/log")

    def sizes_after(numbers):
        for number in numbers:
            follow_log(gate.connect(), kubelet, user, f"/containerLogs/a/pod-{number}/app")
        return int(process_status(gate)["RssAnon"].split()[0]) * 1024, gate.metric("memory_held_bytes")

    resident, counted = (after - before for before, after in zip(sizes_after(range(60)), sizes_after(range(60, 240))))
    assert counted / 2 < resident < counted
