#!/usr/bin/python3
"""CPU time of the real kubelet plus the gate for 20 tenants' cAdvisor views, against the bare kubelet. Needs root.

Exits 1 above the mark.
"""
import argparse
import gzip
import http.client
import os
import subprocess
import sys
import time

from contenders import metric
from calls import wait_for
from gates import READ_RIGHTS, REVIEW_RIGHTS, Gate
from kube import BUSYBOX, NODE, running_cluster, unique, why_unusable

MARK, GATES_OWN_MARK = 0.05, 0.012  # of a bare scrape
TENANTS, PODS_EACH, INTERVAL = 20, 2, 5
WINDOW = 20  # seconds; a whole number of intervals, and of the shipped policy's maxAge
ROUNDS = 6


class Scraper:
    """It keeps its connection, as Prometheus does, and checks that each answer has its pods."""

    def __init__(self, server, path, caller, namespace, headers):
        self.connection = http.client.HTTPConnection("localhost")
        self.connection.connect = lambda: setattr(self.connection, "sock", server.connect())
        self.path, self.namespace = path, namespace
        self.headers = {"Authorization": f"Bearer {caller.token}", **headers}

    def scrape(self):
        self.connection.request("GET", self.path, headers=self.headers)
        response = self.connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        text = (gzip.decompress(body) if response.headers["Content-Encoding"] else body).decode()
        assert has_pods(text, self.namespace), f"{self.path} lacks the pods of {self.namespace}"
        return text


def has_pods(text, namespace):
    return all(f'namespace="{namespace}",pod="pod-{number}"' in text for number in range(PODS_EACH))


def start_tenants(cluster):
    """Returns each namespace with the account that may scrape it."""
    cluster.start_tenants()
    namespaces = [unique("tenant") for _ in range(TENANTS)]
    for namespace in namespaces:
        cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        cluster.api("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "app"}})
        for number in range(PODS_EACH):
            cluster.api("POST", f"/api/v1/namespaces/{namespace}/pods", {
                "metadata": {"name": f"pod-{number}"},
                "spec": {"nodeName": NODE, "serviceAccountName": "app", "terminationGracePeriodSeconds": 0,
                         "containers": [{"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"]}]}})
    accounts = {each: cluster.account("get pods.kubelet-gate/metrics", namespace=each) for each in namespaces}
    for namespace in namespaces:
        for number in range(PODS_EACH):
            cluster.wait_until_ready(namespace, f"pod-{number}")

    def all_are_measured():
        text = cluster.kubelet.get("/metrics/cadvisor", cluster.admin).text
        return all(has_pods(text, namespace) for namespace in namespaces)
    wait_for("the kubelet to measure every pod", all_are_measured)
    return accounts


def kubelet_pid(cluster):
    member = (cluster.state / "pid").read_text().strip()
    return int(subprocess.check_output(["pgrep", "--exact", "kubelet", "--ns", member, "--nslist", "net"]))


def cpu_seconds(pid):
    """Of all its threads, in user and kernel mode. The number is what clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_shares(pids, scrapers):
    """Each process's share of a core while the scrapers take their turns, spread evenly over the interval."""
    before, start = [cpu_seconds(pid) for pid in pids], time.monotonic()
    for turn in range(len(scrapers) * WINDOW // INTERVAL):
        time.sleep(max(0, start + turn * INTERVAL / len(scrapers) - time.monotonic()))
        scrapers[turn % len(scrapers)].scrape()
    time.sleep(max(0, start + WINDOW - time.monotonic()))
    elapsed = time.monotonic() - start
    if elapsed > WINDOW + 1:
        sys.exit("the run is void: the machine is too busy to keep the scrapes on time")
    return [(cpu_seconds(pid) - earlier) / elapsed for pid, earlier in zip(pids, before)]


def measure(cluster, gate, accounts):
    """Milliseconds of CPU time for one scrape: the kubelet's behind the gate, the gate's, and the bare kubelet's."""
    pids = [kubelet_pid(cluster), gate.process.pid]
    compressed = {"Accept-Encoding": "gzip"}
    tenants = [Scraper(gate, f"/namespaces/{namespace}/metrics/cadvisor", caller, namespace, compressed)
               for namespace, caller in accounts.items()]
    # Without gzip, which would make the bare kubelet dearer and so flatter the gate.
    reader = cluster.account("get nodes/metrics")
    bare = [Scraper(cluster.kubelet, "/metrics/cadvisor", reader, namespace, {}) for namespace in accounts]
    for scraper in tenants:
        text = scraper.scrape()
        assert text.count('namespace="') == text.count(f'namespace="{scraper.namespace}"')

    # The windows go idle, busy, busy, idle, so that both kinds meet the same drift, and the same share of what the
    # kubelet does every two minutes. The bare scrapes come last, since their garbage would be collected in another.
    idle, gated = [], []
    for turn in range(2 * ROUNDS):
        is_busy = turn % 4 in (1, 2)
        (gated if is_busy else idle).append(cpu_shares(pids, tenants if is_busy else []))
    idle, gated = ([sum(shares) / ROUNDS for shares in zip(*windows)] for windows in (idle, gated))
    bare[0].scrape()
    alone = cpu_shares(pids[:1], bare)
    print(f"Idle, the kubelet uses {idle[0]:.1%} of a core. Its answer has {len(bare[0].scrape()) / 1e6:.2f} MB.\n")
    return [(busy - rest) * INTERVAL / TENANTS * 1e3 for busy, rest in zip(gated + alone, idle + idle[:1])]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    if reason := why_unusable():
        sys.exit(reason)
    os.environ.pop("KUBELET_GATE_CLUSTER", None)  # this leaves many pods behind
    with running_cluster() as cluster:
        accounts = start_tenants(cluster)
        with Gate(cluster, cluster.account(*REVIEW_RIGHTS, *READ_RIGHTS)) as gate:
            kubelet_ms, gate_ms, bare_ms = measure(cluster, gate, accounts)
            assert metric(gate, "audit_events_total", 'result="dropped"') == 0
    ratio = (kubelet_ms + gate_ms) / bare_ms
    print("| CPU time for one scrape | Kubelet | Gate | Ratio | Mark |\n|---|---|---|---|---|")
    print(f"| of the bare kubelet | {bare_ms:.1f} ms | | 1 | |")
    print(f"| of a tenant's view | {kubelet_ms:.2f} ms | {gate_ms:.2f} ms | {ratio:.3f} | {MARK:.2f} |")
    print(f"| of the gate alone | | {gate_ms:.2f} ms | {gate_ms / bare_ms:.3f} | {GATES_OWN_MARK:.3f} |")
    return 0 if ratio <= MARK and gate_ms / bare_ms <= GATES_OWN_MARK else "a ratio is above its mark"


if __name__ == "__main__":
    sys.exit(main())
