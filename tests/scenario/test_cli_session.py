"""session list, export and play: each protocol, callers who try to mislead, and recordings that were tampered with."""
import gzip
import json
import os
import pty
import random
import shutil
import struct
import subprocess
import time

import pytest

from harness import BINARY, PATIENCE, run
from recordings import (EXIT_7, PING, PROTOCOLS, RESIZE, RST_STREAM, SETTINGS, STATUS, STDERR, STDIN, STDOUT, Recording,
                        Spdy, WebSocket, asciicast, conversation, header_block, spdy_control, spdy_data,
                        transcript_lines, websocket_frame)

V5 = WebSocket("v5.channel.k8s.io")
SHELL_MESSAGES = [(RESIZE, b'{"Width":120,"He'), (RESIZE, b'ight":40}\n'), (STDOUT, b"$ "), (STDIN, b"ls \xc3"),
                  (STDIN, b"\xa9\r"), (STDOUT, b"ls \xc3\xa9\r\n\xe2\x82"), (STDERR, b"!"), (STDOUT, b"\xac\r\n"),
                  (RESIZE, b'{"Width":90,"Height":30}'), (STATUS, EXIT_7)]


def shell(**options):
    return Recording(V5, conversation(V5, *SHELL_MESSAGES), **options)


def showing(*chunks, **options):
    return Recording(V5, conversation(V5, *((STDOUT, chunk) for chunk in chunks)), **options)


def export(text, *flags):
    return run("session", "export", *flags, input=text)


def listed(*arguments, text=""):
    return json.loads(run("session", "list", "-o", "json", *arguments, input=text).stdout)["sessions"]


def at_a_terminal(*command):
    """All that the command sends to its terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):
            while True:
                shown += os.read(ours, 4096)
        os.close(ours)
        assert process.wait(PATIENCE) == 0
    return shown


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("piece", [1, 16384], ids=["bytewise", "whole"])
def test_each_protocol_gives_the_same_session(name, piece):
    protocol = PROTOCOLS[name]()
    steps = [(side, data[start:start + piece]) for side, data in conversation(protocol, *SHELL_MESSAGES)
             for start in range(0, len(data), piece)]
    recording = Recording(protocol, steps)

    result = export(recording.text + recording.event, "--input")
    header, events = asciicast(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert header == dict(version=2, width=120, height=40, timestamp=1767366245, title="team-a/web", command="sh")
    assert events == {"o": "$ ls é\r\n!€\r\n", "i": "ls é\r", "r": "120x4090x30"}
    assert listed(text=recording.text)[0]["exitCode"] == 7


def test_input_is_left_out_unless_asked_for():
    text = Recording(V5, conversation(V5, (STDOUT, b"Password: "), (STDIN, b"hunter\x7f2\r"), (STDOUT, b"\r\n"))).text
    assert "i" not in asciicast(export(text).stdout)[1]
    for flags, typed in ([], []), (["--input"], ["in  | hunte2"]), (["--keys"], ["in  | hunter\\x7f2"]):
        assert transcript_lines(export(text, "--text", *flags).stdout) == [*typed, "out | Password:"]


def test_the_real_asciinema_plays_an_export(tmp_path, cannot_run):
    if not shutil.which("asciinema"):
        cannot_run("asciinema is not installed")
    cast = tmp_path / "session.cast"
    cast.write_text(export(shell().text, "--input").stdout)
    assert "$ ls é" in at_a_terminal("env", f"HOME={tmp_path}", "LC_ALL=C.UTF-8", "asciinema", "play", cast).decode()


def masked(payload, **options):
    return "input", websocket_frame(payload, True, **options)


def typed(protocol, steps):
    result = export(Recording(protocol, steps).text, "--input")
    assert (result.returncode == 1) == ("may not show exactly what ran" in result.stderr)
    return asciicast(result.stdout)[1].get("i", ""), result.returncode == 1


@pytest.mark.parametrize("subprotocol, steps, ran, doubtful", [
    ("v4", [masked(b"\0a", fin=False), masked(b"\x09hidden", opcode=0, fin=False), masked(b"\0b", opcode=0)], "ab", 0),
    ("v4", [masked(b"\0a", opcode=1), masked(b"\0b", opcode=5), masked(b"\0c", opcode=15)], "abc", 0),
    ("v4", [masked(b"\0no" * 100, opcode=9), masked(b"\0no", opcode=10), masked(b"\0a")], "a", 0),
    ("v4", [masked(b"\1forged output"), masked(b"\xff\0"), masked(b"\0a")], "a", 0),
    ("v5", [masked(b"\0a"), masked(b"\xff\0"), masked(b"\0no")], "a", 0),
    ("v4", [masked(b"\0a"), masked(b"", opcode=8), masked(b"\0no")], "a", 0),
    ("v4", [masked(b"\0a"), ("input", websocket_frame(b"\0no", False)), masked(b"\0no")], "a", 1),
    ("v4", [("input", masked(b"\0abc")[1][:-1])], "ab", 0),
    ("v4", [("input", b"\x82\xff\x80" + (2).to_bytes(7, "big") + bytes(4) + b"\0a")], "a", 0),
    ("v4.base64", [masked(b"0Y\r\nQ=="), masked(b"0b m8="), masked(b"0bm8"), masked(b"0Yg==")], "ab", 1),
], ids=["fragments", "opcodes", "pings", "other channels", "closed channel", "close", "unmasked", "cut short",
        "highest bit", "base64"])
def test_websocket_frames_are_read_as_the_server_reads_them(subprotocol, steps, ran, doubtful):
    assert typed(WebSocket(f"{subprotocol}.channel.k8s.io"), steps) == (ran, doubtful)


def sent(*frames):
    return [("input", b"".join(frames))]


STDIN_BLOCK = header_block(streamtype="stdin")
SPDY_TRICKS = {
    "after fin": (lambda s: s.open(1, STDIN_BLOCK) + sent(spdy_data(1, b"a", fin=True), spdy_data(1, b"no")), "a", 0),
    "after reset": (lambda s: s.open(1, STDIN_BLOCK) + sent(
        spdy_data(1, b"a"), spdy_control(RST_STREAM, struct.pack(">II", 1, 5)), spdy_data(1, b"no")), "a", 0),
    "reused id": (lambda s: s.open(5, STDIN_BLOCK) + sent(
        s.syn_stream(5, header_block(streamtype="error")), s.syn_stream(3, STDIN_BLOCK), spdy_data(3, b"no"),
        spdy_data(5, b"a")), "a", 0),
    "first value": (lambda s: s.open(1, header_block(streamtype="stdin\0error")) + sent(spdy_data(1, b"a")), "a", 0),
    "block sent ahead": (lambda s: s.open(1, header_block(streamtype="error") + STDIN_BLOCK) + s.open(3, b"")
                         + sent(spdy_data(1, b"no"), spdy_data(3, b"a")), "a", 0),
    "cut short": (lambda s: s.open(1, STDIN_BLOCK) + sent(spdy_data(1, b"a"), spdy_data(1, b"no")[:-1]), "a", 0),
    "inside a ping": (lambda s: s.open(1, STDIN_BLOCK)
                      + sent(spdy_control(PING, b"\0\0\0\1" + spdy_data(1, b"a"))), "a", 1),
    "inside settings": (lambda s: s.open(1, STDIN_BLOCK) + sent(
        spdy_control(SETTINGS, b"\0\0\0\2" + spdy_data(1, b"no hide!"), 4), spdy_data(1, b"a")), "a", 1),
    "before the reply": (lambda s: sent(s.syn_stream(1, STDIN_BLOCK), spdy_data(1, b"a")), "a", 1),
    "two inputs": (lambda s: s.open(1, STDIN_BLOCK) + s.open(3, STDIN_BLOCK)
                   + sent(spdy_data(1, b"a"), spdy_data(3, b"b")), "ab", 1),
    "header bomb": (lambda s: s.open(1, header_block(pad="x" * (8 << 20), streamtype="stdin"))
                    + sent(spdy_data(1, b"a")), "a", 1),
}


@pytest.mark.parametrize("trick", SPDY_TRICKS)
def test_spdy_frames_are_read_as_the_server_reads_them(trick):
    steps, ran, doubtful = SPDY_TRICKS[trick]
    assert typed(Spdy, steps(Spdy())) == (ran, doubtful)


@pytest.mark.parametrize("first, doubtful", [("error", False), ("stdout", True), ("stderr", True)])
def test_output_that_the_gate_may_take_for_the_exit_status_raises_a_doubt(first, doubtful):
    steps = Spdy().open(1, header_block(streamtype=first)) + [("output", spdy_data(1, b'{"status":"Success"}'))]
    assert typed(Spdy, steps) == ("", doubtful)


HARMFUL = [b"\x1b]52;c;ZXZpbA==\x07", b"\x1b]0;title\x1b\\", b"\x1bktitle\x1b\\", b"\x1bP$qm\x1b\\", b"\x1b_apc\x1b\\",
           b"\x1b[6n", b"\x1b[c", b"\x1b[>c", b"\x1bZ", b"\x05", b"\x1b[21t", b"\x1b[?1004h", b"\x1b[?25;1000h",
           b"\x1b[?2004h", b"\x1b[?25$p", b"\x1b[>4;2m", b"\x1b[?4m", b"\x1b[?u", b"\x1b[3J", b"\x1b[5i", b"\x1bc",
           b"\x1b[1;1;1;1;1T", b"\x1b\x1b[6n", b"\x1b[" + b"0" * 100 + b"6n"]


@pytest.mark.parametrize("piece", [1, 16384], ids=["bytewise", "whole"])
def test_only_sequences_that_draw_are_kept(piece, tmp_path):
    data = b"\x1b[1;31ma" + b"".join(HARMFUL) + b"\xc2\x9b6n\x9d\x1b[0m\x1b]0;never ends\nb"
    (path := tmp_path / "r.jsonl").write_text(showing(*(data[i:i + piece] for i in range(0, len(data), piece))).text)
    kept = "\x1b[1;31ma\ufffd6n\ufffd\x1b[0m\nb"

    assert asciicast(run("session", "export", path).stdout)[1]["o"] == kept
    assert run("session", "play", "--speed=1000", path).stdout == kept
    assert transcript_lines(run("session", "export", "--text", path).stdout) == [
        "out | a\ufffd6n\ufffd", "out |      b"]


def test_a_transcript_applies_line_edits_and_keeps_what_was_overwritten():
    recording = showing(b"$ lx\b\x1b[Ks -l\r\n", b"$ ct\b\x1b[1@a\r\n", b"rm -rf /\r\x1b[Kall is well\r\n",
                        b"\xe2\x80\xaegnp.exe\tx")
    assert transcript_lines(export(recording.text, "--text").stdout) == [
        "out ~ $ lx", "out | $ ls -l", "out | $ cat", "out ~ rm -rf /", "out | all is well",
        "out | \\xe2\\x80\\xaegnp.exe x"]


def test_output_without_a_terminal_gets_carriage_returns():
    recording = showing(b"a\nb\n", target="/exec/team-a/web/app?command=ls&output=1")
    assert asciicast(export(recording.text).stdout)[1]["o"] == "a\r\nb\r\n"


def test_play_keeps_the_pace_within_its_limits_and_resets_the_terminal(tmp_path):
    (path := tmp_path / "r.jsonl").write_text(showing(b"\x1b[?25la", b"b", pause=3600_000_000).text)
    for flags in (["--idle-limit=200ms"], ["--idle-limit=0", "--speed=36000"]):
        started = time.monotonic()
        shown = at_a_terminal(BINARY, "session", "play", *flags, path)
        assert time.monotonic() - started >= 0.4
        assert shown.startswith(b"\x1b[?25lab") and b"\x1b[?25h" in shown


@pytest.mark.parametrize("tamper", [
    lambda lines: lines[:-1], lambda lines: lines[:5] + lines[6:], lambda lines: lines[1:],
    lambda lines: [lines[0].replace("alice", "bob"), *lines[1:]],
    lambda lines: [line.replace('"micros":5000', '"micros":5001') for line in lines],
    lambda lines: [line.replace('"data":"g', '"data":"h') for line in lines],
    lambda lines: [*lines, lines[5].replace('"line":5', f'"line":{len(lines)}')],
], ids=["shortened", "gap", "headless", "user", "time", "data", "appended"])
def test_an_altered_recording_is_detected(tamper):
    recording = shell()
    text = "".join(tamper(recording.lines)) + recording.event
    for command in (["export"], ["export", "--text"], ["play", "--speed=1000"], ["list"]):
        result = run("session", *command, input=text)
        assert result.returncode == 1 and f"{recording.id} was altered or shortened" in result.stderr


def test_list_says_what_is_known_of_each_recording():
    verified, unverified, cut, lost = (shell(time=f"2026-01-02T15:04:0{n}.000000Z", user=f"user{n}", pause=10_000_000)
                                       for n in range(4))
    text = lost.event + "".join(cut.lines[:-1]) + verified.event + unverified.text + verified.text

    sessions = listed(text=text)
    assert [(session["person"], session["integrity"]) for session in sessions] == [
        ("user0", "verified"), ("user1", "unverified"), ("user2", "unfinished"), ("user3", "missing")]
    table = run("session", "list", input=text)
    assert table.returncode == 0 and table.stdout.splitlines()[2].split() == [
        "2026-01-02T15:04:00Z", "user0", "team-a/web", "app", "node-1", "yes", "2m10s", "7", "verified", verified.id,
        "sh"]
    assert "1 unfinished, 1 missing" in table.stderr
    assert [session["id"] for session in listed("--user=user1", text=text)] == [unverified.id]
    assert len(listed("--since=2026-01-02T15:04:02Z", "--pod=team-a/web", text=text)) == 2
    assert listed("--namespace=team-b", text=text) == []


def test_sessions_of_one_second_are_listed_in_order():
    recordings = [shell(time=f"2026-01-02T15:04:05.00000{n}Z") for n in range(8)]
    sessions = listed(text="".join(recording.text for recording in reversed(recordings)))
    assert [session["id"] for session in sessions] == [recording.id for recording in recordings]


def test_list_names_the_person_from_the_api_servers_log():
    recording = shell(user="kube-apiserver-kubelet-client")
    call = {**json.loads(recording.event), "auditID": "at-the-api-server", "user": {"username": "carol"},
            "requestURI": "/api/v1/namespaces/team-a/pods/web/exec?command=sh&container=app&stdin=true&stdout=true"
                          "&tty=true", "annotations": {"authorization.k8s.io/decision": "allow"}}
    [session] = listed("--user=carol", text=recording.text + recording.event + json.dumps(call))
    assert (session["person"], session["user"]) == ("carol", "kube-apiserver-kubelet-client")


def test_a_callers_text_stays_text_in_the_list():
    recording = shell(user="a\x1b[2Jb", target="/exec/team-a/web/app?command=%1b]0;x%07%0a&input=1")
    assert not {"\x1b", "\x07"} & set(run("session", "list", input=recording.text).stdout)


WRAPPERS = {
    "plain": lambda line: line, "crlf": lambda line: line[:-1] + "\r\n",
    "cri": lambda line: "2026-01-02T15:04:05.000000000Z stdout F " + line,
    "docker": lambda line: json.dumps({"log": line, "stream": "stdout"}) + "\n",
    "parsed": lambda line: json.dumps({"_source": {"host": "n", **json.loads(line)}}, sort_keys=True) + "\n",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_lines_may_be_wrapped_mixed_repeated_and_out_of_order(wrapper, tmp_path):
    wanted, other = shell(), showing(b"other")
    lines = [*wanted.lines, *wanted.lines, *other.lines, wanted.event]
    random.Random(1).shuffle(lines)
    (tmp_path / "shipped.log.gz").write_bytes(gzip.compress("".join(map(WRAPPERS[wrapper], lines)).encode()))

    result = run("session", "export", tmp_path, id=wanted.id[:8])
    assert (result.stdout, result.stderr) == (export(wanted.text).stdout, "")
    several = run("session", "export", tmp_path)
    assert (several.returncode, several.stdout) == (1, "") and "--id" in several.stderr


@pytest.mark.parametrize("text, flags, words", [("", [], "no recording"), (shell().text, ["--id=x"], "starts with x"),
                                                (shell().text, ["--key=/nonexistent"], "--key")],
                         ids=["empty", "id", "key"])
def test_errors_name_their_cause(text, flags, words):
    result = export(text, *flags)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr
