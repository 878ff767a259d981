"""Every route of the default policy against every right: each opens what the manual says, and nothing else."""
import pytest

from harness import NODE

pytestmark = pytest.mark.shared_gate
POD = "team-a/web"
UID = "0b5a7c2e-1f7d-4a52-9d0c-6f1f3f4b8a11"


def node_route(name, paths, *others, verb="get", methods=("GET",)):
    return name, methods, paths, [[f"{verb} nodes.kubelet-gate/{name}"], *([right] for right in others)]


def command_route(name, paths, pod_right, methods=("GET", "POST")):
    return name, methods, paths, [[f"create nodes.kubelet-gate/{name}", pod_right]]


def tenant_route(name, paths, right):
    return name, ["GET"], [f"/namespaces/team-a{path}" for path in paths], [[right]]


ROUTES = [
    node_route("healthz", ["/healthz", "/healthz/syncloop"], "get nodes/healthz"),
    node_route("metrics-kubelet", ["/metrics", "/metrics/slis"], "get nodes/metrics"),
    node_route("metrics-cadvisor", ["/metrics/cadvisor"], "get nodes/metrics"),
    node_route("metrics-resource", ["/metrics/resource"], "get nodes/metrics"),
    node_route("metrics-probes", ["/metrics/probes"], "get nodes/metrics"),
    node_route("stats", ["/stats/summary"], "get nodes/stats"),
    node_route("pods", ["/pods"], "get nodes/pods", "get nodes.kubelet-gate/pods-redacted"),
    node_route("running-pods", ["/runningpods/"], "get nodes/pods"),
    node_route("allocated-pods", [f"/allocatedPods{rest}" for rest in ("", f"/{UID}", f"/{POD}", f"/{POD}/{UID}")],
               "get nodes/pods"),
    node_route("configz", ["/configz", "/flagz"], "get nodes/configz"),
    node_route("statusz", ["/statusz"], "get nodes/statusz"),
    node_route("node-logs", ["/logs/", "/logs/pods/a.log"], "get nodes/log"),
    node_route("container-logs", [f"/containerLogs/{POD}/app"], "get pods/log"),
    command_route("exec", [f"/exec/{POD}/app", f"/exec/{POD}/{UID}/app"], "create pods/exec"),
    command_route("attach", [f"/attach/{POD}/app", f"/attach/{POD}/{UID}/app"], "create pods/attach"),
    command_route("port-forward", [f"/portForward/{POD}", f"/portForward/{POD}/{UID}"], "create pods/portforward"),
    command_route("run", [f"/run/{POD}/app", f"/run/{POD}/{UID}/app"], "create pods/exec", ["POST"]),
    node_route("checkpoint", [f"/checkpoint/{POD}/app"], "create nodes/checkpoint", verb="create", methods=["POST"]),
    node_route("pprof", ["/debug/pprof/heap"]),
    node_route("log-level", ["/debug/flags/v"], verb="update", methods=["PUT"]),
    node_route("devices", ["/devices", "/metrics/devices"]),
    tenant_route("tenant-pods", ["/pods"], "list pods"),
    tenant_route("tenant-metrics", ["/metrics", "/metrics/cadvisor", "/metrics/resource", "/metrics/probes"],
                 "get pods.kubelet-gate/metrics"),
    tenant_route("tenant-stats", ["/stats/summary"], "get pods.kubelet-gate/stats"),
    tenant_route("tenant-devices", ["/devices", "/metrics/devices"], "get pods.kubelet-gate/devices"),
]
TARGETS = {right.split()[1] for *_, grants in ROUTES for grant in grants for right in grant} | {"nodes/proxy"}
ALL_RIGHTS = {f"{verb} {target}" for verb in ["get", "list", "create", "update"] for target in TARGETS}

each_route = pytest.mark.parametrize("name, methods, paths, grants", ROUTES, ids=[route[0] for route in ROUTES])


def narrowly_granted(api, grant, node=NODE, namespace="team-a"):
    user = api.user()
    for right in grant:
        if " nodes" in right:
            user.grant(right, names=[node])
        else:
            user.grant(right, namespace=namespace)
    return user


def statuses(client, methods, paths, user):
    return {client.request(method, path, user).status for method in methods for path in paths}


@each_route
def test_each_grant_opens_its_route(gate, api, kubelet, name, methods, paths, grants):
    for grant in grants:
        user = narrowly_granted(api, grant)

        assert statuses(gate.connect(), methods, paths, user) == {200}
        assert gate.last_event(user)["annotations"]["kubelet-gate/route"] == name
    sent = [method for _ in grants for method in methods for _ in paths]
    assert [request.method for request in kubelet.requests] == sent


@each_route
def test_nothing_else_opens_it(gate, api, kubelet, name, methods, paths, grants):
    all_but_one_right = [api.user(*ALL_RIGHTS - {grant[index] for grant in grants}) for index in [0, -1]]
    elsewhere = [narrowly_granted(api, grant, node="node-2", namespace="team-b") for grant in grants]
    other_teams_owner = api.user("* *.*", namespace="team-b")

    for user in [*all_but_one_right, *elsewhere, other_teams_owner]:
        assert statuses(gate.connect(), methods, paths, user) == {403}
    assert kubelet.requests == []


def test_a_namespaces_owner_gets_nothing_on_the_node(gate, api, kubelet):
    owner, client = api.user("* *.*", namespace="team-a"), gate.connect()

    opened = {name for name, methods, paths, _ in ROUTES if statuses(client, methods[:1], paths[:1], owner) == {200}}

    assert opened == {"container-logs", "tenant-pods", "tenant-metrics", "tenant-stats", "tenant-devices"}
    asked = [review["resourceAttributes"] for review in api.access_reviews(owner)]
    assert all(("namespace" in check) == (check["resource"] == "pods") for check in asked)
