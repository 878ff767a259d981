"""serve --record-sessions-dir: what is recorded, and that nothing runs unrecorded whatever the disk does."""
import base64
import contextlib
import ctypes
import hashlib
import json
import os
import pathlib
import resource
import signal
import subprocess
import threading
import time

import pytest

from harness import PATIENCE, WEBSOCKET, run, wait_for
from harness.flood import Flood
from harness.kubelet import switch_protocols
from recorded import MIB, assert_ended_for, assert_refused, echo_until_cut, file_of, notes_of, open_tunnel, recorded
from recordings import EXIT_7, PROTOCOLS, SHELL, STATUS, STDIN, STDOUT, WebSocket, conversation, transcript_lines
from trouble import EXEC_RIGHTS, assert_echoes, start_either, threads_of, with_mounts

STUCK_AFTER = 10  # seconds for which a file may be closing
MESSAGES = [(STDOUT, b"$ "), (STDIN, b"cat secret\r"), (STDOUT, b"cat secret\r\nhunter2\r\n"), (STATUS, EXIT_7)]
TRANSCRIPT = ["out | $ cat secret", "out | hunter2"]


@pytest.fixture
def gate(lab, folder):
    return lab.start_gate(record_sessions_dir=folder)


def converse(gate, kubelet, user, protocol):
    steps = conversation(protocol, *MESSAGES)

    def play(wire, side):
        for kind, data in steps:
            assert wire.send(data) is None if kind == side else wire.receive_exactly(len(data)) == data
    kubelet.on(SHELL.partition("?")[0], lambda request: (switch_protocols(request), play(request.wire, "output"),
                                                         request.hang_up_cleanly()))
    response, wire = open_tunnel(gate, user, SHELL, protocol.headers)
    play(wire, "input")
    gate.last_event(response)
    return response


@pytest.mark.parametrize("name, confined", [("spdy", False), ("v4.base64.channel.k8s.io", False),
                                            ("v5.channel.k8s.io", True)], ids=["spdy", "base64", "confined"])
def test_a_session_is_recorded_and_verified(lab, kubelet, admin, folder, name, confined):
    gate = start_either(lab, confined, record_sessions_dir=folder, prefix=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    response = converse(gate, kubelet, admin, PROTOCOLS[name]())

    path, annotations = file_of(folder, response), gate.last_event(response)["annotations"]
    assert list(folder.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600
    assert annotations["kubelet-gate/recording"] == path.name
    assert annotations["kubelet-gate/recording-sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    result = run("session", "export", "--text", path, gate.audit_path)
    assert (transcript_lines(result.stdout), result.stderr) == (TRANSCRIPT, "")
    [session] = json.loads(run("session", "list", "-o", "json", folder, gate.audit_path).stdout)["sessions"]
    assert {key: session[key] for key in ("person", "namespace", "pod", "command", "exitCode", "integrity")} == dict(
        person=admin.name, namespace="team-a", pod="web", command="sh", exitCode=7, integrity="verified")
    assert admin.token not in path.read_text()


@pytest.mark.parametrize("observing", [None, True], ids=["enforcing", "observing"])
def test_attach_is_recorded_without_extensions_and_port_forward_is_not(lab, kubelet, admin, folder, observing):
    gate = lab.start_gate(record_sessions_dir=folder, observe_only=observing)
    headers = [*WEBSOCKET, ("Sec-WebSocket-Extensions", "permessage-deflate")]
    attach, _ = open_tunnel(gate, admin, "/attach/team-a/web/app?output=1", headers)
    open_tunnel(gate, admin, "/portForward/team-a/web", headers)
    tunnels = [request for request in kubelet.requests if request.headers.get("Upgrade")]
    assert [request.headers.get("Sec-WebSocket-Extensions") for request in tunnels] == [None, "permessage-deflate"]
    assert list(folder.iterdir()) == [file_of(folder, attach)]


def test_the_file_has_each_byte_before_the_kubelet_does(gate, kubelet, admin, folder):
    data, seen = os.urandom(3 * MIB), []

    def check_then_keep(request):
        [path] = folder.iterdir()
        switch_protocols(request)
        for piece in iter(request.wire.receive, b""):
            seen.append(piece)
            assert path.stat().st_size > sum(map(len, seen)) * 4 // 3
        request.peer_left = True
    kubelet.on("*", check_then_keep)
    response, wire = open_tunnel(gate, admin)
    wire.send(data)
    wire.hang_up()

    wait_for(lambda: kubelet.requests[0].peer_left, "the end of the tunnel")
    assert b"".join(seen) == data == recorded(file_of(folder, response), "input")


@pytest.mark.parametrize("algorithm", [["RSA"], ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"]], ids=["rsa", "ec"])
def test_a_sealed_recording_opens_only_with_its_key(lab, kubelet, admin, folder, tmp_path, algorithm):
    private, other, public = tmp_path / "private.pem", tmp_path / "other.pem", tmp_path / "public.pem"
    for path in (private, other):
        subprocess.run(["openssl", "genpkey", "-quiet", "-algorithm", *algorithm, "-out", path], check=True)
    subprocess.run(["openssl", "pkey", "-in", private, "-pubout", "-out", public], check=True)
    gate = start_either(lab, algorithm == ["RSA"], record_sessions_dir=folder, record_sessions_key=public)
    path = file_of(folder, converse(gate, kubelet, admin, WebSocket("v5.channel.k8s.io")))

    assert b"hunter2" not in recorded(path, "output") and b"command" not in recorded(path, "start")
    assert transcript_lines(run("session", "export", "--text", path, key=private).stdout) == TRANSCRIPT
    for flags, words in [({}, "give the private key"), ({"key": other}, "another key")]:
        result = run("session", "export", path, **flags)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr
    assert "verified, sealed" in run("session", "list", path, gate.audit_path).stdout

    envelope = base64.b64decode(json.loads(path.read_text().splitlines()[0])["sealedKey"])
    assert len(subprocess.check_output(["openssl", "cms", "-decrypt", "-inform", "DER", "-binary", "-inkey", private],
                                       input=envelope)) == 32
    for old, new in [('"type":"input"', '"type":"output"'), (admin.name, "someone-else")]:
        result = run("session", "export", input=path.read_text().replace(old, new), key=private)
        assert result.returncode == 1 and "seal is broken" in result.stderr


def test_a_wrong_folder_or_key_stops_the_start(lab, folder, tmp_path):
    signing = tmp_path / "ed25519.pem"
    subprocess.run(f"openssl genpkey -algorithm ed25519 | openssl pkey -pubout > {signing}", shell=True, check=True)
    for flags, words in [(dict(record_sessions_dir=folder / "absent"), "create that folder"),
                         (dict(record_sessions_key=lab.serving.key), "holds a private key"),
                         (dict(record_sessions_key=lab.kubeconfig), "no PEM public key"),
                         (dict(record_sessions_key=signing), "cannot be sealed to"),
                         (dict(record_sessions_key=signing, record_sessions_dir=None), "needs --record-sessions-dir")]:
        result = run("serve", **lab.flags(**{"record_sessions_dir": folder, **flags}))
        assert result.returncode != 0 and words in result.stderr


def test_no_recording_no_tunnel(gate, kubelet, admin, folder):
    folder.rmdir()
    assert_refused(gate, kubelet, admin, "No such file")
    assert gate.get("/metrics", admin).status == 200


def test_output_past_the_size_limit_passes_and_is_counted(lab, kubelet, admin, folder):
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxsize=1)
    protocol = WebSocket("v5.channel.k8s.io")
    output = b"".join(protocol.frame(STDOUT, os.urandom(32768)) for _ in range(100))
    typed, status = protocol.frame(STDIN, b"still recorded"), protocol.frame(STATUS, EXIT_7)
    kubelet.on("*", lambda request: (switch_protocols(request), request.wire.send(output),
                                     request.wire.receive_exactly(len(typed)), request.wire.send(status),
                                     request.close()))
    response, wire = open_tunnel(gate, admin, SHELL, protocol.headers)
    assert wire.receive_exactly(len(output)) == output
    wire.send(typed)
    assert wire.receive_rest() == status

    path, notes = file_of(folder, response), notes_of(gate, response)
    kept = recorded(path, "output")
    rest = (output + status).removeprefix(kept)
    assert 0.9 * MIB < path.stat().st_size < 1.01 * MIB and recorded(path, "input") == typed
    assert recorded(path, "omitted").decode() == f"{len(rest)} {hashlib.sha256(rest).hexdigest()}"
    assert [notes[name] for name in ("outcome", "exit-code", "recording-state", "recording-omitted-bytes")] == [
        "ok", "7", "partial", str(len(rest))]
    assert "--record-sessions-maxsize" in notes["recording-error"]
    [session] = json.loads(run("session", "list", "-o", "json", folder, gate.audit_path).stdout)["sessions"]
    assert (session["integrity"], session["exitCode"]) == ("partial", 7)
    assert gate.metric("recordings_total", state="partial") == 1


def test_output_that_cannot_be_written_passes_and_is_not_ok(gate, kubelet, admin, folder):
    protocol, limited = WebSocket("v5.channel.k8s.io"), threading.Event()
    output = protocol.frame(STDOUT, b"secret\n" * 4096) * 7 + protocol.frame(STATUS, EXIT_7)
    kubelet.on("*", lambda request: (switch_protocols(request), limited.wait(PATIENCE), request.wire.send(output),
                                     request.close()))
    response, wire = open_tunnel(gate, admin, SHELL, protocol.headers)
    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, (20000, resource.RLIM_INFINITY))
    limited.set()
    assert wire.receive_rest() == output

    path, notes = file_of(folder, response), notes_of(gate, response)
    assert_ended_for(gate, response, path, "File too large")
    assert notes["recording-state"] == "partial"
    assert int(notes["recording-omitted-bytes"]) == len(output) - len(recorded(path, "output")) > 0
    [session] = json.loads(run("session", "list", "-o", "json", folder, gate.audit_path).stdout)["sessions"]
    assert session["integrity"] == "partial"


@pytest.mark.parametrize("types", [True, False], ids=["before input", "before the end"])
def test_a_file_that_is_removed_while_it_is_open(gate, kubelet, admin, folder, types):
    response, wire = open_tunnel(gate, admin)
    file_of(folder, response).unlink()
    wire.send(b"typed") if types else wire.close()

    notes = notes_of(gate, response)
    assert (notes["outcome"], notes["recording-state"]) == ("recording_failed", "partial")
    assert "was removed" in notes["recording-error"] and notes["bytes-sent"] != "5"
    [session] = json.loads(run("session", "list", "-o", "json", folder, gate.audit_path).stdout)["sessions"]
    assert session["integrity"] == "missing"


def test_a_long_command_is_recorded_in_short_lines(gate, admin, folder):
    target = f"{SHELL}&command={'x' * 300_000}"
    response, _ = open_tunnel(gate, admin, target)
    path = file_of(folder, response)
    assert (recorded(path, "start") + recorded(path, "request")).decode() == target
    assert max(map(len, path.read_bytes().splitlines())) < 32768


def test_input_that_cannot_be_written_does_not_run(gate, kubelet, admin, folder):
    received = []
    kubelet.on("*", lambda request: (switch_protocols(request), received.append(request.wire.receive_rest())))
    response, wire = open_tunnel(gate, admin)
    resource.prlimit(gate.process.pid, resource.RLIMIT_FSIZE, (8000, resource.RLIM_INFINITY))
    wire.send(b"x" * 10000)
    assert_ended_for(gate, response, file_of(folder, response), "File too large")
    assert wait_for(lambda: received, "the end of the tunnel") == [b""]


def test_a_full_disk(lab, kubelet, admin, folder, cannot_run):
    gate = lab.start_gate(record_sessions_dir=folder, sandbox=False, prefix=with_mounts(
        cannot_run, f"mount -t tmpfs -o size=256k tmpfs {folder}"))
    inside = pathlib.Path(f"/proc/{gate.process.pid}/root{folder}")
    response, wire = open_tunnel(gate, admin)
    echo_until_cut(wire)
    assert_ended_for(gate, response, file_of(inside, response), "No space left")

    with pytest.raises(OSError):
        (inside / "filler").write_bytes(bytes(MIB))
    assert_refused(gate, kubelet, admin, "No space left")
    (inside / "filler").unlink()
    assert_echoes(open_tunnel(gate, admin)[1])


@contextlib.contextmanager
def thread_stopped(thread, cannot_run):
    """Stops one thread of the gate, as a disk that does not answer would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(seize, thread, None, None) != 0:
        cannot_run(f"cannot stop a thread: {os.strerror(ctypes.get_errno())}")
    ptrace(interrupt, thread, None, None)
    os.waitpid(thread, any_thread)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


def test_a_slow_disk_slows_that_tunnel_alone(gate, kubelet, admin, folder, cannot_run):
    _, other = open_tunnel(gate, admin)
    flood, stopped, before, received = Flood(), threading.Event(), threads_of(gate), []
    kubelet.on("/attach/team-a/web/app", lambda request: (
        switch_protocols(request), stopped.wait(), flood.pour(request.wire.send), request.hang_up_cleanly()))
    response, wire = open_tunnel(gate, admin, "/attach/team-a/web/app?output=1")
    [writer] = threads_of(gate) - before
    reader = threading.Thread(target=lambda: received.append(wire.receive_rest()))
    reader.start()

    with thread_stopped(writer, cannot_run):
        stopped.set()
        flood.wait_until_held_back()
        assert_echoes(other)
        assert gate.get("/metrics", admin).status == 200
        flood.stop()
    reader.join()
    assert gate.outcome(response) == "ok"
    assert received == [recorded(file_of(folder, response), "output")] and len(received[0]) == flood.sent


def test_a_file_that_does_not_close_stops_only_its_callers_sessions(gate, kubelet, api, admin, cannot_run):
    tenant = api.user(*EXEC_RIGHTS)
    open_tunnel(gate, admin)
    before = threads_of(gate)
    stuck, wire = open_tunnel(gate, tenant)
    [writer] = threads_of(gate) - before

    with thread_stopped(writer, cannot_run):
        wire.close()
        gate.wait_for_metric("open_requests", 1)
        time.sleep(STUCK_AFTER + 0.1)
        assert_refused(gate, kubelet, tenant, "the disk does not answer")
        assert_echoes(open_tunnel(gate, admin)[1])
    gate.last_event(stuck)
    assert_echoes(open_tunnel(gate, tenant)[1])


def test_after_kill_9_a_recording_reads_up_to_the_cut(gate, kubelet, admin, folder):
    protocol = WebSocket("v4.channel.k8s.io")
    response, wire = open_tunnel(gate, admin, SHELL, protocol.headers)
    wire.send(frame := protocol.frame(STDIN, b"reboot\r"))
    wire.receive_exactly(len(frame))
    gate.expected_exit = -signal.SIGKILL
    gate.process.kill()
    gate.process.wait(PATIENCE)

    result = run("session", "export", "--text", "--input", file_of(folder, response), gate.audit_path)
    assert transcript_lines(result.stdout) == ["in  | reboot"] and "unfinished" in result.stderr


def test_a_shutdown_closes_open_recordings(lab, admin, folder):
    gate = lab.start_gate(record_sessions_dir=folder, shutdown_timeout="1ms")
    response, _ = open_tunnel(gate, admin)
    gate.process.send_signal(signal.SIGTERM)
    gate.process.wait(PATIENCE)
    [session] = json.loads(run("session", "list", "-o", "json", folder, gate.audit_path).stdout)["sessions"]
    assert (session["integrity"], session["outcome"]) == ("verified", "shutdown")
