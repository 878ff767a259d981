#!/usr/bin/python3
"""The collector with 100,000 sessions a day from 5,000 nodes, and what naming adds to kubectl exec.

The nodes and the API server of the first part are simulated; the second part needs root for a real cluster. Exits 1
when a mark is missed.
"""
import argparse
import concurrent.futures
import datetime
import json
import os
import random
import re
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
os.environ.setdefault("KUBELET_GATE", str(TESTS.parent / "build/release/src/kubelet-gate"))
sys.path[:0] = [str(TESTS / "scenario"), str(TESTS / "cluster")]
from collecting import BASE, TABLE, Collector, Session, lines, now  # noqa: E402
from evidence import CollectingRelease  # noqa: E402
from harness import Lab  # noqa: E402
from kube import running_cluster, why_unusable  # noqa: E402

LIST_SECONDS, GROWTH, RESIDENT_MIB, EXEC_SHARE = 2, 1.25, 128, 1.10


def upload_day(collector, midnight, nodes, sessions):
    """Each node sends its day at once, as after an outage, which scatters the rows as widely as can be."""
    def upload(number):
        node, chance = f"node-{number}", random.Random(number)
        day = [Session(node, f"person-{chance.randrange(500)}", f"team-{chance.randrange(50)}",
                       started=midnight + datetime.timedelta(seconds=chance.uniform(0, 86000)))
               for _ in range(sessions // nodes)]
        token, client = collector.token(node), collector.connect()
        for kind, name, body in [
                ("recordings", day[0].id, lines(day[0].recording)),
                ("events", uuid.uuid4(), lines(event for each in day for event in (each.first, each.last())))]:
            answer = client.request("POST", f"/gate/v1/{kind}/{day[0].day}/{name}/0", token, body=body)
            assert answer.json() == {"stored": len(body)}, answer
        if number < nodes - 900:  # the last ones stay connected, as busy gates do
            client.close()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(upload, range(nodes)))


def seconds_to_list(collector, midnight, sessions, headers=()):
    start = time.monotonic()
    answer = collector.get(f"{BASE}/sessions?fieldSelector=day={midnight:%Y-%m-%d}", certificate=collector.front_proxy,
                           headers=[("X-Remote-User", collector.auditor), *headers])
    seconds = time.monotonic() - start
    assert len(answer.json()["rows" if headers else "items"]) == sessions
    return seconds


def peak_mib(collector):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{collector.process.pid}/status").read_text())[1]) / 1024


def measure_store(options):
    sessions = options.sessions // options.nodes * options.nodes
    days = [now().replace(hour=0, minute=0, second=0, microsecond=0) - datetime.timedelta(days=age)
            for age in range(1, options.days + 1)]
    with Lab() as lab:
        collector, warm = Collector(lab, sandbox=True), []
        for midnight in days:
            upload_day(collector, midnight, options.nodes, sessions)
            collector.close_clients()
            lab.api.requests.clear()
            if midnight in (days[0], days[-1]):
                warm.append(statistics.median(seconds_to_list(collector, days[0], sessions) for _ in range(5)))
        table = seconds_to_list(collector, days[0], sessions, TABLE)
        peak = peak_mib(collector)
        collector.stop()
        cold = seconds_to_list(Collector(lab, collector, sandbox=True), days[0], sessions)
    print(f"listing a day of {sessions} sessions: {warm[0]:.2f} s; as a Table {table:.2f} s; just after a start "
          f"{cold:.2f} s (mark {LIST_SECONDS} s)")
    print(f"with {options.days} days kept: {warm[-1] / warm[0]:.2f} times as long (mark {GROWTH})")
    print(f"peak resident memory: {peak:.0f} MiB (mark {RESIDENT_MIB})")
    return max(*warm, table, cold) < LIST_SECONDS and warm[-1] / warm[0] < GROWTH and peak < RESIDENT_MIB


def measure_exec(options):
    times = {False: [], True: []}
    with running_cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        key = Path(folder) / "public.pem"
        key.write_text(cluster.run("openssl", "x509", "-in", cluster.ca, "-noout", "-pubkey").stdout)
        cluster.start_tenants()
        with CollectingRelease(cluster, key) as release:
            release.provide_volume()
            for enabled in False, True, True, False:
                release.install(**release.values, collector={"enabled": enabled})
                release.wait()
                for _ in range(options.execs // 2):
                    start = time.monotonic()
                    cluster.kubectl("exec", "--namespace=team-a", "web", "--container=main", "--", "true")
                    times[enabled].append(time.monotonic() - start)
                if enabled:
                    named = release.wait_for_sessions(len(times[True]), "true")
                    assert {row["spec"].get("person") for row in named} == {"admin"}, json.dumps(named[-1])
    without, named = (statistics.median(times[enabled]) for enabled in (False, True))
    print(f"kubectl exec -- true: {without * 1000:.0f} ms recorded, {named * 1000:.0f} ms also named and collected; "
          f"{named / without:.3f} times as long (mark {EXEC_SHARE})")
    return named / without < EXEC_SHARE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["store", "exec"])
    parser.add_argument("--sessions", type=int, default=100_000, help="a day")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--days", type=int, default=4)
    parser.add_argument("--execs", type=int, default=200)
    options = parser.parse_args()
    if options.only != "store" and (reason := why_unusable()):
        sys.exit(reason)
    parts = {"store": measure_store, "exec": measure_exec}
    sys.exit(0 if all([measure(options) for name, measure in parts.items() if options.only in (None, name)]) else 1)


if __name__ == "__main__":
    main()
