"""Tenants share the kubelet's answers, each through its own view and only after its own authorization."""
import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, Broken, run, wait_for
from harness.kubelet import METRICS_TYPE, metrics, pod_list
from trouble import write_policy

CADVISOR = "/metrics/cadvisor"
OF_A, OF_B = (f"/namespaces/team-{letter}{CADVISOR}" for letter in "ab")
PODS = "/namespaces/team-a/pods"


def many_series(count):
    return metrics([(f"team-{'ab'[number % 2]}", f"pod-{number}") for number in range(count)])


def test_one_fetch_serves_each_tenant_its_own_part(gate, client, api, kubelet):
    first, second = (api.user("get pods.kubelet-gate/metrics", namespace=f"team-{letter}") for letter in "ab")

    fetched, reused = client.get(OF_A, first), client.get(OF_B, second)

    assert "web" in fetched.text and "vault" not in fetched.text and fetched.headers.get("Age") is None
    assert "vault" in reused.text and "web" not in reused.text and int(reused.headers.get("Age")) < 10
    assert client.get(OF_A, second).status == 403
    assert len(kubelet.requests) == gate.metric("snapshot_fetches_total") == 1
    assert gate.metric("snapshot_hits_total") == gate.metric("snapshot_age_seconds_count") == 1


def test_a_view_that_is_asked_for_again_is_still_the_askers_own_and_as_fresh(lab, api, kubelet, protocol):
    def own_lines(path, headers):
        response = client.get(path, api.admin(), headers)
        assert (response.status, response.headers.get("Content-Encoding")) == (200, headers.get("Accept-Encoding"))
        return (gzip.decompress(response.body) if headers else response.body).decode().splitlines()[1:]
    route = ("name: own, maxAge: 1h, paths: [{path: '/namespaces/{namespace}/metrics/cadvisor', view: tenant-metrics, "
             f"upstream: {CADVISOR}}}, {{path: '/namespaces/{{namespace}}/fresh', view: tenant-metrics, "
             f"upstream: {CADVISOR}, maxAge: 1ms}}]")
    client = lab.start_gate(policy_file=write_policy(lab, route)).connect(protocol)
    body, compressed = many_series(4000), {"Accept-Encoding": "gzip"}
    kubelet.answer(CADVISOR, body, 200, METRICS_TYPE)

    for headers in compressed, compressed, {}, compressed:
        for path, namespace in (OF_A, '"team-a"'), (OF_B, '"team-b"'):
            assert own_lines(path, headers) == [line for line in body.splitlines() if namespace in line]
    assert len(kubelet.requests) == 1

    kubelet.answer(CADVISOR, metrics([("team-a", "new")]), 200, METRICS_TYPE)
    time.sleep(0.01)
    for path in "/namespaces/team-a/fresh", OF_A:
        assert own_lines(path, compressed) == ['container_threads{namespace="team-a",pod="new"} 1']


def test_no_header_or_query_forces_a_fetch(gate, api, kubelet):
    user = api.admin()
    for number, headers in enumerate([{}, {"Cache-Control": "no-cache"}, {"Accept-Encoding": "gzip"},
                                      {"User-Agent": "other"}, {"X-Prometheus-Scrape-Timeout-Seconds": "1"}]):
        assert gate.get(f"{OF_A}?try={number}", user, headers).status == 200
    for query in ["", "?a", "?only_cpu_and_memory=true", "?b&only_cpu_and_memory=true", "?only_cpu_and_memory=no"]:
        assert gate.get(f"/namespaces/team-a/stats/summary{query}", user).status == 200

    assert [request.target for request in kubelet.requests] == [
        CADVISOR, "/stats/summary", "/stats/summary?only_cpu_and_memory=true"]


@pytest.mark.parametrize("path", [PODS, "/namespaces/team-a/devices", "/namespaces/team-a/metrics",
                                  "/namespaces/team-a/metrics/probes", CADVISOR, "/stats/summary"])
def test_all_else_is_never_older_than_its_request(gate, api, kubelet, path):
    gate.get(OF_A, api.admin())
    assert [gate.get(path, api.admin()).headers.get("Age") for _ in range(2)] == [None, None]
    assert len(kubelet.requests) == 3


def test_requests_that_come_during_a_fetch_share_the_next(gate, api, kubelet):
    user, client = api.admin(), gate.connect("h2")
    client.get("/namespaces/team-a/devices", user)
    client.get(PODS, user)
    release = kubelet.hold("/pods")
    first = client.send("GET", PODS, user)
    kubelet.wait_for_request("/pods", 3)
    later = [client.send("GET", PODS, user) for _ in range(20)]
    gate.wait_for_metric("open_requests", 21)
    release.set()

    assert {response.text for response in later} == {first.text}
    assert 4 <= len(kubelet.requests) == 23 - gate.metric("snapshot_hits_total") <= 6


@pytest.mark.parametrize("fault", [
    lambda request: request.reply("down", 500), lambda request: request.reset(),
    lambda request: (request.start(200, METRICS_TYPE), request.chunk(metrics()), request.close()),
    lambda request: request.reply("{nonsense\n", 200, METRICS_TYPE),
], ids=["error", "reset", "cut", "nonsense"])
def test_no_failed_answer_is_kept(gate, api, kubelet, fault):
    release, user, client = threading.Event(), api.admin(), gate.connect("h2")
    kubelet.on(CADVISOR, lambda request: (release.wait(PATIENCE), fault(request)))
    waiting = [client.send("GET", path, user) for path in (OF_A, OF_B)]
    gate.wait_for_metric("snapshot_readers", 2)
    release.set()
    assert [response.status for response in waiting] == [502, 502]

    kubelet.on(CADVISOR, None)
    assert "web" in client.get(OF_A, user).text


@pytest.mark.parametrize("first_reader", ["leaves", "stalls"])
def test_a_reader_that_leaves_or_stalls_affects_no_other(gate, api, kubelet, first_reader):
    release, body = threading.Event(), many_series(20_000)
    kubelet.on(CADVISOR, lambda request: (release.wait(PATIENCE), request.reply(body, 200, METRICS_TYPE)))
    first = gate.connect("h2").send("GET", OF_A, api.admin())
    kubelet.wait_for_request(CADVISOR)
    second = gate.connect().send("GET", OF_B, api.admin())
    gate.wait_for_metric("snapshot_readers", 2)
    if first_reader == "leaves":
        first.cancel()
        gate.wait_for_metric("open_requests", 1)
    release.set()

    assert second.text.count("team-b") == 10_000 and len(kubelet.requests) == 1
    assert first_reader == "leaves" or first.text.count("team-a") == 10_000


def test_a_body_too_large_to_share_streams_to_each_reader(lab, api, kubelet):
    gate, release, body = lab.start_gate(memory_limit="32Mi"), threading.Event(), many_series(60_000)
    kubelet.on(CADVISOR, lambda request: (release.wait(PATIENCE), request.reply(body, 200, METRICS_TYPE)))
    waiting = [gate.connect().send("GET", path, api.admin()) for path in (OF_A, OF_B)]
    gate.wait_for_metric("snapshot_readers", 2)
    release.set()

    assert [response.text.count("namespace") for response in waiting] == [30_000, 30_000]
    assert gate.get(OF_A, api.admin()).headers.get("Age") is None and len(kubelet.requests) == 3
    assert [gate.metric(f"snapshot_{name}_total") for name in ("fetches", "hits", "unshared")] == [2, 0, 1]
    gate.wait_for_log("too large to share")


def test_a_large_body_that_is_cut_does_not_pass_for_a_whole_one(lab, api, kubelet):
    gate, begun = lab.start_gate(memory_limit="32Mi"), threading.Event()
    kubelet.on(CADVISOR, lambda request: (request.start(200, METRICS_TYPE), request.chunk(many_series(60_000)),
                                          begun.wait(PATIENCE), request.close()))
    response = gate.connect().send("GET", OF_A, api.admin())
    assert response.status == 200
    begun.set()
    with pytest.raises(Broken):
        response.body


def test_a_policy_can_share_an_unfiltered_route_by_its_query(lab, api, kubelet, scraper):
    route = "name: shared, maxAge: 1h, paths: [/long, {path: /brief, maxAge: 100ms}]"
    gate = lab.start_gate(policy_file=write_policy(lab, route))
    kubelet.on("*", lambda request: request.reply(request.target))

    targets = ["/long?a", "/long?b", "/long?a", "/brief"]
    assert [gate.get(target, scraper, {"Range": "bytes=1-"}).text for target in targets] == targets
    time.sleep(0.15)
    gate.get("/brief", scraper)

    assert [request.target for request in kubelet.requests] == ["/long?a", "/long?b", "/brief", "/brief"]
    assert all(request.headers.names() == {"host", "authorization"} for request in kubelet.requests)


def test_a_party_can_leave_only_a_few_shared_fetches_behind(lab, kubelet, scraper):
    gate = lab.start_gate(policy_file=write_policy(lab, "name: shared, maxAge: 1h, paths: [/slow]"))
    kubelet.on("/slow", lambda request: request.hang())

    with gate.connect("h2") as client:
        for number in range(30):
            client.send("GET", f"/slow?{number}", scraper)
        kubelet.wait_for_request("/slow", 30)

    wait_for(lambda: sum(request.peer_left for request in kubelet.requests) == 14, "the others to be cancelled")
    assert gate.metric("snapshot_fetches_total") == 16


def test_an_answer_that_keeps_coming_times_no_reader_out(lab, kubelet, scraper):
    def trickle(request):
        request.start()
        for _ in range(30):
            request.chunk("x")
            time.sleep(0.1)
        request.chunk("")
    gate = lab.start_gate(policy_file=write_policy(lab, "name: shared, maxAge: 1h, timeout: 2s, paths: [/slow]"))
    kubelet.on("/slow", trickle)
    client = gate.connect("h2")

    responses = [client.send("GET", "/slow", scraper) for _ in range(3)]

    assert [response.text for response in responses] == ["x" * 30] * 3 and len(kubelet.requests) == 1


def test_a_fetch_that_hangs_holds_up_nobody_else(gate, api, kubelet):
    kubelet.on(CADVISOR, lambda request: request.hang())
    waiting = [gate.connect().send("GET", OF_A, api.admin())]
    kubelet.wait_for_request(CADVISOR)
    kubelet.on(CADVISOR, None)
    waiting.append(gate.connect().send("GET", OF_B, api.admin()))

    assert "vault" in waiting[1].text and "web" in waiting[0].text
    assert "web" in gate.get(OF_A, api.admin()).text and len(kubelet.requests) == 2


def test_tenants_who_read_promptly_wait_for_room_and_are_not_cut(lab, api, kubelet):
    """Each answer is just small enough to share, and nine of them fill the budget."""
    gate = lab.start_gate(memory_limit="64Mi")
    pods = pod_list([(f"team-{number % 40}", f"pod-{number}") for number in range(8000)])
    body = json.dumps(pods).encode()
    assert 3 << 20 < len(body) < 4_000_000
    kubelet.answer("/pods", body, 200, {"Content-Type": "application/json"})
    tenants = [(gate.connect(), api.user("list pods", namespace=f"team-{number}")) for number in range(40)]

    def ask(number):
        time.sleep(number / 100)
        client, user = tenants[number]
        client.wire.socket.settimeout(4 * PATIENCE)
        return len(json.loads(client.get(f"/namespaces/team-{number}/pods", user).text)["items"])
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(ask, range(40))) == [200] * 40


@pytest.mark.private_network("192.0.2.2", "192.0.2.3")
def test_nothing_is_shared_across_nodes(lab, api):
    for name, address in [("two", "192.0.2.2"), ("three", "192.0.2.3")]:
        lab.start_node(name, address).answer(CADVISOR, metrics([("team-a", name)]), 200, METRICS_TYPE)
    gateway = lab.start_gateway()

    for name in ["two", "three", "two"]:
        assert f'pod="{name}"' in gateway.get(f"/api/v1/nodes/{name}/proxy{OF_A}", api.admin()).text
    assert gateway.metric("snapshot_fetches_total") == 2


@pytest.mark.parametrize("route", ["maxAge: soon", "maxAge: 2h", "maxAge: 1s, stream: true",
                                   "maxAge: 0, sensitive: true", "maxAge: 1s, methods: [GET, POST]"])
def test_only_plain_reads_can_be_shared(lab, route):
    result = run("check", **lab.flags(policy_file=write_policy(lab, f"name: a, paths: [/a], {route}")))
    assert result.returncode == 1 and "maxAge" in result.stderr
