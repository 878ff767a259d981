#!/usr/bin/python3
"""The throughput of an exec through a gate that records it, as a share of that through one that does not. Needs root.

The gates take turns in front of the real kubelet, in both directions. Exits 1 when a share is below the mark.
"""
import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from calls import wait_for  # noqa: E402
from gates import PROXY_RIGHTS, REVIEW_RIGHTS, Gate  # noqa: E402
from kube import running_cluster, unique, why_unusable  # noqa: E402
from streams import STDIN, STDOUT, Spdy  # noqa: E402

MARK = 0.8
FRAME = bytes(32 << 10)  # as kubectl cp sends them


def open_exec(cluster, gate, script, channels):
    query = {"command": ["sh", "-c", script], "output": 1, **({"input": 1} if STDIN in channels else {})}
    return Spdy.to_command(gate, cluster.admin, f"/exec/team-a/web/main?{urlencode(query, doseq=True)}", channels)


def download(cluster, gate, size):
    with open_exec(cluster, gate, f"dd if=/dev/zero bs=1M count={size >> 20}", [STDOUT]) as tunnel:
        received = 0
        while received < size:
            piece = tunnel.sock.recv(1 << 16)
            assert piece, "the tunnel was cut"
            received += len(piece)


def upload(cluster, gate, size):
    script = f"dd of=/dev/null bs=1M count={size >> 20} iflag=fullblock; echo done"
    with open_exec(cluster, gate, script, [STDIN, STDOUT]) as tunnel:
        for _ in range(size // len(FRAME)):
            tunnel.send(STDIN, FRAME)
        tunnel.read_until(STDOUT, b"done")


def megabytes_per_second(transfer, cluster, gate, size):
    start = time.perf_counter()
    transfer(cluster, gate, size)
    rate = size / (time.perf_counter() - start) / 1e6
    if folder := gate.flags.get("record_sessions_dir"):
        [path] = folder.iterdir()
        # Or the next turn would share the machine with this file's last writes.
        wait_for("the recording to be closed", lambda: path.name in gate.audit_path.read_text())
        assert path.stat().st_size > size
        path.unlink()
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=128, help="of each transfer")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if reason := why_unusable():
        sys.exit(reason)
    shares = []
    with running_cluster() as cluster, contextlib.ExitStack() as stack:
        cluster.start_tenants()
        identity = cluster.account(*REVIEW_RIGHTS, *PROXY_RIGHTS)
        gates = [stack.enter_context(Gate(cluster, identity))]
        for key in (None, cluster.pki / "gate.crt"):
            (folder := cluster.state / unique("recordings")).mkdir()
            gates.append(stack.enter_context(Gate(cluster, identity, record_sessions_dir=folder,
                                                  record_sessions_key=key, record_sessions_maxtotal=1 << 20)))
        print("| Direction | Not recorded | Recorded | Recorded and sealed |\n|---|---|---|---|")
        for transfer in (download, upload):
            rounds = [[megabytes_per_second(transfer, cluster, gate, options.megabytes << 20) for gate in gates]
                      for _ in range(options.rounds)]
            ratios = [statistics.median(rates[index] / rates[0] for rates in rounds) for index in (1, 2)]
            print(f"| {transfer.__name__} | {statistics.median(rates[0] for rates in rounds):.0f} MB/s "
                  f"| {ratios[0]:.2f} | {ratios[1]:.2f} |")
            shares += ratios
    return 0 if min(shares) >= MARK else f"a share of {min(shares):.2f} is below the mark of {MARK}"


if __name__ == "__main__":
    sys.exit(main())
