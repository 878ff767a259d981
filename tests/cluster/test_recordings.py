"""Two people work through an inline gate with the real kubectl; after an upgrade, the evidence says who typed what."""
import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios
import time

from calls import wait_for
from gates import BINARY
from guarding import API_SERVER_USER, InlineRelease
from kube import NODE, unique
from streams import STDIN, STDOUT, WebSocket

PROTOCOLS = {"websocket": {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "true"},
             "spdy": {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false"}}


def transcript_lines(text):
    """Without the head and the times."""
    return [line.split(" ", 1)[1] for line in text.partition("\n\n")[2].splitlines() if not line.startswith("Date:")]


class Terminal:
    def __init__(self):
        self.ours, self.theirs = pty.openpty()
        self.shown = b""
        self.resize(100, 30)

    def resize(self, columns, rows):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def shows(self, text):
        while select.select([self.ours], [], [], 0.2)[0]:
            self.shown += os.read(self.ours, 4096)
        return text.encode() in self.shown

    def type(self, line):
        os.write(self.ours, line.encode() + b"\r")

    def close(self):
        os.close(self.ours)
        os.close(self.theirs)


def work_in_a_shell(cluster, kubectl, env, word, exit_code):
    with contextlib.closing(Terminal()) as terminal, cluster.background(
            *kubectl, "exec", "-it", "web", "--container=main", "--", "env", f"WORD={word}", "sh", env=env,
            stdin=terminal.theirs, stdout=terminal.theirs, stderr=terminal.theirs) as process:
        wait_for("the prompt", lambda: terminal.shows("# "))
        terminal.resize(120, 40)
        process.send_signal(signal.SIGWINCH)
        wait_for("the new size", lambda: terminal.type("stty size") or terminal.shows("40 120"))
        terminal.type(f"echo {word} | tr a-z A-Z; printf '\\342\\202'; sleep 0.1; printf '\\254\\n'")
        wait_for("the answer", lambda: terminal.shows("€"))
        terminal.type(f"exit {exit_code}")
        assert process.wait(30) == exit_code


def test_the_evidence_says_who_typed_what_after_an_upgrade(cluster, tenants, tmp_path):
    folder, group = f"/var/lib/{unique('evidence')}", unique("people")
    certificate, key = cluster.issue("/CN=reviewer")
    people = [cluster.certificate(unique(name), group) for name in ("alice", "bob")]
    values = dict(
        audit={"hostPath": f"{folder}/audit"},
        collector={"enabled": False},
        sessionRecording={"enabled": True, "hostPath": f"{folder}/recordings", "publicKey": certificate.read_text()})
    work = {unique("word"): (person, protocol, 3 + index) for index, (person, protocol) in enumerate(
        (person, protocol) for person in people for protocol in PROTOCOLS)}

    with InlineRelease(cluster) as release:
        release.cleanup.callback(cluster.grant(group, "get pods", "* pods/exec", namespace="team-a", kind="Group"))
        release.install(**values)
        first, since = release.wait(), time.strftime("%FT%TZ", time.gmtime())
        for word, (person, protocol, exit_code) in work.items():
            kubectl = ["kubectl", f"--kubeconfig={cluster.kubeconfig(person)}", "--namespace=team-a"]
            work_in_a_shell(cluster, kubectl, PROTOCOLS[protocol], word, exit_code)
            (tmp_path / word).mkdir()
            (tmp_path / word / "file").write_text(f"copied by {person.user}\n")
            cluster.run(*kubectl, "exec", "web", "--container=main", "--", "mkdir", f"/tmp/{word}")
            cluster.run(*kubectl, "cp", tmp_path / word / "file", f"web:/tmp/{word}/file", "--container=main",
                        env=PROTOCOLS[protocol])
        release.install(**values, podLabels={"upgraded": "yes"})
        assert release.wait()["metadata"]["uid"] != first["metadata"]["uid"]

    evidence = ["--key", key, "--since", since, "--namespace=team-a", cluster.node(NODE).path(folder),
                cluster.state / "log/audit.log"]
    sessions = json.loads(cluster.run(BINARY, "session", "list", "-ojson", *evidence).stdout)["sessions"]
    assert {(each["user"], each["integrity"], each["doubt"]) for each in sessions} == {
        (API_SERVER_USER, "verified", "")}
    commands = json.loads(cluster.run(BINARY, "audit", "report", "-ojson", *evidence[2:]).stdout)["commands"]
    page = cluster.run(BINARY, "audit", "report", "--html=-", *evidence).stdout

    def export(session, *flags):
        return cluster.run(BINARY, "session", "export", "--id", session["id"], *flags, *evidence).stdout

    for word, (person, _, exit_code) in work.items():
        [shell] = (each for each in sessions if f"WORD={word}" in each["command"])
        [copy] = (each for each in sessions if each["command"].startswith("tar") and word in each["command"])
        assert [(each["person"], each["exitCode"]) for each in (shell, copy)] == [
            (person.user, exit_code), (person.user, 0)]
        assert {row["person"] for row in commands if word in row["command"]} == {person.user}

        transcript = transcript_lines(export(shell, "--text", "--input"))
        assert {f"out | {word.upper()}", "out | €", f"in  | exit {exit_code}"} <= set(transcript), transcript
        assert [other for other in work if other in "".join(transcript)] == [word]
        header, *events = map(json.loads, export(shell).splitlines())
        assert (header["width"], header["height"]) == (100, 30) and ["r", "120x40"] in [each[1:] for each in events]
        assert f"copied by {person.user}" in export(copy, "--text", "--input")
        assert word.upper() in page


def test_a_recording_shows_what_the_runtime_made_of_odd_frames(cluster, tenants, start_gate, tmp_path):
    """`cat` repeats what reached it, so the recorded output is the real server's reading of the recorded input."""
    gate = start_gate(record_sessions_dir=tmp_path)
    frames = [(0x02, b"\0frag"), (0x00, b"\x09hidden"), (0x80, b"\0ment "), (0x81, b"\0text "), (0x85, b"\0reserved "),
              (0x8a, b"\0pong"), (0x82, b"\1forged"), (0xc2, b"\0bit\n")]
    path = "/exec/team-a/web/main?command=cat&input=1&output=1"
    with WebSocket.to_command(gate, cluster.admin, path, [STDIN, STDOUT]) as tunnel:
        for first_byte, payload in frames:
            tunnel.sock.sendall(bytes([first_byte, 0x80 | len(payload)]) + bytes(4) + payload)
        ran = tunnel.read_until(STDOUT, b"\n").decode()
    gate.wait_for_event(cluster.admin, path)

    result = cluster.run(BINARY, "session", "export", "--text", "--input", tmp_path, gate.audit_path)
    assert ran == "fragment text reserved bit\n" and transcript_lines(result.stdout) == [
        f"{side} | {ran.strip()}" for side in ("in ", "out")]
