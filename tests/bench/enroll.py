#!/usr/bin/python3
"""The controller enrolls every Node of a large cluster, and the API server's authorization is timed before and after.

The API server, the chart's roles and admission policies, and the controller are real. The Nodes have no kubelets.
Needs root, like scripts/cluster.
"""
import argparse
import contextlib
import http.client
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from calls import Caller, Server, free_port, wait_for  # noqa: E402
from gates import BINARY  # noqa: E402
from gateway_sweep import cpu_seconds, peak_mebibytes, progress, register  # noqa: E402
from kube import NODE, ROOT, running_cluster, why_unusable  # noqa: E402

NAME, ACCOUNTS = "kubelet-gate", "kubelet-gate-nodes"
SECONDS_LIMIT, MEBIBYTES_LIMIT = 300, 64
REVIEWS = 1000


def install_without_pods(cluster):
    """Returns the arguments of the controller."""
    rendered = cluster.run("helm", "template", NAME, ROOT / "charts/kubelet-gate", "--namespace=default",
                           "--set=upstream.nodeAccounts.enabled=true,tests.create=false").stdout
    objects = list(filter(None, yaml.safe_load_all(rendered)))
    cluster.apply(*(each for each in objects if each["kind"] not in ("DaemonSet", "Deployment")))
    controller, = (each for each in objects if each["kind"] == "Deployment")
    return controller["spec"]["template"]["spec"]["containers"][0]["args"]


def authorization_milliseconds(cluster, user, allowed):
    """What RBAC adds to the median SubjectAccessReview for a user, and the median without RBAC.

    Its reviews alternate with those of a member of system:masters, who is allowed before RBAC is asked. So whatever
    else the machine does weighs on both alike.
    """
    def review(groups):
        body = json.dumps({"spec": {"user": user, "groups": groups, "resourceAttributes": {
            "verb": "get", "resource": "nodes", "subresource": "proxy", "name": NODE}}})
        start = time.perf_counter()
        connection.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body.encode(),
                           {"Content-Type": "application/json"})
        answer = connection.getresponse().read()
        elapsed = time.perf_counter() - start
        assert json.loads(answer)["status"]["allowed"] == (allowed or bool(groups))
        return 1000 * elapsed

    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = cluster.api_server.connect(cluster.admin)
        pairs = [(review([]), review(["system:masters"])) for _ in range(REVIEWS)]
    with_rbac, without = map(statistics.median, zip(*pairs))
    return with_rbac - without, without


@contextlib.contextmanager
def controller_at_rest(cluster, arguments, nodes):
    """Starts the controller, and yields it with its number of writes once all the nodes have their accounts."""
    identity = Caller("controller", cluster.token("default", f"{NAME}-enroll"))
    address = f"127.0.0.1:{free_port()}"

    def metrics_when_done():
        time.sleep(1)
        assert process.poll() is None, "the controller has ended"
        lines = (line.rpartition(" ") for line in Server(f"http://{address}").get("/metrics").text.splitlines())
        found = {name.removeprefix("kubelet_gate_enroll_"): value for name, _, value in lines}
        state = found[f'ready{{account_namespace="{ACCOUNTS}"}}'], found["nodes"], found["pending_nodes"]
        return state == ("1", str(nodes), "0") and found

    with open(cluster.state / "log/enroll.log", "a") as log, cluster.background(
            BINARY, *arguments, f"--kubeconfig={cluster.kubeconfig(identity)}", f"--admin-listen-address={address}",
            stderr=log) as process:
        found = wait_for("every node's account", metrics_when_done, timeout=4 * SECONDS_LIMIT)
        yield process, [int(found[f'writes_total{{result="{result}"}}']) for result in ("ok", "error")]


def measure(cluster, count):
    """Returns whether the controller kept to its limits."""
    arguments = install_without_pods(cluster)
    times = {"a denial without the bindings": authorization_milliseconds(cluster, "nobody", False)}
    progress(f"registering {count} Nodes")
    register(cluster, {f"simulated-{number}": None for number in range(count)})
    print(f"{count} Nodes on a real API server; everything shares {len(os.sched_getaffinity(0))} cores.")
    within_limits = True
    for name in "first start", "restart":
        start = time.monotonic()
        with controller_at_rest(cluster, arguments, count + 1) as (process, (writes, failed)):
            seconds, mebibytes = time.monotonic() - start, peak_mebibytes(process)
            print(f"{name}: {seconds:.0f} s, {writes} writes, {failed} failed, {cpu_seconds(process):.1f} s of the "
                  f"controller's CPU, {mebibytes:.1f} MiB at most; load average {os.getloadavg()[0]:.1f}", flush=True)
        within_limits &= seconds < SECONDS_LIMIT and mebibytes < MEBIBYTES_LIMIT

    times["a denial with them"] = authorization_milliseconds(cluster, "nobody", False)
    times["allowing a node account"] = authorization_milliseconds(
        cluster, f"system:serviceaccount:{ACCOUNTS}:{NODE}", True)
    for name, (added, without) in times.items():
        print(f"{name}: RBAC adds {added:.2f} ms to a review of {without:.2f} ms (medians of {REVIEWS})")
    return within_limits


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="how many Nodes to register")
    options = parser.parse_args()
    if not 0 < options.nodes <= 50000:
        parser.error("--nodes takes 1 to 50000")
    if reason := why_unusable() or (not BINARY.is_file() and f"build {BINARY} first, or set $KUBELET_GATE"):
        sys.exit(reason)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.pop("KUBELET_GATE_CLUSTER", None)  # never fill a cluster that outlives this run
    progress("starting a cluster")
    with running_cluster() as cluster:
        if not measure(cluster, options.nodes):
            sys.exit(f"the controller must take less than {SECONDS_LIMIT} s and {MEBIBYTES_LIMIT} MiB")


if __name__ == "__main__":
    main()
