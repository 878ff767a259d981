"""Runs the binary that $KUBELET_GATE names, and reads its log, audit events and metrics."""
import json
import os
import pathlib
import re
import signal
import socket
import ssl
import subprocess
import uuid

from .clients import Http1, Http2
from .wire import PATIENCE, Wire, wait_for

ROOT = pathlib.Path(__file__).resolve().parents[3]
BINARY = pathlib.Path(os.environ.get("KUBELET_GATE") or ROOT / "build/sanitize/src/kubelet-gate").resolve()
# LeakSanitizer and coverage cannot work inside the sandbox.
SANDBOX = os.environ.get("KUBELET_GATE_SANDBOX") == "1"
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def as_arguments(flags):
    """routes=["a", "b"] becomes --routes=a,b. None leaves a flag out."""
    def spell(value):
        return ",".join(value) if isinstance(value, list) else str(value).lower() if isinstance(value, bool) else value
    return [f"--{name.replace('_', '-')}={spell(value)}" for name, value in flags.items() if value is not None]


def environment(extra=None):
    """Without anything that could lead the binary to a real cluster."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("KUBE", "NODE_NAME"))}
    return {**inherited, "HOME": "/nonexistent", **(extra or {})}


def run(*arguments, env=None, input="", cwd=None, **flags):
    """Runs a command that ends by itself."""
    result = subprocess.run([BINARY, *arguments, *as_arguments(flags)], env=environment(env), input=input, cwd=cwd,
                            capture_output=True, text=True, timeout=2 * PATIENCE)
    assert result.returncode in (0, 1, 2) and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def without_marks(events):
    """A mark is about the trail, and stands for no request."""
    return [event for event in events if "kubelet-gate/mark" not in event.get("annotations", {})]


def tls_context(protocol="http/1.1", certificate=None, ca=None, curve="prime256v1"):
    """With no curve it offers the system's, which may start with P-384 and so make a handshake four times as slow."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols([protocol])
    if curve:
        context.set_ecdh_curve(curve)
    if ca:
        context.load_verify_locations(ca.cert)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate.cert, certificate.key)
    return context


def dial(address):
    """A socket to (host, port), or to the path of a Unix socket."""
    if isinstance(address, tuple):
        sock = socket.create_connection(address, PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(PATIENCE)
    sock.connect(address)
    return sock


class Gate:
    """A running `serve`. `prefix` is a command to run it under; `stdout` takes its events in place of a file."""

    def __init__(self, directory, flags, env=None, prefix=(), stdout=None, command=("serve",)):
        assert flags.get("upstream") or flags.get("gateway"), "the default upstream could be a real kubelet"
        stem = pathlib.Path(directory) / f"gate-{uuid.uuid4().hex[:8]}"
        self.log_path, self.stdout_path = stem.with_suffix(".log"), stem.with_suffix(".out")
        self.flags = flags
        audit_path = flags.get("audit_log_path")
        self.audit_path = pathlib.Path(audit_path) if audit_path and audit_path != "-" else self.stdout_path
        self.expected_exit = 0
        self.clients = []
        self._events, self._events_read = [], b""
        with self.log_path.open("wb") as log, self.stdout_path.open("wb") as output:
            self.process = subprocess.Popen([*prefix, BINARY, *command, *as_arguments(flags)], env=environment(env),
                                            stdin=subprocess.DEVNULL, stdout=stdout or output, stderr=log)
        try:
            wait_for(lambda: " is serving" in self.log or self.process.poll() is not None, "the gate to start")
            assert " is serving" in self.log, f"the gate did not start:\n{self.log}"
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.address, self.local_address, self.admin_address = map(self._listener, ["secure", "local", "admin"])

    def _listener(self, name):
        found = re.search(rf"{name} listener on (?:\[(.*)\]:(\d+)|unix:(.*))", self.log)
        return found and (found[3] or (found[1], int(found[2])))

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text):
        return wait_for(lambda: [line for line in self.log.splitlines() if text in line], f"{text!r} in the log")[0]

    # Calling it

    def connect(self, protocol="http/1.1", certificate=None, ca=None, context=None, address=None):
        """A client of the TLS listener, which verifies the gate only if given a CA."""
        context = context or tls_context(protocol, certificate, ca)
        sock = context.wrap_socket(dial(address or self.address), server_hostname="localhost")
        return self._keep((Http2 if sock.selected_alpn_protocol() == "h2" else Http1)(Wire(sock)))

    def connect_local(self):
        return self._keep(Http1(Wire(dial(self.local_address))))

    def _keep(self, client):
        self.clients.append(client)
        return client

    def request(self, *args, protocol="http/1.1", certificate=None, **keywords):
        """One request on a connection of its own."""
        with self.connect(protocol, certificate) as client:
            return client.request(*args, **keywords)

    def get(self, *args, **keywords):
        return self.request("GET", *args, **keywords)

    def close_clients(self):
        while self.clients:
            self.clients.pop().close()

    # Watching it

    def admin(self, path, method="GET"):
        with Http1(Wire(dial(self.admin_address))) as client:
            return client.request(method, path)

    def metric(self, name, **labels):
        """The sum of the samples of kubelet_gate_NAME that have these labels."""
        text = self.admin("/metrics").text
        assert f"# TYPE kubelet_gate_{re.sub('_(count|sum|bucket)$', '', name)} " in text, f"no family {name}"
        samples = re.findall(rf"^kubelet_gate_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(float(value) for have, value in samples
                   if all(re.search(rf'[{{,]{label}="{re.escape(wanted)}"', have) for label, wanted in labels.items()))

    def wait_for_metric(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")

    def events(self, about=None):
        """The audit events so far, without the marks: all, a Response's, or a User's."""
        text = self.audit_path.read_bytes() if self.audit_path.is_file() else b""
        text = text[:text.rfind(b"\n") + 1]
        if not text.startswith(self._events_read):
            self._events, self._events_read = [], b""
        self._events += without_marks(map(json.loads, text[len(self._events_read):].splitlines()))
        self._events_read = text
        if hasattr(about, "headers"):
            return [event for event in self._events if event["auditID"] == about.headers.get("Audit-Id")]
        return [event for event in self._events
                if not about or event["user"].get("username") == getattr(about, "name", about)]

    def last_event(self, about=None):
        """Waits for an event that ends a request, and returns the latest."""
        def last_events():
            return [event for event in self.events(about) if "kubelet-gate/outcome" in event["annotations"]]
        return wait_for(last_events, "a request's last audit event")[-1]

    def outcome(self, about=None):
        return self.last_event(about)["annotations"]["kubelet-gate/outcome"]

    def resident_bytes(self):
        return int(pathlib.Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    # Ending it

    def stop(self):
        """Stops it if it still runs, and checks that it ended well."""
        self.close_clients()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert self.process.returncode == self.expected_exit, f"exit {self.process.returncode}:\n{self.log}"
        assert all(event["kind"] == "Event" for event in self.events())
        assert not self.audit_path.is_file() or self.audit_path.read_bytes()[-1:] in (b"", b"\n"), "half an event"
