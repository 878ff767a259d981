"""However an exec ends early, its client gets a Status of Failure between two frames, and its event says why."""
import base64
import json
import signal
import struct
import threading

import pytest

from harness import PATIENCE, WEBSOCKET, wait_for
from harness.flood import Flood
from harness.kubelet import switch_protocols
from recorded import notes_of, open_tunnel
from recordings import (EXIT_7, RST_STREAM, SHELL, STATUS, STDIN, STDOUT, Spdy, WebSocket, conversation, spdy_control,
                        spdy_data, websocket_frame)
from trouble import EXEC_RIGHTS, follow_log, times

GOAWAY = 7


class ClientGo(Spdy):
    streams = {STATUS: (1, "error"), STDIN: (3, "stdin"), STDOUT: (5, "stdout")}

    def __init__(self, version):
        super().__init__()
        self.headers = Spdy.headers | {"X-Stream-Protocol-Version": version}


PROTOCOLS = {"spdy v4": lambda: ClientGo("v4.channel.k8s.io"), "spdy v2": lambda: ClientGo("v2.channel.k8s.io"),
             **{name or "none": lambda name=name: WebSocket(name) for name in (
                 "v5.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io", "base64.channel.k8s.io",
                 "channel.k8s.io", "")}}
every_protocol = pytest.mark.parametrize("name", PROTOCOLS)
both_framings = pytest.mark.parametrize("name", ["spdy v4", "v5.channel.k8s.io"])


def closing_frame(protocol, masked=False):
    return spdy_control(GOAWAY, bytes(8)) if isinstance(protocol, Spdy) else websocket_frame(b"\3\xe8", masked, 8)


def begin(gate, kubelet, user, protocol, then=lambda request: request.hang()):
    """Opens a session that has printed a prompt. The kubelet goes on with `then`."""
    opening = b"".join(data for kind, data in conversation(protocol, (STDOUT, b"$ ")) if kind == "output")
    kubelet.on("*", lambda request: (switch_protocols(request), request.wire.send(opening), then(request)))
    response, wire = open_tunnel(gate, user, SHELL, protocol.headers)
    assert wire.receive_exactly(len(opening)) == opening
    return response, wire


def failure_in(name, data):
    """The message in these bytes, which must be one frame on the error stream and one that closes the session."""
    protocol = PROTOCOLS[name]()
    assert data.endswith(closing_frame(protocol)), data[-200:]
    frame = data.removesuffix(closing_frame(protocol))
    if isinstance(protocol, Spdy):
        text = frame[8:]
        assert frame == spdy_data(1, text, fin=True)
    else:
        payload = frame[4 if frame[1] == 126 else 2:]
        assert frame == websocket_frame(payload, False, 1 if protocol.base64 else 2)
        assert payload[:1] == (b"3" if protocol.base64 else b"\3")
        text = base64.b64decode(payload[1:]) if protocol.base64 else payload[1:]
    if "v4" not in name and "v5" not in name:
        return text.decode()
    assert json.loads(text)["status"] == "Failure"
    return json.loads(text)["message"]


def after_whole_frames(data, frame):
    count = 0
    while data.startswith(frame, count):
        count += len(frame)
    return data[count:]


@pytest.mark.shared_gate
@every_protocol
@pytest.mark.parametrize("end", ["reset", "close", "hang_up_cleanly"])
def test_a_kubelet_that_dies_in_the_middle_of_a_frame(gate, api, kubelet, name, end):
    protocol, begun = PROTOCOLS[name](), threading.Event()
    response, wire = begin(gate, kubelet, api.admin(), protocol, lambda request: (
        request.wire.send(protocol.frame(STDOUT, bytes(32768))[:20000]), begun.wait(PATIENCE), getattr(request, end)()))
    begun.set()

    assert "the upstream failed" in failure_in(name, wire.receive_rest())
    notes = notes_of(gate, response)
    assert notes["outcome"] == "upstream_failed" and "the upstream failed" in notes["detail"]
    assert "exit-code" not in notes


@pytest.mark.shared_gate
@pytest.mark.parametrize("name, frame", [
    ("spdy v4", spdy_control(GOAWAY, bytes(8))), ("spdy v4", spdy_control(RST_STREAM, struct.pack(">II", 1, 5))),
    ("spdy v4", spdy_data(1, b"", fin=True)), ("v4.channel.k8s.io", websocket_frame(b"\3\xe8", False, 8))])
def test_a_kubelet_that_closes_the_session_without_a_status(gate, api, kubelet, name, frame):
    response, wire = begin(gate, kubelet, api.admin(), PROTOCOLS[name](),
                           lambda request: (request.wire.send(frame), request.hang()))
    assert "without an exit status" in failure_in(name, wire.receive_rest())
    assert gate.outcome(response) == "upstream_failed"


@pytest.mark.shared_gate
@every_protocol
def test_a_whole_session_gets_nothing_added(gate, api, kubelet, name):
    protocol, has_status = PROTOCOLS[name](), "v4" in name or "v5" in name
    rest = protocol.frame(STDOUT, bytes(700_000)) + protocol.frame(STATUS, EXIT_7) * has_status
    rest += closing_frame(protocol)
    response, wire = begin(gate, kubelet, api.admin(), protocol,
                           lambda request: (request.wire.send(rest), request.close()))

    assert wire.receive_rest() == rest
    notes = notes_of(gate, response)
    assert (notes["outcome"], notes.get("exit-code")) == ("ok", "7" if has_status else None)


@pytest.mark.shared_gate
@both_framings
def test_a_caller_that_closes_the_session_has_left(gate, api, kubelet, name):
    protocol = PROTOCOLS[name]()
    response, wire = begin(gate, kubelet, api.admin(), protocol, lambda request: (
        request.wire.receive(), request.wire.send(closing_frame(protocol)), request.close()))
    wire.send(closing_frame(protocol, masked=True))
    assert wire.receive_rest() == closing_frame(protocol) and gate.outcome(response) == "caller_left"


@pytest.mark.shared_gate
@pytest.mark.parametrize("streams", [Spdy.streams, {STDOUT: (1, "stdout"), STATUS: (3, "error")}],
                         ids=["gaps", "order"])
def test_a_client_with_other_streams_gets_a_plain_close(gate, api, kubelet, streams):
    protocol = Spdy()
    protocol.streams = streams
    response, wire = begin(gate, kubelet, api.admin(), protocol, lambda request: request.close())
    assert wire.receive_rest() == b"" and gate.outcome(response) == "upstream_failed"


@pytest.mark.shared_gate
def test_no_status_goes_inside_a_frame_that_was_too_long_to_hold(gate, api, kubelet):
    protocol = WebSocket("v5.channel.k8s.io")
    part = protocol.frame(STDOUT, bytes(2 << 20))[:1 << 20]
    response, wire = begin(gate, kubelet, api.admin(), protocol,
                           lambda request: (request.wire.send(part), request.close()))
    assert wire.receive_rest() == part and gate.outcome(response) == "upstream_failed"


@pytest.mark.shared_gate
@pytest.mark.parametrize("end, outcome", [("reset", "upstream_failed"), ("close", "upstream_failed"),
                                          ("hang_up_cleanly", "ok")])
def test_a_port_forward_is_ok_only_if_it_ended_in_good_order(gate, api, kubelet, end, outcome):
    kubelet.on("*", lambda request: (switch_protocols(request), request.wire.receive(), getattr(request, end)()))
    response, wire = open_tunnel(gate, api.admin(), "/portForward/team-a/web", WEBSOCKET)
    wire.send(b"x")
    assert wire.receive_rest() == b"" and gate.outcome(response) == outcome


def test_a_revocation(lab, api, kubelet):
    gate, user = lab.start_gate(**times("1s")), api.user(*EXEC_RIGHTS)
    sessions = {name: begin(gate, kubelet, user, make()) for name, make in PROTOCOLS.items()}
    user.revoke()
    for name, (response, wire) in sessions.items():
        assert "lost the right" in failure_in(name, wire.receive_rest()) and gate.outcome(response) == "revoked"


def test_a_shutdown(lab, api, kubelet):
    gate = lab.start_gate(shutdown_timeout="1ms")
    sessions = {name: begin(gate, kubelet, api.admin(), make()) for name, make in PROTOCOLS.items()}
    gate.process.send_signal(signal.SIGTERM)
    gate.process.wait(PATIENCE)
    for name, (response, wire) in sessions.items():
        assert "shutting down" in failure_in(name, wire.receive_rest()) and gate.outcome(response) == "shutdown"


def stalled_download(gate, kubelet, user, protocol):
    flood = Flood(protocol.frame(STDOUT, bytes(32768)))
    response, wire = begin(gate, kubelet, user, protocol, lambda request: flood.pour(request.wire.send))
    return response, wire, flood.block, flood


@both_framings
def test_a_shutdown_waits_for_a_caller_that_is_behind(lab, api, kubelet, name):
    gate = lab.start_gate(shutdown_timeout="1ms")
    response, wire, frame, flood = stalled_download(gate, kubelet, api.admin(), PROTOCOLS[name]())
    flood.wait_until_held_back()
    gate.process.send_signal(signal.SIGTERM)
    assert gate.outcome(response) == "shutdown"
    assert "shutting down" in failure_in(name, after_whole_frames(wire.receive_rest(), frame))


def test_a_cut_for_memory_reaches_a_caller_that_is_behind(lab, api, kubelet):
    gate, user, name = lab.start_gate(memory_limit="32Mi"), api.admin(), "v5.channel.k8s.io"
    sessions = []
    while gate.metric("memory_held_bytes") < 0.7 * gate.metric("memory_budget_bytes"):
        assert len(sessions) < 100, "stalled sessions do not fill the gate's memory"
        sessions.append(stalled_download(gate, kubelet, user, PROTOCOLS[name]()))
    sessions[-1][3].wait_until_held_back()
    for number in range(100):  # each by a user of its own, so that the first stays the one who holds most
        if not gate.metric("requests_total", outcome="out_of_memory"):
            follow_log(gate.connect(), kubelet, api.user("get pods/log"), f"/containerLogs/a/pod-{number}/app")
    cut = wait_for(lambda: [each for each in sessions if len(gate.events(each[0])) == 3])
    response, wire, frame, _ = cut[0]
    assert gate.outcome(response) == "out_of_memory"
    assert "out of memory" in failure_in(name, after_whole_frames(wire.receive_rest(), frame))


@both_framings
def test_input_that_cannot_be_recorded(lab, api, kubelet, tmp_path, name):
    gate, protocol = lab.start_gate(record_sessions_dir=tmp_path, record_sessions_maxtotal=1), PROTOCOLS[name]()
    response, wire = begin(gate, kubelet, api.admin(), protocol)
    wire.send(protocol.frame(STDIN, bytes(32768)) * 30)
    assert "its share" in failure_in(name, wire.receive_rest()) and gate.outcome(response) == "recording_failed"
    wait_for(lambda: kubelet.requests[0].peer_left)
    assert len(kubelet.requests[0].after) < (tmp_path / notes_of(gate, response)["recording"]).stat().st_size


@pytest.mark.shared_gate
def test_a_session_lasts_until_its_end_has_reached_the_caller(gate, api, kubelet):
    """The rest fits in the kernel's buffers, where a ping that met a closed socket would destroy it."""
    protocol, sent = WebSocket("v5.channel.k8s.io"), threading.Event()
    rest = protocol.frame(STDOUT, bytes(32768)) * 12 + protocol.frame(STATUS, EXIT_7)
    response, wire = begin(gate, kubelet, api.admin(), protocol,
                           lambda request: (request.wire.send(rest), request.close(), sent.set()))
    assert sent.wait(PATIENCE) and gate.get("/nowhere", api.admin()).status == 404
    assert len(gate.events(response)) < 3
    assert wire.receive_rest() == rest and gate.outcome(response) == "ok"
