"""A gateway behind the real aggregation layer, on two nodes: one release, as docs/shapes.md installs it.

The last two tests stop the second node's kubelet and uninstall.
"""
import json
import subprocess

import pytest
import yaml

from calls import Caller, wait_for
from chart import NAME, Release, namespace, prometheus_with, query, wait_until_namespace_is_gone
from kube import NODE, unique
from pages import blocks, follow
from trainers import GPU, trainers

PAGE = "shapes.md"
API = "/apis/kubelet-gate/v1"
TRAINER = f"{API}/namespaces/team-a/pods/train-0"


@pytest.fixture(scope="module")
def release(cluster, tenants, tmp_path_factory):
    with Release(cluster, namespace=NAME) as release:
        install, wait = blocks(PAGE, "sh", "What the administrator does")
        follow(cluster, tmp_path_factory.mktemp("install"), install.rstrip() + " --set 'tls.publishTo={team-a}'", wait)
        wait_for("kubectl to know devices", lambda: cluster.kubectl("get", "devices", check=False).returncode == 0)
        yield release


@pytest.fixture(scope="module")
def second(cluster, release):
    with cluster.added_nodes() as (node,):
        yield node


@pytest.fixture(scope="module")
def gpus(cluster, second):
    with trainers(cluster, second, "team-a/train-0", "team-a/train-1", "team-b/render-0") as running:
        yield running


@pytest.fixture(scope="module")
def viewer(cluster, release):
    """Has the role `view` in team-a, and nothing else."""
    caller = cluster.account()
    cluster.kubectl("create", "rolebinding", unique("view"), "--namespace=team-a", "--clusterrole=view",
                    "--user", caller.user)
    wait_for("view", lambda: cluster.review(caller.user, "list devices.kubelet-gate", "team-a")["allowed"])
    return caller


def kubectl(cluster, caller, command, **options):
    return cluster.kubectl("--kubeconfig", cluster.kubeconfig(caller), *command.split(), **options)


def rows(cluster, caller, options):
    return [line.split() for line in kubectl(cluster, caller, f"get devices {options}").stdout.splitlines()]


def test_a_tenant_sees_its_device_turn_unhealthy_on_the_second_node(cluster, second, gpus, viewer, tmp_path):
    plugin, devices = gpus

    def health():
        header, *found = rows(cluster, viewer, "-n team-a")
        assert header == "POD CONTAINER NODE RESOURCE DEVICE HEALTH POD GROUP".split()
        assert [row[:5] for row in found] == [[pod, "main", second.name, GPU, devices[f"team-a/{pod}"]]
                                              for pod in ("train-0", "train-1")]
        return [row[5] for row in found]

    assert health() == ["Healthy", "Healthy"]
    for pod in "team-a/train-0", "team-b/render-0":
        plugin.set_health(devices[pod], "Unhealthy")
    wait_for("the fault to show", lambda: health() == ["Unhealthy", "Healthy"])

    wait_for("the pod to be measured", lambda: cluster.api_server.get(f"{TRAINER}/stats", viewer).json()["pods"])
    listed, narrowed, stats = (follow(cluster, tmp_path, f"export KUBECONFIG={cluster.kubeconfig(viewer)}", step)
                               for step in blocks(PAGE, "sh", "What the tenant does"))
    assert "train-1" in listed and "train-0" in narrowed and "train-1" not in narrowed
    assert [pod["podRef"]["name"] for pod in json.loads(stats)["pods"]] == ["train-0"]
    assert not any(trace in listed + stats for trace in ("team-b", "render-0", devices["team-b/render-0"]))


def test_the_forms_of_the_list(cluster, second, gpus):
    lister = cluster.account("list devices.kubelet-gate")  # with no right to read pods

    def pods(options):
        return [row[1] for row in rows(cluster, lister, f"-A --no-headers {options}") if GPU in row]

    wait_for("the neighbour's fault", lambda: pods("--field-selector=health=Unhealthy") == ["train-0", "render-0"])
    assert pods("") == pods("--chunk-size=1") == ["train-0", "train-1", "render-0"]
    assert pods("--selector=job=train-1") == pods("--field-selector=health!=Unhealthy") == ["train-1"]
    assert pods(f"--field-selector=node={second.name}") == pods("") and pods(f"--field-selector=node={NODE}") == []
    assert len(rows(cluster, lister, "-n team-a -o wide")[0]) > len(rows(cluster, lister, "-n team-a")[0])
    as_json = json.loads(kubectl(cluster, lister, "get devices -n team-b -o json").stdout)
    assert as_json == yaml.safe_load(kubectl(cluster, lister, "get devices -n team-b -o yaml").stdout)
    device, = as_json["items"]
    assert (device["kind"], device["metadata"]["namespace"], device["node"]) == ("Device", "team-b", second.name)


def test_get_describe_explain_and_watch(cluster, gpus, viewer):
    plugin, devices = gpus
    assert kubectl(cluster, viewer, "get device train-1-0 -n team-a -o jsonpath={.device}").stdout == \
        devices["team-a/train-1"]
    for options in ("train-1-0", "--field-selector=metadata.name=train-1-0,metadata.namespace=team-a"):
        assert [row[0] for row in rows(cluster, viewer, f"-n team-a --no-headers {options}")] == ["train-1"]
    assert "Health:" in kubectl(cluster, viewer, "describe device train-1-0 -n team-a").stdout
    wait_for("the schema",
             lambda: "Unreported" in kubectl(cluster, viewer, "explain device.health", check=False).stdout)

    with cluster.background("timeout", "60", "kubectl", "--kubeconfig", cluster.kubeconfig(viewer), "get", "devices",
                            "-n", "team-a", "--watch", "--output-watch-events", "--no-headers",
                            "--selector=job=train-1", stdout=subprocess.PIPE, text=True) as watch:
        seen = [watch.stdout.readline().split()]
        for health in ("Unhealthy", "Healthy"):
            plugin.set_health(devices["team-a/train-1"], health)
            seen.append(watch.stdout.readline().split())
    assert [(row[0], row[1], row[6]) for row in seen] == [
        ("ADDED", "train-1", "Healthy"), ("MODIFIED", "train-1", "Unhealthy"), ("MODIFIED", "train-1", "Healthy")]


def test_a_tenants_prometheus_needs_one_target(cluster, release, second, gpus):
    job, = yaml.safe_load(blocks(PAGE, "yaml", "One target for a team's Prometheus")[0])
    service = cluster.api("GET", "/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"]
    job["static_configs"] = [{"targets": [f"{service}:443"]}]  # there is no DNS
    prometheus = prometheus_with(cluster, "team-a", {"scrape_configs": [job]}, ca=False)
    cluster.kubectl("create", "rolebinding", prometheus.name, "-n", "team-a", f"--clusterrole={NAME}-tenant",
                    "--user", prometheus.user)
    try:
        prometheus.start()

        def found():
            return {tuple(series["metric"][label] for label in ("namespace", "pod", "node"))
                    for series in query(prometheus, "container_cpu_usage_seconds_total")}
        expected = {("team-a", "web", NODE), ("team-a", "train-0", second.name)}
        wait_for("series from both nodes", lambda: found() >= expected)
        assert {team for team, _, _ in found()} == {"team-a"}
        assert [series["value"][1] for series in query(prometheus, "kubelet_gate_node_up")] == ["1", "1"]
    finally:
        cluster.kubectl("delete", "--namespace=team-a", "--wait=false", f"pod/{prometheus.name}")


def test_a_pods_metrics_and_devices_and_a_nodes_route(cluster, second, gpus, viewer):
    for path in "metrics", "metrics/resource", "devices":
        text = wait_for(path, lambda: "train-0" in (body := cluster.api_server.get(f"{TRAINER}/{path}", viewer).text)
                        and body)
        assert "train-1" not in text and "render-0" not in text
    path = f"{API}/nodes/{second.name}/stats"
    assert cluster.api_server.get(path, viewer).status == 403
    answer = cluster.api_server.get(path, cluster.account(f"get nodes.kubelet-gate/stats {second.name}"))
    assert answer.json()["node"]["nodeName"] == second.name


def test_kubectl_prints_the_cause_of_an_error(cluster, viewer):
    for command, cause in [("get devices -n team-b", "Forbidden"), ("get devices -A", "Forbidden"),
                           (f"get --raw {API}/namespaces/team-b/pods/vault/stats", "Forbidden"),
                           (f"get --raw {API}/namespaces/team-a/pods/vault/stats", "NotFound"),
                           ("get devices -n team-a --field-selector=colour=red", "health")]:
        result = kubectl(cluster, viewer, command, check=False)
        assert result.returncode == 1 and "Error from server" in result.stderr and cause in result.stderr, result
    assert "no such device" in kubectl(cluster, viewer, "get device absent-0 -n team-a", check=False).stderr
    assert cluster.api_server.request("DELETE", f"{API}/namespaces/team-a/devices", cluster.admin).status == 405
    assert cluster.kubectl("api-resources").stderr == ""


def test_the_audit_event_names_the_user_and_only_the_api_server_can_name_one(cluster, release, viewer):
    path = f"{API}/namespaces/team-a/pods/web/stats"
    assert cluster.api_server.get(path, viewer).status == 200

    def users():
        logs = cluster.kubectl("logs", "-n", NAME, "--selector=app.kubernetes.io/component=gateway", "--tail=-1")
        events = [json.loads(line) for line in logs.stdout.splitlines() if line.startswith("{")]
        return {event["user"].get("username") for event in events if event["requestURI"] == path}
    assert wait_for("the event", users) == {viewer.user}

    gateway, claim = release.at(release.pods()[0]["status"]["podIP"]), {"X-Remote-User": viewer.user}
    assert gateway.get(path, viewer).status == 200
    assert gateway.get(path, None, claim).status == 401
    assert gateway.get(path, cluster.certificate("front-proxy-client"), claim).status == 401
    assert gateway.get(path, cluster.account(), claim).status == 403


def test_the_token_that_nodes_see_can_do_nothing_at_the_api_server(cluster, release):
    for pod in release.pods():
        assert f"using the service account {NAME}/{NAME}-upstream" in cluster.kubectl(
            "logs", "--namespace", NAME, pod["metadata"]["name"]).stdout
    secrets = cluster.api("GET", f"/api/v1/namespaces/{NAME}/secrets")["items"]
    assert "kubernetes.io/service-account-token" not in (each["type"] for each in secrets)
    seen = Caller(f"system:serviceaccount:{NAME}:{NAME}-upstream", cluster.token(NAME, f"{NAME}-upstream"))
    assert cluster.kubelet.get("/metrics", seen).status == 200
    assert cluster.kubelet.get("/pods", seen).status == 403
    for path in "/api/v1/namespaces/team-a/pods/web", "/api/v1/pods", "/api/v1/nodes", f"{API}/devices":
        assert cluster.api_server.get(path, seen).status == 403
    for right in ("get secrets", "list secrets", "create serviceaccounts/token", "create pods", "get nodes/proxy",
                  "create tokenreviews.authentication.k8s.io", "create subjectaccessreviews.authorization.k8s.io"):
        assert not cluster.review(seen.user, right, NAME)["allowed"], right


def test_a_tenants_prometheus_scrapes_its_series_from_all_its_nodes(cluster, release, second, gpus, tmp_path):
    section = "A tenant's own Prometheus"
    job, = blocks("rights.md", "yaml", section)
    job = job.replace(f"{release.server_name}:", f"{release.get('service')['spec']['clusterIP']}:")  # there is no DNS
    prometheus = prometheus_with(cluster, "team-a", {"scrape_configs": yaml.safe_load(job)}, name="prometheus")
    try:
        follow(cluster, tmp_path, *blocks("rights.md", "sh", section))
        prometheus.spec["nodeName"] = NODE
        prometheus.start()

        def found():
            return {tuple(series["metric"][label] for label in ("namespace", "pod", "instance"))
                    for series in query(prometheus, "container_cpu_usage_seconds_total")}
        expected = {("team-a", "web", NODE), ("team-a", "train-0", second.name)}
        wait_for("series from both nodes", lambda: found() >= expected)
        assert {team for team, _, _ in found()} == {"team-a"}
        assert sorted(series["metric"]["instance"] for series in query(prometheus, "up")) == sorted([NODE, second.name])
    finally:
        cluster.kubectl("delete", "--namespace=team-a", "--ignore-not-found", "--wait=false", "pod/prometheus",
                        "serviceaccount/prometheus", "role/own-metrics", "rolebinding/own-metrics")


def test_helm_test_passes_and_namespaces_can_still_be_deleted(cluster, release):
    with namespace(cluster, unique("brief")) as name:
        pass
    passed, logs = release.test()
    assert passed and "list pods" in logs, logs
    wait_until_namespace_is_gone(cluster, name)


def test_a_dead_node_fails_only_calls_about_its_own_pods(cluster, second, gpus, viewer):
    cluster.script("kubelet", "--node", second.name, "--address", "127.0.0.1")  # out of the gateway's reach
    wait_for("shared answers to age", lambda: all(
        cluster.api_server.get(f"{TRAINER}/stats", viewer).status == 502 for _ in range(4)))
    failure = kubectl(cluster, viewer, f"get --raw {TRAINER}/stats", check=False)
    assert failure.returncode == 1 and "refused" in failure.stderr, failure
    assert cluster.api_server.get(f"{API}/namespaces/team-a/pods/web/stats", viewer).status == 200
    assert len(rows(cluster, viewer, "-n team-a --no-headers")) == 2


def test_the_api_server_has_loaded_the_openapi_documents(cluster, release):
    assert "apis/kubelet-gate/v1" in cluster.api("GET", "/openapi/v3")["paths"]
    complaints = [line for line in (cluster.state / "log/apiserver.log").read_text().splitlines()
                  if "OpenAPI" in line and "v1.kubelet-gate" in line]
    assert not [line for line in complaints if "not found" in line or "404" in line or "parse" in line]


def test_an_uninstall_removes_the_api_service(cluster, release):
    assert release.get("poddisruptionbudget") and len(release.pods()) == 2
    release.helm("uninstall", NAME)
    assert cluster.kubectl("get", "apiservice", "v1.kubelet-gate", "--ignore-not-found").stdout == ""
    assert release.leftovers() == []
