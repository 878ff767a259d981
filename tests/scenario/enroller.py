"""Runs `kubelet-gate enroll`."""
import subprocess
import uuid

from accounts_server import NAMESPACE
from harness import gate
from harness.gate import SANDBOX, Gate, as_arguments, environment


class Enroller(Gate):
    """Has a gate's log, admin listener and end. The lab stops it, unless the test has."""

    def __init__(self, lab, **changes):
        flags = dict(namespace=NAMESPACE, rights="get nodes/proxy,create nodes/proxy", kubeconfig=lab.kubeconfig,
                     admin_listen_address="127.0.0.1:0", check_interval="100ms", sandbox=SANDBOX) | changes
        self.log_path = lab.directory / f"enroll-{uuid.uuid4().hex[:8]}.log"
        self.stdout_path = self.audit_path = self.log_path.with_suffix(".out")
        self.expected_exit, self.clients, self._events, self._events_read = 0, [], [], b""
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen([gate.BINARY, "enroll", *as_arguments(flags)], env=environment(),
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        lab.gates.append(self)
        self.wait_for_log(" is enrolling")
        self.admin_address = self._listener("admin")
