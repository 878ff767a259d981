"""The recipes of docs/agents.md and docs/rights.md, followed to the letter. They share one release."""
import base64
import json

import pytest
import yaml

from calls import Caller, wait_for
from chart import CHART, NAME, Agent, Release, namespace, query
from kube import NODE, NODE_IP
from pages import blocks, follow
from streams import WebSocket, execute


@pytest.fixture(scope="module")
def release(cluster):
    with Release(cluster, "privileged", NAME) as release, namespace(cluster, "monitoring"):
        yield release


def test_prometheus_in_three_steps(cluster, tenants, release, tmp_path):
    install, apply = blocks("agents.md", "sh", "Prometheus")
    pod, = map(yaml.safe_load, blocks("agents.md", "yaml", "Prometheus"))
    release.cleanup.callback(follow, cluster, tmp_path, apply.replace("apply", "delete --ignore-not-found"))
    follow(cluster, tmp_path, install, apply)
    prometheus = Agent(cluster, "monitoring", f"cd /tmp; exec /opt/prometheus {' '.join(pod['args'])}",
                       name="prometheus", ca=False)
    prometheus.spec["volumes"] += pod["volumes"]
    prometheus.spec["containers"][0]["volumeMounts"] += pod["volumeMounts"]
    prometheus.start()

    def paths_up():
        return {series["metric"]["metrics_path"] for series in query(prometheus, f"up{{{labels}}} == 1")}

    labels = f'job="kubelet", node="{NODE}"'
    paths = {"/metrics", "/metrics/cadvisor", "/metrics/resource", "/metrics/probes"}
    wait_for("four targets", lambda: paths_up() == paths)
    usage = f'container_cpu_usage_seconds_total{{{labels}, metrics_path="/metrics/cadvisor", pod="web"}}'
    assert wait_for("a pod's series", lambda: query(prometheus, usage))[0]["metric"]["namespace"] == "team-a"
    directly = cluster.kubelet.get("/metrics", Caller(prometheus.user, cluster.token("monitoring", "prometheus")))
    assert directly.status == 403
    cluster.api("DELETE", "/api/v1/namespaces/monitoring/pods/prometheus")


def test_the_token_and_the_values_for_kube_prometheus_stack(cluster, release, tmp_path):
    values = yaml.safe_load(blocks("agents.md", "yaml", "kube-prometheus-stack")[0])
    release.cleanup.callback(cluster.kubectl, "delete", "clusterrolebinding", "kubelet-gate-scraper")
    follow(cluster, tmp_path, *blocks("agents.md", "sh", "kube-prometheus-stack"))
    release.helm("upgrade", "--install", NAME, CHART, "--reset-then-reuse-values", "--values=-",
                 input=json.dumps({"callerRoles": values["callerRoles"]}))  # the rest needs the operator
    rendered = yaml.safe_load_all(release.helm("template", NAME, CHART, "--values=-", input=json.dumps(values)).stdout)
    monitor, = (each for each in rendered if each and (each["kind"], each["metadata"]["name"]) == ("PodMonitor", NAME))

    gate = release.at(release.wait()["status"]["podIP"])
    _, *endpoints = monitor["spec"]["podMetricsEndpoints"]
    assert [endpoint["path"] for endpoint in endpoints] == values["podMonitor"]["paths"]
    for endpoint in endpoints:
        secret = endpoint["authorization"]["credentials"]
        token = wait_for("the token", lambda: release.get("secret", secret["name"]).get("data", {}).get(secret["key"]))
        scraper = Caller("scraper", base64.b64decode(token).decode())
        assert gate.get(endpoint["path"], scraper).status == 200
    assert gate.get("/pods", scraper).status == cluster.kubelet.get("/metrics", scraper).status == 403


def test_a_tenant_reads_logs_and_runs_a_command(cluster, tenants, release, tmp_path):
    page = "rights.md"
    release.cleanup.callback(cluster.kubectl, "delete", "--ignore-not-found", "--namespace=team-a",
                             "serviceaccount/debugger", "role/debugger", "rolebinding/debugger",
                             "clusterrolebinding/team-a-debugger", "clusterrole/commands-through-kubelet-gate")
    follow(cluster, tmp_path, *blocks(page, "sh", "What the administrator does"))
    prepare, read_log, run = blocks(page, "sh", "What the tenant does")
    printed, _ = blocks(page, "text", "What the tenant does")

    assert follow(cluster, tmp_path, prepare, read_log, run) == "hello-team-a\n" + printed
    for call, missing in (read_log, "pods/log"), (run, "pods/exec"):
        refusal = follow(cluster, tmp_path, prepare, call.replace("team-a/web", "team-b/vault"))
        assert "Forbidden" in refusal and missing in refusal, refusal
    debugger = Caller("debugger", cluster.token("team-a", "debugger"))
    assert execute(WebSocket, release.at(NODE_IP), debugger, "team-a/web/main", "hostname") == (b"web\n", b"", 0)
