"""session export and --grep: transcripts, typed input, exact bytes, and several sessions at once."""
import os
import pty
import random
import subprocess

import pytest

from harness import BINARY, PATIENCE, run
from recordings import (EXIT_7, PROTOCOLS, RESIZE, STATUS, STDERR, STDIN, STDOUT, Recording, WebSocket, conversation,
                        transcript_lines)
from test_cli_session_states import RELEASED, listed

V5 = WebSocket("v5.channel.k8s.io")
COPY = "/exec/team-a/web/app?command=tar&input=1&output=1&error=1"


def recording(*messages, **options):
    return Recording(V5, conversation(V5, *messages), **options)


def lines_of(*messages, flags=("--input",), **options):
    result = run("session", "export", "--text", *flags, input=recording(*messages, **options).text)
    assert result.returncode == 0, result.stderr
    return transcript_lines(result.stdout)


def test_a_transcript_has_a_head_and_times():
    shell = recording((STDOUT, b"one\r\n"), (STDOUT, b"Person:    bob\r\n"), (STATUS, EXIT_7), pause=2_000_000,
                      time="2026-01-02T23:59:53.000000Z", user="kube-apiserver", person="alice", naming="named")
    assert run("session", "export", "--text", input=shell.text).stdout == f"""\
Session:   {shell.id}
Person:    alice
Through:   kube-apiserver
Namespace: team-a
Pod:       web
Container: app
Node:      node-1
Started:   2026-01-02T23:59:53Z (all times are in UTC)
Lasted:    12.0s
Command:   sh
Exit code: 7
Recording: unverified
Warning:   The recording is not verified: give the gate's audit log too, which has its SHA-256.

23:59:59 out | one
Date:      2026-01-03
00:00:01 out | Person:    bob
"""


@pytest.mark.parametrize("keys, lines", [
    ("\x1b[1;5Rcat /etc/hostnx\x7fame\r", ["| cat /etc/hostname"]),
    ("\x1b[?1;2c\x1b[I\x1b]11;rgb:00/00/00\x1b\\\x1bP>|tmux 3.3\x1b\\\x1b[200~ls\x1b[201~\r\n", ["| ls"]),
    ("cho 日本x\b\x01e\x1b[F!\x1bOD\x1b[3~\r", ["| echo 日本"]),
    ("rm -rf /\x15ls\r", ["~ rm -rf /", "| ls"]),
    ("cat secret\x17a b\x02\x02\x0b\r", ["~ cat secret", "| cat a"]),
    ("cat /et\t\x7f\x01x\x7f\r\x1b[A\r", ["| cat /et<Tab><Backspace><Home>", "| <Up>"]),
    ("sleep\x03\x04\x1b:wq\r", ["| sleep<Ctrl-C>", "| <Ctrl-D>", "| <Esc>:wq"]),
    ("\x1b]reboot\r\x1bPid\x07\x1b[", ["| <Esc>]reboot", "| <Esc>Pid<Ctrl-G><Esc>["]),
])
def test_typed_input_reads_as_lines(keys, lines):
    bytewise = [(STDIN, bytes([byte])) for byte in keys.encode()]
    assert lines_of((STDIN, keys.encode())) == lines_of(*bytewise) == ["in  " + line for line in lines]


def test_no_key_is_applied_on_request_or_without_a_terminal():
    typed = (STDIN, b"\x1b[1;5Rab\x7f\tc\n")
    assert lines_of(typed, flags=["--keys"]) == lines_of(typed, target=COPY) == ["in  | \\x1b[1;5Rab\\x7f\tc"]


@pytest.mark.parametrize("output", [
    b"secret" + b"\b \b" * 6, b"secret\r\x1b[6P", b"secret\r\x1b[99@", b"secret\x1b[M", b"secret\x1b[99T",
    b"secret\x1b[99S", b"secret\x1b[1J", b"secret\x1b[2J", b"secret\x1bM\x1b[99L", b"\x1b[?1049hsecret\x1b[?1049l",
    b"\x1b[?1049hsecret\rsecond", b"\x1b[?1049hsecret" + b"\n" * 99, b"\x1b[?47h\x1b[2;3r\nsecret\n\n\n",
    b"\x1b[1;78Hsecret" + b"x" * 9999, b"\n\nsecret\x1b[H\x1b[J"])
def test_nothing_that_was_on_the_screen_is_lost(output):
    assert any("secret" in line for line in lines_of((STDOUT, output)))


def test_a_smaller_terminal_loses_nothing_and_wraps_sooner():
    assert lines_of((RESIZE, b'{"Width":30,"Height":9}'), (STDOUT, b"\x1b[?1049h\x1b[9Hlow\x1b[1;25Hright"),
                    (RESIZE, b'{"Width":4,"Height":3}'), (STDOUT, b"\x1b[Habcdef"))[-3:] == [
        "out + screen", "out : abcd", "out : ef"]


def test_an_editors_ruler_does_not_cost_a_line_for_each_key():
    keys = [(STDOUT, b"\x1b[1;%dH%c\x1b[24;70H1,%d" % (at, letter, at)) for at, letter in enumerate(b"typing" * 9, 1)]
    lines = lines_of((STDOUT, b"\x1b[?1049h\x1b[24H-- INSERT --"), *keys, pause=200_000)
    assert "out : " + "typing" * 9 in lines and len(lines) < 30


@pytest.mark.parametrize("output", [
    b"\x1b[9b", "\u0301\x1b[9b".encode(), b"a" + "\u0301".encode() * 200_000, b"\x1b[" + b"1;" * 30 + b"H",
    b"\x1b[99999999999999999999@\x1b[2147483647L\x1b[9;2r\x1b[?6h\x1b[999999B\x1b[999M"], ids=range(5))
@pytest.mark.parametrize("size", [1, 65535])
def test_hostile_output_is_drawn_within_bounds(output, size):
    lines = lines_of((RESIZE, b'{"Width":%d,"Height":%d}' % (size, size)), (STDOUT, output + b"\r\nend"))
    assert lines[-1].endswith("d")


def raw(stream, *paths, **options):
    return subprocess.run([BINARY, "session", "export", "--raw", stream, *paths], capture_output=True,
                          timeout=4 * PATIENCE, **options)


@pytest.mark.parametrize("name", ["spdy", "v5.channel.k8s.io", "v4.base64.channel.k8s.io"])
def test_raw_gives_each_streams_exact_bytes(name):
    protocol, streams = PROTOCOLS[name](), {channel: random.Random(channel).randbytes(9000) for channel in range(3)}
    copy = Recording(protocol, conversation(protocol, *(
        (channel, data[at:at + 999]) for at in range(0, 9000, 999) for channel, data in streams.items())), COPY)
    for stream, channel in ("stdin", STDIN), ("stdout", STDOUT), ("stderr", STDERR):
        result = raw(stream, input=(copy.text + copy.event).encode())
        assert (result.returncode, result.stdout, result.stderr) == (0, streams[channel], b"")
    assert raw("stdout", input="".join(copy.lines[:-9]).encode()).returncode == 1


def test_a_recording_beyond_memory_waits_in_a_file_that_leaves_no_trace(tmp_path):
    data = random.Random(1).randbytes(16000)
    text = recording(*((STDOUT, b"%04d" % number + data) for number in range(420)), target=COPY).text.encode()
    result = raw("stdout", input=text, env={"TMPDIR": tmp_path})
    assert result.stdout == b"".join(b"%04d" % number + data for number in range(420)) and not os.listdir(tmp_path)
    result = raw("stdout", input=text, env={"TMPDIR": tmp_path / "none"})
    assert (result.returncode, result.stdout) == (1, b"") and b"TMPDIR" in result.stderr


def test_raw_refuses_a_terminal():
    ours, theirs = pty.openpty()
    result = subprocess.run([BINARY, "session", "export", "--raw=stdout"], input=b"", stdout=theirs,
                            stderr=subprocess.PIPE, timeout=PATIENCE)
    os.close(ours), os.close(theirs)
    assert result.returncode == 2 and b"take over a terminal" in result.stderr
    assert run("session", "export", raw="all").returncode == 2
    assert run("session", "export", "--text", raw="stdin").returncode == 2


SHELLS = [recording((STDIN, b"cat /etc/shax\x7fdow\r"), user="alice", time="2026-01-02T15:00:00Z"),
          recording((STDOUT, b"x" * 78 + b"/etc/\x1b[31mSHADOW\r\x1b[K"), user="bob", time="2026-01-02T15:00:01Z"),
          recording(target="/exec/team-a/web/app?command=cat&command=/etc/shadow", time="2026-01-02T15:00:02Z"),
          recording((STDOUT, b"other"), user="alice", time="2026-01-02T15:00:03Z")]
LOG = "".join(shell.text + shell.event for shell in SHELLS)


def test_grep_finds_what_was_typed_shown_or_run_and_says_what_it_could_not_search():
    assert [each["id"] for each in listed(grep="/etc/shadow", input=LOG)] == [shell.id for shell in SHELLS[:3]]
    result = run("session", "list", grep="nowhere", input=LOG + recording().event)
    assert result.returncode == 0 and result.stdout.startswith("INCOMPLETE: sessions without a whole recording")
    result = run("session", "list", RELEASED / "sealed", grep="hunter2")
    assert result.returncode == 1 and "INCOMPLETE: sealed recordings were not searched (2)" in result.stdout
    assert len(listed(RELEASED / "sealed", grep="hunter2", key=RELEASED / "test-key.pem")) == 2


def test_export_writes_all_that_match(tmp_path):
    result = run("session", "export", "--text", "--input", user="alice", input=LOG)
    assert (result.returncode, result.stdout.count("\n\nSession:")) == (0, 2)
    assert transcript_lines(result.stdout) == ["in  | cat /etc/shadow", "out | other"]
    assert "--dir" in run("session", "export", user="alice", input=LOG).stderr
    assert run("session", "play", grep="other", input=LOG).stdout == "other"

    assert run("session", "export", user="alice", grep="shadow", dir=tmp_path / "new", input=LOG).returncode == 0
    files = {path.name: path for path in (tmp_path / "new").iterdir()}
    assert set(files) == {f"{SHELLS[0].id}.cast", f"{SHELLS[2].id}.cast"}
    assert all(path.stat().st_mode & 0o777 == 0o600 for path in files.values())
    assert files[f"{SHELLS[0].id}.cast"].read_text() == run("session", "export", id=SHELLS[0].id, input=LOG).stdout
    assert "cannot write" in run("session", "export", dir=tmp_path / "no/such", input=LOG).stderr

    lost = recording(user="alice")
    result = run("session", "export", "--text", user="alice", input=LOG + lost.event)
    assert result.returncode == 1 and "Recording: missing" in result.stdout and lost.id in result.stderr
