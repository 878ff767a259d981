"""What the tests of a recording gate share."""
import base64
import hashlib
import json

import pytest

from harness import WEBSOCKET
from harness.wire import Broken
from trouble import EXEC

MIB = 1 << 20


def open_tunnel(gate, user, target=EXEC, headers=WEBSOCKET):
    client = gate.connect()
    response = client.send("GET", target, user, headers)
    assert response.status == 101, response
    return response, client.wire


def file_of(folder, response):
    return folder / f"{response.headers.get('Audit-Id')}.jsonl"


def recorded(path, kind):
    lines = map(json.loads, path.read_bytes().splitlines())
    return b"".join(base64.b64decode(line["data"]) for line in lines if line["type"] == kind)


def assert_refused(gate, kubelet, user, words):
    before = len(kubelet.requests)
    response = gate.connect().send("GET", EXEC, user, WEBSOCKET)
    assert (response.status, gate.outcome(response)) == (503, "recording_failed") and words in response.text
    assert len(kubelet.requests) == before


def assert_ended_for(gate, response, path, words):
    annotations = gate.last_event(response)["annotations"]
    assert annotations["kubelet-gate/outcome"] == "recording_failed"
    assert words in annotations["kubelet-gate/recording-error"]
    assert annotations["kubelet-gate/recording-sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


def echo_until_cut(wire):
    with pytest.raises((Broken, OSError)):
        for _ in range(1000):
            wire.send(b"x" * 30000)
            wire.receive_exactly(30000)


def echo(wire, size):
    for _ in range(size // 10000):
        wire.send(b"x" * 10000)
        wire.receive_exactly(10000)


def notes_of(gate, response):
    """The gate's own annotations on the last event, without their prefix."""
    annotations = gate.last_event(response)["annotations"]
    return {name.removeprefix("kubelet-gate/"): value for name, value in annotations.items()}
