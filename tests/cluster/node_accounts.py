"""A release of the chart with node accounts, and the objects that its controller makes."""
import contextlib
import os
import signal
from pathlib import Path

from calls import Caller, Server, wait_for
from chart import NAME, SERVICE_ACCOUNT, is_ready
from kube import RBAC, unique

POLICIES = "/apis/admissionregistration.k8s.io/v1"
KINDS = ("serviceaccounts", "clusterroles", "clusterrolebindings")


def pid_with(*words):
    """The one process, in some pod, that has all these among its arguments and its environment."""
    def has_them(process):
        try:
            text = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
        except OSError:
            return False
        return {word.encode() for word in words} <= set(text.split(b"\0"))
    pid, = (int(process.name) for process in Path("/proc").glob("[0-9]*") if has_them(process))
    return pid


class Accounts:
    def __init__(self, release, **values):
        self.release, self.cluster, self.namespace = release, release.cluster, unique("accounts")
        self.values = values | {"upstream": {"nodeAccounts": {"enabled": True, "namespace": self.namespace}}}
        self.controller_user = f"system:serviceaccount:{release.namespace}:{NAME}-enroll"

    def install(self, *options):
        return self.release.install(*options, **self.values)

    def user(self, node):
        return f"system:serviceaccount:{self.namespace}:{node}"

    def collection(self, kind):
        return f"/api/v1/namespaces/{self.namespace}/{kind}" if kind == "serviceaccounts" else f"{RBAC}/{kind}"

    def name(self, kind, node):
        return node if kind == "serviceaccounts" else f"kubelet-gate:node-account:{self.namespace}:{node}"

    def path(self, kind, node):
        return f"{self.collection(kind)}/{self.name(kind, node)}"

    def get(self, kind, node):
        """One of a node's objects, or None."""
        response = self.cluster.api_server.get(self.path(kind, node), self.cluster.admin)
        assert response.status in (200, 404), response
        return response.json() if response.status == 200 else None

    def is_enrolled(self, node):
        return all(self.get(kind, node) for kind in KINDS)

    def objects(self):
        """The names of all that the controller has made."""
        selector = f"?labelSelector=kubelet-gate/node-accounts%3D{self.namespace}"
        return [each["metadata"]["name"] for kind in KINDS
                for each in self.cluster.api("GET", self.collection(kind) + selector)["items"]]

    def gate_pod(self, node):
        """Waits until it is ready."""
        return wait_for(f"a ready gate on {node}", lambda: [
            pod for pod in self.release.pods() if pod["spec"].get("nodeName") == node and is_ready(pod)])[0]

    def controller_pod(self):
        path = f"/api/v1/namespaces/{self.release.namespace}/pods?labelSelector=app.kubernetes.io/component%3Denroll"
        return wait_for("the controller's pod", lambda: [
            pod for pod in self.cluster.api("GET", path)["items"]
            if "podIP" in pod["status"] and "deletionTimestamp" not in pod["metadata"]])[0]

    def gate_pid(self, node):
        self.gate_pod(node)
        return pid_with("serve", f"--upstream-node-account-namespace={self.namespace}", f"NODE_NAME={node}")

    @contextlib.contextmanager
    def controller_paused(self):
        pid = pid_with("enroll", f"--namespace={self.namespace}")
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def pods_token(self, node):
        """What a thief would find in the gate's pod."""
        token = Path(f"/proc/{self.gate_pid(node)}/root{SERVICE_ACCOUNT}/token").read_text()
        return Caller(f"the gate on {node}", token)


def admin_port(pod):
    return Server(f"http://{pod['status']['podIP']}:10271")


def metric(pod, name):
    """The sum of the samples whose line starts with kubelet_gate_NAME."""
    return sum(float(line.split()[-1]) for line in admin_port(pod).get("/metrics").text.splitlines()
               if line.startswith(f"kubelet_gate_{name}"))
