"""Events are numbered, and every reader says which are missing, and only those."""
import json
import os
import random
import resource
import signal

import pytest

from harness import PATIENCE, run, wait_for
from test_audit_webhook import receiver  # noqa: F401
from trouble import RUN, stop_and_read, write_events


def report(*lines, **flags):
    result = run("audit", "report", input="".join(lines), output="json", **flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def gaps_in(*lines, **flags):
    found = report(*lines, **flags)
    assert found["missingEvents"] == sum(gap.get("events", 0) for gap in found["gaps"])
    return [(gap["gate"], gap.get("events"), gap.get("sensitive")) for gap in found["gaps"]]


def lines_of(path):
    return path.read_text().splitlines(keepends=True)


@pytest.fixture
def logs(lab, api, tmp_path):
    """The lines of both logs: three times, three scrapes and a command of three events, and then the last mark."""
    gate, admin = lab.start_gate(audit_sensitive_log_path=tmp_path / "sensitive.log"), api.admin()
    for _ in range(3):
        for method, target in [("GET", "/metrics")] * 3 + [("POST", RUN)]:
            gate.last_event(gate.request(method, target, admin))
    gate.stop()
    return lines_of(gate.audit_path), lines_of(tmp_path / "sensitive.log")


def test_what_is_missing_is_counted_and_nothing_else(logs):
    main, sensitive = logs
    assert (len(main), len(sensitive)) == (19, 10)
    assert report(*main)["notices"] == []
    assert gaps_in(*random.Random(1).sample(2 * main + sensitive, 48)) == []
    assert gaps_in(*main[7:]) == [("node-1", 7, 3)]
    assert gaps_in(*main[:2], *main[4:14], main[18]) == [("node-1", 2, 1), ("node-1", 4, 3)]
    assert gaps_in(main[18]) == [("node-1", 18, 9)]

    assert gaps_in(*main[7:], *sensitive) == [("node-1", 3, 0), ("node-1", 1, 0)]
    assert gaps_in(*sensitive) == [] and report(*sensitive)["eventsNotGiven"] == 9
    assert gaps_in(*sensitive[:3], *sensitive[4:]) == [("node-1", 1, 1)]

    assert gaps_in(*main[7:], node="node-2") == gaps_in(*main[7:], since="2999-01-01T00:00:00Z") == []


def test_every_reader_says_so_in_its_output(logs):
    main, sensitive = logs
    rotated = "".join(main[7:])
    start = json.loads(main[0])["annotations"]["kubelet-gate/sequence"].split("/")[1]
    end = json.loads(main[7])["stageTimestamp"]
    when = f"of the gate node-1 are missing between {start[:19]}Z and {end[:19]}Z"
    for command in (["audit", "report"], ["audit", "report", "--html=-"], ["audit", "report", "--output=json"],
                    ["rbac", "suggest"], ["rbac", "suggest", "--output=json"]):
        assert f"7 events {when}" in run(*command, input=rotated).stdout, command
        assert "are missing" not in run(*command, input="".join(main)).stdout, command
    assert "may need more rights" in json.loads(run("rbac", "suggest", output="json", input=rotated).stdout)[
        "incomplete"][-1]


def test_a_restart_is_no_gap_but_a_killed_gate_may_have_left_one(lab, scraper, tmp_path):
    path = tmp_path / "audit.log"

    def serve():
        gate = lab.start_gate(audit_log_path=path)
        gate.last_event(gate.get("/metrics", scraper))
        return gate
    serve().stop()
    killed = serve()
    assert gaps_in(path.read_text()) == []

    killed.expected_exit = -signal.SIGKILL
    killed.process.kill()
    killed.process.wait(PATIENCE)
    serve()
    assert gaps_in(path.read_text()) == [("node-1", None, None)]


def test_events_dropped_for_a_full_disk_show_though_no_request_follows(lab, scraper, tmp_path):
    path = tmp_path / "audit.log"
    gate = lab.start_gate(audit_log_path=path)
    write_events(gate, scraper, 16000)
    gate.wait_for_metric("audit_events_total", 1)
    limits = resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    for _ in range(4):
        gate.get("/metrics", scraper)
    gate.wait_for_metric("audit_events_total", 4, result="dropped")

    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, limits)
    wait_for(lambda: len(lines_of(path)) == 2, "a mark", timeout=30)
    assert gaps_in(path.read_text()) == [("node-1", 4, 0)]
    assert report(path.read_text())["requests"] == 1


def test_what_a_dead_webhook_lost_shows_in_its_events_and_not_beside_the_log(lab, scraper, receiver):  # noqa: F811
    gate = lab.start_gate(audit_webhook_config_file=receiver.config)
    receiver.on("/events", lambda request: request.reply(status=500))
    client = gate.connect()
    while gate.metric("audit_events_total", sink="webhook", result="dropped") == 0:
        for _ in range(50):
            client.get("/metrics?".ljust(16000, "x"), scraper)
    receiver.on("/events", receiver.usual)
    gate.wait_for_metric("audit_pending_events", 0)
    dropped = gate.metric("audit_events_total", sink="webhook", result="dropped")
    gate.stop()

    posted = [json.dumps(event) + "\n" for event in receiver.events + receiver.marks]
    assert report(*posted)["missingEvents"] == dropped
    assert gaps_in(*posted, gate.audit_path.read_text()) == []


def test_refusals_that_one_sink_has_in_a_summary_are_missing_from_neither(lab, scraper, receiver):  # noqa: F811
    reader, writer = os.pipe()
    gate = lab.start_gate(stdout=writer, audit_webhook_config_file=receiver.config)
    os.close(writer)
    sent = 0
    for _ in range(8):
        sent += len(write_events(gate, scraper, 128_000))
        wait_for(lambda: len(receiver.events) >= sent or gate.metric("audit_pending_events") < 8, "the webhook")
    with open(reader, "rb") as pipe:
        logged = [json.dumps(event) + "\n" for event in stop_and_read(gate, pipe, with_marks=True)]
    gate.stop()

    posted = [json.dumps(event) + "\n" for event in receiver.events + receiver.marks]
    assert len(logged) < sent < len(posted)
    for lines in (logged, posted):
        assert gaps_in(*lines) == [] and report(*lines)["requests"] == sent
