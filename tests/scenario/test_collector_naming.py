"""The witness: a name is right or absent."""
import itertools
import json
import random
import time

import pytest

from collecting import AUDIENCE, GATE_USER, Collector, kubelet_url
from harness import Lab, wait_for
from trouble import stopped

_pods = (f"pod-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def shared():
    with Lab() as lab:
        yield Collector(lab, session_arrival_timeout="12s").wait_until_ready()


@pytest.fixture
def collector(shared):
    yield shared
    shared.close_clients()


@pytest.fixture
def pod(collector):
    """A pod on node-1 that nobody has asked for. A stall of the machine may have blinded the witness."""
    name = next(_pods)
    collector.pods[name] = "node-1"
    wait_for(lambda: collector.person(pod=name) == "unasked", "the witness to see")
    return name


def test_a_session_gets_its_askers_whole_identity_once(collector, pod):
    collector.ask("alice", pod)
    assert collector.name(pod=pod, id="first") == {"naming": "named", "user": {
        "username": "alice", "uid": "7", "groups": ["staff", "system:authenticated"], "extra": {"scope": ["a"]}}}
    flagged = collector.metric("collector_namings_total", naming="unasked")
    assert collector.person(pod=pod) == "unasked"
    assert collector.metric("collector_namings_total", naming="unasked") == flagged + 1

    collector.ask("bob", pod)
    assert collector.person(pod=pod, id="first") == "unknown", "a question that is sent twice takes no second ask"
    assert collector.person(pod=pod) == "unknown", "an ask that may have had its session names no other"


def test_an_ask_fits_only_its_own_command_container_and_streams(collector, pod):
    collector.ask("alice", pod, ["ls", "-l"])
    for other in [kubelet_url(pod, ["ls"]), kubelet_url(pod, ["ls -l"]), kubelet_url(pod, ["ls", "-l"], "other"),
                  kubelet_url(pod, ["ls", "-l"]) + "&input=1", kubelet_url(pod, ["ls", "-l"], namespace="team-b"),
                  f"/portForward/team-a/{pod}"]:
        assert collector.person(url=other) == "unasked"
    assert collector.person(pod=pod, command=["ls", "-l"]) == "alice"
    collector.ask("bob", pod, container="")
    assert collector.person(pod=pod, container="only") == "bob"


@pytest.mark.parametrize("as_json, in_url", [("a\0b", "a\0b"), ("\ufffd\ufffd", b"\xe2\x82"), ("<" * 130000,) * 2],
                         ids=["nul", "not-utf-8", "long"])
def test_no_command_escapes_its_name(collector, pod, as_json, in_url):
    collector.ask("alice", pod, ["echo", *[as_json] * 3, ""])
    assert collector.person(pod=pod, command=["echo", *[in_url] * 3, ""]) == "alice"


def test_like_asks_are_let_through_one_by_one(collector, pod):
    people = [f"person-{number}" for number in range(20)]
    answers = []
    for person in people:
        seen = collector.metric("collector_asks_total")
        answers.append(collector.send_ask(person, pod, timeout="30s"))
        collector.wait_for_metric("collector_asks_total", seen + 1)
    for person, answer in zip(people, answers):
        assert answer.json()["response"]["allowed"]
        assert collector.person(pod=pod) == person


def test_asks_that_overlap_are_ambiguous_until_each_has_had_its_session(collector, pod):
    collector.ask("alice", pod)
    collector.ask("bob", pod)
    assert collector.name(pod=pod) == {"naming": "ambiguous", "candidates": "alice, bob"}
    collector.ask("carol", pod)
    assert [collector.person(pod=pod) for _ in range(3)] == ["ambiguous", "ambiguous", "unasked"]
    collector.ask("dave", pod)
    collector.ask("dave", pod)
    assert [collector.person(pod=pod) for _ in range(2)] == ["dave", "dave"]


def test_an_ask_that_the_api_server_stops_waiting_for_counts_at_once(collector, pod):
    collector.ask("alice", pod)
    seen = collector.metric("collector_asks_total")
    held = collector.send_ask("bob", pod, timeout="30s")
    collector.wait_for_metric("collector_asks_total", seen + 1)
    held.cancel()
    assert collector.person(pod=pod) == "ambiguous"


def test_whatever_is_delayed_or_refused_no_name_is_wrong(collector, pod):
    chance, results = random.Random(1), []
    for trial in range(25):
        command, on_their_way = [str(trial)], []
        for _ in range(12):
            if on_their_way and chance.random() < 0.65:
                person, container = on_their_way.pop(chance.randrange(len(on_their_way)))
                results.append(collector.person(pod=pod, command=command, container=container))
                assert results[-1] in (person, "ambiguous", "unknown")
                continue
            person = chance.choice(["alice", "bob", "carol"])
            asked, container = chance.choice([("app", "app"), ("", "app"), ("debugger", "debugger")])
            collector.ask(person, pod, command, asked, timeout="0s")
            if chance.random() < 0.9:
                on_their_way.append((person, container))
        collector.close_clients()
    assert {"alice", "bob", "carol", "ambiguous"} <= set(results)


def test_a_gate_learns_and_spoils_nothing_of_another_node(collector, pod):
    collector.ask("alice", pod)
    assert collector.name("node-2", pod=pod) == collector.name("node-2", pod="idle") == {"naming": "unasked"}
    assert collector.person(pod=pod) == "alice"


def test_a_gate_cannot_ask_without_end(collector):
    client, body = collector.connect(), json.dumps({"id": "x", "uri": kubelet_url(), "padding": "x" * (7 << 20)})
    assert 429 in (client.request("POST", "/gate/v1/names", collector.token("node-9"), body=body).status
                   for _ in range(30))


def test_only_the_secret_path_reaches_the_witness_and_only_gates_ask(collector, pod):
    assert collector.send_ask("mallory", pod, secret="0" * 32).status == 401
    assert collector.send_ask("mallory", pod, secret="").status == 401
    api, body = collector.lab.api, json.dumps({"id": "x", "uri": kubelet_url(pod)})
    for user, status in [(None, 401), (api.user(name=GATE_USER, node="node-1"), 401),
                         (api.user(node="node-1", audiences=[AUDIENCE]), 403),
                         (api.user(name=GATE_USER, audiences=[AUDIENCE]), 403)]:
        assert collector.request("POST", "/gate/v1/names", user, body=body).status == status
    impersonated = [("X-Remote-User", GATE_USER), ("X-Remote-Extra-authentication.kubernetes.io%2fnode-name", "node-1")]
    assert collector.request("POST", "/gate/v1/names", None, impersonated, body,
                             certificate=collector.front_proxy).status == 403
    assert collector.person(pod=pod) == "unasked"


def test_a_flood_of_asks_costs_other_namespaces_no_name_and_hides_nobody(lab):
    collector, pod = Collector(lab).wait_until_ready(), "web"
    collector.ask("mallory", pod, ["first"])
    client = collector.connect()
    for number in range(1030):
        collector.ask("mallory", "absent", [str(number)], client=client)
    assert collector.metric("collector_dropped_asks_total") > 0
    wait_for(lambda: collector.person(pod=pod, namespace="calm") == "unasked", "the witness to see")
    collector.ask("mallory", pod, ["one more"])
    for person, where, command, expected in [("bob", "calm", "sh", "bob"), ("mallory", "team-a", "sh", "mallory"),
                                             ("bob", "team-a", "first", "unknown")]:
        collector.ask(person, pod, [command], namespace=where)
        assert collector.person(pod=pod, command=[command], namespace=where) == expected


def test_nobody_is_named_while_an_ask_may_have_been_missed(lab):
    collector = Collector(lab, webhook_seconds=3, session_arrival_timeout="1s")
    collector.ask("alice", command=["early"])
    assert collector.admin("/readyz").status == 503
    assert collector.person(command=["early"]) == collector.person() == "unknown"
    collector.wait_until_ready()
    collector.ask("bob")
    with stopped(collector):
        time.sleep(1)
    assert collector.person() == "unknown"


def test_an_ask_that_no_gate_saw_is_listed_as_unrecorded(lab):
    collector = Collector(lab, session_arrival_timeout="1s").wait_until_ready()
    collector.ask("alice", command=["seen"])
    collector.name(command=["seen"])
    collector.ask("bob", command=["refused"])
    collector.ask("carol", "absent")
    bob, carol = wait_for(lambda: len(rows := collector.sessions()) == 2 and rows, "two rows")
    assert (bob["spec"]["person"], bob["spec"]["node"], bob["spec"]["command"]) == ("bob", "node-1", ["refused"])
    assert bob["status"]["recording"] == carol["status"]["recording"] == "unrecorded"
    assert "no gate" in bob["status"]["message"] and "does not exist" in carol["status"]["message"]
    assert collector.person(command=["refused"]) == "unknown"

    # Bob's session may only be late, and after an ambiguous one, so may Dave's.
    collector.ask("dave", command=["refused"])
    assert collector.person(command=["refused"]) in ("ambiguous", "unknown")
    collector.ask("bob", command=["refused"])
    assert collector.person(command=["refused"]) in ("ambiguous", "unknown")
