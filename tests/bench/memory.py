#!/usr/bin/python3
"""Resident memory of the release build, in its sandbox, between stand-ins on loopback. Exits 1 when over a limit.

Each benchmark has a gate of its own, with TLS on every side. "Idle" is that gate after its first request.
$KUBELET_GATE_RELEASE names the binary.
"""
import argparse
import asyncio
import contextlib
import json
import multiprocessing
import resource
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scenario"))
from harness import Lab  # noqa: E402
from harness.tokens import SigningKey  # noqa: E402
from trouble import follow_log, process_status, start_confined  # noqa: E402

MIB = 1 << 20
PROTOCOLS = ["http/1.1", "h2"]
TOKENS, REQUESTS_PER_TOKEN, ROUNDS, CONNECTIONS = 100_000, 10, 10, 8
SIGNED_SHARE = 10  # one token in this many is a signed JWT; checking all would take minutes more
SMALL_LIMIT = "64Mi"  # the caches' sizes follow it
FULL_ROUND = 2  # by its end, every cache has reached its capacity
FLAT = 1.05
NO_LIMIT = None


def resident(gate, field="VmRSS"):
    return int(process_status(gate)[field].split()[0]) / 1024


def idle_size(gate, user):
    assert gate.get("/metrics", user).status == 200
    return resident(gate)


def report(name, idle, used, limit):
    within = limit is NO_LIMIT or used < limit
    verdict = f"{'none':>10}" if limit is NO_LIMIT else f"{limit:>10.1f}  {'ok' if within else 'OVER'}"
    print(f"{name:<54}{idle:>9.1f}{used:>9.1f}{used / idle:>8.2f}{verdict}", flush=True)
    return within


def stalled_readers(lab, protocol):
    def send_body(request):
        request.wire.socket.settimeout(None)
        request.wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {64 * MIB}\r\n\r\n")
        for _ in range(64):
            request.wire.send(piece)
    piece = bytes(MIB)
    lab.kubelet.on("/pods", send_body)
    gate, user = start_confined(lab), lab.api.admin()
    idle = idle_size(gate, user)

    responses = [gate.connect(protocol).send("GET", "/pods", user) for _ in range(50)]
    assert all(response.status == 200 for response in responses)
    before = None
    while before != (before := gate.metric("response_bytes_total")):
        time.sleep(1)
    assert gate.metric("open_requests") == 50
    peak = resident(gate, "VmHWM")
    assert len(responses[0].body) == 64 * MIB
    return report(f"50 stalled readers of 64 MiB bodies, {protocol}", idle, peak, 24)


def followed_logs(lab, protocol, connections, limit):
    gate, users = start_confined(lab, request_read_timeout="10m"), [lab.api.user("get pods/log") for _ in range(10)]
    idle = idle_size(gate, lab.api.admin())
    clients = [gate.connect(protocol) for _ in range(connections)]
    for number in range(1000):
        follow_log(clients[number % connections], lab.kubelet, users[number % 10], f"/containerLogs/a/pod-{number}/app")
    time.sleep(11)  # long enough for each to be authorized again
    assert gate.metric("open_streams") == 1000
    return report(f"1,000 idle followed logs, {connections:,} {protocol} connections", idle,
                  resident(gate, "VmHWM"), limit)


class QuickPeer(asyncio.Protocol):
    """Kubelet and API server in one, remembering nothing: each token is a service account of its own, and allowed."""

    def __init__(self, key):
        self.key, self.pending = key, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.pending += data
        head, end, body = self.pending.partition(b"\r\n\r\n")
        if end and len(body) >= int(head.partition(b"Content-Length: ")[2] or 0):
            self.pending = b""
            answer = b"up 1\n" if head.startswith(b"GET /metrics") else json.dumps(self.answer(body)).encode()
            self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))

    def answer(self, body):
        if not body:
            return {"keys": [self.key.jwk()]}
        review = json.loads(body)
        if review["kind"] == "SubjectAccessReview":
            return {**review, "status": {"allowed": True, "reason": 'RBAC: allowed by ClusterRoleBinding "scrapers"'}}
        name = review["spec"]["token"][-36:]
        extra = {f"authentication.kubernetes.io/{field}": [name]
                 for field in ("credential-id", "node-name", "node-uid", "pod-name", "pod-uid")}
        return {**review, "status": {"authenticated": True, "user": {
            "username": f"system:serviceaccount:monitoring:{name}", "uid": name, "extra": extra,
            "groups": ["system:serviceaccounts", "system:serviceaccounts:monitoring", "system:authenticated"]}}}


@contextlib.contextmanager
def quick_peer(certificate, key):
    async def serve():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate.cert, certificate.key)
        server = await asyncio.get_running_loop().create_server(lambda: QuickPeer(key), sock=listener, ssl=tls)
        await server.serve_forever()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve()), daemon=True)
        process.start()
        try:
            yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def ask_with_tokens(wire, key, numbers):
    for number in numbers:
        token = f"opaque-{number:036}" if number % SIGNED_SHARE else key.sign({"sub": str(number)})
        wire.send(f"GET /metrics HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer {token}\r\n\r\n" * REQUESTS_PER_TOKEN)
        answers = b""
        while answers.count(b"up 1\n") < REQUESTS_PER_TOKEN:
            answers += (data := wire.receive())
            assert data and b"HTTP/1.1 5" not in answers and b"HTTP/1.1 4" not in answers, answers


def many_tokens(lab):
    key, sizes = SigningKey(), []
    with quick_peer(lab.serving, key) as url, ThreadPoolExecutor(CONNECTIONS) as pool:
        kubeconfig = lab.write("quick", lab.kubeconfig.read_text().replace(lab.api.url, url))
        gate = start_confined(lab, kubeconfig=kubeconfig, upstream=url, audit_log_path="/dev/null",
                              unverified_token_qps=100_000, memory_limit=SMALL_LIMIT)
        idle = idle_size(gate, "the-first-token")
        wires = [gate.connect().wire for _ in range(CONNECTIONS)]
        for first in range(0, TOKENS, TOKENS // ROUNDS):
            shares = [range(first + offset, first + TOKENS // ROUNDS, CONNECTIONS) for offset in range(CONNECTIONS)]
            list(pool.map(ask_with_tokens, wires, [key] * CONNECTIONS, shares))
            sizes.append(resident(gate))
            print(f"  {(first + TOKENS // ROUNDS) * REQUESTS_PER_TOKEN:>9,} requests: {sizes[-1]:.1f} MiB",
                  file=sys.stderr, flush=True)
        assert gate.metric("requests_total", outcome="ok") == TOKENS * REQUESTS_PER_TOKEN + 1
        assert gate.metric("reviews_total", kind="token", result="accepted") > TOKENS
    return report("1,000,000 requests from 100,000 tokens", idle, max(sizes), sizes[FULL_ROUND - 1] * FLAT)


def main():
    benchmarks = {"stalled": [(stalled_readers, protocol) for protocol in PROTOCOLS],
                  "logs": [(followed_logs, "http/1.1", 1000, 64), (followed_logs, "h2", 10, 64),
                           (followed_logs, "h2", 1000, NO_LIMIT)],  # HTTP/2 callers share connections as a rule
                  "tokens": [(many_tokens,)]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benchmarks, action="append", help="run just this benchmark")
    chosen = parser.parse_args().only or benchmarks
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    print(f"{'Resident memory':<54}{'idle MiB':>9}{'peak MiB':>9}{'ratio':>8}{'limit MiB':>10}")
    passed = True
    for name in chosen:
        for benchmark, *arguments in benchmarks[name]:
            with Lab() as lab:
                passed &= benchmark(lab, *arguments)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
