"""Every reader says so when a recording lacks something or its session was cut, and opens what 0.2.0 stored."""
import json
import pathlib
import subprocess
import uuid

import pytest

from audit_events import base_event, lines, report
from harness import BINARY, PATIENCE, run
from recordings import EXIT_7, STATUS, STDIN, STDOUT, Recording, Spdy, WebSocket, conversation

V5 = WebSocket("v5.channel.k8s.io")
RELEASED = pathlib.Path(__file__).with_name("recordings-0.2.0")


def listed(*arguments, **options):
    return json.loads(run("session", "list", "-ojson", *arguments, **options).stdout)["sessions"]


def annotated(event, **annotations):
    event = json.loads(event)
    event["annotations"] |= {"kubelet-gate/" + name.replace("_", "-"): value for name, value in annotations.items()}
    return json.dumps(event) + "\n"


def what_every_reader_says(text):
    """Their exit codes, and what each of them prints."""
    results = [run(*command, input=text) for command in (
        ["session", "export"], ["session", "export", "--text"], ["session", "play", "--speed=1000"],
        ["session", "list"], ["session", "list", "-ojson"], ["audit", "report", "--html=-"], ["audit", "report"],
        ["audit", "report", "-ojson"])]
    return [result.returncode for result in results], [result.stdout + result.stderr for result in results]


def test_a_recording_past_its_limit_is_partial_and_keeps_its_input_and_exit_code():
    spdy = Spdy()
    opening = [step for step in spdy.opening() if step[0] == "input"]
    recording = Recording(spdy, [("limit", b"it reached its size"), *opening, ("input", spdy.frame(STDIN, b"id\r")),
                                 ("status", EXIT_7[:9]), ("status", EXIT_7[9:]), ("omitted", b"900 " + b"0" * 64)])
    codes, outputs = what_every_reader_says(recording.text + recording.event)
    assert codes == [1, 1, 1, 0, 0, 0, 0, 0]
    assert all("is partial: it reached its size; it lacks 900 bytes of output" in output for output in outputs)
    for text, digest_matches in (recording.text + recording.event, True), (recording.text, False):
        [session] = listed(input=text)
        assert [session[key] for key in ["integrity", "digestMatches", "omittedBytes", "exitCode", "doubt"]] == [
            "partial", digest_matches, 900, 7, ""]
    assert "in  | id\n" in run("session", "export", "--text", "--input", input=recording.text).stdout


@pytest.mark.parametrize("annotations", [{"recording_state": "partial"}, {"recording_error": "the disk is full"}])
def test_the_audit_event_alone_makes_a_recording_partial(annotations):
    recording = Recording(V5, conversation(V5, (STDOUT, b"hello")))
    [session] = listed(input=recording.text + annotated(recording.event, **annotations))
    assert (session["integrity"], session["digestMatches"]) == ("partial", True)


def test_a_session_that_was_cut_says_why():
    told = json.dumps({"status": "Failure", "message": "the right was taken away"}).encode()
    recording = Recording(V5, conversation(V5, (STDOUT, b"$ "), (STATUS, told)), outcome="revoked")
    codes, outputs = what_every_reader_says(recording.text + recording.event)
    assert codes == [0] * 8 and all("was cut: revoked (the right was taken away)" in output for output in outputs)
    assert " verified, cut " in outputs[3]
    [session] = listed(input=recording.text)
    assert session["cut"] and "exitCode" not in session
    assert not listed(input=Recording(V5, [], outcome="caller_left").text)[0]["cut"]


@pytest.mark.parametrize("annotations", [{}, {"recording": "ID.jsonl"}], ids=["0.2.0", "today"])
def test_a_session_whose_gate_was_killed_and_whose_file_is_gone_is_missing(annotations):
    other, first = Recording(V5, []), json.loads(annotated(Recording(V5, []).event, **annotations))
    del first["annotations"]["kubelet-gate/recording-sha256"], first["annotations"]["kubelet-gate/outcome"]
    log = lines(first | {"stage": "RequestReceived", "responseStatus": None}, first | {"stage": "ResponseStarted"})
    assert [(each["id"], each["integrity"], each["command"]) for each in listed(input=log)] == [
        (first["auditID"], "missing", "sh")]
    assert report(input=log)["incompleteSessions"] == []
    assert [each["integrity"] for each in report(input=log + other.text)["incompleteSessions"]] == ["missing"]
    result = run("session", "export", id=first["auditID"], input=log + other.text)
    assert (result.returncode, result.stdout) == (1, "") and "is missing" in result.stderr


def test_a_gate_that_does_not_record_has_unrecorded_sessions():
    ran, failed = (json.loads(Recording(V5, []).event) for _ in range(2))
    for event in ran, failed:
        del event["annotations"]["kubelet-gate/recording-sha256"]
    [session] = listed(input=lines(ran, failed | {"responseStatus": {"code": 404}}))
    assert (session["id"], session["integrity"]) == (ran["auditID"], "unrecorded")
    assert report(input=lines(ran))["incompleteSessions"] == []


def asked(user, pod, time="2026-01-02T15:04:05Z", status=101, query="command=sh&container=app&tty=true"):
    return base_event(user, f"/api/v1/namespaces/team-a/pods/{pod}/exec?{query}", "ResponseStarted", status, "allow",
                      time) | {"stageTimestamp": time}


def test_a_session_that_no_gate_saw_is_unrecorded():
    seen = Recording(V5, [], user="kube-apiserver-kubelet-client")
    log = lines(asked("alice", "web"), asked("bob", "db") | {"auditID": seen.id}, asked("carol", "db", status=422))
    for text in log + seen.text + seen.event, log + seen.text:
        assert [each["person"] for each in listed(input=text, pod="web")] == ["alice"]
        for flags in {"pod": "team-a/db"}, {"user": "bob"}, {"node": "node-2"}:
            [session] = listed(input=text, **flags)
            assert [session[key] for key in ["person", "pod", "container", "tty", "command", "integrity"]] == [
                "bob", "db", "app", True, "sh", "unrecorded"]
            assert report(input=text, **flags)["incompleteSessions"] == [session]
    for command in ["session", "list"], ["audit", "report"], ["audit", "report", "--html=-"]:
        output = run(*command, pod="team-a/db", input=log).stdout
        assert "unrecorded" in output and "bob" in output and "carol" not in output
    assert listed(input=log, until="2026-01-02T15:04:05Z") == []


def test_of_two_like_requests_nobody_knows_which_went_unrecorded():
    seen = Recording(V5, [], user="kube-apiserver-kubelet-client")
    log = lines(asked("alice", "web"), asked("bob", "web", "2026-01-02T15:04:07Z")) + seen.text + seen.event
    assert sorted((each["integrity"], each["person"]) for each in listed(input=log)) == [
        ("unrecorded", "ambiguous: alice, bob"), ("verified", "ambiguous: alice, bob")]


def test_copies_of_a_nodes_files_are_read_whatever_day_their_folder_names(tmp_path):
    (folder := tmp_path / "2026-06-01/node-1/recordings").mkdir(parents=True)
    (folder / "one.jsonl").write_text(Recording(V5, []).text)
    assert len(listed(tmp_path, until="2026-02-01")) == 1


def test_what_is_both_a_recordings_line_and_an_event_is_neither():
    recording = Recording(V5, [])
    result = run("session", "list", input=lines(json.loads(recording.lines[0]) | json.loads(recording.event)))
    assert (result.returncode, result.stdout) == (1, "") and "torn or damaged" in result.stderr


def test_input_past_the_limit_is_refused_when_the_limit_is_reached():
    line = Recording(V5, []).lines[1].replace('"line":1', '"line":9')
    old = json.loads(line)["recording"]
    with subprocess.Popen([BINARY, "session", "list", "-ojson"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, bufsize=0) as process:
        written = 0
        with pytest.raises(BrokenPipeError):
            for written in range(0, 200_000, 100):
                process.stdin.write("".join(line.replace(old, str(uuid.uuid4())) for _ in range(100)).encode())
        found = json.load(process.stdout)
        assert process.wait(PATIENCE) == 1 and 100_000 <= written < 110_000
    assert not found["complete"] and "over 100,000 sessions" in found["error"] and "sessions" not in found


def test_a_long_request_goes_on_over_several_lines():
    recording = Recording(V5, [], target="/exec/team-a/web/app?command=" + "x" * 300_000 + "&command=last")
    assert listed(input=recording.text)[0]["command"] == "x" * 300_000 + " last"


@pytest.mark.parametrize("folder, flags", [("plain", []), ("sealed", ["--key", RELEASED / "test-key.pem"])])
def test_what_the_release_stored_opens_and_verifies(folder, flags):
    sessions = listed(*flags, RELEASED / folder)
    assert [(session["integrity"], session["exitCode"], session["command"]) for session in sessions] == [
        ("verified", 7, "sh")] * 2
    for session in sessions:
        result = run("session", "export", "--id", session["id"], *flags, RELEASED / folder)
        assert (result.returncode, result.stderr) == (0, "") and "hunter2" in result.stdout


def test_a_recording_that_the_release_ended_at_its_limit_is_partial():
    [session] = listed(RELEASED / "cut")
    assert (session["integrity"], session["digestMatches"], session["cut"]) == ("partial", True, True)
