"""What two tenants on one node see of themselves and of each other."""
import gzip
import re
import subprocess

import pytest

from calls import wait_for
from device_plugin import DevicePlugin
from kube import BUSYBOX, NODE, unique
from routes import TENANT_PATHS, TENANT_RIGHTS

pytestmark = pytest.mark.usefixtures("node_at_rest")

VIEWS = [path for _, paths in TENANT_PATHS.values() for path in paths]
METRICS_VIEWS = [path for path in VIEWS if path.startswith("/metrics")]
PODS = {"team-a": "web", "team-b": "vault"}
NEIGHBOUR = {"team-a": "team-b", "team-b": "team-a"}
both_teams = pytest.mark.parametrize("team", PODS)


@pytest.fixture(scope="module")
def members(cluster, tenants):
    return {team: cluster.account(*TENANT_RIGHTS, namespace=team) for team in PODS}


@pytest.fixture(scope="module", autouse=True)
def gpus(cluster, tenants):
    """Each team runs a pod named trainer on a device of its own. Yields the plugin, and each team's device."""
    resource = unique("localhost/gpu")
    trainer = {"metadata": {"name": "trainer"}, "spec": {
        "serviceAccountName": "app", "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"],
                        "resources": {"limits": {resource: 1}}}]}}

    def device_of(team):
        statuses = cluster.pod(team, "trainer")["status"].get("containerStatuses", [{}])
        return [each["resourceID"] for report in statuses[0].get("allocatedResourcesStatus", [])
                for each in report.get("resources", [])]

    with DevicePlugin(cluster, resource, ["device-one", "device-two"]) as plugin:
        wait_for("the node to offer the devices",
                 lambda: resource in cluster.api("GET", f"/api/v1/nodes/{NODE}")["status"]["allocatable"])
        try:
            for team in PODS:
                cluster.api("POST", f"/api/v1/namespaces/{team}/pods", trainer)
            yield plugin, {team: wait_for(f"the device of {team}", lambda: device_of(team))[0] for team in PODS}
        finally:
            for team in PODS:
                cluster.api("DELETE", f"/api/v1/namespaces/{team}/pods/trainer")


def view(gate, members, team, path, headers=None):
    response = gate.get(f"/namespaces/{team}{path}", members[team], headers)
    assert response.status == 200, response
    return response


def samples(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def series(text):
    return {re.match(r"\w+(\{.*\})?", line)[0] for line in samples(text)}


def markers(cluster, gpus, team):
    """Whatever would give a team away: its name, which all its values hold, and the IDs that Kubernetes made."""
    pods = [cluster.pod(team, name) for name in (PODS[team], "trainer")]
    containers = [each.get("containerID") for pod in pods for each in pod["status"]["containerStatuses"]]
    return [team, f'"{PODS[team]}"', gpus[1][team], *(pod["metadata"]["uid"] for pod in pods),
            *(each.rpartition("/")[2] for each in containers if each)]


@both_teams
@pytest.mark.parametrize("path", VIEWS)
def test_a_view_holds_its_team_and_no_trace_of_the_other(cluster, gate, members, gpus, team, path):
    def own_view():
        text = view(gate, members, team, path).text
        return team in text and text

    text = wait_for(f"{team} to show in {path}", own_view)  # the kubelet takes a moment to measure new pods
    assert [marker for marker in markers(cluster, gpus, NEIGHBOUR[team]) if marker in text] == []
    assert gate.get(f"/namespaces/{NEIGHBOUR[team]}{path}", members[team]).status == 403
    assert gate.get(path, members[team]).status == 403


@both_teams
def test_the_pod_view_is_the_kubelets_list_of_that_namespace(cluster, gate, members, team):
    def by_name(pods):
        return {pod["metadata"]["name"]: pod for pod in pods if pod["metadata"]["namespace"] == team}

    def matches():
        seen = view(gate, members, team, "/pods").json()
        assert (seen["kind"], seen["apiVersion"], len(seen["items"])) == ("PodList", "v1", len(by_name(seen["items"])))
        return by_name(seen["items"]) == by_name(cluster.kubelet.get("/pods", cluster.admin).json()["items"]) != {}
    wait_for("the view to match the kubelet's list", matches, timeout=15)


def test_the_stats_view_has_the_teams_pods_and_no_statistics_of_the_node(gate, members):
    def summary_with_both_pods():
        summary = view(gate, members, "team-a", "/stats/summary").json()
        return {pod["podRef"]["name"] for pod in summary["pods"]} == {"web", "trainer"} and summary

    summary = wait_for("statistics of both pods", summary_with_both_pods)
    assert not {"cpu", "memory", "network", "fs", "runtime", "rlimit", "systemContainers"} & set(summary["node"])
    assert all(pod["containers"][0]["cpu"] for pod in summary["pods"] if pod["podRef"]["name"] == "web")


@pytest.mark.parametrize("path", [path for path in METRICS_VIEWS if path != "/metrics/devices"])
def test_a_metrics_view_is_the_kubelets_series_of_that_namespace(cluster, gate, members, path):
    def matches():
        everything = series(cluster.kubelet.get(path, cluster.admin).text)
        expected = {each for each in everything if re.search('[{,]namespace="team-a"', each)}
        return set() != series(view(gate, members, "team-a", path).text) == expected != everything
    wait_for("the view to match the kubelet's series", matches, timeout=30)


@pytest.mark.parametrize("path", [f"/namespaces/team-a{path}" for path in METRICS_VIEWS] + ["/metrics/devices"])
def test_promtool_parses_each_metrics_view(cluster, gate, path):
    text = wait_for(f"samples in {path}", lambda: samples((body := gate.get(path, cluster.admin).text)) and body)
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    style_complaints = 3  # about the names that the kubelet chose
    assert result.returncode in ([0] if "devices" in path else [0, style_complaints]), result.stderr


def test_the_views_of_an_empty_namespace_are_still_valid(cluster, gate):
    def empty(path):
        response = gate.get(f"/namespaces/kube-public{path}", cluster.admin)
        assert response.status == 200, response
        return response

    assert (empty("/pods").json()["items"], empty("/stats/summary").json()["pods"]) == ([], [])
    assert empty("/devices").json()["items"] == []
    assert [line for path in METRICS_VIEWS for line in samples(empty(path).text)] == []


def test_a_view_is_filtered_whatever_format_the_caller_asks_for(gate, members):
    protobuf = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"
    response = view(gate, members, "team-a", "/metrics/cadvisor",
                    {"Accept": protobuf, "Accept-Encoding": "gzip", "Range": "bytes=100-"})
    assert (response.headers["Content-Encoding"], response.headers.get_content_type()) == ("gzip", "text/plain")
    lines = samples(gzip.decompress(response.body).decode())
    assert lines and all('namespace="team-a"' in line for line in lines)


def test_the_redacted_list_has_every_pod_and_no_secret(cluster, gate):
    full = cluster.kubelet.get("/pods", cluster.admin).text
    assert set(re.findall(r"secret-(\w+)-team", full)) == {"note", "argument", "password", "header"}
    redacted = gate.get("/pods", cluster.account("get nodes.kubelet-gate/pods-redacted"))
    assert "secret-" not in redacted.text and "last-applied-configuration" not in redacted.text
    pods = {pod["metadata"]["name"]: pod for pod in redacted.json()["items"]}
    assert set(PODS.values()) <= set(pods)
    web, original = pods["web"], cluster.pod("team-a", "web")
    assert web["metadata"]["labels"] == {"app": "label-team-a"}
    assert web["metadata"]["annotations"]["fluentbit.io/exclude"] == "true"
    assert web["spec"]["containers"][0]["image"] == BUSYBOX
    assert web["status"]["podIP"] == original["status"]["podIP"]
    assert original["status"]["containerStatuses"][0]["containerID"] in redacted.text


def test_the_full_right_beats_the_redacted_one(cluster, gate):
    caller = cluster.account("get nodes.kubelet-gate/pods-redacted", "get nodes.kubelet-gate/pods")
    assert "secret-password-team-a" in gate.get("/pods", caller).text


def test_a_failing_device_shows_to_its_team_alone(cluster, gate, gpus):
    plugin, device_of = gpus
    watchers = {team: cluster.account("get pods.kubelet-gate/devices", namespace=team) for team in PODS}

    def health(team):
        devices = view(gate, watchers, team, "/devices").json()["items"]
        return [(each["pod"], each["container"], each["resource"], each["device"], each["health"]) for each in devices]

    def expected(team, state):
        return [("trainer", "main", plugin.resource, device_of[team], state)]

    def alerts(text):
        return [line for line in samples(text) if 'health="Unhealthy"' in line and line.endswith(" 1")]

    for team in PODS:
        wait_for("a healthy device", lambda: health(team) == expected(team, "Healthy"))
    plugin.set_health(device_of["team-a"], "Unhealthy")
    wait_for("an unhealthy device", lambda: health("team-a") == expected("team-a", "Unhealthy"))
    assert health("team-b") == expected("team-b", "Healthy")
    assert alerts(view(gate, watchers, "team-b", "/metrics/devices").text) == []
    [alert] = alerts(view(gate, watchers, "team-a", "/metrics/devices").text)
    assert f'device="{device_of["team-a"]}"' in alert and 'pod="trainer"' in alert
    assert alerts(gate.get("/metrics/devices", cluster.account("get nodes.kubelet-gate/devices")).text) == [alert]
    assert gate.get("/namespaces/team-a/pods", watchers["team-a"]).status == 403
    plugin.set_health(device_of["team-a"], "Healthy")
    wait_for("the device to recover", lambda: health("team-a") == expected("team-a", "Healthy"))
