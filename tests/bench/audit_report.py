#!/usr/bin/python3
"""Pipes generated audit events through audit report and rbac suggest, and checks their time and memory.

$KUBELET_GATE names the binary. The input is never stored. Exits with 1 if a run misses its target.
"""
import argparse
import datetime
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
BINARY = os.environ.get("KUBELET_GATE") or ROOT / "build/release/src/kubelet-gate"
SAMPLE = ROOT / "tests/scenario/audit_logs/gate-0.1.0.jsonl"
TARGET, JOIN_TARGET = (30, 100), (60, 200)  # seconds for each GB, and MiB
START = datetime.datetime(2026, 1, 2)
SAMPLE_REQUESTS = 13


def usual(sample, number):
    """The events of a real gate, again and again from 50 sets of callers on 1,000 nodes."""
    return sample.replace(b":default:", b":ns-%d:" % (number % 50)).replace(b"node-a", b"node-%d" % (number % 1000))


def worst(sample, number):
    """Every caller is new and no command ever gets its answer, so every table and queue fills."""
    return sample.replace(b":default:", b":ns-%d:" % number).replace(b"alice", b"user-%d" % number).replace(
        b"ResponseStarted", b"RequestReceived").replace(b'"ResponseComplete","requestURI":"/exec/team-a',
                                                        b'"RequestReceived","requestURI":"/exec/team-a')


def joined_call(number):
    """The events of one kubectl call, at the API server and then at an inline gate: 200 people, ten calls a second."""
    pod, is_exec = number % 2000, number % 2 == 0
    stamp = (START + datetime.timedelta(seconds=number / 10)).strftime("%FT%T.%fZ")
    query = "command=sh&command=-c&command=uptime" if is_exec else "tailLines=100"
    subresource, path, route = ("exec",) * 3 if is_exec else ("log", "containerLogs", "container-logs")
    shared = {"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "stage": "STAGE", "verb": "get",
              "sourceIPs": ["10.0.0.1"], "responseStatus": {"metadata": {}, "code": 101 if is_exec else 200},
              "objectRef": {"resource": "pods", "namespace": "team", "name": f"web-{pod}", "subresource": subresource},
              "requestReceivedTimestamp": stamp, "stageTimestamp": stamp}
    allowed = {"authorization.k8s.io/decision": "allow",
               "authorization.k8s.io/reason": 'RBAC: allowed by ClusterRoleBinding "sre" of ClusterRole "sre"'}
    theirs = shared | {"auditID": f"a{number:035}", "user": {"username": f"person-{pod % 200}"}, "annotations": allowed,
                       "requestURI": f"/api/v1/namespaces/team/pods/web-{pod}/{subresource}?container=main&{query}",
                       "userAgent": "kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1"}
    ours = shared | {"auditID": f"b{number:035}", "user": {"username": "kube-apiserver-kubelet-client"},
                     "requestURI": f"/{path}/team/web-{pod}/main?{query}", "userAgent": "Go-http-client/1.1",
                     "annotations": allowed | {"kubelet-gate/node": f"node-{pod % 1000}", "kubelet-gate/route": route,
                                               "kubelet-gate/method": "GET", "kubelet-gate/outcome": "ok"}}
    both = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in (theirs, ours))
    return (both.replace("STAGE", "ResponseStarted") + both.replace("STAGE", "ResponseComplete")).encode()


def run(command, produce, size):
    """Pipes in `produce(0)`, `produce(1)` and so on. Returns how many, the exit code, the output and the figures."""
    written, rounds = 0, 0
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen([BINARY, *command], stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL)
        with process.stdin:
            while written < size:
                written += process.stdin.write(produce(rounds))
                rounds += 1
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return rounds, process.returncode, output.read(), {
            "seconds": round(seconds, 1), "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
            "peak_mib": round(usage.ru_maxrss / 1024, 1)}


def measure(command, vary, size):
    sample = SAMPLE.read_bytes()
    rounds, code, output, figures = run(
        command, lambda number: vary(sample, number).replace(b'"auditID":"', b'"auditID":"%x' % number), size)
    assert code in ((0, 1) if vary is worst else (0,)), code
    assert command[0] != "audit" or f'"requests": {rounds * SAMPLE_REQUESTS},'.encode() in output[:100]
    return {"command": " ".join(command[:2]), "input": vary.__name__, "requests": rounds * SAMPLE_REQUESTS, **figures}


def measure_join(command, size):
    """Every event of the input takes part in the join, and every call must get the right name."""
    calls, code, output, figures = run(command, joined_call, size)
    found = json.loads(output)
    rows = found["commands"] + found["podLogs"]
    assert (code, found["notices"], sum(row["requests"] for row in rows)) == (0, [], calls), found["notices"]
    assert all(row["person"] == f"person-{int(row['target'].split('/')[1][4:]) % 200}" for row in rows)
    return {"command": "audit report", "input": "join", "requests": calls, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--only", choices=["usual", "worst", "suggest", "join"], help="run one of the four")
    options = parser.parse_args()
    size, report, missed = options.gigabytes * 1e9, ["audit", "report", "-o", "json", "--html", os.devnull], False
    for name, measurement, (seconds_per_gb, memory_mib) in [
            ("usual", lambda: measure(report, usual, size), TARGET),
            ("worst", lambda: measure(report, worst, size), TARGET),
            ("suggest", lambda: measure(["rbac", "suggest"], usual, size), TARGET),
            ("join", lambda: measure_join(report, size), JOIN_TARGET)]:
        if options.only in (None, name):
            result = measurement()
            result["met"] = (result["seconds"] < seconds_per_gb * max(options.gigabytes, 1)
                             and result["peak_mib"] < memory_mib)
            missed |= not result["met"]
            print(json.dumps(result), flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
