"""The log reader, which audit report and rbac suggest share."""
import datetime
import gzip
import os
import pty
import select
import subprocess

import pytest

from audit_events import RELEASED_LOGS, api_event, gate_event, lines, report, stages, suggest
from harness import BINARY, PATIENCE, run, wait_for

LOG = (RELEASED_LOGS / "gate-0.1.0.jsonl").read_bytes()
ACCOUNT = "system:serviceaccount:default:"


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="audit.log"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name
    return write_file


def test_the_events_of_release_0_1_0_stay_readable():
    found = report(RELEASED_LOGS / "gate-0.1.0.jsonl")
    assert [found[key] for key in ["requests", "allowed", "refused", "undecided", "skippedLines"]] == [13, 9, 3, 1, 0]
    assert [(row["user"], row["route"], row["through"]) for row in found["legacy"]] == [
        (ACCOUNT + "agent", route, "gate") for route in ["container-logs", "healthz", "pods"]]
    assert [(row["target"], row["command"], row["result"], row["status"]) for row in found["commands"]] == [
        ("team-b/vault/main", "id", "refused", "403"), ("team-a/web/main", "sh -c 'echo hi'", "allowed", "101")]
    assert found["refusals"][0]["example"] == "send a bearer token or a client certificate"
    assert suggest(RELEASED_LOGS / "gate-0.1.0.jsonl")[0] == [
        "alice: create nodes/exec of kubelet-gate",
        "alice: list pods in team-a",
        "alice: create pods/exec for web in team-a",
        "alice: get pods/log in team-a",
        "default/agent: get nodes/healthz of kubelet-gate for @own-node",
        "default/agent: get nodes/pods of kubelet-gate for @own-node",
        "default/agent: get pods/log in team-b",
        "default/prometheus: get nodes/metrics-cadvisor of kubelet-gate",
        "default/shipper: get nodes/pods-redacted of kubelet-gate for @own-node"]


def test_a_real_api_servers_log():
    found = report(RELEASED_LOGS / "kube-apiserver-1.34.jsonl")
    assert [found[key] for key in ["requests", "allowed", "refused", "unrelatedEvents"]] == [4, 3, 1, 1]
    rights, notices = suggest(RELEASED_LOGS / "kube-apiserver-1.34.jsonl")
    assert rights == ["default/prometheus: get nodes/metrics-resource of kubelet-gate",
                      "default/prometheus: get nodes/stats of kubelet-gate"]
    assert "a path or port that is no route" in notices


def each_line(prefix):
    return b"".join(prefix + line for line in LOG.splitlines(True))


FORMS = {
    "gzip": gzip.compress(LOG),
    "joined gzip": gzip.compress(LOG[:3000]) + gzip.compress(LOG[3000:]),
    "crlf": LOG.replace(b"\n", b"\r\n"),
    "cr": LOG.replace(b"\n", b"\r"),
    "bom": each_line(b"\xef\xbb\xbf"),
    "blank lines": each_line(b"\n \t\n  "),
    "no last newline": LOG.rstrip(),
    "truncated under the writer": b"\0" * 100 + LOG,
    "kubectl": each_line(b"[pod/kubelet-gate-x/gate] 2026-01-02T04:04:05.123456789+01:00 "),
    "cri": each_line(b"2026-01-02T03:04:05.1Z stdout F "),
    "webhook": b'{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[%s]}' % b",".join(LOG.splitlines()),
    "log store": LOG.replace(b'"code":401', b'"code":"401"').replace(b"2026-12-25T", b"2026-12-25 "),
    "reversed": b"".join(reversed(LOG.splitlines(True))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_report(write, form):
    assert report(write(FORMS[form])) == report(input=LOG.decode())


def test_files_and_standard_input_may_overlap(write):
    parts = LOG.splitlines(True)
    found = report(write(b"".join(parts[:12]).rstrip()), "-", write(LOG, "again"), input=b"".join(parts[9:]).decode())
    assert found | {"events": 0} == report(write(LOG)) | {"events": 0}


def test_skipped_lines_are_counted_and_located(write):
    event = lines(gate_event()).encode()
    forged = b"2026-01-02T03:04:05Z WARN refused " + lines(gate_event("forged")).encode()
    dense = lines(gate_event() | {"requestObject": [[]] * 60000}).encode()
    path = write(forged + b'{"level":"info"}\n' + b"x" * (5 << 20) + b"\n" + dense + event
                 + lines(gate_event(time="yesterday")).encode() + event[:-20])
    found = report(path, exit_code=1)
    assert (found["requests"], found["skippedLines"]) == (1, 6)
    assert found["notices"] == [f"skipped 2 lines with no audit event (first in {path}, line 1)",
                                f"skipped 3 lines with a torn or damaged event (first in {path}, line 4)",
                                f"skipped 1 line of more than 4 MiB ({path}, line 3)"]
    assert all(notice in suggest(path, exit_code=1)[1] for notice in found["notices"])
    for command in ["audit", "report"], ["rbac", "suggest"], ["session", "list"]:
        assert "INCOMPLETE: skipped 3 lines with a torn" in run(*command, path).stdout


def test_a_caller_cannot_make_its_event_look_too_dense():
    assert report(input=lines(api_event(path='/healthz?"' + "[," * 200000)))["requests"] == 1


def test_cut_gzip_is_read_as_far_as_it_goes(write):
    found = report(write(gzip.compress(LOG)[:-30]), exit_code=1)
    assert found["requests"] == 12 and "the gzip data is cut short" in found["notices"][0]


@pytest.mark.parametrize("content, cause", [
    (LOG.decode().encode("utf-16"), "iconv -f UTF-16"),
    (gzip.compress(LOG)[:-8] + b"\0" * 8, "the gzip data is damaged"),
    (b"time,user\n03:04,alice\n", "skipped 2 lines with no audit event"),
], ids=["utf-16", "checksum", "no events"])
def test_what_cannot_be_read_fails_and_prints_no_result(write, content, cause):
    result = run("rbac", "suggest", write(content))
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_missing_files_and_empty_logs(tmp_path):
    assert "No such file" in run("audit", "report", tmp_path / "none").stderr
    assert "--policy-file" in run("audit", "report", policy_file=tmp_path / "none").stderr
    assert run("audit", "report").stdout == "No requests.\n"
    assert "the input is empty\nkubelet-gate: nothing to suggest" in suggest()[1]
    assert "does the API server's audit policy" in report(input=lines(api_event() | {"objectRef": {}}))["notices"][0]


@pytest.mark.parametrize("event", [gate_event(uri="/exec/a/b/c?command=id", route="exec", status=101), api_event()],
                         ids=["gate", "api"])
@pytest.mark.parametrize("order", ["012", "210", "102", "01", "12", "1", "0102", "002"])
def test_a_request_counts_once_whichever_of_its_events_survive(event, order):
    found = report(input=lines(*(stages(event)[int(index)] for index in order)))
    assert (found["requests"], found["allowed"]) == (1, 1)


def test_a_request_that_was_never_answered_counts_too():
    found = report(input=lines(stages(gate_event(uri="/run/a/b/c?cmd=id", route="run", method="POST"))[0],
                               stages(api_event())[0]))
    assert (found["allowed"], found["undecided"]) == (1, 1)
    assert [(row["command"], row["status"]) for row in found["commands"]] == [("id", "")]


def test_a_reused_audit_id_hides_nothing():
    later = {"requestReceivedTimestamp": "2026-01-02T03:04:05.000001Z"}
    events = [api_event(), api_event(path="/exec/a/b/c"), api_event() | later]
    assert report(input=lines(*(event | {"auditID": "mine"} for event in events)))["requests"] == 3


def test_an_impersonated_user_is_the_caller():
    first, _, last = stages(api_event("admin"))
    found = report(input=lines(first, last | {"impersonatedUser": {"username": "bob"}}))
    assert [(row["user"], row["allowed"], row["undecided"]) for row in found["calls"]] == [("bob", 1, 0)]


@pytest.mark.parametrize("name, shown", [
    (rb"admin\u0000", r"admin\x00"), (b"admin\0", r"admin\x00"), (b"admin\xff", r"admin\xff"),
    (rb"admin\ud800", r"admin\xff"), (rb"admin\ufffd", r"admin\xef\xbf\xbd")])
def test_odd_bytes_hide_no_event_and_pass_for_nobody(write, name, shown):
    path = write(lines(gate_event("NAME", "/pods", "pods"), gate_event("admin")).encode().replace(b"NAME", name))
    assert [(row["user"] == "admin", row["route"]) for row in report(path)["calls"]] == [(True, "healthz"),
                                                                                         (False, "pods")]
    assert f"  {shown}  " in run("audit", "report", path).stdout
    rights, notices = suggest(path)
    assert rights == ["admin: get nodes/healthz of kubelet-gate"] and f"{shown}: Left out" in notices


def test_odd_bytes_elsewhere_cost_nothing():
    event = gate_event("\U0001f600\\u0000", "/healthz?\0") | {"userAgent": "\0\udc00"}
    assert suggest(input=lines(event))[0] == ["\U0001f600\\u0000: get nodes/healthz of kubelet-gate"]


def test_user_and_since_select_requests():
    now = datetime.datetime.now(datetime.timezone.utc).isoformat()
    log = lines(gate_event("a", time="2001-01-02T03:00:00Z"), gate_event("b", time="2001-01-02T05:00:00+01:00"),
                gate_event("c", time=now))

    def users(**flags):
        return [row["user"] for row in report(input=log, **flags)["calls"]]
    assert users(user=["a", "c"]) == ["a", "c"]
    assert users(since="2001-01-02T04:00:00Z") == ["b", "c"]
    assert users(since="2001-01-02T04:00:01Z") == users(since="1h") == ["c"]


@pytest.mark.parametrize("zone, offset, name", [("UTC0", 0, "UTC"), ("XST-13", 13, "XST"), ("YST11", -11, "YST")])
def test_days_are_those_of_the_local_time_zone_and_the_output_says_which(zone, offset, name):
    now = datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=offset)))
    midnight, day = now.replace(hour=0, minute=0, second=0, microsecond=0), datetime.timedelta(days=1)
    times = {"a": now - 8 * day, "b": midnight - day - day / 86400, "c": midnight - day, "d": midnight - day / 86400,
             "e": midnight}
    log = lines(*(gate_event(user, time=time.isoformat()) for user, time in times.items()))
    for flags, users in [(dict(since="yesterday", until="today"), "cd"), (dict(since="7d"), "bcde"),
                         (dict(until=f"{midnight - day:%F}"), "ab")]:
        found = report(input=log, env={"TZ": zone}, **flags)
        if datetime.datetime.now(now.tzinfo).day == now.day:
            assert ("".join(row["user"] for row in found["calls"]), found["timeZone"]) == (users, name)
    period = f"Selected: from 2026-12-30 00:00:00 {name} ({offset:+03}00)"
    for command in "audit report", "audit report --html=-", "session list", "rbac suggest", "session export":
        result = run(*command.split(), since="2026-12-30", input=log, env={"TZ": zone})
        assert period in (result.stderr if command in ("rbac suggest", "session export") else result.stdout)


@pytest.mark.parametrize("arguments", [["--since", "monday"], ["--until=2026-02-30"], ["--since=1h", "--until=2h"],
                                       ["-o", "xml"], ["--output="], ["--nonsense"]])
@pytest.mark.parametrize("command", ["audit report", "rbac suggest"])
def test_wrong_usage(command, arguments):
    result = run(*command.split(), *arguments)
    assert result.returncode == 2 and f"see kubelet-gate {command} --help" in result.stderr


@pytest.fixture
def terminal():
    ours, theirs = pty.openpty()
    yield ours, theirs
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("command", ["audit report", "rbac suggest", "session list"])
def test_it_does_not_wait_for_a_log_to_be_typed(terminal, command, tmp_path):
    result = subprocess.run([BINARY, *command.split()], stdin=terminal[1], capture_output=True, timeout=PATIENCE,
                            env={"HOME": tmp_path})
    assert result.returncode == 2 and b"name an audit log" in result.stderr


def test_a_terminal_shows_progress_and_is_left_clean(terminal):
    ours, theirs = terminal
    with subprocess.Popen([BINARY, "audit", "report"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=theirs) as process:
        wait_for(lambda: process.stdin.write(LOG * 4) and select.select([ours], [], [], 0)[0], "progress")
        assert process.communicate(timeout=PATIENCE)[0].startswith(b"13 requests")
    shown = bytearray()
    wait_for(lambda: select.select([ours], [], [], 0)[0] and shown.extend(os.read(ours, 4096))
             or shown.endswith(b" \r"), "the line to be cleared")
    assert shown.startswith(b"Reading: ") and b"\n" not in shown
