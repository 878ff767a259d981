"""What one party can do to the gate. Each class is a load of isolation.py, aimed at that benchmark's own cluster."""
import contextlib
import dataclasses
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import h2.settings
import hpack
import hyperframe.frame

from bystanders import Bystander
from contenders import metric
from calls import wait_for
from gates import inline_flags
from kube import unique
from unusual_pods import ODD_PODS, listed_pods, pod_text

sys.path.append(str(Path(__file__).resolve().parents[1] / "scenario"))
from harness.clients import Http2  # noqa: E402
from harness.gate import dial, tls_context  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.wire import Broken, Wire  # noqa: E402

SECONDS = 6


def connect_h2(url, tls):
    address = urlsplit(url)
    return tls.wrap_socket(dial((address.hostname, address.port)))


def h2load(*arguments):
    """Runs it for SECONDS. Returns how many answers it had."""
    output = subprocess.run(["h2load", f"-D{SECONDS}", *map(str, arguments)], capture_output=True, text=True,
                            timeout=SECONDS + 60).stdout
    return sum(map(int, re.search(r"status codes: (\d+) 2xx, (\d+) 3xx, (\d+) 4xx, (\d+) 5xx", output).groups()))


class Load:
    """Made once, on `stack`, and then run against a new gate for each memory limit."""

    least_work = 100  # below this, the load has not really happened and the run is void

    def __init__(self, cluster, stack):
        self.cluster, self.stack = cluster, stack

    def gate_flags(self):
        return {}

    def bystanders(self, scraper, tenant):
        """Who is timed beside it."""
        return [scraper, tenant]

    @contextlib.contextmanager
    def around(self, gate, faults):
        """Surrounds the run, and adds to `faults` what else went wrong."""
        yield

    def run(self, gate):
        """Makes the load, in a process of its own with the lowest priority. Returns how much work it has done."""
        raise NotImplementedError

    def check_stopped(self, gate, faults):
        """After the gate has exited."""


class OddPods(Load):
    """A tenant creates pods with a stray byte, half a surrogate pair and deep nesting."""

    least_work = 3

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        self.shipper = cluster.account("get nodes.kubelet-gate/pods-redacted")

    def bystanders(self, scraper, tenant):
        return [scraper, tenant, Bystander("log shipper", "127.0.0.4", "/pods", [self.shipper.token], b'"vault"',
                                           interval=0.1)]

    def run(self, gate):
        pods = {name: ODD_PODS[name] for name in ("stray-byte", "half-a-pair", "deep")}
        with listed_pods(self.cluster, pods):
            time.sleep(SECONDS / 2)
        return len(pods)


class JunkTokens(Load):
    """One address sends 100 requests with a junk token on each of 1,000 HTTP/2 connections, once a second."""

    least_work = 10_000

    def run(self, gate):
        tls, sockets, sent = tls_context("h2"), [], 0
        for _ in range(1000):
            with contextlib.suppress(OSError):
                sockets.append(connect_h2(gate.url, tls))
                sockets[-1].sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + hyperframe.frame.SettingsFrame(0).serialize())
        encoder = hpack.Encoder()
        for burst in range(3):
            fields = [(":method", "GET"), (":scheme", "https"), (":path", "/metrics"), (":authority", "gate"),
                      ("authorization", f"Bearer {unique('junk')}")]
            frames = b"".join(hyperframe.frame.HeadersFrame(200 * burst + 2 * number + 1, encoder.encode(fields),
                                                            flags=["END_HEADERS", "END_STREAM"]).serialize()
                              for number in range(100))
            for sock in sockets:
                with contextlib.suppress(OSError):  # the gate may have closed it
                    sock.sendall(frames)
                    sent += 100
            time.sleep(1)
        return sent


class StalledViews(Load):
    """A tenant with pods of 0.4 and 1.5 MB opens 256 views of them, and reads none."""

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        pods = {f"pod-{size}": pod_text(annotations={"note": "<" * size}) for size in (70_000, 250_000)}
        self.namespace = stack.enter_context(listed_pods(cluster, pods))
        self.tenant = cluster.account("list pods", namespace=self.namespace)

    def bystanders(self, scraper, tenant):
        return [scraper, dataclasses.replace(tenant, interval=0.1)]  # each now costs the kubelet much more

    def run(self, gate):
        clients, opened = [Http2(Wire(connect_h2(gate.url, tls_context("h2")))) for _ in range(4)], 0
        for client in clients:
            client.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
        for number in range(256):
            with contextlib.suppress(OSError):
                clients[number % len(clients)].send("GET", f"/namespaces/{self.namespace}/pods", self.tenant.token)
                opened += 1
            time.sleep((SECONDS - 1) / 256)
        time.sleep(1)
        return opened


class GzipViews(Load):
    """A tenant with 1 MB of pods that hardly compress keeps asking for 250 gzip views at once."""

    least_work = 10

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        pods = {f"pod-{number}": pod_text(annotations={"note": os.urandom(125_000).hex()}) for number in range(4)}
        self.namespace = stack.enter_context(listed_pods(cluster, pods))
        self.tenant = cluster.account("list pods", namespace=self.namespace)

    def run(self, gate):
        h2load("-c5", "-m50", "-H", "accept-encoding: gzip", "-H", f"authorization: Bearer {self.tenant.token}",
               f"{gate.url}/namespaces/{self.namespace}/pods")
        # When 250 views share the gate evenly, few may have ended, so count the megabytes instead.
        return int(metric(gate, "response_bytes_total") / 1e6)


class NewNamespaces(Load):
    """A caller with no permissions asks about a new namespace each time, 100 at once."""

    REFUSED_REVIEWS_A_SECOND = 50
    BURST_SECONDS = 2  # a party that has been quiet may start with this many seconds' worth

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        self.nobody = cluster.account()
        self.newcomer = cluster.account("get nodes.kubelet-gate/healthz")

    def bystanders(self, scraper, tenant):
        account = self.newcomer.user.rpartition(":")[2]
        tokens = [self.cluster.token("default", account) for _ in range(10 * (SECONDS + 4))]
        return [scraper, tenant, Bystander("new tokens", "127.0.0.4", "/healthz", tokens, b"ok", interval=0.1)]

    @contextlib.contextmanager
    def around(self, gate, faults):
        def denials():
            return metric(gate, "reviews_total", 'result="refused"')
        before, start = denials(), time.monotonic()
        yield
        refused, seconds = denials() - before, time.monotonic() - start
        if not 0 < refused <= self.REFUSED_REVIEWS_A_SECOND * (seconds + self.BURST_SECONDS):
            faults.append(f"{refused / seconds:.0f} refused reviews a second")

    def run(self, gate):
        uris = self.cluster.state / "uris"
        uris.write_text("".join(f"{gate.url}/namespaces/n{number}/pods\n" for number in range(200_000)))
        return h2load("-c1", "-m100", "-i", uris, "-H", f"authorization: Bearer {self.nobody.token}")


class AuditFlood(Load):
    """A caller with no credential sends large requests, with a small audit log and a webhook that takes 0.2 s."""

    least_work = 5000
    RUN = "/run/team-b/vault/main?cmd=echo+evidence"

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        self.operator = cluster.account("create nodes.kubelet-gate/run", "create pods/exec")
        webhook = stack.enter_context(Server())
        webhook.on("*", lambda request: (time.sleep(0.2), webhook.requests.clear(), request.reply("ok")))
        self.webhook_config = cluster.state / "webhook.kubeconfig"
        self.webhook_config.write_text(json.dumps({
            "current-context": "hook", "contexts": [{"name": "hook", "context": {"cluster": "hook"}}],
            "clusters": [{"name": "hook", "cluster": {"server": f"{webhook.url}/audit"}}]}))

    def gate_flags(self):
        self.folder = self.cluster.state / unique("audit")
        self.folder.mkdir()
        return dict(audit_log_path=self.folder / "all.log", audit_log_maxsize=5, audit_log_maxbackup=1,
                    audit_sensitive_log_path=self.folder / "sensitive.log",
                    audit_webhook_config_file=self.webhook_config)

    def bystanders(self, scraper, tenant):
        operator = Bystander("exec", "127.0.0.4", self.RUN, [self.operator.token], b"evidence", "POST", interval=1)
        return [scraper, tenant, operator]

    @contextlib.contextmanager
    def around(self, gate, faults):
        yield
        wait_for("the last requests to end", lambda: metric(gate, "open_requests") == 0)
        self.requests, self.runs = metric(gate, "requests_total"), metric(gate, "requests_total", 'route="run"')

    def run(self, gate):
        return h2load("-c2", "-m40", "-H", "user-agent: " + '"' * 1100, f"{gate.url}/{'a' * 2100}")

    def count_requests(self, files):
        events = [json.loads(line) for path in self.folder.glob(files) for line in path.read_text().splitlines()]
        return sum(int(event["annotations"].get("kubelet-gate/count", 1)) for event in events
                   if "kubelet-gate/outcome" in event["annotations"])

    def check_stopped(self, gate, faults):
        for files, expected in ("all*", self.requests), ("sensitive*", self.runs):
            if not 0 < (recorded := self.count_requests(files)) == expected:
                faults.append(f"the logs {files} account for {recorded} of {expected:.0f} requests")


class InlineResets(Load):
    """Inline, a tenant opens and closes 5,000 followed logs through the API server, while another follows its own."""

    least_work = 5000
    AT_ONCE = 20

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        self.tenant = cluster.account("get pods/log", "get pods", namespace="team-a")
        stack.enter_context(cluster.kubelet_restarted("127.0.0.1"))
        stack.callback(cluster.grant("kube-apiserver-kubelet-client", "* *.kubelet-gate"))

    def gate_flags(self):
        return inline_flags(self.cluster)

    @contextlib.contextmanager
    def around(self, gate, faults):
        with self.cluster.background("kubectl", "logs", "--follow", "--namespace=team-b", "vault",
                                     stdout=subprocess.PIPE) as follower:
            assert follower.stdout.readline(), "kubectl logs gave nothing"
            yield
            if follower.poll() is not None:
                faults.append("the other tenant's kubectl logs --follow was cut")

    def run(self, gate):
        path, opened = "/api/v1/namespaces/team-a/pods/web/log?container=main&follow=true", 0
        tls, deadline = tls_context("h2"), time.monotonic() + 120
        while opened < self.least_work and time.monotonic() < deadline:
            with Http2(Wire(connect_h2(self.cluster.api_server.url, tls))) as client:
                for response in [client.send("GET", path, self.tenant.token) for _ in range(self.AT_ONCE)]:
                    with contextlib.suppress(Broken, socket.timeout):
                        opened += response.status == 200
        return opened


LOADS = {"odd-pods": OddPods, "junk-tokens": JunkTokens, "stalled-views": StalledViews, "inline-resets": InlineResets,
         "new-namespaces": NewNamespaces, "audit-flood": AuditFlood, "gzip-views": GzipViews}
