"""kubelet-gate steer with real rules, under faults that a cluster is too slow for. tests/cluster has the rest."""
import datetime
import json
import os
import pathlib
import socket
import sys
import time

import pytest

from harness import Authority, wait_for
from harness.gate import run
from harness.lab import NODE
from harness.wire import PATIENCE, Broken
from steering import API_SERVER, CALLER, GATE_PORT, KUBELET_PORT, NODE_IP, PODS, PROBE, Node, nft
from trouble import stopped

pytestmark = pytest.mark.private_network(NODE_IP)
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
WITHOUT = [sys.executable, pathlib.Path(__file__).with_name("without.py")]


@pytest.fixture
def node(lab):
    made = Node(lab)
    yield made
    made.close()


def span_of(gap):
    return [datetime.datetime.fromisoformat(gap[name].replace("Z", "+00:00")).timestamp()
            for name in ("requestReceivedTimestamp", "stageTimestamp")]


def add_host_firewall(port):
    nft(f"table inet host {{ chain input {{ type filter hook input priority 0; tcp dport {port} drop; }}; }}")


def test_the_port_is_taken_on_every_address_and_given_back(node, api):
    hosts = [NODE_IP, "127.0.0.1", "127.0.0.2", "::1"]
    older = [node.connect(host) for host in hosts]
    assert {node.answers_on(client) for client in older} == {"kubelet"}
    pod = node.start_pod().start()
    assert {node.answers(host) for host in hosts} == {"gate"}
    for client in older:
        with client, pytest.raises((OSError, Broken)):
            node.answers_on(client)
    wait_for(lambda: f'kubelet_gate_node_guarded{{node="{NODE}"}} 1' in node.metrics(), "the metric")
    assert span_of(pod.wait_for_gap("node_started"))[0] == pytest.approx(
        time.time() - time.clock_gettime(time.CLOCK_BOOTTIME), abs=1)
    assert "dnat to :10270" in nft("list ruleset")  # with the node's own nft, which may be older than the gate's
    copied = b"".join(path.read_bytes() for path in (pod.dir / "steer").iterdir())
    assert copied.count(b"BEGIN PRIVATE KEY") == 1 and node.pair.key.read_bytes() in copied

    api.answer(PODS, {"kind": "Status", "reason": "Unauthorized", "code": 401}, 401)
    pod.delete()
    assert pod.steer.wait(PATIENCE) == 0
    assert node.answers() == "kubelet" and nft("list ruleset") == ""
    pod.wait_for_gap("given_back")


def test_only_the_api_server_that_came_through_has_its_nodes_proxy_honoured(node, lab, api):
    node.start_pod().start()
    for name, status in [(API_SERVER, 200), ("kube-apiserver", 403)]:
        api.grant(name, "get nodes/proxy")
        with node.connect(certificate=lab.ca.client(name)) as client:
            assert client.request("GET", PROBE, headers={"Sec-WebSocket-Key": "0" * 32}).status == 404
            assert client.request("GET", "/containerLogs/team-a/web/app").status == status


def test_a_call_that_waits_for_the_api_server_is_answered_whatever_it_was_sent_first(node):
    node.api_certificate = Authority(node.lab.directory).client(API_SERVER)  # so that the trial goes on
    pod = node.start_pod(trial="1m").start_steer().start_serve()
    wait_for(lambda: "leads to the gate" in pod.log, "the port to be taken")
    with node.connect() as client:
        client.wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        client.wire.send(b"POST /stats/summary HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
                         b"Content-Length: 1\r\nConnection: close\r\n\r\n")
        client.wire.send(b"x")
        client.wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        assert b"Audit-Id" in client.wire.receive_rest()


def test_a_translation_to_the_kubelets_port_is_no_way_around_the_gate(node):
    """As by a Service whose endpoint is the kubelet."""
    node.start_pod().start()
    nft("table ip service { chain output { type nat hook output priority -100; "
        f"tcp dport 443 dnat to {NODE_IP}:{KUBELET_PORT}; }}; }}")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((NODE_IP, 443), PATIENCE)


@pytest.mark.parametrize("damage", ["flush ruleset", "flush chain inet kubelet_gate steer",
                                    "flush set inet kubelet_gate lease",
                                    "add table inet kubelet_gate { flags dormant; }"])
def test_damaged_rules_are_restored_and_the_gap_covers_the_damage(node, damage):
    pod = node.start_pod().start()
    pod.wait_for_gap("node_started")
    node.wait_until_first_gap_is_settled()
    pod.kill_steer()
    before = time.time()
    nft(damage)
    assert node.answers() != "gate"
    after = time.time()
    pod.start_steer()
    start, end = span_of(pod.wait_for_gap("rules_removed"))
    assert before - PATIENCE < start < before and after < end
    assert node.answers() == "gate"
    assert 'kubelet_gate_unguarded_periods_total{reason="rules_removed"} 1' in node.metrics()


@pytest.mark.parametrize("damage, silent_seconds", [("flush ruleset", 0),
                                                    ("add table inet kubelet_gate { flags dormant; }", 2)])
def test_a_pod_that_takes_over_from_a_silent_steer_records_the_damage(node, damage, silent_seconds):
    old = node.start_pod().start()
    node.wait_until_first_gap_is_settled()
    new = node.start_pod().start_steer()
    old.kill_steer()
    nft(damage)
    assert node.answers() == "kubelet"
    open_at = time.time()
    wait_for(lambda: node.seconds_since_owners_check() > silent_seconds, "the owner's silence")
    start, end = span_of(new.start_serve().wait_for_gap("rules_removed"))
    assert start < open_at < end


def test_the_port_is_closed_without_a_gate_until_the_lease_ends(node):
    pod = node.start_pod(lease="4s").start()
    node.wait_until_first_gap_is_settled()
    pod.kill_serve()
    wait_for(lambda: "is closed" in pod.log, "steer to notice")
    assert node.answers() == "nobody"
    wait_for(lambda: "the gate is not running" in pod.probe().stderr, "the pod to say so")
    node.wait_until_answered_by("kubelet")
    opened = time.time()
    pod.start_serve().wait_until_ready()
    start, end = span_of(pod.wait_for_gap("lease_ended"))
    assert start <= opened < end and node.answers() == "gate"

    pod.gate.last_event(CALLER)
    logs = [gate.audit_path for gate in pod.gates] * 2
    assert run("audit", "report", *logs).stdout.count(f"the node {NODE} was unguarded from") == 1
    unguarded, = json.loads(run("audit", "report", "-ojson", *logs).stdout)["unguarded"]
    assert datetime.datetime.fromisoformat(unguarded["to"].replace("Z", "+00:00")).timestamp() == int(end)


def test_a_stranger_on_a_dead_gates_port_gets_no_caller(node):
    pod = node.start_pod(lease="0").start()
    pod.kill_steer()
    pod.kill_serve()
    with socket.create_server(("", GATE_PORT)), pytest.raises(TimeoutError):
        socket.create_connection((NODE_IP, KUBELET_PORT), 0.5)
    pod.start()
    node.wait_until_answered_by("gate")
    assert "unguarded" not in pod.log


def test_without_the_api_server_a_deleted_pod_leaves_the_port_to_the_lease(node, api):
    pod = node.start_pod(lease="4s").start()
    api.stop()
    pod.delete()
    assert node.answers() == "gate"
    assert pod.steer.wait(PATIENCE) == 0
    assert node.answers() == "kubelet" and nft("list ruleset") == ""


def test_a_container_that_restarts_keeps_the_port_shut(node):
    pod = node.start_pod().start()
    node.listed = [{"name": pod.name}]
    pod.delete()
    assert pod.steer.wait(PATIENCE) == 0 and pod.gate.process.wait(PATIENCE) == 0
    assert node.answers() == "nobody"


def test_a_deleted_pod_serves_until_the_next_has_taken_over_and_then_finishes_its_streams(node, api):
    old = node.start_pod().start()
    node.wait_until_first_gap_is_settled()
    release = node.kubelet.hold("/metrics")
    with node.connect() as client:
        api.grant(CALLER, "get nodes/metrics")
        answer = client.send("GET", "/metrics")
        node.kubelet.wait_for_request("/metrics")
        new = node.start_pod()
        node.listed = [{"name": old.name, **DELETED}, {"name": new.name}]
        old.delete()
        api.wait_for_request(PODS, 3)
        assert node.answers() == "gate"
        new.start()
        assert old.steer.wait(PATIENCE) == 0
        assert b'"draining"' in api.seen(f"{PODS}/{old.name}/status")[0].body
        assert node.answers() == "gate" and new.gate.last_event(CALLER)
        assert "kubelet_gate_open_requests 0" in node.metrics()
        assert node.start_pod().start().gate.address[1] == GATE_PORT  # which the old gate has let go of
        release.set()
        assert answer.status == 200
    assert old.gate.process.wait(PATIENCE) == 0 and new.gaps() == []


def test_a_gate_that_the_api_server_cannot_reach_gives_the_port_back(node):
    add_host_firewall(GATE_PORT)
    with node.connect() as older:
        pod = node.start_pod(trial="2s").start_steer().start_serve()
        assert pod.steer.wait(PATIENCE) == 1
        assert f"went back from port {GATE_PORT} to the kubelet" in pod.log and "the chart's value port" in pod.log
        assert node.answers() == node.answers_on(older) == "kubelet"
    assert "kubelet_gate" not in nft("list ruleset") and pod.probe().returncode == 1


def test_an_upgrade_that_the_api_server_cannot_reach_goes_back_to_the_old_gate(node):
    old = node.start_pod().start()
    add_host_firewall(GATE_PORT + 2)
    gap = old.wait_for_gap("node_started")
    with stopped(old.gate):  # so that the port changes hands before steer learns that the gap is in the trail
        new = node.start_pod(trial="2s").start_steer().start_serve()
        wait_for(lambda: "leads to the gate" in new.log, "the new gate to take the port")
    assert new.steer.wait(PATIENCE) == 1 and "to the previous gate" in new.log
    assert node.answers() == "gate" and old.gate.last_event(CALLER)
    node.wait_until_first_gap_is_settled()
    assert old.gaps() == [gap]


def test_an_api_server_with_an_unknown_certificate_names_the_value_to_set(node, lab):
    node.api_certificate = Authority(lab.directory).client(API_SERVER)
    pod = node.start_pod(trial="2s").start_steer().start_serve()
    assert pod.steer.wait(PATIENCE) == 1 and "clientCA.hostPath" in pod.log
    assert node.answers() == "kubelet"


def test_an_observing_gate_closes_older_connections_only_after_the_drain_and_between_requests(node):
    with node.connect() as older:
        pod = node.start_pod(dict(observe_only=True), drain="3s").start()
        wait_for(lambda: "kubelet_gate_older_connections 1" in node.metrics(), "the connection to be counted")
        busy_until = time.monotonic() + 5
        while time.monotonic() < busy_until:
            assert node.answers_on(older) == "kubelet"
            time.sleep(0.05)
        assert node.answers() == "gate"
        pod.wait_for_gap("older_connections")
        with pytest.raises((OSError, Broken)):
            node.answers_on(older)


def test_the_time_with_older_connections_is_recorded_when_an_enforcing_gate_ends_it(node):
    with node.connect() as older:
        node.start_pod(dict(observe_only=True)).start()
        wait_for(lambda: "kubelet_gate_older_connections 1" in node.metrics(), "the connection to be counted")
        used = time.time()
        assert node.answers_on(older) == "kubelet"
        start, end = span_of(node.start_pod().start().wait_for_gap("older_connections"))
        assert start < used < end


def test_after_a_reboot_the_gap_starts_when_the_node_was_last_guarded(node, lab):
    long_ago = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 86400
    os.utime(lab.write("disk/last-guarded", ""), (long_ago, long_ago))
    assert span_of(node.start_pod().start().wait_for_gap("node_started"))[0] == pytest.approx(long_ago, abs=1)


def test_a_pod_that_never_served_frees_the_port_of_a_dead_owner_at_an_uninstall(node, api):
    dead = node.start_pod(lease="0").start()
    dead.kill_steer()
    dead.kill_serve()
    unready = node.start_pod(lease="0").start_steer()
    wait_for(lambda: "key is in" in unready.log and node.seconds_since_owners_check() > 2, "the owner to fall silent")
    api.answer(PODS, {"kind": "Status", "reason": "Forbidden", "code": 403}, 403)
    unready.steer.terminate()
    assert unready.steer.wait(2 * PATIENCE) == 0
    assert node.answers() == "kubelet" and nft("list ruleset") == ""


def test_a_gate_of_another_release_does_not_take_the_port(node):
    first = node.start_pod().start()
    second = node.start_pod(dict(observe_only=True), namespace="others").start_steer().start_serve()
    wait_for(lambda: '"ready":1' in (second.dir / "serve/note").read_text(), "its gate to be ready")
    noted = (second.dir / "steer/note").read_text()
    wait_for(lambda: (second.dir / "steer/note").read_text() != noted, "its steer to have seen that")
    assert "another release" in second.probe().stderr
    assert node.answers() == "gate" and first.gate.last_event(CALLER) and not second.gate.events(CALLER)


def test_a_stranger_beside_a_kubelet_on_loopback_is_passed_over(lab, tmp_path):
    node = Node(lab, "127.0.0.1")
    stranger = lab.start_kubelet(Authority(tmp_path).node(NODE), "127.0.0.2", KUBELET_PORT)
    try:
        node.start_pod().start()
        assert node.answers() == "gate" and stranger.requests == []
    finally:
        node.close()


def test_a_pod_whose_kubelet_has_a_key_that_it_cannot_find_is_not_ready(node, lab, tmp_path):
    pod = node.start_pod().start()
    node.kubelet.use_certificate(Authority(tmp_path).node(NODE), lab.ca)
    wait_for(lambda: "kubelet.keyFile" in pod.probe().stderr, "the pod to say so")
    wait_for(lambda: f'kubelet_gate_node_guarded{{node="{NODE}"}} 0' in node.metrics(), "the metric")
    assert node.answers() == "gate"


def test_a_kubelet_with_a_new_certificate_is_followed(node, lab, api):
    node.start_pod().start()
    node.kubelet.use_certificate(renewed := lab.ca.node(NODE), lab.ca)
    node.kubelet.drop_connections()

    def served():
        with node.connect() as client:
            return client.wire.socket.getpeercert(binary_form=True)
    wait_for(lambda: renewed.x509.tbs_certificate_bytes in served(), "the new certificate")
    with node.connect() as client:
        api.grant(CALLER, "get nodes/metrics")
        assert client.request("GET", "/metrics").status == 200


@pytest.mark.parametrize("flags, words", [
    (dict(key_dirs="/nonexistent"), "kubelet.keyFile"),
    (dict(client_ca_files="/nonexistent"), "clientCA.hostPath")])
def test_files_that_are_not_found_name_the_value_to_set(node, flags, words):
    pod = node.start_pod(**flags).start_steer()
    assert pod.steer.wait(PATIENCE) == 1 and words in pod.log
    assert node.answers() == "kubelet"


def test_a_kernel_without_nftables_leaves_the_kubelet_its_port(node):
    pod = node.start_pod().start_steer([*WITHOUT, "nftables"])
    assert pod.steer.wait(PATIENCE) == 1 and "nf_tables" in pod.log and "inline.nodeLabel" in pod.log
    assert node.answers() == "kubelet"


def test_rules_that_the_kernel_refuses_leave_the_kubelet_its_port(node):
    pod = node.start_pod().start_steer(["setpriv", "--bounding-set=-net_admin"]).start_serve()
    assert pod.steer.wait(PATIENCE) == 1 and "Operation not permitted" in pod.log and "inline.nodeLabel" in pod.log
    assert node.answers() == "kubelet"


@pytest.mark.parametrize("note", ['{"secondPair":1e99,"ready":-1,"confirmed":"yes"}', "[" * 100000, "\0"])
def test_a_senseless_note_from_serve_opens_nothing(node, note):
    pod = node.start_pod().start()
    with stopped(pod.gate):
        wait_for(lambda: (pod.dir / "serve/note").write_text(note) and "is closed" in pod.log, "the port to close")
        assert node.answers() == "nobody"
    node.wait_until_answered_by("gate")


def test_steer_refuses_the_group_that_every_root_process_has(lab):
    result = run("steer", steer_dir=lab.directory, node_dir=lab.directory, disk_dir=lab.directory,
                 namespace="a", pod="b", selector="c=d",
                 node_name=NODE, kubeconfig=lab.kubeconfig)
    assert result.returncode == 2 and "group of their own" in result.stderr
