#!/usr/bin/python3
"""What an inline gate's firewall rules add to a new connection, and to traffic on other ports. Needs root.

Exits 1 above a mark.
"""
import argparse
import concurrent.futures
import contextlib
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "scenario"))
from harness import Lab  # noqa: E402
from harness.gate import tls_context  # noqa: E402
from harness.network import private_network  # noqa: E402
from steering import GATE_PORT, KUBELET_PORT, NODE_IP, Node, nft  # noqa: E402

MARK = 0.02
NEIGHBOUR_IP = "192.0.2.2"
SAMPLE_SECONDS = 0.05
# The least that kube-proxy leaves on a node: it tracks every connection, and filters what comes and goes.
KUBE_PROXY = """table ip proxy {
  chain prerouting { type nat hook prerouting priority -100; ip daddr 10.96.0.1 tcp dport 443 dnat to :6443; }
  chain output { type nat hook output priority -100; ip daddr 10.96.0.1 tcp dport 443 dnat to :6443; }
  chain filter_input { type filter hook input priority 0; ct state new ip daddr 10.96.0.2 drop; }
  chain filter_output { type filter hook output priority 0; ct state new ip daddr 10.96.0.2 drop; }
}"""


def median_time(operation):
    times, end = [], time.perf_counter() + SAMPLE_SECONDS
    while (start := time.perf_counter()) < end:
        operation()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def neighbour(stack):
    """Links another host to this network. Returns a function that calls another function there."""
    with open("/proc/thread-self/ns/net") as node, private_network():
        subprocess.run(["ip", "-batch", "-"], check=True, text=True, pass_fds=[node.fileno()], input=(
            f"link add uplink type veth peer name neighbour netns /proc/self/fd/{node.fileno()}\n"
            f"address add {NEIGHBOUR_IP}/24 dev uplink\nlink set uplink up\n"))
        there = stack.enter_context(concurrent.futures.ThreadPoolExecutor(1))
        there.submit(int).result()  # its thread starts now, and so stays there
    subprocess.run(["ip", "-batch", "-"], check=True, text=True,
                   input=f"link set neighbour up\nroute add {NEIGHBOUR_IP} dev neighbour\n")
    return lambda function, *arguments: there.submit(function, *arguments).result()


def operations(stack, from_outside):
    """By description. Each takes the port on which the gate is reached."""
    tls, buffer = tls_context(), bytearray(1 << 16)
    listener = stack.enter_context(socket.create_server((NODE_IP, 0)))
    near = stack.enter_context(from_outside(socket.create_connection, listener.getsockname()))
    far = stack.enter_context(listener.accept()[0])
    for end in near, far:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def exchange(data):
        for sender, receiver in (near, far), (far, near):
            sender.sendall(data)
            receiver.recv_into(buffer, len(data), socket.MSG_WAITALL)

    def connect_to_gate(port):
        tls.wrap_socket(socket.create_connection((NODE_IP, port))).close()

    def connect_elsewhere(_):
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()

    small, large = bytes(100), bytes(len(buffer))
    return {
        "a new TLS connection to the gate": connect_to_gate,
        "a new TCP connection to another port": connect_elsewhere,
        "100 bytes each way on another port": lambda _: exchange(small),
        "64 KiB each way on another port": lambda _: exchange(large)}


def measure(rounds):
    """For each operation, pairs of times: without the rules, and with them."""
    with private_network(NODE_IP), Lab() as lab, contextlib.ExitStack() as stack:
        nft(KUBE_PROXY)
        pod = Node(lab).start_pod(lease="0")
        try:
            pod.start()
        finally:
            pod.kill_steer()  # so that the rules can be taken away
        from_outside = neighbour(stack)
        rules, work = nft("list table inet kubelet_gate"), operations(stack, from_outside)

        def sample(with_rules):
            subprocess.run(["nft", "--file=-"], check=True, text=True,
                           input="add table inet kubelet_gate\ndelete table inet kubelet_gate\n" + rules * with_rules)
            port = KUBELET_PORT if with_rules else GATE_PORT
            return [from_outside(median_time, lambda: operation(port)) for operation in work.values()]

        pairs = []
        for number in range(rounds):  # each side goes first in half of the rounds
            times = {with_rules: sample(with_rules) for with_rules in (number % 2 == 0, number % 2 == 1)}
            pairs.append(zip(times[False], times[True]))
        return dict(zip(work, zip(*pairs)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    missed = []
    results = measure(parser.parse_args().rounds)
    print("| Time for | Without the rules | They add | Share | Mark |\n|---|---|---|---|---|")
    for name, pairs in results.items():
        plain = statistics.median(without for without, _ in pairs)
        added = statistics.median(with_rules - without for without, with_rules in pairs)
        print(f"| {name} | {plain * 1e6:.1f} µs | {added * 1e6:.2f} µs | {added / plain:.1%} | {MARK:.0%} |")
        missed += [name] * (added / plain > MARK)
    return f"above the mark: {'; '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
