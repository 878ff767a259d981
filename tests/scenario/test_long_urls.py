"""A command may make a URL long. Nothing else may, and nobody can use one against the logs."""
import json

import pytest

from harness import WEBSOCKET, run
from trouble import EXEC, RUN

KIB = 1024
CUT = "...TRUNCATED"


def padded(target, size):
    return f"{target}&command=".ljust(size - 3, "x") + "end"


@pytest.mark.parametrize("method, target, protocol, limit, headers, status", [
    ("GET", EXEC, "http/1.1", 400 * KIB, WEBSOCKET, 101),
    ("POST", RUN, "h2", 63 * KIB, {}, 200),
], ids=["http1", "http2"])
def test_a_long_command_passes_and_is_audited_whole_once(gate, api, kubelet, method, target, protocol, limit, headers,
                                                         status):
    admin, longest = api.admin(), padded(target, limit)
    with gate.connect(protocol) as client:
        response = client.send(method, longest, admin, headers)
        assert response.status == status
    gate.last_event(response)
    refused = gate.connect(protocol).send(method, longest + "x", admin, headers)

    assert refused.status == 414 and "400 KiB" in refused.text
    assert [request.target for request in kubelet.requests] == [longest]
    first, *later = [event["requestURI"] for event in gate.events(response)]
    assert first == longest and set(later) == {longest[:16 * KIB] + CUT}
    assert json.loads(run("audit", "report", gate.audit_path, output="json").stdout)["allowed"] == 1


def test_a_refused_one_leaves_a_short_event(gate, api, kubelet):
    for user, status, kept in ((None, 401, 2 * KIB), (api.user(), 403, 16 * KIB)):
        response = gate.request("POST", padded(RUN, 400 * KIB), user)
        assert response.status == status
        assert len(gate.last_event(response)["requestURI"]) == kept + len(CUT)
    assert gate.get("/logs/".ljust(16 * KIB + 1, "x")).status == 414
    assert not kubelet.requests


def test_strangers_that_send_them_slowly_pay_with_their_own_connections(lab, api):
    gate = lab.start_gate(memory_limit="32Mi")
    for _ in range(40):
        try:
            gate.connect().wire.send(f"GET {padded(EXEC, 390 * KIB)}".encode())
        except OSError:
            pass  # it was cut
    assert gate.metric("shed_total") > 0
    assert gate.request("POST", padded(RUN, 256 * KIB), api.admin()).status == 200
