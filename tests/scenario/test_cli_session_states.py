"""Every reader says so when a recording lacks something or its session was cut, and opens what 0.2.0 stored."""
import json
import pathlib

import pytest

from harness import run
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
        ["session", "list"], ["session", "list", "-ojson"], ["audit", "report", "--html=-"])]
    return [result.returncode for result in results], [result.stdout + result.stderr for result in results]


def test_a_recording_past_its_limit_is_partial_and_keeps_its_input_and_exit_code():
    spdy = Spdy()
    opening = [step for step in spdy.opening() if step[0] == "input"]
    recording = Recording(spdy, [("limit", b"it reached its size"), *opening, ("input", spdy.frame(STDIN, b"id\r")),
                                 ("status", EXIT_7[:9]), ("status", EXIT_7[9:]), ("omitted", b"900 " + b"0" * 64)])
    codes, outputs = what_every_reader_says(recording.text + recording.event)
    assert codes == [1, 1, 1, 0, 0, 0]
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
    assert codes == [0] * 6 and all("was cut: revoked (the right was taken away)" in output for output in outputs)
    assert " verified, cut " in outputs[3]
    [session] = listed(input=recording.text)
    assert session["cut"] and "exitCode" not in session
    assert not listed(input=Recording(V5, [], outcome="caller_left").text)[0]["cut"]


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
