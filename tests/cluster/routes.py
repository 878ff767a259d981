"""Every route of the default policy, written down apart from it: how to call each, and which rights open it."""
import re
from dataclasses import dataclass

from streams import Refused, Spdy, WebSocket, attach, execute, fetch_through_port_forward


def whole(response):
    return response.body


def families(response):
    """Samples move from one scrape to the next; the names of the metrics do not."""
    return sorted(re.findall(r"^# TYPE .*", response.text, re.MULTILINE))


def pods_in_order(response):
    return sorted(response.json()["items"] or [], key=lambda pod: pod["metadata"]["uid"])


def running_pods(response):
    """A pod that is starting or ending has only its sandbox, and the kubelet then gives null for its containers."""
    return [(pod["metadata"], sorted(each["name"] for each in pod["spec"]["containers"] or []))
            for pod in pods_in_order(response)]


def stats_subjects(response):
    return response.json()["node"]["nodeName"], sorted(pod["podRef"]["uid"] for pod in response.json()["pods"])


def plain(path, digest=whole, method="GET", body=None):
    """A call, as a function of (server, caller) that returns what must be the same through the gate and without it."""
    def call(server, caller):
        response = server.request(method, path, caller, body=body)
        if response.status in (401, 403):
            raise Refused(response)
        return response.status, digest(response) if response.status == 200 else response.body
    return call


def tunnels(function, *arguments):
    return [lambda server, caller, protocol=protocol: (101, function(protocol, server, caller, *arguments))
            for protocol in (WebSocket, Spdy)]


@dataclass
class Route:
    name: str
    calls: list
    also_opened_by: str = None  # a right of Kubernetes that suffices
    also_needs: str = None  # one that is needed as well
    verb: str = "get"
    legacy: bool = False  # the kubelet serves it to nodes/proxy
    on_kubelet: bool = True

    @property
    def right(self):
        return f"{self.verb} nodes.kubelet-gate/{self.name}"

    @property
    def rights(self):
        return [self.right] + ([self.also_needs] if self.also_needs else [])


NODE_ROUTES = [
    Route("healthz", [plain("/healthz"), plain("/healthz/ping")], "get nodes/healthz", legacy=True),
    Route("metrics-kubelet", [plain("/metrics", families), plain("/metrics/slis", families)], "get nodes/metrics"),
    Route("metrics-cadvisor", [plain("/metrics/cadvisor", families)], "get nodes/metrics"),
    Route("metrics-resource", [plain("/metrics/resource", families)], "get nodes/metrics"),
    Route("metrics-probes", [plain("/metrics/probes", families)], "get nodes/metrics"),
    Route("stats", [plain("/stats/summary", stats_subjects)], "get nodes/stats"),
    Route("pods", [plain("/pods", pods_in_order)], "get nodes/pods", legacy=True),
    Route("running-pods", [plain("/runningpods/", running_pods)], "get nodes/pods", legacy=True),
    # Before 1.37, what is compared is the kubelet's 404.
    Route("allocated-pods", [plain("/allocatedPods", pods_in_order)], "get nodes/pods", legacy=True),
    Route("configz", [plain("/configz")], "get nodes/configz", legacy=True),
    Route("statusz", [plain("/statusz", lambda response: response.headers["Content-Type"])], "get nodes/statusz"),
    Route("node-logs", [plain("/logs/"), plain("/logs/pods/")], "get nodes/log"),
    Route("container-logs", [plain("/containerLogs/team-a/web/main?timestamps=true")], "get pods/log", legacy=True),
    Route("exec", tunnels(execute, "team-a/web/main", "hostname"), None, "create pods/exec", "create", legacy=True),
    Route("attach", tunnels(attach, "team-a/web/echo", b"attached\n"), None, "create pods/attach", "create",
          legacy=True),
    Route("port-forward", tunnels(fetch_through_port_forward, "team-a/web", 8080), None, "create pods/portforward",
          "create", legacy=True),
    Route("run", [plain("/run/team-a/web/main?cmd=hostname", method="POST")], None, "create pods/exec", "create",
          legacy=True),
    # containerd 1.6 cannot checkpoint, so what is compared there is the kubelet's error.
    Route("checkpoint", [plain("/checkpoint/team-a/web/main", method="POST")], "create nodes/checkpoint",
          verb="create"),
    Route("pprof", [plain("/debug/pprof/cmdline")], legacy=True),
    Route("log-level", [plain("/debug/flags/v", method="PUT", body="0")], verb="update", legacy=True),
    Route("devices", [plain("/devices"), plain("/metrics/devices")], on_kubelet=False),
]

TENANT_PATHS = {
    "tenant-pods": ("list pods", ["/pods"]),
    "tenant-metrics": ("get pods.kubelet-gate/metrics",
                       ["/metrics", "/metrics/cadvisor", "/metrics/resource", "/metrics/probes"]),
    "tenant-stats": ("get pods.kubelet-gate/stats", ["/stats/summary"]),
    "tenant-devices": ("get pods.kubelet-gate/devices", ["/devices", "/metrics/devices"]),
}
TENANT_RIGHTS = [right for right, _ in TENANT_PATHS.values()]
TENANT_ROUTES = [Route(name, [plain(f"/namespaces/team-a{path}") for path in paths], right, on_kubelet=False)
                 for name, (right, paths) in TENANT_PATHS.items()]

ROUTES = NODE_ROUTES + TENANT_ROUTES
