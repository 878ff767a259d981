"""What the tests of faults, overload and confinement share."""
import contextlib
import json
import os
import pathlib
import signal
import subprocess
import time
from unittest import mock

from harness import BINARY, WEBSOCKET, wait_for
from harness.gate import ROOT, without_marks

RELEASE = pathlib.Path(os.environ.get("KUBELET_GATE_RELEASE") or ROOT / "build/release/src/kubelet-gate").resolve()
EXEC = "/exec/team-a/web/app?command=id&output=1"
EXEC_RIGHTS = ("create nodes.kubelet-gate/exec", "create pods/exec")
RUN = "/run/team-a/web/app?cmd=id"
RUN_RIGHTS = ("create nodes.kubelet-gate/run", "create pods/exec")
LOGS = "/containerLogs/team-a/web/app"
LONG_SCRAPE = "/metrics?".ljust(16000, "x")
COUNT = "kubelet-gate/count"


def requests_in(events):
    """A summary stands for many."""
    return sum(int(event["annotations"].get(COUNT, 1)) for event in events)


def write_events(gate, user, size):
    """Has about `size` bytes of events written, without troubling the kubelet. Returns their ids."""
    client = gate.connect()
    responses = [client.get("/nowhere?".ljust(16000, "x"), user) for _ in range(int(size) // 16000)]
    assert {response.status for response in responses} == {404}
    return [response.headers.get("Audit-Id") for response in responses]


def write_events_at_the_disks_pace(gate, user, size):
    """So that a busy disk cannot fill the queue, which would turn some of them into a summary."""
    ids = []
    for _ in range(5):
        ids += write_events(gate, user, size / 5)
        gate.wait_for_metric("audit_events_total", len(ids), sink="log", result="written")
    return ids


def stop_and_read(gate, pipe, with_marks=False):
    gate.close_clients()
    gate.process.send_signal(signal.SIGTERM)
    return (list if with_marks else without_marks)(map(json.loads, pipe))


def start_program(lab, program, **flags):
    assert program.is_file(), f"build {program} first"
    with mock.patch("harness.gate.BINARY", program):
        return lab.start_gate(**flags)


def start_confined(lab, **flags):
    """The release build with its default, the sandbox, inside which LeakSanitizer could not run."""
    return start_program(lab, RELEASE, sandbox=None, **flags)


def start_either(lab, confined, **flags):
    return start_confined(lab, **flags) if confined else start_program(lab, BINARY, **flags)


def with_mounts(cannot_run, commands):
    """A prefix that runs the gate in a mount namespace of its own, after these shell commands."""
    prefix = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--mount",
              "sh", "-ec", f'{commands}; exec "$@"', "sh"]
    if problem := subprocess.run([*prefix, "true"], capture_output=True, text=True).stderr:
        cannot_run(f"cannot make a mount namespace: {problem}")
    return prefix


def times(duration):
    """Flags that give every cache entry this lifetime."""
    return dict(authentication_token_webhook_cache_ttl=duration, authorization_webhook_cache_authorized_ttl=duration,
                authorization_webhook_cache_unauthorized_ttl=duration)


def write_policy(lab, *routes):
    """Each route is the inside of a YAML flow mapping, and is granted by `get nodes/metrics`."""
    lines = [f"  - {{{route}, grants: [{{require: [get nodes/metrics]}}]}}\n" for route in routes]
    return lab.write("policy.yaml", "apiVersion: kubelet-gate/v1\nkind: Policy\nroutes:\n" + "".join(lines))


def follow_log(client, kubelet, user, path=LOGS):
    """Opens a stream. Returns the response, and the kubelet's side of it."""
    kubelet.on(path, lambda request: (request.start(), request.chunk("first\n"), kubelet.stopped.wait()))
    response = client.send("GET", f"{path}?follow=true", user)
    assert (response.status, response.read_line()) == (200, "first\n")
    return response, kubelet.seen(path)[-1]


def open_tunnel(gate, user, target=EXEC):
    client = gate.connect()
    assert client.send("GET", target, user, WEBSOCKET).status == 101
    assert_echoes(client.wire)
    return client.wire


def assert_echoes(tunnel):
    tunnel.send(b"ping")
    assert tunnel.receive_exactly(4) == b"ping"


def assert_no_verdict(response):
    assert response.status == 503, response
    assert int(response.headers.get("Retry-After")) > 0
    assert "no verdict" in response.text


def log_lines(gate, text):
    return [line for line in gate.log.splitlines() if text in line]


def hang_up(gate):
    """Sends SIGHUP, and waits until it has been acted on."""
    before = gate.metric("reloads_total", config="api_server")
    gate.process.send_signal(signal.SIGHUP)
    gate.wait_for_metric("reloads_total", before + 1, config="api_server")


def threads_of(gate):
    return set(map(int, os.listdir(f"/proc/{gate.process.pid}/task")))


def process_status(gate, thread=None):
    text = pathlib.Path(f"/proc/{gate.process.pid}/task/{thread or gate.process.pid}/status").read_text()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


@contextlib.contextmanager
def lasting(seconds):
    """Lets at least this much time pass, for what must still hold after a lifetime or a timeout."""
    end = time.monotonic() + seconds
    yield
    time.sleep(max(end - time.monotonic(), 0))


@contextlib.contextmanager
def stopped(gate):
    gate.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: process_status(gate)["State"].startswith("T"), "the gate to stop")
        yield
    finally:
        gate.process.send_signal(signal.SIGCONT)
