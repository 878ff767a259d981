"""What one party does costs that party first: its reviews, its open requests and its memory."""
import socket
import subprocess
import threading
import time

import pytest
from h2.settings import SettingCodes

from harness import PATIENCE, run, wait_for
from harness.flood import Flood
from trouble import LOGS, follow_log

API_SERVER = "kube-apiserver-kubelet-client"


def ask_about_namespaces(client, user, count):
    return [client.send("GET", f"/namespaces/n{number}/pods", user) for number in range(count)]


def test_a_party_that_is_refused_again_and_again_gets_429(lab, api, scraper):
    gate, nobody = lab.start_gate(http2_max_concurrent_streams=250), api.user(name="nobody")
    client, began = gate.connect("h2"), time.monotonic()
    statuses = []
    for batch in range(10):
        responses = [client.send("GET", f"/namespaces/n{batch}-{number}/pods", nobody) for number in range(100)]
        statuses += [response.status for response in responses]
        if 429 in statuses:
            break

    assert set(statuses) == {403, 429}
    assert len(api.access_reviews(nobody)) <= 100 + 16 + 40 * (time.monotonic() - began)
    assert gate.metric("shed_total", resource="reviews") == statuses.count(429)
    assert "nobody" in gate.wait_for_log("its share of reviews")
    assert [gate.get("/metrics", user).status for user in (scraper, api.user())] == [200, 403]


def test_refusals_on_the_way_to_an_allow_are_not_held_against_a_scraper(lab, api):
    """Each node costs it a refusal of nodes/healthz before its own right is allowed. The nodes do not exist."""
    gateway, scraper = lab.start_gateway(), api.user("get nodes.kubelet-gate/healthz")
    client = gateway.connect("h2")
    for batch in range(4):
        responses = [client.send("GET", f"/api/v1/nodes/n{batch}-{number}/proxy/healthz", scraper)
                     for number in range(80)]
        assert {response.status for response in responses} == {404}


@pytest.mark.parametrize("max_pending_reviews", [None, 40], ids=["connections", "queue"])
def test_a_party_with_many_slow_reviews_keeps_nobody_waiting(lab, api, max_pending_reviews):
    gate, greedy = lab.start_gate(max_pending_reviews=max_pending_reviews), api.user(name="greedy")
    gate.wait_for_metric("signing_keys", 1)
    release = threading.Event()
    api.on(api.ACCESS_REVIEWS, lambda request: (b"greedy" in request.body and release.wait(10), api.usual(request)))
    ask_about_namespaces(gate.connect("h2"), greedy, 90)
    wait_for(lambda: len(api.access_reviews(greedy)) >= 16, "its share of the connections")

    statuses = [gate.get("/metrics", api.user("get nodes/metrics", opaque=opaque)).status for opaque in (True, False)]
    release.set()

    assert statuses == [200, 200]


def test_junk_tokens_use_up_the_ration_of_their_own_address_only(lab, api):
    gate = lab.start_gate(unverified_token_qps=0.01, secure_listen_address="[::]:0")
    stranger, neighbour = (gate.connect(address=(host, gate.address[1])) for host in ("127.0.0.1", "::1"))

    assert [stranger.get("/metrics", f"junk-{number}").status for number in range(2)] == [401, 503]
    assert neighbour.get("/metrics", api.user("get nodes/metrics", opaque=True)).status == 200


@pytest.mark.parametrize("name, other_namespace", [(API_SERVER, 200), ("someone", 429)])
def test_only_the_api_servers_requests_count_by_namespace(lab, api, kubelet, name, other_namespace):
    gate, user = lab.start_gate(max_requests_per_caller=1), api.user("get pods/log", name=name)
    follow_log(gate.connect(), kubelet, user)

    assert gate.get("/containerLogs/team-a/db/app", user).status == 429
    assert gate.get("/containerLogs/team-b/vault/app", user).status == other_namespace


def test_under_pressure_the_party_that_holds_most_is_cut(lab, api, kubelet):
    gate = lab.start_gate(memory_limit="32Mi")
    greedy, modest = api.user("get nodes/metrics", name="greedy"), api.user("get pods/log", "get nodes/healthz")
    stream, source = follow_log(gate.connect(), kubelet, modest)
    kubelet.on("/metrics", Flood().answer)

    for _ in range(2):
        client = gate.connect("h2")
        for _ in range(100):
            client.send("GET", "/metrics", greedy)
    assert "greedy" in gate.wait_for_log("its share of memory")

    assert gate.get("/healthz", modest).status == 200
    source.chunk("later\n")
    assert stream.read_line() == "later\n"
    assert gate.metric("shed_total", resource="memory") > 0
    assert gate.metric("memory_held_bytes") <= gate.metric("memory_budget_bytes") < 32 << 20


def kernel_queues(gate, kubelet):
    """The bytes that wait to be read and to be sent, for each of the gate's sockets to a caller or the kubelet.

    The kernel selects them for ss in one pass. /proc/net/tcp repeats rows while other tests open sockets.
    """
    selection = f"( src 127.0.0.1:{gate.address[1]} or dst 127.0.0.1:{kubelet.port} )"
    listing = subprocess.check_output(["ss", "--no-header", "--tcp", "--numeric", "state", "connected", selection])
    return [(int(unread), int(unsent)) for _, unread, unsent, *_ in map(bytes.split, listing.splitlines())]


def test_the_kernel_holds_little_for_a_caller_that_stops_reading(gate, api, kubelet):
    flood = Flood()
    kubelet.on(LOGS, flood.answer)
    client = gate.connect()
    assert client.send("GET", LOGS, api.user("get pods/log")).status == 200
    client.wire.receive_exactly(16 << 20)  # the kernel enlarges the buffers of a connection that is fast

    flood.wait_until_held_back()
    queues = kernel_queues(gate, kubelet)
    flood.stop()

    assert len(queues) >= 2
    assert 0 < sum(map(sum, queues)) < 768 << 10  # the gate's bounds, and a packet beyond each


def flood_http2_callers(gate, api, kubelet, count):
    """Each asks for two endless answers, and reads neither."""
    clients, user = [gate.connect("h2") for _ in range(count)], api.user("get pods/log")
    # The gate would not read a second request while the first answer is backed up.
    all_asked = threading.Barrier(2 * count, timeout=PATIENCE)
    kubelet.on(LOGS, lambda request: (all_asked.wait(), Flood().answer(request)))
    for client in clients:
        client.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1 << 30})
        for _ in range(2):
            client.send("GET", LOGS, user)
    return clients


def test_only_a_few_http2_connections_get_more_room_in_the_kernel(gate, api, kubelet):
    def count_wide_when_full():  # the floods stall long before a busy gate has read what they sent
        before = kernel_queues(gate, kubelet)
        time.sleep(0.25)
        return kernel_queues(gate, kubelet) == before and sum(unsent > 1 << 20 for _, unsent in before)

    flood_http2_callers(gate, api, kubelet, 24)

    assert wait_for(count_wide_when_full, "the kernel to hold over 1 MiB for some caller") <= 8


def test_a_caller_that_leaves_without_reading_takes_its_room_in_the_kernel_along(gate, api, kubelet):
    def most_unsent():
        return max((unsent for _, unsent in kernel_queues(gate, kubelet)), default=0)

    [client] = flood_http2_callers(gate, api, kubelet, 1)
    wait_for(lambda: most_unsent() > 1 << 20, "the kernel to hold over 1 MiB")

    socket.socket.shutdown(client.wire.socket, socket.SHUT_WR)

    gate.wait_for_metric("open_connections", 0)
    assert most_unsent() < 1 << 20


@pytest.mark.parametrize("quantity", ["128Mi", "0.125Gi", "134217728", "131072Ki", "1.34217728e8", "134217728000m"])
def test_the_memory_limit_is_a_kubernetes_quantity(lab, quantity):
    assert lab.start_gate(memory_limit=quantity).metric("memory_budget_bytes") == (128 - 18 - 8) * 3 / 4 * (1 << 20)


@pytest.mark.parametrize("quantity", ["", "256", "256MB", "256 Mi", "-1Gi", "0x10Mi", "inf", "Mi", "9Ei"])
def test_anything_else_is_refused(lab, quantity):
    result = run("serve", **lab.flags(memory_limit=quantity))
    assert result.returncode == 2 and "--memory-limit" in result.stderr


def test_the_denials_behind_a_lesser_view_last_as_long_as_its_allow(lab, api):
    gate = lab.start_gate(authorization_webhook_cache_unauthorized_ttl="50ms")
    shipper, nobody = api.user("get nodes.kubelet-gate/pods-redacted"), api.user()
    for _ in range(3):
        assert [gate.get("/pods", user).status for user in (shipper, nobody)] == [200, 403]
        time.sleep(0.06)

    assert (len(api.access_reviews(shipper)), len(api.access_reviews(nobody))) == (3, 9)


def test_a_lesser_view_is_revoked_or_bettered_when_its_allow_ends(lab, api):
    gate = lab.start_gate(authorization_webhook_cache_authorized_ttl="200ms",
                          authorization_webhook_cache_unauthorized_ttl="50ms")
    loser, winner = (api.user("get nodes.kubelet-gate/pods-redacted") for _ in range(2))
    assert [gate.get("/pods", user).status for user in (loser, winner)] == [200, 200]

    loser.revoke()
    winner.grant("get nodes/pods")
    time.sleep(0.25)

    assert gate.get("/pods", loser).status == 403
    assert "secret-of" in gate.get("/pods", winner).text
