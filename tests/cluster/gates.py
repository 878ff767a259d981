"""The real binary, run as a process on the cluster's network."""
import json
import os
import subprocess
import sys
from pathlib import Path

from calls import Server, free_port, wait_for
from kube import NODE, NODE_IP, ROOT, unique

BINARY = Path(os.environ.get("KUBELET_GATE") or ROOT / "build/release/src/kubelet-gate").resolve()

REVIEW_RIGHTS = ["create tokenreviews.authentication.k8s.io", "create subjectaccessreviews.authorization.k8s.io"]
READ_RIGHTS = [f"get nodes/{each}" for each in ("healthz", "metrics", "stats", "pods", "configz", "statusz", "log")]
PROXY_RIGHTS = ["* nodes/proxy", "create nodes/checkpoint"]
DISCOVERY_RIGHTS = ["get nodes", "list nodes", "watch nodes"]


def rights_to_read(cluster):
    """Before 1.33, a kubelet serves its health, its configuration and its pods only to nodes/proxy."""
    return READ_RIGHTS if cluster.version >= (1, 33) else [*READ_RIGHTS, "get nodes/proxy"]


def flags_for(cluster, identity, **overrides):
    """The flags of a gate that acts as `identity`. In `overrides`, _ stands for -, and None removes a flag."""
    flags = {"node_name": NODE, "kubeconfig": cluster.kubeconfig(identity),
             "secure_listen_address": f"127.0.0.1:{free_port()}", "admin_listen_address": f"127.0.0.1:{free_port()}",
             "tls_cert_file": cluster.pki / "gate.crt", "tls_private_key_file": cluster.pki / "gate.key",
             "client_ca_file": cluster.ca}
    if identity.token:
        flags["upstream_token_file"] = cluster.token_file(identity)
    else:
        flags["upstream_client_cert_file"], flags["upstream_client_key_file"] = identity.certificate
    return {name: value for name, value in (flags | overrides).items() if value is not None}


def inline_flags(cluster):
    """The overrides with which a gate takes the port and the certificate of a kubelet that has moved to loopback."""
    return {"secure_listen_address": f"{NODE_IP}:10250", "tls_cert_file": cluster.pki / "kubelet-serving.crt",
            "tls_private_key_file": cluster.pki / "kubelet-serving.key"}


def command_line(subcommand, flags):
    return [BINARY, subcommand, *("--" + name.replace("_", "-") + ("" if value is True else f"={value}")
                                  for name, value in flags.items())]


class AuditedServer(Server):
    def __init__(self, url, ca, audit_path):
        super().__init__(url, ca)
        self.audit_path = audit_path

    def audit_events(self):
        return [json.loads(line) for line in self.audit_path.read_text().split("\n")[:-1]]

    def wait_for_event(self, caller, uri, stage="ResponseComplete"):
        """The latest audit event of `caller` whose URI starts with `uri`."""
        def matching():
            return [event for event in self.audit_events() if event["stage"] == stage
                    and event["user"].get("username") == caller.user and event["requestURI"].startswith(uri)]
        return wait_for(f"an audit event of {caller} for {uri}", matching, timeout=15)[-1]


class Gate(AuditedServer):
    """`kubelet-gate serve`, for use in a `with` block. Calls go to its TLS listener, or else to its local one."""

    def __init__(self, cluster, identity, **overrides):
        self.flags = flags_for(cluster, identity, **{"shutdown_timeout": "1s", **overrides})
        if b"__asan_init" in BINARY.read_bytes():
            self.flags.setdefault("sandbox", "false")  # LeakSanitizer needs ptrace
        self.admin = Server(f"http://{self.flags['admin_listen_address']}")
        local = self.flags.get("local_listen_address")
        self.local = local and Server(local if local.startswith("unix:") else f"http://{local}")
        secure = self.flags.get("secure_listen_address")
        self.log_path = cluster.state / "log" / f"{unique('gate')}.log"
        url = f"https://{secure}" if secure else self.local.url
        super().__init__(url, cluster.ca, self.log_path.with_suffix(".audit"))

    def __enter__(self):
        with self.audit_path.open("w") as audit, self.log_path.open("w") as log:
            self.process = subprocess.Popen(command_line("serve", self.flags), stdin=subprocess.DEVNULL,
                                            stdout=audit, stderr=log)
        try:
            wait_for("the gate", self.is_ready, timeout=30)
        except BaseException:
            self.process.kill()
            self.process.wait()
            print(self.log(), file=sys.stderr)
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            code = self.process.wait(30)
        finally:
            self.process.kill()
        assert code == 0, f"the gate exited with {code}:\n{self.log()[-4000:]}"

    def is_ready(self):
        assert self.process.poll() is None, f"the gate exited with {self.process.returncode}"
        return self.admin.get("/readyz").status == 200

    def wait_until_nodes_are_listed(self, caller):
        """A gateway is ready without the API server, and until it has the list it answers 503."""
        wait_for("the list of nodes", lambda: self.get("/api/v1/nodes/absent/proxy/healthz", caller).status == 404)
        return self

    def log(self):
        return self.log_path.read_text()
