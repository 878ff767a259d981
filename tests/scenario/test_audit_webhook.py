"""Audit events posted to a webhook: batches, retries, and a receiver that is dead."""
import json

import pytest

from harness import ApiServer, wait_for
from harness.gate import without_marks
from trouble import RUN, hang_up, log_lines, requests_in, start_confined, write_events_at_the_disks_pace


class Receiver(ApiServer):
    """Has the API server's credential check and kubeconfig, but takes events."""

    def __init__(self, ca):
        self.batches, self.marks = [], []
        super().__init__(ca)

    @property
    def url(self):
        return f"{super().url}/events"

    def usual(self, request):
        assert request.headers.get("Authorization") == f"Bearer {self.gate_token}"
        assert (request.method, request.path) == ("POST", "/events")
        assert request.headers.get("Content-Type") == "application/json"
        batch = json.loads(request.body)
        assert (batch["kind"], batch["apiVersion"]) == ("EventList", "audit.k8s.io/v1")
        events = without_marks(batch["items"])
        self.marks += [event for event in batch["items"] if event not in events]
        self.batches += [events] if events else []
        request.reply()

    @property
    def events(self):
        return [event for batch in self.batches for event in batch]


@pytest.fixture
def receiver(lab):
    with Receiver(lab.ca) as server:
        server.config = server.write_kubeconfig(lab.directory / "webhook")
        yield server
        for gate in lab.gates:
            gate.stop()
        assert server.errors == []


@pytest.fixture
def gate(lab, receiver):
    return lab.start_gate(audit_webhook_config_file=receiver.config)


def test_events_arrive_in_batches_in_order_and_as_in_the_log(gate, api, receiver):
    release, client, admin = receiver.hold("/events"), gate.connect(), api.admin()
    for _ in range(450):
        assert client.get("/nowhere", admin).status == 404
    release.set()

    gate.wait_for_metric("audit_events_total", 900, result="written")
    assert receiver.events == gate.events()
    assert 2 <= len(receiver.batches) <= 3 and max(map(len, receiver.batches)) <= 400


def test_the_webhook_can_be_the_only_sink_and_is_flushed_at_exit(lab, api, receiver):
    gate = start_confined(lab, audit_webhook_config_file=receiver.config, audit_log_path="")
    response = gate.get("/metrics", api.admin())
    gate.stop()
    assert [event["auditID"] for event in receiver.events] == [response.headers.get("Audit-Id")]
    assert gate.events() == []


@pytest.mark.parametrize("fault", [lambda request: request.reply("", 500), lambda request: request.reset(),
                                   lambda request: request.reply("", 429, {"Retry-After": "1"})],
                         ids=["500", "reset", "429"])
def test_a_failed_batch_is_sent_again(gate, api, receiver, fault):
    receiver.on("/events", lambda request: (receiver.on("/events", None), fault(request)))
    gate.get("/metrics", api.admin())

    gate.wait_for_metric("audit_events_total", 1, sink="webhook", result="written")
    assert receiver.events == gate.events() and len(receiver.requests) == 2


def test_a_sensitive_request_waits_for_the_receivers_answer(gate, api, kubelet, receiver):
    release = receiver.hold("/events")
    response = gate.connect().send("POST", RUN, api.admin())
    assert json.loads(receiver.wait_for_request("/events").body)["items"][0]["requestURI"] == RUN
    assert kubelet.requests == []
    release.set()
    assert response.status == 200


@pytest.mark.parametrize("death", ["down", "hanging"])
def test_a_dead_receiver_stops_only_sensitive_routes(gate, api, kubelet, receiver, death):
    admin = api.admin()
    receiver.stop() if death == "down" else receiver.on("/events", lambda request: request.hang())

    assert gate.get("/metrics", admin).status == 200
    refused = gate.request("POST", RUN, admin)
    assert (refused.status, gate.outcome(refused)) == (503, "audit_unavailable")
    assert [request.path for request in kubelet.requests] == ["/metrics"]
    assert gate.admin("/readyz").status == 200

    receiver.on("/events", None)
    receiver.stop()
    receiver.start()
    assert gate.request("POST", RUN, admin).status == 200


def test_a_batch_is_dropped_and_counted_after_five_attempts(gate, api, receiver):
    receiver.answer("/events", "", 500)
    gate.get("/metrics", api.admin())

    wait_for(lambda: len(receiver.requests) == 5, "five attempts", timeout=30)

    gate.wait_for_metric("audit_events_total", 1, sink="webhook", result="dropped")
    assert len(receiver.requests) == 5 and len(log_lines(gate, "webhook answered 500")) <= 2


def test_the_queue_is_bounded_and_the_log_is_not_affected(gate, api, receiver):
    release = receiver.hold("/events")
    write_events_at_the_disks_pace(gate, api.admin(), 140 * 16000)
    release.set()
    wait_for(lambda: requests_in(receiver.events) >= 140, "the events and their summary", timeout=30)
    gate.stop()

    assert requests_in(receiver.events) == 140 > len(receiver.events)
    assert requests_in(gate.events()) == 140 == len(gate.events())


def test_its_credential_rotates(gate, api, receiver):
    receiver.gate_token = "the-next-token"
    receiver.write_kubeconfig(receiver.config)
    hang_up(gate)
    assert gate.request("POST", RUN, api.admin()).status == 200
