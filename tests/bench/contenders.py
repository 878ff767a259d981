"""The gate, nginx and HAProxy set up alike in front of one static upstream, and what each has used.

nginx and HAProxy are Debian 13's, with its libraries, as `scripts/debian13 proxies` leaves them.
"""
import contextlib
import os
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from calls import Server, free_port, wait_for  # noqa: E402
from gates import REVIEW_RIGHTS, Gate  # noqa: E402
from kube import ROOT  # noqa: E402

DEBIAN_13 = ROOT / "build/debian13"
PROXY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[-1], sorted(os.sched_getaffinity(0))[0]
SUITE = "TLS_AES_128_GCM_SHA256"
# The same for all three. Left to the load generator, it would depend on the machine's OpenSSL settings.
CURVE = "X25519"
SMALL, LARGE = "/healthz", "/metrics"

# No resumption: wrk would use it, and the clients that open a connection for each request do not.
NGINX = """
daemon off; master_process off; worker_processes 1; pid {name}.pid; error_log {name}.errors;
events {{ worker_connections 4096; }}
http {{
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  keepalive_requests 1000000000;
  ssl_certificate {crt}; ssl_certificate_key {key}; ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {suite};
  ssl_ecdh_curve {curve}; ssl_session_tickets off; ssl_session_cache off; ssl_buffer_size 64k;
  {body}
}}
"""
NGINX_UPSTREAM = """
  access_log off; open_file_cache max=10;
  server {{
    listen 127.0.0.1:{port} ssl; root .;
    location = /healthz {{ return 200 ok; }}
  }}
"""
NGINX_PROXY = """
  access_log access.log combined buffer=64k flush=1s;
  upstream kubelet {{ server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 1000000000; }}
  server {{
    listen 127.0.0.1:{port} ssl; http2 on;
    location / {{
      proxy_pass https://kubelet; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_set_header Authorization "Bearer {token}";
      proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca}; proxy_ssl_name localhost; proxy_ssl_protocols TLSv1.3;
      proxy_buffer_size 64k; proxy_buffers 4 64k; proxy_busy_buffers_size 128k; proxy_max_temp_file_size 0;
    }}
  }}
"""
HAPROXY = """
global
  nbthread 1
  maxconn 1024
  tune.bufsize 65536
  tune.ssl.cachesize 0
  log stdout format raw local0
defaults
  mode http
  log global
  option httplog
  timeout connect 5s
  timeout client 60s
  timeout server 60s
  http-reuse always
listen gate
  bind 127.0.0.1:{port} ssl crt {pem} ssl-min-ver TLSv1.3 ciphersuites {suite} curves {curve} \
    no-tls-tickets alpn h2,http/1.1
  http-request set-header Authorization "Bearer {token}"
  server kubelet 127.0.0.1:{upstream} ssl ca-file {ca} verifyhost localhost ssl-min-ver TLSv1.3
"""


class Contender:
    def __init__(self, name, url, pid, gate=None):
        self.name, self.url, self.pid, self.gate = name, url, pid, gate
        for thread in os.listdir(f"/proc/{pid}/task"):
            os.sched_setaffinity(int(thread), {PROXY_CORE})

    def cpu_seconds(self):
        """Of all its threads, in user and kernel mode, by the process's CPU clock."""
        return time.clock_gettime(~self.pid << 3 | 2)  # the ID that clock_getcpuclockid gives, which Python lacks

    def memory_mib(self, field="VmHWM"):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) / 1024

    def check_nothing_was_lost(self):
        if not self.gate:
            return
        lost = metric(self.gate, "audit_events_total", 'result="dropped"')
        ended = metric(self.gate, "requests_total")
        # A load generator hangs up on its last requests.
        served = [metric(self.gate, "requests_total", f'outcome="{each}"') for each in ("ok", "caller_left")]
        refused = ended - sum(served)
        if lost or refused:
            sys.exit(f"the run is void: {refused} refused requests, {lost} dropped audit events")


def metric(gate, name, label=""):
    lines = gate.admin.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines
               if re.match(rf"kubelet_gate_{name}[ {{]", line) and label in line)


class Stage:
    """A folder, a certificate and the static upstream, on the cluster's loopback."""

    def __init__(self, cluster, stack):
        self.cluster, self.stack = cluster, stack
        self.folder = cluster.state / "bench"
        self.folder.mkdir(exist_ok=True)
        self.crt, self.key = cluster.issue("/CN=bench", "subjectAltName=DNS:localhost,IP:127.0.0.1")
        self.identity = cluster.account(*REVIEW_RIGHTS)
        (self.folder / LARGE[1:]).write_bytes(os.urandom(1 << 20))
        self.upstream_port = free_port()
        upstream = self.start_nginx("upstream", NGINX_UPSTREAM, self.upstream_port)
        os.sched_setaffinity(upstream.pid, {LOAD_CORE})

    def fill(self, template, **values):
        return template.format(crt=self.crt, key=self.key, ca=self.cluster.ca, suite=SUITE, curve=CURVE,
                               token=self.identity.token, upstream=self.upstream_port, **values)

    def start(self, port, *command, **options):
        process = self.stack.enter_context(self.cluster.background(*command, cwd=self.folder, **options))
        server = Server(f"https://127.0.0.1:{port}", self.cluster.ca)
        wait_for(command[0], lambda: server.get(SMALL).status == 200, timeout=20)
        return process

    def start_nginx(self, name, body, port):
        (self.folder / f"{name}.conf").write_text(self.fill(NGINX, name=name, body=self.fill(body, port=port)))
        return self.start(port, DEBIAN_13 / "nginx", "-p", self.folder, "-c", f"{name}.conf", "-e", "stderr")

    def nginx(self):
        port = free_port()
        return Contender("nginx", f"https://127.0.0.1:{port}", self.start_nginx("proxy", NGINX_PROXY, port).pid)

    def bare_nginx(self):
        """It answers by itself, with no upstream and no log."""
        port = free_port()
        return Contender("bare nginx", f"https://127.0.0.1:{port}", self.start_nginx("bare", NGINX_UPSTREAM, port).pid)

    def haproxy(self):
        port, pem = free_port(), self.folder / "pair.pem"
        pem.write_text(self.crt.read_text() + self.key.read_text())
        (self.folder / "haproxy.cfg").write_text(self.fill(HAPROXY, port=port, pem=pem))
        log = self.stack.enter_context((self.folder / "haproxy.log").open("w"))
        process = self.start(port, DEBIAN_13 / "haproxy", "-db", "-f", "haproxy.cfg", stdout=log)
        return Contender("HAProxy", f"https://127.0.0.1:{port}", process.pid)

    def gate(self):
        gate = self.stack.enter_context(Gate(
            self.cluster, self.identity, upstream=f"https://127.0.0.1:{self.upstream_port}", tls_cert_file=self.crt,
            tls_private_key_file=self.key, client_ca_file=None, audit_log_path=self.folder / "audit.log",
            audit_log_maxbackup=1, tls_curves=CURVE))
        return Contender("kubelet-gate", gate.url, gate.process.pid, gate)


@contextlib.contextmanager
def staged(cluster):
    with contextlib.ExitStack() as stack:
        yield Stage(cluster, stack)
