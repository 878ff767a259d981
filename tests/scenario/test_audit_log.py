"""The audit log's file and pipe: permissions, rotation, and what happens when they cannot be written."""
import concurrent.futures
import json
import os
import pathlib
import re
import resource
import shutil
import signal
import stat

import pytest

from harness import PATIENCE, WEBSOCKET, run, wait_for
from harness.gate import SANDBOX, without_marks
from trouble import (EXEC, LONG_SCRAPE, RUN, follow_log, hang_up, log_lines, requests_in, start_either,
                     stop_and_read, with_mounts, write_events, write_events_at_the_disks_pace)

MIB = 1 << 20
EITHER = pytest.mark.parametrize("confined", [False, True], ids=["unconfined", "confined"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.log"


def ids_in(*paths):
    events = (json.loads(line) for path in paths for line in path.read_bytes().splitlines())
    return [event["auditID"] for event in without_marks(events)]


def assert_only_reads_go_on(gate, kubelet, admin):
    assert gate.get("/metrics", admin).status == 200
    refused = [gate.connect().send("POST", RUN, admin), gate.connect().send("GET", EXEC, admin, WEBSOCKET)]
    for response in refused:
        assert (response.status, response.headers.get("Retry-After")) == (503, "1") and "audit" in response.text
    assert {request.path for request in kubelet.requests} == {"/metrics"}
    assert gate.admin("/readyz").status == 200


def test_the_file_is_private_and_appended_to(lab, path, admin):
    ids = []
    for _ in range(2):
        gate = lab.start_gate(audit_log_path=path, prefix=["sh", "-c", 'umask 0; exec "$@"', "sh"])
        ids.append(gate.get("/metrics", admin).headers.get("Audit-Id"))
        gate.stop()
        assert gate.stdout_path.read_bytes() == b""
    assert ids_in(path) == ids
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_file_that_cannot_be_opened_stops_the_start(lab, path):
    result = run("serve", **lab.flags(audit_log_path=path / "inside"))
    assert result.returncode == 1 and "--audit-log-path" in result.stderr and str(path) in result.stderr


@EITHER
def test_rotation_loses_nothing_and_prunes_only_old_backups(lab, path, admin, confined):
    oldest, bystander = path.with_name("audit-2020-01-01T00-00-00.000.log"), path.with_name("audit-notes.log")
    oldest.touch()
    bystander.touch()
    gate = start_either(lab, confined, audit_log_path=path, audit_log_maxsize=1, audit_log_maxbackup=2)

    ids = write_events_at_the_disks_pace(gate, admin, 2.3 * MIB)
    gate.stop()

    backups = sorted(path.parent.glob("audit-2*"))
    assert len(backups) == 2 and not oldest.exists() and bystander.exists()
    assert ids_in(*backups, path) == ids
    for backup in backups:
        assert re.fullmatch(r"audit-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}\.log", backup.name)
        assert 0.9 * MIB < backup.stat().st_size <= MIB
    assert {stat.S_IMODE(file.stat().st_mode) for file in [*backups, path]} == {0o600}


def test_rotation_keeps_the_newest_after_the_clock_went_back(lab, path, admin):
    for name in ("audit-2090-01-01T00-00-00.000.log", "audit-2090-12-31T23-59-59.999.log"):
        path.with_name(name).touch()
    gate = lab.start_gate(audit_log_path=path, audit_log_maxsize=1, audit_log_maxbackup=2)

    ids = write_events_at_the_disks_pace(gate, admin, 2.3 * MIB)
    gate.stop()

    backups = sorted(path.parent.glob("audit-2*"))
    assert [backup.name for backup in backups] == [f"audit-2091-01-01T00-00-00.00{n}.log" for n in (0, 1)]
    assert ids_in(*backups, path) == ids


@EITHER
def test_sighup_reopens_the_file(lab, path, admin, confined):
    gate, moved = start_either(lab, confined, audit_log_path=path), path.with_name("moved")
    before = gate.last_event(gate.get("/metrics", admin))["auditID"]

    path.rename(moved)
    hang_up(gate)
    wait_for(path.exists, "a new file")
    after = gate.last_event(gate.get("/metrics", admin))["auditID"]

    assert (ids_in(moved), ids_in(path)) == ([before], [after])


@EITHER
@pytest.mark.parametrize("fate", ["removed", "replaced", "emptied"])
def test_a_log_that_vanishes_is_there_again_before_a_command_runs(lab, kubelet, path, admin, confined, fate):
    logs = [path, path.with_name("sensitive.log")]
    gate = start_either(lab, confined, audit_log_path=logs[0], audit_sensitive_log_path=logs[1])
    gate.last_event(gate.request("POST", RUN, admin))
    gate.wait_for_metric("audit_pending_events", 0)
    for log in logs:
        if fate != "emptied":
            log.unlink()
        if fate != "removed":
            log.write_bytes(b"")
    kubelet.on("*", lambda request: request.reply(json.dumps([ids_in(log) for log in logs])))

    response = gate.request("POST", RUN, admin)
    assert response.json() == [[response.headers.get("Audit-Id")]] * 2


@EITHER
@pytest.mark.parametrize("fate", ["folder removed", "link to nowhere"])
def test_commands_are_refused_while_the_log_cannot_be_made_again(lab, kubelet, tmp_path, admin, confined, fate):
    path = tmp_path / "audit/audit.log"
    path.parent.mkdir()
    gate = start_either(lab, confined, audit_log_path=path)
    if fate == "folder removed":
        shutil.rmtree(path.parent)
    else:
        (tmp_path / "link").symlink_to("/dev/null")
        (tmp_path / "link").replace(path)

    assert_only_reads_go_on(gate, kubelet, admin)
    gate.wait_for_metric("audit_events_total", 5, result="dropped")
    gate.wait_for_log("cannot be reopened")
    path.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    if fate == "folder removed" and (confined or SANDBOX):
        assert gate.request("POST", RUN, admin).status == 503, "the sandbox knows only the folder that it started with"
        gate = start_either(lab, confined, audit_log_path=path)
    assert gate.request("POST", RUN, admin).status == 200


@EITHER
def test_two_gates_share_one_log_and_its_rotation(lab, path, admin, confined):
    gates = [start_either(lab, confined, audit_log_path=path, audit_log_maxsize=1) for _ in range(2)]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda gate: write_events_at_the_disks_pace(gate, admin, 2.3 * MIB), gates)
    for gate in gates:
        gate.stop()

    backups = sorted(path.parent.glob("audit-2*"))
    assert sorted(ids_in(*backups, path)) == sorted(one + other)
    assert len(backups) == 4 and all(0.9 * MIB < backup.stat().st_size <= MIB for backup in backups)
    assert json.loads(run("audit", "report", path.parent, output="json").stdout)["gaps"] == []


def test_a_sensitive_request_is_on_disk_before_the_kubelet_sees_it(lab, kubelet, path, admin):
    gate = lab.start_gate(audit_log_path=path)
    kubelet.on("*", lambda request: request.reply(path.read_bytes()))
    response = gate.request("POST", RUN, admin)
    assert (response.json()["auditID"], response.json()["requestURI"]) == (response.headers.get("Audit-Id"), RUN)


def test_a_full_disk(lab, kubelet, path, admin, cannot_run):
    disk = path.parent
    gate = lab.start_gate(audit_log_path=path, sandbox=False, prefix=with_mounts(
        cannot_run, f"mount -t tmpfs -o size=128k tmpfs {disk}; head -c 65536 /dev/zero > {disk}/filler"))
    inside = pathlib.Path(f"/proc/{gate.process.pid}/root{disk}")

    sent = len(write_events(gate, admin, 128 * 1024))
    gate.wait_for_metric("audit_events_total", sent)
    assert 0 < gate.metric("audit_events_total", result="written") == len(ids_in(inside / path.name)) < sent
    with (inside / path.name).open("ab", buffering=0) as log, (inside / "rest").open("wb", buffering=0) as rest:
        log.write(b"{}".ljust(-log.tell() % 4096 - 1) + b"\n")
        with pytest.raises(OSError):
            for _ in range(32):
                rest.write(bytes(4096))
    assert_only_reads_go_on(gate, kubelet, admin)
    assert log_lines(gate, "No space left on device")

    (inside / "filler").unlink()
    assert gate.request("POST", RUN, admin).status == 200


def test_a_write_that_fails_halfway_leaves_no_half_event(lab, kubelet, path, admin):
    gate = lab.start_gate(audit_log_path=path)
    [first] = write_events(gate, admin, 16000)
    gate.wait_for_metric("audit_events_total", 1)
    limits = resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))

    assert_only_reads_go_on(gate, kubelet, admin)
    gate.wait_for_metric("audit_events_total", 5, result="dropped")
    assert ids_in(path) == [first]

    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, limits)
    assert gate.request("POST", RUN, admin).status == 200


@pytest.fixture
def piped(lab):
    """A gate, and the other end of its standard output."""
    reader, writer = os.pipe()
    gate = lab.start_gate(stdout=writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        yield gate, pipe


def test_a_blocked_pipe(piped, kubelet, api, admin):
    gate, pipe = piped
    sent = len(write_events(gate, admin, 2.5 * MIB))
    [of_another] = write_events(gate, api.user(), 16000)
    assert gate.metric("audit_events_total", result="dropped") == 0
    assert_only_reads_go_on(gate, kubelet, admin)
    allowed = gate.get(LONG_SCRAPE, admin)

    events = stop_and_read(gate, pipe)
    refusals = [event for event in events if "nowhere" in event["requestURI"]]
    assert requests_in(refusals) == sent + 1 > len(refusals)
    assert {of_another, allowed.headers.get("Audit-Id")} <= {event["auditID"] for event in events}, \
        "refusals must leave room for those of others, and for what is allowed"


def test_allowed_requests_that_a_blocked_pipe_has_no_room_for_are_dropped_and_counted(piped, admin):
    gate, pipe = piped
    client, sent = gate.connect(), 400
    assert {client.get(LONG_SCRAPE, admin).status for _ in range(sent)} == {200}
    gate.wait_for_metric("requests_total", sent)
    dropped = gate.metric("audit_events_total", result="dropped")
    assert 0 < dropped == sent - len(stop_and_read(gate, pipe))


def test_a_pipe_that_stays_blocked_does_not_prevent_the_exit(piped, admin):
    gate, _ = piped
    write_events(gate, admin, 128 * 1024)
    gate.stop()
    assert log_lines(gate, "not written in time")


def test_a_pipe_whose_reader_has_gone(piped, kubelet, admin):
    gate, pipe = piped
    pipe.close()
    assert_only_reads_go_on(gate, kubelet, admin)
    gate.wait_for_metric("audit_events_total", 5, result="dropped")


def test_after_kill_9_the_file_is_usable_and_can_be_continued(lab, kubelet, path, admin):
    gate = lab.start_gate(audit_log_path=path)
    stream, _ = follow_log(gate.connect(), kubelet, admin)
    command = gate.request("POST", RUN, admin)
    write_events(gate, admin, 200 * 1024)
    gate.expected_exit = -signal.SIGKILL
    gate.process.kill()
    gate.process.wait(PATIENCE)

    whole = path.read_bytes().rpartition(b"\n")[0] + b"\n"
    assert {response.headers.get("Audit-Id") for response in (stream, command)} <= {
        json.loads(line)["auditID"] for line in whole.splitlines()}
    torn = b'{"kind":"Event","apiVer'
    path.write_bytes(whole + torn)
    successor = lab.start_gate(audit_log_path=path)
    response = successor.get("/metrics", admin)
    successor.wait_for_metric("audit_events_total", 1)

    lines = path.read_bytes().splitlines()
    path.unlink()  # or the lab would object to the torn line
    assert lines[-2] == torn and json.loads(lines[-1])["auditID"] == response.headers.get("Audit-Id")
