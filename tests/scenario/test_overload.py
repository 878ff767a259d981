"""Each stated limit has a quick and clear refusal, and the gate serves on afterwards."""
import contextlib
import os
import pathlib
import resource
import socket

import pytest

from harness import PATIENCE, Broken, wait_for
from harness.gate import dial, tls_context
from trouble import assert_no_verdict, follow_log, lasting, log_lines

KIB = 1024


@pytest.fixture
def scraper(api):
    return api.user("get nodes/metrics", "get pods/log")


@pytest.mark.shared_gate
@pytest.mark.parametrize("status, request_of, within, beyond", [
    (414, lambda size: ("/metrics?".ljust(size, "x"), {}), 16 * KIB, 16 * KIB + 1),
    (431, lambda size: ("/metrics", {"X-Padding": "x" * size}), 30 * KIB, 32 * KIB),
    (431, lambda count: ("/metrics", {f"X-{number}": "x" for number in range(count)}), 90, 101),
], ids=["url", "header-bytes", "header-count"])
def test_the_size_of_a_request(gate, client, kubelet, scraper, status, request_of, within, beyond):
    target, headers = request_of(within)
    assert client.get(target, scraper, headers).status == 200
    target, headers = request_of(beyond)
    response = client.get(target, scraper, headers)

    assert response.status == status
    assert any(character.isdigit() for character in response.text), "the refusal should state the limit"
    assert len(kubelet.requests) == 1


def test_a_handshake_has_a_deadline(lab):
    gate = lab.start_gate(tls_handshake_timeout="200ms")
    with dial(gate.address) as silent, dial(gate.address) as halting:
        halting.sendall(b"\x16\x03\x01\x02\x00\x01")
        assert silent.recv(1) == halting.recv(1) == b""
    assert gate.metric("connections_refused_total", reason="handshake") == 2


def test_dripping_headers_do_not_extend_their_deadline(lab):
    gate = lab.start_gate(request_read_timeout="500ms")
    client = gate.connect()
    response = client.send_raw("GET /metrics HTTP/1.1\r\nHost: localhost\r\nX-Slow: ")

    def drip():
        with lasting(0.05):
            client.wire.send("x")
        return gate.metric("requests_total", outcome="request_timeout")
    wait_for(drip, "the deadline")

    assert response.status == 408


def test_an_http2_request_that_never_ends_has_a_deadline(lab):
    client = lab.start_gate(request_read_timeout="500ms").connect("h2")
    fields = [(":method", "PUT"), (":scheme", "https"), (":path", "/debug/flags/v"), (":authority", "localhost")]
    assert client.send_fields(fields, end=False).status == 408


def test_connections_that_ask_for_nothing_are_closed(lab, scraper, protocol):
    gate = lab.start_gate(request_read_timeout="1s", idle_timeout="200ms")
    unused, used = gate.connect(protocol), gate.connect(protocol)
    assert used.get("/metrics", scraper).status == 200
    for client in (used, unused):
        client.wire.receive_rest()
    gate.close_clients()
    gate.wait_for_metric("open_connections", 0)


def is_served_from(gate, source, user):
    sock = socket.create_connection(gate.address, PATIENCE, (source, 0))
    try:
        gate.clients.append(sock := tls_context().wrap_socket(sock))
    except OSError as error:
        assert not isinstance(error, TimeoutError)
        return False
    sock.sendall(f"GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {user.token}\r\n\r\n".encode())
    return sock.recv(12) == b"HTTP/1.1 200"


def test_connections_per_address_and_in_all(lab, scraper):
    gate = lab.start_gate(max_connections=3, max_connections_per_address=2)

    served = [is_served_from(gate, f"127.0.0.{host}", scraper) for host in (1, 1, 1, 2, 2)]

    assert served == [True, True, False, True, False]
    for reason in ("max_connections", "max_connections_per_address"):
        assert gate.metric("connections_refused_total", reason=reason) == 1
        assert len(log_lines(gate, f"--{reason.replace('_', '-')} is reached")) == 1
    assert gate.admin("/readyz").status == 200
    gate.close_clients()
    gate.wait_for_metric("open_connections", 0)
    assert is_served_from(gate, "127.0.0.1", scraper)


def test_callers_without_a_credential_cannot_keep_every_place(lab, scraper):
    gate = lab.start_gate(max_connections=2, request_read_timeout="1h")
    known, stranger = gate.connect(), gate.connect()
    with lasting(2.1):
        assert (known.get("/metrics", scraper).status, stranger.get("/metrics").status) == (200, 401)

    assert gate.get("/metrics", scraper).status == 200

    assert stranger.wire.receive_rest() == b""
    assert known.get("/metrics", scraper).status == 200


def test_unfinished_requests_share_a_budget(lab, scraper):
    gate = lab.start_gate(local_listen_address="127.0.0.1:0", local_user=scraper.name, request_read_timeout="1h",
                          memory_limit="64Mi")
    with contextlib.ExitStack() as stack:
        for _ in range(600):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(dial(gate.local_address)).sendall(
                    b"PUT /debug/flags/v HTTP/1.1\r\nHost: localhost\r\nContent-Length: 65536\r\n\r\n" + bytes(65000))
        gate.wait_for_log("strangers at 127.0.0.1, which has used its share of memory")
        budget = gate.metric("memory_budget_bytes")
        wait_for(lambda: gate.metric("open_connections") <= budget // 65000, "the excess to be closed")
        assert gate.get("/metrics", scraper).status == 200


def test_pending_reviews(lab, api, scraper):
    gate = lab.start_gate(max_pending_reviews=2)
    gate.wait_for_metric("signing_keys", 1)
    client = gate.connect("h2")
    assert client.get("/metrics", scraper).status == 200
    release = api.hold(api.TOKEN_REVIEWS)
    waiting = [client.send("GET", "/metrics", api.user("get nodes/metrics")) for _ in range(2)]
    gate.wait_for_metric("pending_reviews", 2)

    refused = client.get("/metrics", api.user("get nodes/metrics"))
    assert client.get("/metrics", scraper).status == 200
    release.set()

    assert_no_verdict(refused)
    assert "too many reviews" in refused.text
    assert gate.metric("reviews_shed_total") == 1
    assert [response.status for response in waiting] == [200, 200]


def test_identical_reviews_are_merged_and_distinct_ones_run_side_by_side(gate, api, scraper):
    gate.wait_for_metric("signing_keys", 1)  # until then every token is doubtful, and gets fewer connections
    release, client = api.hold(api.TOKEN_REVIEWS), gate.connect("h2")
    users = [scraper] * 20 + [api.user("get nodes/metrics") for _ in range(11)]
    responses = [client.send("GET", "/metrics", user) for user in users]

    api.wait_for_request(api.TOKEN_REVIEWS, 12)
    release.set()

    assert {response.status for response in responses} == {200}
    assert len(api.token_reviews(scraper)) == len(api.access_reviews(scraper)) == 1


def test_a_caller_has_256_requests_open_by_default(lab, api, scraper):
    upstream = lab.start_kubelet()
    upstream.on("/metrics/probes", lambda request: request.hang())
    gate = lab.start_gate(upstream=upstream.url, http2_max_concurrent_streams=300)
    client = gate.connect("h2")
    assert client.get("/metrics", scraper).status == 200
    held = [client.send("GET", "/metrics/probes", scraper) for _ in range(256)]
    gate.wait_for_metric("open_requests", 256)

    refused = gate.get("/metrics", api.user(name=scraper.name))

    assert (refused.status, refused.headers.get("Retry-After")) == (429, "1") and "256" in refused.text
    assert gate.get("/metrics", api.user("get nodes/metrics")).status == 200
    held[0].cancel()
    assert client.get("/metrics", scraper).status == 200


def test_streams_count_toward_a_callers_limit(lab, kubelet, scraper):
    gate = lab.start_gate(max_requests_per_caller=1)
    follow_log(gate.connect(), kubelet, scraper)
    assert gate.outcome(gate.get("/metrics", scraper)) == "too_many_open"


def test_an_answer_that_is_not_read_counts_toward_a_callers_limit(lab, kubelet, scraper):
    gate = lab.start_gate(max_requests_per_caller=1)
    kubelet.answer("/metrics", bytes(80 * KIB))  # more than a stream's window, yet the gate reads it all
    unread = gate.connect("h2").send("GET", "/metrics", scraper)
    gate.wait_for_metric("upstream_idle_connections", 1)

    assert gate.get("/metrics", scraper).status == 429
    assert len(unread.body) == 80 * KIB
    assert gate.get("/metrics", scraper).status == 200


def test_a_callers_rate(lab, api, scraper):
    gate = lab.start_gate(caller_qps=0.01, caller_burst=3)
    client = gate.connect()

    responses = [client.get("/metrics", scraper) for _ in range(4)]

    assert [response.status for response in responses] == [200, 200, 200, 429]
    assert responses[-1].headers.get("Retry-After") == "100"
    assert gate.outcome(responses[-1]) == "rate_limited"
    assert client.get("/metrics", api.user("get nodes/metrics")).status == 200


def test_a_limited_caller_is_served_again_after_a_while(lab, scraper):
    client = lab.start_gate(caller_qps=2, caller_burst=1).connect()
    wait_for(lambda: client.get("/metrics", scraper).status == 429, "the limit")
    wait_for(lambda: client.get("/metrics", scraper).status == 200, "the limit to ease")


def test_checkpoints_run_two_at_a_time(gate, api, kubelet):
    path, user, client = "/checkpoint/team-a/web/app", api.user("create nodes/checkpoint"), gate.connect("h2")
    release = kubelet.hold(path)
    running = [client.send("POST", path, user) for _ in range(2)]
    kubelet.wait_for_request(path, 2)
    assert client.request("POST", path, user).status == 429
    release.set()
    assert [response.status for response in running] == [200, 200]


def cpu_ticks(gate):
    stat = pathlib.Path(f"/proc/{gate.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return int(stat[11]) + int(stat[12])


@pytest.mark.parametrize("listener", ["address", "admin_address"])
def test_running_out_of_descriptors_neither_spins_nor_crashes(lab, scraper, listener):
    gate = lab.start_gate(sandbox=False)  # which would hide its descriptors
    client = gate.connect()
    assert client.get("/metrics", scraper).status == 200
    limit = max(map(int, os.listdir(f"/proc/{gate.process.pid}/fd"))) + 4
    resource.prlimit(gate.process.pid, resource.RLIMIT_NOFILE, (limit, limit))

    with contextlib.ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(dial(gate.address))
        gate.wait_for_log("Too many open files")
        stack.enter_context(dial(getattr(gate, listener)))
        before = cpu_ticks(gate)
        with lasting(1):
            assert client.get("/metrics", scraper).status == 200
        assert cpu_ticks(gate) - before < os.sysconf("SC_CLK_TCK") / 20

    assert len(log_lines(gate, "Too many open files")) == 1
    wait_for(lambda: gate.metric("open_connections") == 1, "the queue to drain")
    assert gate.get("/metrics", scraper).status == 200


def test_without_a_descriptor_for_a_peer_the_answer_is_an_error(gate, api, kubelet, scraper):
    client = gate.connect()
    assert client.get("/metrics", scraper).status == 200
    limits = resource.prlimit(gate.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(gate.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    api.drop_connections()
    kubelet.drop_connections()

    statuses = [client.get("/metrics", user).status for user in (scraper, api.user("get nodes/metrics"))]
    resource.prlimit(gate.process.pid, resource.RLIMIT_NOFILE, limits)

    assert statuses == [502, 503]
    assert client.get("/metrics", scraper).status == 200
    assert gate.admin("/livez").status == 200


def test_the_log_stays_quiet_whatever_callers_do(gate, api, kubelet, scraper):
    kubelet.on("/metrics", lambda request: request.reset())
    before, nobody, client = len(gate.log.splitlines()), api.user(), gate.connect("h2")
    for number in range(30):
        with dial(gate.address) as plain:
            plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        for target, user in [("/pods", nobody), ("/pods", f"junk-{number}"), ("/%0a", nobody), ("/metrics", scraper)]:
            assert client.get(target, user).status >= 400
        client.send("GET", "/metrics", scraper).cancel()
    assert len(gate.log.splitlines()) - before <= 10


def test_a_flood_of_http2_resets_costs_the_connection(gate, scraper):
    client = gate.connect("h2")
    with pytest.raises((Broken, OSError)):
        for _ in range(50):
            for _ in range(50):
                client.send("GET", "/nowhere", scraper).cancel()
            client.get("/nowhere", scraper)
    assert gate.get("/metrics", scraper).status == 200


def test_so_does_a_flood_of_resets_that_come_after_the_answers(gate, scraper):
    client = gate.connect("h2")
    client.get("/nowhere", scraper)
    cancel_first_stream = bytes.fromhex("000004 03 00 00000001 00000008")
    with pytest.raises((Broken, OSError)):
        client.wire.send(cancel_first_stream * 1200)
        for _ in range(2):
            client.get("/nowhere", scraper)
    assert gate.get("/metrics", scraper).status == 200


def test_one_address_cannot_keep_probes_out(gate):
    with contextlib.ExitStack() as stack:
        for _ in range(140):
            stack.enter_context(socket.create_connection(gate.admin_address, PATIENCE, ("127.0.0.2", 0)))
        assert gate.admin("/readyz").status == 200
