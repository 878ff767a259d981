"""The frames of the stream protocols, and recordings made without the gate, for the tests of `session`."""
import base64
import hashlib
import json
import re
import struct
import uuid
import zlib

STDIN, STDOUT, STDERR, STATUS, RESIZE = range(5)
SHELL = "/exec/team-a/web/app?command=sh&input=1&output=1&tty=1"
EXIT_7 = json.dumps({"status": "Failure", "reason": "NonZeroExitCode",
                     "details": {"causes": [{"reason": "ExitCode", "message": "7"}]}}).encode()
SYN_STREAM, SYN_REPLY, RST_STREAM, SETTINGS, PING = 1, 2, 3, 4, 6


def websocket_frame(payload, masked, opcode=2, fin=True):
    size, mask = len(payload), b"\x11\x82\x33\xf4" if masked else b""
    length = (struct.pack(">B", size) if size < 126 else struct.pack(">BH", 126, size) if size < 65536
              else struct.pack(">BQ", 127, size))
    if masked:
        payload = bytes(byte ^ mask[i % 4] for i, byte in enumerate(payload))
    return bytes([fin << 7 | opcode, masked << 7 | length[0]]) + length[1:] + mask + payload


def spdy_control(kind, payload, stated_length=None):
    return struct.pack(">HHI", 0x8003, kind, len(payload) if stated_length is None else stated_length) + payload


def spdy_data(stream, payload, fin=False):
    return struct.pack(">II", stream, fin << 24 | len(payload)) + payload


def header_block(**headers):
    words = [word.encode() for pair in headers.items() for word in pair]
    return struct.pack(">I", len(headers)) + b"".join(struct.pack(">I", len(word)) + word for word in words)


class WebSocket:
    def __init__(self, subprotocol):
        self.name, self.base64 = f"websocket {subprotocol}", "base64" in subprotocol
        self.headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
                        "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==", "Sec-WebSocket-Protocol": subprotocol}

    def opening(self):
        return [("output", self.frame(STDOUT, b""))]

    def frame(self, channel, data):
        payload = str(channel).encode() + base64.b64encode(data) if self.base64 else bytes([channel]) + data
        return websocket_frame(payload, masked=channel in (STDIN, RESIZE))


class Spdy:
    """Opens its streams in an order that no client uses, since only their headers may say what they are."""
    name = "SPDY/3.1 v4.channel.k8s.io"
    headers = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": "v4.channel.k8s.io"}
    streams = {RESIZE: (1, "resize"), STDOUT: (3, "stdout"), STATUS: (7, "error"), STDERR: (9, "stderr"),
               STDIN: (11, "stdin")}

    def __init__(self):
        self.compressor = zlib.compressobj()

    def syn_stream(self, stream, block):
        compressed = self.compressor.compress(block) + self.compressor.flush(zlib.Z_SYNC_FLUSH) if block else b""
        return spdy_control(SYN_STREAM, struct.pack(">IIH", stream, 0, 0) + compressed)

    def open(self, stream, block):
        return [("input", self.syn_stream(stream, block)),
                ("output", spdy_control(SYN_REPLY, struct.pack(">I", stream)))]

    def opening(self):
        return [step for stream, name in self.streams.values()
                for step in self.open(stream, header_block(streamtype=name))]

    def frame(self, channel, data):
        return spdy_data(self.streams[channel][0], data)


PROTOCOLS = {"spdy": Spdy, **{name: lambda name=name: WebSocket(name) for name in (
    "v5.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io", "base64.channel.k8s.io", "")}}


def conversation(protocol, *messages):
    """The steps of a tunnel in which these (channel, bytes) are sent."""
    return protocol.opening() + [("input" if channel in (STDIN, RESIZE) else "output", protocol.frame(channel, data))
                                 for channel, data in messages]


class Recording:
    """In the documented format. Each step is (type, bytes), and comes `pause` microseconds after the last.

    The step ("wait", microseconds) adds to that.
    """

    def __init__(self, protocol, steps, target=SHELL, user="alice", time="2026-01-02T15:04:05.000000Z", pause=1000,
                 outcome="ok", **naming):
        self.id, self.target, self.user, self.time, self.outcome = str(uuid.uuid4()), target, user, time, outcome
        self.lines = []
        labels = dict(version=2, started=time, user=user, node="node-1", namespace="team-a", pod="web",
                      subresource="exec", **naming)
        request = [("request" if start else "start", target[start:start + 16384].encode())
                   for start in range(0, len(target), 16384)]
        steps = [*request, ("protocol", protocol.name.encode()), *steps, ("end", outcome.encode())]
        waited = 0
        for kind, data in steps:
            if kind == "wait":
                waited += data
                continue
            number = len(self.lines)
            line = dict(recording=self.id, line=number, micros=number * pause + waited, type=kind,
                        **(labels if number == 0 else {}), data=base64.b64encode(data).decode())
            self.lines.append(json.dumps(line, separators=(",", ":")) + "\n")
        self.text = "".join(self.lines)

    @property
    def event(self):
        return json.dumps({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": self.id, "stage": "ResponseComplete",
            "requestURI": self.target, "verb": "create", "user": {"username": self.user},
            "objectRef": {"resource": "pods", "namespace": "team-a", "name": "web", "subresource": "exec"},
            "responseStatus": {"code": 101}, "requestReceivedTimestamp": self.time, "stageTimestamp": self.time,
            "annotations": {"authorization.k8s.io/decision": "allow", "kubelet-gate/route": "exec",
                            "kubelet-gate/method": "GET", "kubelet-gate/node": "node-1",
                            "kubelet-gate/outcome": self.outcome,
                            "kubelet-gate/recording-sha256": hashlib.sha256(self.text.encode()).hexdigest()}}) + "\n"


def asciicast(text):
    """The header, and the text of each kind of event."""
    header, *events = map(json.loads, text.splitlines())
    assert [event[0] for event in events] == sorted(event[0] for event in events)
    return header, {code: "".join(data for _, kind, data in events if kind == code) for _, code, _ in events}


def transcript_lines(text):
    """The lines of transcripts, without their heads and times: "out | text"."""
    return re.findall(r"^\d\d:\d\d:\d\d (.*)", text, re.MULTILINE)
