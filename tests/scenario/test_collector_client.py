"""The gate and a stand-in collector that can fail: names, quotas and revocation by person, and uploads."""
import json
import os
import signal
import time

import pytest

from harness import PATIENCE, WEBSOCKET, run, wait_for
from harness.server import Server
from recorded import MIB, echo, echo_until_cut, file_of, notes_of
from trouble import EXEC, assert_echoes, times

API_SERVER = "kube-apiserver-kubelet-client"
NAMES = "/gate/v1/names"
TOKEN = "token-for-the-collector"


class Collector(Server):
    def __init__(self, certificate):
        self.files, self.naming = {}, {"naming": "unasked"}
        super().__init__(certificate)

    def name(self, user):
        self.naming = {"naming": "named", "user": user.info}

    def store(self, request):
        kind, day, id, offset = request.path.removeprefix("/gate/v1/").split("/")
        stored = self.files.setdefault((kind, day, id), bytearray())
        assert request.body[-1:] in (b"", b"\n") and len(request.body) <= MIB
        if int(offset) == len(stored):
            stored += request.body
        return len(stored)

    def usual(self, request):
        assert (request.method, request.headers.get("Authorization")) == ("POST", f"Bearer {TOKEN}")
        request.reply(self.naming if request.path == NAMES else {"stored": self.store(request)})

    def has(self, path):
        text = path.read_bytes()
        return self.files.get(("recordings", json.loads(text.split(b"\n")[0])["started"][:10], path.stem)) == text

    def stages(self, response):
        events = [json.loads(line) for (kind, _, _), text in list(self.files.items()) if kind == "events"
                  for line in text.splitlines()]
        return sorted(event["stage"] for event in events if event["auditID"] == response.headers.get("Audit-Id"))

    def wait_for_all_of(self, response, folder):
        wait_for(lambda: len(self.stages(response)) >= 3 and self.has(file_of(folder, response)), "the evidence", 40)
        assert self.stages(response) == ["RequestReceived", "ResponseComplete", "ResponseStarted"]


@pytest.fixture
def collector(lab):
    with Collector(lab.serving) as server:
        yield server
        for gate in lab.gates:
            gate.stop()
        assert server.errors == []


@pytest.fixture
def flags(lab, collector, folder):
    lab.api.grant(API_SERVER, "* *.*")
    return dict(record_sessions_dir=folder, collector=collector.url, collector_ca_file=lab.ca.cert,
                collector_token_file=lab.write("collector-token", TOKEN))


@pytest.fixture
def kubectl(lab):
    """Opens a session as the API server does."""
    certificate = lab.ca.client(API_SERVER)

    def open_session(gate, target=EXEC, status=101):
        client = gate.connect(certificate=certificate)
        response = client.send("GET", target, None, WEBSOCKET)
        assert response.status == status, response
        return response, client.wire
    return open_session


def naming_of(event):
    return tuple(event["annotations"].get(f"kubelet-gate/{name}") for name in ("naming", "person", "candidates"))


@pytest.mark.parametrize("target", [EXEC, "/attach/team-a/web/app?output=1", "/portForward/team-a/web"])
def test_every_event_and_the_recording_have_the_person(lab, collector, flags, kubectl, folder, target):
    gate, alice = lab.start_gate(**flags), lab.api.user(name="alice")
    collector.name(alice)
    response, wire = kubectl(gate, target)
    wire.close()
    gate.last_event(response)

    assert [naming_of(event) for event in gate.events(response)] == [("named", "alice", None)] * 3
    assert [json.loads(request.body) for request in collector.seen(NAMES)] == [
        {"id": response.headers.get("Audit-Id"), "uri": target}]
    starts = [json.loads(path.read_text().splitlines()[0]) for path in folder.glob("*.jsonl")]
    assert [(start["person"], start["naming"]) for start in starts] == [("alice", "named")] * ("port" not in target)


def test_any_other_answer_names_nobody(lab, collector, flags, kubectl):
    gate = lab.start_gate(**flags)
    named = {"naming": "named", "user": {"username": "alice"}}
    for answer, status, expected in [
            ({"naming": "ambiguous", "candidates": "alice, bob", "user": named["user"]}, 200,
             ("ambiguous", None, "alice, bob")),
            ({"naming": "unasked"}, 200, ("unasked", None, None)), (named, 500, ("unknown", None, None)),
            ({"naming": "named", "user": {}}, 200, ("unknown", None, None)),
            (json.dumps(named)[:-1], 200, ("unknown", None, None))]:
        collector.answer(NAMES, answer, status)
        response, _ = kubectl(gate)
        assert naming_of(gate.events(response)[0]) == expected


def test_a_caller_with_its_own_name_is_not_asked_about(lab, collector, flags):
    gate = lab.start_gate(**flags)
    response = gate.connect().send("GET", EXEC, lab.api.admin(), WEBSOCKET)
    assert response.status == 101 and naming_of(gate.events(response)[0]) == (None, None, None)
    assert collector.seen(NAMES) == []


def test_only_one_session_waits_for_a_collector_that_hangs(lab, collector, flags, kubectl):
    gate, release = lab.start_gate(**flags), collector.hold("*")
    responses = [kubectl(gate)[0] for _ in range(3)]
    assert [naming_of(gate.events(each)[0])[0] for each in responses] == ["unknown"] * 3
    assert len(collector.seen(NAMES)) == 1

    release.set()
    wait_for(lambda: gate.metric("upload_bytes_total"))
    assert naming_of(gate.events(kubectl(gate)[0])[0])[0] == "unasked"


@pytest.mark.parametrize("verb", ["create", "get"])
def test_a_person_who_loses_the_right_loses_the_shell(lab, collector, flags, kubectl, verb):
    gate, sessions = lab.start_gate(**flags, **times("1s")), {}
    for name in "alice", "bob":
        lab.api.grant(f"group-of-{name}", f"{verb} pods/exec", namespace="team-a", names=["web"])
        collector.name(lab.api.user(name=name, groups=[f"group-of-{name}"]))
        sessions[name] = kubectl(gate)
    wait_for(lambda: len(lab.api.access_reviews("alice")) > 2)
    assert_echoes(sessions["alice"][1])

    del lab.api.rules["group-of-alice"]

    notes = notes_of(gate, sessions["alice"][0])
    assert (notes["outcome"], notes["detail"]) == ("revoked", "alice lost the right to the route exec")
    assert_echoes(sessions["bob"][1])


def test_so_it_is_where_the_api_servers_own_allow_lasts_for_minutes(lab, collector, flags, kubectl):
    del lab.api.rules[API_SERVER]
    lab.api.grant(API_SERVER, "* nodes/proxy")
    gate = lab.start_gate(**flags, legacy_nodes_proxy=True)
    collector.name(lab.api.user(name="alice"))

    response, _ = kubectl(gate)

    assert notes_of(gate, response)["detail"] == "alice lost the right to the route exec"


def test_one_persons_quota_is_not_anothers(lab, collector, flags, kubectl):
    gate = lab.start_gate(**flags, max_requests_per_caller=2, record_sessions_maxtotal=4)
    collector.name(lab.api.user("create pods/exec", name="alice"))
    (response, wire), _ = kubectl(gate), kubectl(gate)
    assert "alice has 2 requests open" in kubectl(gate, status=429)[0].text
    echo_until_cut(wire)
    assert "its share" in notes_of(gate, response)["recording-error"]

    collector.name(lab.api.user("create pods/exec", name="bob"))
    echo(kubectl(gate)[1], 200_000)


def test_a_recording_is_sent_as_it_grows(lab, collector, flags, kubectl, folder):
    gate = lab.start_gate(**flags)
    response, wire = kubectl(gate)
    for size in 10_000, 2 * MIB:
        echo(wire, size)
        wait_for(lambda: collector.has(file_of(folder, response)))
    wire.close()
    collector.wait_for_all_of(response, folder)


def test_a_gate_that_stops_sends_the_rest_first(lab, collector, flags, kubectl, folder):
    gate = lab.start_gate(**flags, shutdown_timeout="1ms")
    response, wire = kubectl(gate)
    echo(wire, 10_000)
    gate.process.send_signal(signal.SIGTERM)
    gate.process.wait(PATIENCE)
    assert collector.has(file_of(folder, response)) and len(collector.stages(response)) == 3


@pytest.mark.parametrize("fault", [
    lambda collector, request: request.reply({"kind": "Status", "message": "the volume is full"}, 507),
    lambda collector, request: (request.path == NAMES or collector.store(request), request.reset()),
    lambda collector, request: request.reply({"stored": -1}),
], ids=["full", "stored but not acknowledged", "nonsense"])
def test_nothing_is_lost_or_doubled_in_an_outage(lab, collector, flags, kubectl, folder, fault):
    gate = lab.start_gate(**flags)
    collector.on("*", lambda request: fault(collector, request))
    response, wire = kubectl(gate)
    echo(wire, MIB)
    wire.close()
    assert notes_of(gate, response)["recording-state"] == "whole"
    wait_for(lambda: gate.metric("upload_failures_total", reason="failed") > 1)

    collector.on("*", None)
    collector.wait_for_all_of(response, folder)


def test_the_next_gate_sends_what_is_left_and_only_then_removes_it(lab, collector, flags, kubectl, folder):
    gate = lab.start_gate(**flags)
    collector.stop()
    response, wire = kubectl(gate)
    echo(wire, 10_000)
    wire.close()
    gate.wait_for_metric("audit_events_total", 3, sink="collector", result="written")
    gate.expected_exit = -signal.SIGKILL
    gate.process.kill()
    gate.process.wait()
    files, text = set(folder.iterdir()), file_of(folder, response).read_bytes()
    for path in files:
        os.utime(path, (time.time() - 3600,) * 2)

    lab.start_gate(**flags, record_sessions_maxage="1s")
    assert set(folder.iterdir()) == files and len(files) == 2
    collector.start()

    wait_for(lambda: not list(folder.iterdir()), "the files to go", 40)
    assert text in collector.files.values() and len(collector.stages(response)) == 3


def test_a_file_that_is_refused_stays_and_holds_up_no_other(lab, collector, flags, kubectl, folder):
    refused = folder / "00000000-0000-4000-8000-000000000000.jsonl"
    refused.write_text('{"line":0,"started":"2020-01-02T00:00:00Z"}\n')
    os.utime(refused, (0, 0))
    collector.answer(f"/gate/v1/recordings/2020-01-02/{refused.stem}/0", {"message": "past the retention"}, 400)
    gate = lab.start_gate(**flags)
    gate.wait_for_log("past the retention")
    response, wire = kubectl(gate)
    wire.close()
    collector.wait_for_all_of(response, folder)
    assert refused.exists() and gate.metric("upload_failures_total", reason="refused") == 1


@pytest.mark.parametrize("changes, words", [
    (dict(collector="http://127.0.0.1:1"), "must be https://"), (dict(collector_ca_file=None), "needs --collector-ca"),
    (dict(record_sessions_dir=None), "--record-sessions-dir"), (dict(collector=None), "need --collector")])
def test_wrong_flags(lab, flags, changes, words):
    result = run("serve", **lab.flags(**flags | changes))
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("observing", [None, True], ids=["enforcing", "observing"])
def test_a_flood_of_events_in_an_outage_stays_within_its_partys_share(lab, collector, flags, folder, observing):
    gate, tenant = lab.start_gate(**flags, record_sessions_maxtotal=2, observe_only=observing), lab.api.admin()
    collector.stop()
    for _ in range(60):
        with gate.connect() as client:
            client.send("GET", "/portForward/team-a/web?".ljust(16000, "x"), tenant, WEBSOCKET).status
    gate.wait_for_metric("open_requests", 0)
    gate.wait_for_metric("audit_pending_events", 0)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 0.6 * MIB
    assert gate.connect().send("GET", EXEC, lab.api.admin(), WEBSOCKET).status == 101
