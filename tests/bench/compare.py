#!/usr/bin/python3
"""CPU time per request and peak memory of the gate, as ratios to Debian 13's nginx in the same run.

Needs root and two cores. Exits with 1 if a limit is missed.
"""
import argparse
import statistics
import sys
from pathlib import Path

from chart import bar_chart
from contenders import LARGE, SMALL, staged
from gates import BINARY
from kube import running_cluster, why_unusable
from load import H2load, Wrk, costs_in_microseconds

MEMORY_LIMIT_MIB = 18  # over HTTP/1.1
SMALL_REPLY_TO_HAPROXY = 0.9

# The title, the generator, the path, more options, and the ratio to nginx that the gate must reach.
WORK = {
    "small": ("2-byte reply, 16 kept-alive connections", Wrk, SMALL, [], 1.1),
    "large": ("1 MiB reply", Wrk, LARGE, [], 0.9),
    "handshake": ("a new TLS connection per request", Wrk, SMALL, ["-H", "Connection: close"], 1.05),
    "http2": ("HTTP/2, 2-byte reply, 4 connections of 4 streams", H2load, SMALL, [], None),
    "http2-large": ("HTTP/2, 1 MiB reply", H2load, LARGE, [], 1.0),
}
LIMITED_WORK = [work for work, (*_, limit) in WORK.items() if limit]
HTTP1_WORK = [work for work, (_, generator, *_) in WORK.items() if generator is Wrk]


def measure(contenders, work, token, rounds, seconds):
    """The costs of each contender, round by round. A different one starts each round."""
    _, generator, path, options, _ = WORK[work]
    costs = {contender.name: [] for contender in contenders}
    for turn in range(rounds):
        first = turn % len(contenders)
        order = contenders[first:] + contenders[:first]
        for contender, cost in zip(order, costs_in_microseconds(order, lambda contender: generator(
                contender.url + path, seconds * len(order), "-H", f"Authorization: Bearer {token}", *options))):
            costs[contender.name].append(cost)
    return costs


def ratios_by_round(costs, name, other):
    return [ours / theirs for ours, theirs in zip(costs[name], costs[other])]


def median_ratio(costs, name, other):
    return statistics.median(ratios_by_round(costs, name, other))


def report_memory(title, contenders, ratios):
    """Prints a row of the peaks so far, and returns the gate's."""
    gate, nginx, haproxy = peaks = [contender.memory_mib() for contender in contenders]
    print(f"| {title} | {gate:.1f} MiB | {nginx:.1f} MiB | {haproxy:.1f} MiB | {gate / nginx:.2f} "
          f"| {gate / haproxy:.2f} |")
    ratios[title] = {each.name: peak / nginx for each, peak in zip(contenders, peaks)}
    return gate


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true",
                        help="3 rounds of 1 s, and only the work that has a limit: about a minute, and noisier")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2, help="of one contender in one round")
    parser.add_argument("--work", action="append", choices=WORK, help="only this; may be repeated")
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    if parser.parse_args().quick:
        parser.set_defaults(rounds=3, seconds=1)
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("--rounds and --seconds must be at least 1")
    chosen = arguments.work or (LIMITED_WORK if arguments.quick else WORK)
    arguments.work = [work for work in WORK if work in chosen]
    return arguments


def main():
    arguments = parse_arguments()
    if reason := why_unusable():
        sys.exit(reason)

    ratios, missed, notes = {}, [], []
    last_http1 = [work for work in arguments.work if work in HTTP1_WORK][-1:]
    print(f"measuring {BINARY}", file=sys.stderr)
    with running_cluster() as cluster, staged(cluster) as stage:
        token = cluster.account("get nodes.kubelet-gate/healthz", "get nodes.kubelet-gate/metrics-kubelet").token
        contenders = [stage.gate(), stage.nginx(), stage.haproxy()]
        print("| CPU time per request | kubelet-gate | nginx | HAProxy | gate / nginx (range) | gate / HAProxy |")
        print("|---|---|---|---|---|---|")
        for work in arguments.work:
            title, *_, limit = WORK[work]
            floor = [stage.bare_nginx()] if work == "handshake" else []
            costs = measure(contenders + floor, work, token, arguments.rounds, arguments.seconds)
            ratios[title] = {each.name: median_ratio(costs, each.name, "nginx") for each in contenders}
            times = " | ".join(f"{statistics.median(costs[each.name]):.1f} µs" for each in contenders)
            ratio, rounds = ratios[title]["kubelet-gate"], ratios_by_round(costs, "kubelet-gate", "nginx")
            print(f"| {title} | {times} | {ratio:.2f} ({min(rounds):.2f} to {max(rounds):.2f}) "
                  f"| {median_ratio(costs, 'kubelet-gate', 'HAProxy'):.2f} |", flush=True)
            missed += [title] if limit and ratio > limit else []
            if work == "small" and median_ratio(costs, "kubelet-gate", "HAProxy") > SMALL_REPLY_TO_HAPROXY:
                missed += [f"{title}, to HAProxy"]
            notes += [f"For {title}, an nginx that answers by itself, with no upstream and no log, costs "
                      f"{median_ratio(costs, each.name, 'nginx'):.2f} of the one that proxies." for each in floor]
            if work in last_http1:
                peak = report_memory("peak resident memory over HTTP/1.1", contenders, ratios)
                missed += ["peak resident memory"] if peak > MEMORY_LIMIT_MIB else []
        if arguments.work[-1] not in HTTP1_WORK:
            report_memory("peak resident memory, with HTTP/2", contenders, ratios)

    print("", *notes, sep="\n")
    if arguments.chart:
        title = "CPU time per request, and memory, relative to nginx (less is better)"
        arguments.chart.write_text(bar_chart(title, ratios))
    if missed:
        sys.exit("over the limit: " + "; ".join(missed))


if __name__ == "__main__":
    main()
