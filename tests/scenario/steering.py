"""A node in a private network: a stand-in kubelet on its own port, and inline pods that take that port."""
import json
import os
import signal
import socket
import subprocess
import time
import uuid

from harness import BINARY, wait_for
from harness.clients import Http1
from harness.gate import SANDBOX, SANITIZER_REPORT, Gate, as_arguments, dial, environment, run, tls_context
from harness.lab import NODE
from harness.wire import Broken, Wire

NODE_IP = "192.0.2.1"
KUBELET_PORT, GATE_PORT, ADMIN_PORT = 10250, 10270, 10271
GROUP = 64250
AS_A_GATE = ["setpriv", f"--regid={GROUP}", "--clear-groups"]
API_SERVER = "some-api-server"
CALLER = "some-caller"
PODS = "/api/v1/namespaces/gates/pods"
PROBE = "/kubelet-gate/probe"


def nft(*words):
    return subprocess.run(["nft", *words], check=True, capture_output=True, text=True).stdout


class Node:
    """Its API server relays the gates' probe as the real one does, and lists the pods in `listed`."""

    def __init__(self, lab, address="::"):
        self.lab, self.pods, self.listed = lab, [], []
        self.dir = lab.directory / "node"
        self.dir.mkdir()
        (lab.directory / "disk").mkdir()
        self.pair = lab.ca.node(NODE)
        self.kubelet = lab.start_kubelet(self.pair, address, KUBELET_PORT, client_ca=lab.ca)
        self.api_certificate = lab.ca.client(API_SERVER)
        self.caller = lab.ca.client(CALLER)
        lab.api.on(f"/api/v1/nodes/{NODE}/proxy{PROBE}", self._relay)
        lab.api.on(PODS, lambda request: request.reply({"items": [{"metadata": each} for each in self.listed]}))

    def _relay(self, request):
        try:
            with self.connect(certificate=self.api_certificate, timeout=1) as client:
                secret = request.headers.get("Sec-WebSocket-Key")
                answer = client.request("GET", PROBE, headers={"Sec-WebSocket-Key": secret})
            request.reply("", answer.status)
        except (OSError, Broken) as error:
            request.reply({"kind": "Status", "message": f"error dialing backend: {error}"}, 500)

    def connect(self, host=NODE_IP, certificate=None, timeout=10):
        sock = socket.create_connection((host, KUBELET_PORT), timeout)
        return Http1(Wire(tls_context(certificate=certificate or self.caller).wrap_socket(sock)))

    def answers(self, host=NODE_IP):
        """Who answers a caller: "kubelet", "gate", or "nobody"."""
        try:
            with self.connect(host, timeout=1) as client:
                return self.answers_on(client)
        except (OSError, Broken):
            return "nobody"

    def answers_on(self, client):
        return "gate" if client.request("GET", "/pods").headers.get("Audit-Id") else "kubelet"

    def wait_until_answered_by(self, who):
        wait_for(lambda: self.answers() == who, f"{who} to answer")

    def start_pod(self, serve=None, **flags):
        self.pods.append(Pod(self, serve or {}, flags))
        return self.pods[-1]

    def seconds_since_owners_check(self):
        return time.clock_gettime(time.CLOCK_BOOTTIME) - json.loads((self.dir / "claim").read_text())["checked"] / 1000

    def wait_until_first_gap_is_settled(self):
        """steer writes this file only once it knows that the gap is in the audit trail."""
        wait_for((self.lab.directory / "disk/last-guarded").exists, "the first gap to be settled")

    def metrics(self):
        with Http1(Wire(dial((NODE_IP, ADMIN_PORT)))) as client:
            return client.request("GET", "/metrics").text

    def close(self):
        for pod in self.pods:
            pod.kill_steer()
            assert not SANITIZER_REPORT.search(pod.log), pod.log
            print(pod.log)


class Pod:
    def __init__(self, node, serve_flags, steer_flags):
        lab = node.lab
        self.node, self.name, self.gates = node, f"gate-{uuid.uuid4().hex[:8]}", []
        self.dir = lab.directory / self.name
        for side in ("steer", "serve"):
            (self.dir / side).mkdir(parents=True)
        self.steer_flags = dict(
            steer_dir=self.dir, node_dir=node.dir, disk_dir=lab.directory / "disk",
            namespace="gates", pod=self.name, selector="app=gate",
            node_name=NODE, key_dirs=lab.directory, kubeconfig=lab.kubeconfig, sandbox=SANDBOX) | steer_flags
        pair = self.dir / "steer/serving.pem"
        self.serve_flags = lab.flags(
            steer_dir=self.dir, secure_listen_address=f":{GATE_PORT}", admin_listen_address=f"{NODE_IP}:{ADMIN_PORT}",
            tls_cert_file=pair, tls_private_key_file=pair, upstream_ca_file=self.dir / "steer/kubelet-ca.crt",
            shutdown_timeout="100ms", **serve_flags)
        lab.api.answer(f"{PODS}/{self.name}/status", {"kind": "Pod"})
        self.steer = None

    def start_steer(self, prefix=()):
        with (self.dir / "log").open("ab") as log:
            self.steer = subprocess.Popen([*AS_A_GATE, *prefix, BINARY, "steer", *as_arguments(self.steer_flags)],
                                          env=environment(), stdin=subprocess.DEVNULL, stderr=log)
        return self

    def start_serve(self):
        self.gate = Gate(self.node.lab.directory, self.serve_flags, prefix=AS_A_GATE)
        self.gates.append(self.gate)
        self.node.lab.gates.append(self.gate)
        return self

    def start(self):
        self.start_steer().start_serve().wait_until_ready()
        return self

    def wait_until_ready(self):
        wait_for(lambda: self.probe().returncode == 0, "the pod to be ready")

    def probe(self):
        return run("probe", steer_dir=self.dir)

    def kill_steer(self):
        if self.steer:
            self.steer.kill()
            self.steer.wait()

    def kill_serve(self):
        self.gate.expected_exit = -signal.SIGKILL
        self.gate.process.kill()
        self.gate.process.wait()

    def delete(self):
        for process in (self.gate.process, self.steer):
            process.terminate()

    @property
    def log(self):
        return (self.dir / "log").read_text() if os.path.exists(self.dir / "log") else ""

    def gaps(self):
        """The audit events of this pod's gates that say when the node was unguarded."""
        events = [json.loads(line) for gate in self.gates for line in gate.audit_path.read_text().split("\n")[:-1]]
        return [event for event in events if event["annotations"].get("kubelet-gate/mark") == "unguarded"]

    def wait_for_gap(self, reason):
        return wait_for(lambda: [gap for gap in self.gaps() if gap["annotations"]["kubelet-gate/reason"] == reason],
                        f"a gap for {reason}")[-1]
