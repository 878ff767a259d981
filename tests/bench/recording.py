#!/usr/bin/python3
"""The throughput of an exec through a gate that records it, as a share of that through one that does not. Needs root.

The gates take turns in front of the real kubelet, in both directions: first for kubectl, which reaches an inline gate
through the API server, and then for a client that calls the gate itself. A recording cannot be faster than hashing and
encoding its bytes, so where that is slower, the share is of that. Exits 1 when a share is below the mark.
"""
import argparse
import base64
import contextlib
import functools
import hashlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from gates import PROXY_RIGHTS, REVIEW_RIGHTS, Gate, inline_flags  # noqa: E402
from kube import running_cluster, unique, why_unusable  # noqa: E402
from streams import STDIN, STDOUT, Spdy  # noqa: E402

MARK = 0.8
FRAME = bytes(32 << 10)  # as kubectl cp sends them


class Direct:
    """An exec that is opened at the gate itself."""

    def __init__(self, tunnel):
        self.send = functools.partial(tunnel.send, STDIN)
        self.read_until = functools.partial(tunnel.read_until, STDOUT)
        self.receive = tunnel.sock.recv

    @staticmethod
    def gate_flags(cluster):
        return {}

    @classmethod
    @contextlib.contextmanager
    def open(cls, cluster, gate, script):
        query = urlencode({"command": ["sh", "-c", script], "output": 1, "input": 1}, doseq=True)
        with Spdy.to_command(gate, cluster.admin, f"/exec/team-a/web/main?{query}", [STDIN, STDOUT]) as tunnel:
            yield cls(tunnel)


class Kubectl:
    """`kubectl exec`, which passes the API server and then an inline gate."""

    def __init__(self, process):
        self.send = process.stdin.write
        self.receive = process.stdout.read

    def read_until(self, word):
        assert word in self.receive(64)

    @staticmethod
    def gate_flags(cluster):
        return inline_flags(cluster)

    @classmethod
    @contextlib.contextmanager
    def open(cls, cluster, gate, script):
        with cluster.background("kubectl", "exec", "--stdin", "--namespace=team-a", "web", "--container=main", "--",
                                "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                bufsize=0) as process:
            yield cls(process)


class Download:
    SCRIPT = "read start; dd if=/dev/zero bs=1M count={} 2>/dev/null"

    @staticmethod
    def run(tunnel, size):
        tunnel.send(b"\n")
        while size > 0:
            piece = tunnel.receive(1 << 16)
            assert piece, "the tunnel was cut"
            size -= len(piece)


class Upload:
    SCRIPT = "dd of=/dev/null bs=1M count={} iflag=fullblock 2>/dev/null; echo done"

    @staticmethod
    def run(tunnel, size):
        for _ in range(size // len(FRAME)):
            tunnel.send(FRAME)
        tunnel.read_until(b"done")


def megabytes_per_second(cluster, gate, client, direction, size):
    # The clock starts once the command runs, so that the time to start it does not flatter the share.
    with gate, client.open(cluster, gate, "echo ready; " + direction.SCRIPT.format(size >> 20)) as tunnel:
        tunnel.read_until(b"ready")
        start = time.perf_counter()
        direction.run(tunnel, size)
        rate = size / (time.perf_counter() - start) / 1e6
    if folder := gate.flags.get("record_sessions_dir"):
        [path] = folder.iterdir()
        assert path.stat().st_size > size
        path.unlink()
        os.sync()  # or the next turn would share the machine with this file's removal
    return rate


def hashing_megabytes_per_second(size):
    digest, start = hashlib.sha256(), time.perf_counter()
    for _ in range(size // len(FRAME)):
        digest.update(base64.b64encode(FRAME))
    return size / (time.perf_counter() - start) / 1e6


def measure(cluster, identity, client, options):
    """Prints a row for each direction, and returns the shares."""
    (folder := cluster.state / unique("recordings")).mkdir()
    recorded = {"record_sessions_dir": folder}
    settings = [{}, recorded, recorded | {"record_sessions_key": cluster.pki / "gate.crt"}]
    shares = []
    for direction in Download, Upload:
        rounds = [{} for _ in range(options.rounds)]
        for rates, order in zip(rounds, itertools.cycle(itertools.permutations(range(len(settings))))):
            for index in order:
                gate = Gate(cluster, identity, **client.gate_flags(cluster), **settings[index])
                rates[index] = megabytes_per_second(cluster, gate, client, direction, options.megabytes << 20)
            rates["hashing"] = hashing_megabytes_per_second(options.megabytes << 20)
        ratios = [statistics.median(rates[index] / min(rates[0], rates["hashing"]) for rates in rounds)
                  for index in (1, 2)]
        print(f"| {client.__name__.lower()} | {direction.__name__.lower()} "
              + "".join(f"| {statistics.median(rates[key] for rates in rounds):.0f} MB/s " for key in (0, "hashing"))
              + f"| {ratios[0]:.2f} | {ratios[1]:.2f} |", flush=True)
        shares += ratios
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=128, help="of each transfer")
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    if reason := why_unusable():
        sys.exit(reason)
    with running_cluster() as cluster, contextlib.ExitStack() as stack:
        cluster.start_tenants()
        identity = cluster.account(*REVIEW_RIGHTS, *PROXY_RIGHTS)
        stack.enter_context(cluster.kubelet_restarted("127.0.0.1"))
        stack.callback(cluster.grant("kube-apiserver-kubelet-client", "* *.kubelet-gate", "create pods/exec"))
        print("| Client | Direction | Not recorded | Hashing | Recorded | And sealed |\n|---|---|---|---|---|---|")
        shares = [share for client in (Kubectl, Direct) for share in measure(cluster, identity, client, options)]
    return 0 if min(shares) >= MARK else f"a share of {min(shares):.2f} is below the mark of {MARK}"


if __name__ == "__main__":
    sys.exit(main())
