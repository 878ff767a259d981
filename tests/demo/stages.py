"""Where the tour plays: on a real cluster, or between stand-ins."""
import base64
import contextlib
import os
import shlex
from dataclasses import dataclass, field
from typing import Callable

from websocket import ABNF

import harness
from calls import Caller, Server, wait_for
from chart import NAME, load_image
from gates import DISCOVERY_RIGHTS, REVIEW_RIGHTS, AuditedServer, Gate
from guarding import InlineRelease
from harness.kubelet import METRICS_TYPE, switch_protocols
from kube import ROOT, running_cluster
from streams import STATUS, STDOUT
from trainers import trainers

GATEWAY_PORT = 10280
INSTALL = f"helm install {NAME} charts/{NAME} --namespace {NAME} --create-namespace --set shape=inline --wait"


@dataclass
class Stage:
    account: Callable  # as Cluster.account
    kubelet: Server
    gate: AuditedServer
    curl: list  # the command that reaches the gate from a shell
    commands: list = field(default_factory=list)
    install: Callable = None  # runs INSTALL; until then `gate` is the bare kubelet
    kubectl: Callable = None  # takes a caller and arguments
    aggregated: Callable = None  # starts a gateway behind the API server and a second node, and returns Aggregated


@dataclass
class Aggregated:
    break_device: Callable  # of team-a's pod train-0
    gateway: AuditedServer


class GuardedKubelet(AuditedServer):
    """The kubelet's own port. The events are in the log of the gate's pod."""

    def __init__(self, cluster):
        super().__init__(cluster.node().kubelet.url, cluster.ca, None)
        self.audit_events = InlineRelease(cluster, NAME).events


def script(name):
    return os.path.join(".", os.path.relpath(ROOT / "scripts" / name))


def register(cluster, port):
    """The gateway is no pod here, so its Service is only another name for the API server's own machine."""
    cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "gateway", "namespace": "default"},
                   "spec": {"type": "ExternalName", "externalName": "localhost"}},
                  {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                   "metadata": {"name": "v1.kubelet-gate"},
                   "spec": {"group": "kubelet-gate", "version": "v1", "groupPriorityMinimum": 100,
                            "versionPriority": 100, "caBundle": base64.b64encode(cluster.ca.read_bytes()).decode(),
                            "service": {"namespace": "default", "name": "gateway", "port": port}}})
    wait_for("kubectl to know devices", lambda: cluster.kubectl("get", "devices", check=False).returncode == 0)


def aggregate(cluster, stack):
    identity = cluster.account(*REVIEW_RIGHTS, *DISCOVERY_RIGHTS, "get nodes/stats", name="gateway")
    cluster.kubectl("create", "rolebinding", "gateway", "--namespace=kube-system", "--user", identity.user,
                    "--role=extension-apiserver-authentication-reader")
    certificate, key = cluster.issue("/CN=gateway", "subjectAltName=DNS:gateway.default.svc")
    gateway = stack.enter_context(Gate(
        cluster, identity, gateway=True, api_service=True, node_name=None,
        pod_reader_token_file=cluster.token_file(cluster.account("get pods", "list pods", name="pod-reader")),
        secure_listen_address=f"127.0.0.1:{GATEWAY_PORT}", tls_cert_file=certificate, tls_private_key_file=key))
    register(cluster, GATEWAY_PORT)
    plugin, devices = stack.enter_context(
        trainers(cluster, cluster.add_node("node-b"), "team-a/train-0", "team-b/render-0"))
    return Aggregated(lambda: plugin.set_health(devices["team-a/train-0"], "Unhealthy"), gateway)


@contextlib.contextmanager
def real_cluster():
    os.environ.pop("KUBELET_GATE_CLUSTER", None)
    with running_cluster() as cluster, contextlib.ExitStack() as stack:
        cluster.start_tenants()
        load_image(cluster)
        enter = [script("cluster"), "enter"]
        yield Stage(
            cluster.account, cluster.node().kubelet, GuardedKubelet(cluster), [*enter, "curl"],
            [f"export KUBELET_GATE_CLUSTER={cluster.state}",
             shlex.join([*enter, "kubectl", "exec", "-it", "--namespace=team-a", "web", "--", "sh"]),
             shlex.join([*enter, "kubectl", "logs", f"--namespace={NAME}", f"daemonset/{NAME}"]),
             shlex.join([*enter, "kubectl", "get", "devices", "--all-namespaces"])],
            lambda: cluster.run("env", f"--chdir={ROOT}", *INSTALL.split(), timeout=330).stdout,
            lambda caller, *arguments: cluster.kubectl("--kubeconfig", cluster.kubeconfig(caller), *arguments,
                                                       check=False),
            lambda: aggregate(cluster, stack))


def print_password(request):
    switch_protocols(request)
    for channel, data in (STDOUT, b"secret-password-team-b\n"), (STATUS, b'{"status": "Success"}'):
        request.wire.send(ABNF(fin=1, opcode=ABNF.OPCODE_BINARY, mask=0, data=bytes([channel]) + data).format())
    request.close()


@contextlib.contextmanager
def stand_ins():
    def account(*rights, name, namespace=None):
        user = lab.api.user(*rights, name=f"system:serviceaccount:default:{name}", namespace=namespace)
        return Caller(user.name, user.token)

    with harness.Lab() as lab:
        lab.kubelet.answer("/metrics/resource", "node_memory_working_set_bytes 1e+09\n", headers=METRICS_TYPE)
        lab.kubelet.answer("/containerLogs/team-a/web/main", "hello-team-a\n")
        # The lab insists that no caller's token reaches the gate's upstream, so direct calls go to a second one.
        with harness.Kubelet(lab.ca.node(harness.NODE)) as bare:
            bare.on("/exec/team-b/vault/main", print_password)
            gate = AuditedServer("https://%s:%d" % lab.gate.address, lab.ca.cert, lab.gate.audit_path)
            yield Stage(account, Server(bare.url, lab.ca.cert, harness.NODE), gate, ["curl"],
                        [f"tail {lab.gate.audit_path}"])
