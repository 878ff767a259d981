#!/usr/bin/python3
"""What the gate adds in front of the real kubelet: latency, tunnels, start-up, more callers and reviews. Needs root.

Exits 1 when the reviews are above their mark.
"""
import argparse
import http.client
import os
import statistics
import subprocess
import sys
import time
from urllib.parse import urlencode

from contenders import SMALL, metric, staged
from gates import PROXY_RIGHTS, READ_RIGHTS, REVIEW_RIGHTS, Gate, command_line, flags_for
from kube import running_cluster, why_unusable
from load import Wrk, costs_in_microseconds
from streams import STDIN, STDOUT, WebSocket

POD = "team-a/web/main"
CLUSTER_NODES = 5000
REVIEWS_MARK = 350  # a second, from all those nodes


def percentiles(seconds):
    cuts = statistics.quantiles(seconds, n=100)
    return cuts[49] * 1e3, cuts[98] * 1e3


def print_delays(title, direct, gated):
    (direct50, direct99), (gated50, gated99) = percentiles(direct), percentiles(gated)
    print(f"| {title} | {direct50:.2f} / {direct99:.2f} | {gated50:.2f} / {gated99:.2f} "
          f"| {gated50 - direct50:+.2f} / {gated99 - direct99:+.2f} | {gated50 / direct50:.2f} |")


def timer_for(server):
    """A function that times one request on a kept-alive connection."""
    connection = http.client.HTTPConnection("localhost")
    connection.sock = server.connect()

    def timed(token):
        start = time.perf_counter()
        connection.request("GET", "/healthz", headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, b"ok")
        return time.perf_counter() - start
    return timed


def latency(cluster, gate):
    caller = cluster.account("get nodes/healthz")
    direct, gated = timer_for(cluster.kubelet), timer_for(gate)
    direct(caller.token), gated(caller.token)
    print_delays("/healthz, warm", *zip(*((direct(caller.token), gated(caller.token)) for _ in range(5000))))

    def new_token():
        time.sleep(0.025)  # the kubelet sends at most 50 reviews a second
        return cluster.token("default", caller.user.split(":")[-1])
    print_delays("/healthz, cold: a new token each time",
                 *zip(*((direct(new_token()), gated(new_token())) for _ in range(300))))


def open_exec(server, caller, script, stdin=False):
    query = urlencode({"command": ["sh", "-c", script], "output": 1, **({"input": 1} if stdin else {})}, doseq=True)
    return WebSocket(server, caller, f"/exec/{POD}?{query}")


def keystrokes(cluster, gate):
    def echo(tunnel):
        start = time.perf_counter()
        tunnel.send(STDIN, b"x")
        tunnel.read_until(STDOUT, b"x")
        return time.perf_counter() - start
    with open_exec(cluster.kubelet, cluster.admin, "cat", True) as direct, \
            open_exec(gate, cluster.admin, "cat", True) as gated:
        print_delays("a keystroke's echo through exec", *zip(*((echo(direct), echo(gated)) for _ in range(3000))))


def tunnel_throughput(cluster, gate):
    size = 256 << 20

    def megabytes_per_second(server):
        with open_exec(server, cluster.admin, f"dd if=/dev/zero bs=1M count={size >> 20}") as tunnel:
            start, received = time.perf_counter(), 0
            while piece := tunnel.sock.recv(1 << 16):
                received += len(piece)
            assert received >= size
            return size / (time.perf_counter() - start) / 1e6
    runs = [(megabytes_per_second(cluster.kubelet), megabytes_per_second(gate)) for _ in range(5)]
    direct, gated = map(statistics.median, zip(*runs))
    print(f"\nOutput of an exec: {direct:.0f} MB/s direct, {gated:.0f} MB/s through the gate ({gated / direct:.2f}).")


def start_up(cluster, identity):
    def seconds_until(command, text):
        start = time.perf_counter()
        with cluster.background(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            assert any(text in line for line in process.stdout), f"{command} never said {text}"
            return time.perf_counter() - start
    serve = command_line("serve", flags_for(cluster, identity))
    runs = [(seconds_until(serve, b"is serving"), seconds_until([serve[0], "version"], b"kubelet-gate"))
            for _ in range(21)]
    serving, version = map(statistics.median, zip(*runs))
    print(f"\nStart-up until serving: {serving * 1e3:.1f} ms, {serving / version:.1f} times the command version.")


def more_callers(cluster):
    """Each caller is a service account of its own, with a token of its own."""
    cluster.grant("system:serviceaccounts:default", "get nodes.kubelet-gate/healthz", kind="Group")
    tokens = [cluster.account().token for _ in range(1600)]
    print("\n| Callers | CPU time per request | Ratio | Resident memory |\n|---|---|---|---|")
    with staged(cluster) as stage:
        gates, costs = {count: stage.gate() for count in (16, 160, 1600)}, {}
        for _ in range(6):
            for count, gate in gates.items():
                script = stage.folder / "callers.lua"
                script.write_text("local tokens = {" + ",".join(f'"{token}"' for token in tokens[:count]) + """}
                    local requests, turn = {}, 0
                    function init() for i, token in ipairs(tokens) do
                        requests[i] = wrk.format(nil, nil, {Authorization = "Bearer " .. token}) end end
                    function request() turn = turn % #requests + 1 return requests[turn] end""")
                warm = count in costs
                [cost] = costs_in_microseconds([gate], lambda _: Wrk(gate.url + SMALL, 2 if warm else 8, "-s", script))
                costs.setdefault(count, []).extend([cost] if warm else [])
        for count, gate in gates.items():
            cost = statistics.median(costs[count])
            print(f"| {count} | {cost:.1f} µs | {cost / statistics.median(costs[16]):.2f} "
                  f"| {gate.memory_mib('VmRSS'):.1f} MiB |")


def reviews(cluster, identity):
    """One node's usual agents for 20 minutes, after 5 to warm up, with every interval and lifetime cut to a 30th."""
    speed, warm_up, duration = 30, 300, 1200
    gate_right = "get nodes.kubelet-gate/{}".format
    scraper = cluster.account(*map(gate_right, ("metrics-kubelet", "metrics-cadvisor", "metrics-probes")))
    agents = [(scraper, path, 30) for path in ("/metrics", "/metrics/cadvisor", "/metrics/probes")]
    agents += [(cluster.account("get nodes/metrics"), "/metrics/resource", 15),
               (cluster.account(gate_right("pods-redacted")), "/pods", 15)]
    with Gate(cluster, identity, authentication_token_webhook_cache_ttl=f"{120 / speed}s",
              authorization_webhook_cache_authorized_ttl=f"{300 / speed}s",
              authorization_webhook_cache_unauthorized_ttl=f"{30 / speed}s") as gate:
        start, requests = time.monotonic(), 0
        for second in range(0, warm_up + duration, 15):
            time.sleep(max(0, start + second / speed - time.monotonic()))
            if second == warm_up:
                before, requests = [metric(gate, "reviews_total", f'kind="{kind}"') for kind in ("token", "access")], 0
            for caller, path, interval in agents:
                if second % interval == 0:
                    assert gate.get(path, caller).status == 200
                    requests += 1
        tokens, accesses = [metric(gate, "reviews_total", f'kind="{kind}"') - earlier
                            for kind, earlier in zip(("token", "access"), before)]
    rate = (tokens + accesses) / duration * CLUSTER_NODES
    print(f"\nOne node in {duration // 60} minutes: {requests} requests, {tokens:.0f} TokenReviews, {accesses:.0f} "
          f"SubjectAccessReviews. {CLUSTER_NODES} such nodes: {rate:.0f} reviews a second (mark: {REVIEWS_MARK}).")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-reviews", action="store_true", help="measure only the load on the API server")
    only_reviews = parser.parse_args().only_reviews
    if reason := why_unusable():
        sys.exit(reason)
    os.environ.pop("KUBELET_GATE_CLUSTER", None)  # this leaves many accounts behind
    with running_cluster() as cluster:
        cluster.start_tenants()
        identity = cluster.account(*REVIEW_RIGHTS, *READ_RIGHTS, *PROXY_RIGHTS)
        rate = reviews(cluster, identity)
        if not only_reviews:
            with Gate(cluster, identity) as gate:
                print("\n| Delay in ms, p50 / p99 | Direct | Through the gate | Added | p50 ratio |")
                print("|---|---|---|---|---|")
                latency(cluster, gate)
                keystrokes(cluster, gate)
                tunnel_throughput(cluster, gate)
            start_up(cluster, identity)
            more_callers(cluster)
    return 0 if rate <= REVIEWS_MARK else f"{rate:.0f} reviews a second are above the mark"


if __name__ == "__main__":
    sys.exit(main())
