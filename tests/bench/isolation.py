#!/usr/bin/python3
"""One party's loads beside a well-behaved scraper and tenant, on a real cluster. Needs root.

Exits 1 unless, for every load and memory limit, none of the others' requests fails, the gate's peak memory is under
the limit, and the others' p99 delay is within 10 times what it was just before the load.
"""
import argparse
import collections
import contextlib
import functools
import os
import re
import resource
import sys
import time
from pathlib import Path

from isolation_loads import LOADS
from bystanders import Bystander, Child
from calls import wait_for
from gates import PROXY_RIGHTS, READ_RIGHTS, REVIEW_RIGHTS, Gate
from kube import running_cluster, why_unusable

LIMITS_MIB = [64, 256]
DELAY_MARK = 10
QUIET_SECONDS = 3
LOWEST_PRIORITY = 19  # or on two cores the delays would be those of the load generator


def time_bystanders(gate, bystanders, meanwhile):
    """Returns their timings, and what meanwhile() returns."""
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(Child(functools.partial(each.keep_asking, gate))) for each in bystanders]
        result = meanwhile()
        for child in children:
            child.stop.set()
        return [child.finish() for child in children], result


def wait_until_machine_is_quiet():
    """Or what the last load left the cluster to do would make the quiet delays long, and so flatter the ratios."""
    def idle_seconds():
        return int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK")

    def is_quiet():
        before = idle_seconds()
        time.sleep(2)
        return idle_seconds() - before > 0.8 * 2 * os.cpu_count()
    wait_for("the machine to be quiet", is_quiet)


def peak_mib(gate):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{gate.process.pid}/status").read_text())[1]) / 1024


def run(load, limit, cluster, identity, usual_bystanders):
    """Returns the cells of a row of the table, and what missed its mark."""
    def make_load():
        with Child(lambda _: load.run(gate), LOWEST_PRIORITY) as generator:
            return generator.finish()
    bystanders, faults = load.bystanders(*usual_bystanders), []
    with Gate(cluster, identity, memory_limit=f"{limit}Mi", **load.gate_flags()) as gate:
        wait_until_machine_is_quiet()
        quiet, _ = time_bystanders(gate, bystanders, lambda: time.sleep(QUIET_SECONDS))
        for each, timings in zip(bystanders, quiet):  # so that a caller with new tokens goes on with new ones
            each.tokens = each.tokens[len(timings.delays) + 1:] or each.tokens
        with load.around(gate, faults):
            loaded, work = time_bystanders(gate, bystanders, make_load)
        peak = peak_mib(gate)
    load.check_stopped(gate, faults)

    if work < load.least_work:
        faults.append(f"the run is void: the load did only {work} of {load.least_work} things")
    if peak >= limit:
        faults.append(f"the peak is {peak:.0f} MiB")
    ratios, failures = {}, 0
    for each, before, during in zip(bystanders, quiet, loaded):
        ratios[during.p99_ms / before.p99_ms] = f"{each.name}, {before.p99_ms:.0f} to {during.p99_ms:.0f} ms"
        for failure, count in collections.Counter(before.failures + during.failures).items():
            faults.append(f"{each.name}: {count} times {failure}")
            failures += count
    faults += [f"the p99 delay grew {ratio:.0f} times: {who}" for ratio, who in ratios.items() if ratio > DELAY_MARK]
    requests = sum(len(timings.delays) for timings in loaded)
    return [f"{failures} of {requests}", f"{peak:.0f} MiB", f"{max(ratios):.1f} ({ratios[max(ratios)]})"], faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
                                     epilog="\n".join(f"{name:16}{load.__doc__}" for name, load in LOADS.items()))
    parser.add_argument("--only", choices=LOADS, action="append", metavar="LOAD", help="run just this load")
    parser.add_argument("--memory-limit", type=int, action="append", metavar="MIB", help="run just at this limit")
    arguments = parser.parse_args()
    if reason := why_unusable():
        sys.exit(reason)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    misses = []
    with running_cluster() as cluster:
        cluster.start_tenants()
        identity = cluster.account(*REVIEW_RIGHTS, *READ_RIGHTS, *PROXY_RIGHTS)
        scraper = cluster.account("get nodes.kubelet-gate/metrics-probes")
        tenant = cluster.account("list pods", namespace="team-b")
        usual = [Bystander("scraper", "127.0.0.2", "/metrics/probes", [scraper.token], b"process_start_time"),
                 Bystander("tenant", "127.0.0.3", "/namespaces/team-b/pods", [tenant.token], b'"vault"')]
        print("| Load | Limit | Others' failed requests | Peak memory | Worst p99 delay, times the quiet one |")
        print("|---|---|---|---|---|", flush=True)
        for name in arguments.only or LOADS:
            with contextlib.ExitStack() as stack:
                load = LOADS[name](cluster, stack)
                for limit in arguments.memory_limit or LIMITS_MIB:
                    cells, faults = run(load, limit, cluster, identity, usual)
                    print(f"| `{name}` | {limit}Mi | {' | '.join(cells)} |", flush=True)
                    misses += [f"{name} at {limit}Mi: {fault}" for fault in faults]
    return "\n".join(misses) or 0


if __name__ == "__main__":
    sys.exit(main())
