#!/usr/bin/python3
"""`kubectl get devices` against `kubectl get pods`, in one namespace of many pods with a device each. Needs root.

The API server, its aggregation layer and the chart's two gateways are real. The pods belong to a Node with no kubelet.
Exits 1 if the devices take over twice as long as the pods, or if a gateway's memory grows with the list.
"""
import argparse
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from calls import wait_for  # noqa: E402
from chart import Release, namespace  # noqa: E402
from gateway_sweep import for_each_node, progress  # noqa: E402
from kube import BUSYBOX, running_cluster, unique, why_unusable  # noqa: E402
from trainers import GPU  # noqa: E402

TIME_MARK, GROWTH_MARK_MIB = 2, 2
ROUNDS = 7
FORMS = {"in pages of 500": [], "in one answer": ["--chunk-size=0"]}


def add_pods(cluster, team, node, numbers):
    def write(connection, method, path, content_type, body):
        connection.request(method, f"/api/v1/namespaces/{team}/pods{path}", json.dumps(body),
                           {"Content-Type": content_type})
        response = connection.getresponse()
        answer = response.read()
        return response.status >= 300 and answer

    def create(connection, number):
        pod = {"metadata": {"name": f"train-{number}", "labels": {"job": "train"}}, "spec": {
            "nodeName": node, "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": BUSYBOX, "resources": {"limits": {GPU: 1}}}]}}
        status = {"phase": "Running", "containerStatuses": [{
            "name": "main", "image": BUSYBOX, "ready": True, "state": {"running": {}},
            "allocatedResourcesStatus": [{"name": GPU, "resources": [
                {"resourceID": f"gpu-{number}", "health": "Healthy"}]}]}]}
        return write(connection, "POST", "", "application/json", pod) or write(
            connection, "PATCH", f"/train-{number}/status", "application/merge-patch+json", {"status": status})

    complaints = for_each_node(numbers, cluster.api_server, cluster.admin, 8, create)
    assert not complaints, complaints[0]


def gateway_peak_mib(release):
    containers = [pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2] for pod in release.pods()]
    pids = release.cluster.run("pgrep", "--exact", "kubelet-gate").stdout.split()
    ours = [pid for pid in pids if any(each in Path(f"/proc/{pid}/cgroup").read_text() for each in containers)]
    assert len(ours) == len(containers)
    return max(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in ours) / 1024


def time_lists(cluster, kubeconfig, team, count, options):
    """The median seconds for pods and for devices, which take turns."""
    def seconds(resource):
        start = time.perf_counter()
        output = cluster.kubectl("--kubeconfig", kubeconfig, "get", resource, "--namespace", team, *options).stdout
        elapsed = time.perf_counter() - start
        assert output.count("train-") == count, f"{resource}: {output.count('train-')} rows of {count}"
        return elapsed
    return map(statistics.median, zip(*((seconds("pods"), seconds("devices")) for _ in range(ROUNDS))))


def measure(cluster, release, team, node, count):
    """Prints the table, and returns what missed its mark."""
    kubeconfig = cluster.kubeconfig(cluster.account("list pods", "list devices.kubelet-gate", namespace=team))
    misses, peaks, made = [], [], 0
    print("| Pods | Listed | `get pods` | `get devices` | Ratio | A gateway's peak memory |\n|---|---|---|---|---|---|")
    for size in count // 10, count:
        progress(f"creating pods, up to {size}")
        add_pods(cluster, team, node, range(made, size))
        made = size
        for form, options in FORMS.items():
            pods, devices = time_lists(cluster, kubeconfig, team, size, options)
            peak = gateway_peak_mib(release)
            print(f"| {size} | {form} | {pods:.2f} s | {devices:.2f} s | {devices / pods:.2f} | {peak:.1f} MiB |",
                  flush=True)
            misses += [f"{form}, devices take too long"] if size == count and devices > TIME_MARK * pods else []
        peaks.append(peak)
    return misses + (["the memory grows with the list"] if peaks[1] - peaks[0] > GROWTH_MARK_MIB else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--pods", type=int, default=5000, help="how many pods the namespace gets")
    options = parser.parse_args()
    if not 10 <= options.pods <= 50000:
        parser.error("--pods takes 10 to 50000")
    if reason := why_unusable():
        sys.exit(reason)
    os.environ.pop("KUBELET_GATE_CLUSTER", None)  # never fill a cluster that outlives this run
    with running_cluster() as cluster, Release(cluster) as release, cluster.extra_node() as node:
        release.install("--wait", shape="gateway", gateway={"apiService": {"create": True}})
        wait_for("kubectl to know devices", lambda: cluster.kubectl("get", "devices", check=False).returncode == 0)
        with namespace(cluster, unique("team")) as team:
            wait_for("the namespace's account", lambda: cluster.api_server.get(
                f"/api/v1/namespaces/{team}/serviceaccounts/default", cluster.admin).status == 200)
            return "\n".join(measure(cluster, release, team, node, options.pods)) or 0


if __name__ == "__main__":
    sys.exit(main())
