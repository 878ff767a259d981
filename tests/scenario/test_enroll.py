"""The controller of the node accounts, through restarts, lost history, outages and refusals."""
import pathlib

import pytest

from accounts_server import ACCOUNTS, BINDINGS, NAMESPACE, NAMESPACES, NODES, ROLES, AccountsServer, status
from enroller import Enroller
from harness import run, wait_for
from harness.gate import SANDBOX

PREFIX = f"kubelet-gate:node-account:{NAMESPACE}:"


@pytest.fixture
def server(lab):
    server = AccountsServer(lab.api)
    for name in "a", "b":
        server.put(NODES, name)
    return server


def wait_for_accounts(server, *nodes):
    wait_for(lambda: server.enrolled() == set(nodes), f"accounts for exactly {nodes[:5]}")


def settled(lab, server, **flags):
    enroller = Enroller(lab, **flags)
    wait_for(lambda: enroller.metric("enroll_ready") == 1, "the controller to be ready")
    wait_for_accounts(server, *server.objects[NODES])
    enroller.wait_for_metric("enroll_pending_nodes", 0)
    return enroller


def test_each_node_gets_a_role_a_binding_and_then_an_account(lab, server):
    server.put(NODES, "b", {"metadata": {"labels": {"os": "linux", "gate": "true"}}})
    server.put(NODES, "a", {"metadata": {"labels": {"os": "linux", "gate": "false"}}})
    enroller = settled(lab, server, gate_node_labels="os=linux,gate=true")
    assert [write for write in server.writes if write[2] in ("a", PREFIX + "a")] == [
        ("POST", ROLES, PREFIX + "a"), ("POST", BINDINGS, PREFIX + "a"), ("POST", ACCOUNTS, "a")]
    assert server.objects[ROLES][PREFIX + "a"]["rules"] == [
        {"apiGroups": [""], "verbs": [verb], "resources": ["nodes/proxy"], "resourceNames": ["a"]}
        for verb in ("get", "create")]
    assert enroller.metric("enroll_gate_expected") == enroller.metric("enroll_gate_expected", account="b") == 1
    assert enroller.admin("/readyz").status == 200
    if SANDBOX:
        threads = [path.read_text() for path in pathlib.Path(f"/proc/{enroller.process.pid}/task").glob("*/status")]
        assert len(threads) > 1 and all("Seccomp:\t2" in each and "NoNewPrivs:\t1" in each for each in threads)


def test_a_restart_catches_up_and_touches_nothing_else(lab, server):
    settled(lab, server).stop()
    for collection, name in [(ROLES, "cluster-admin"), (ROLES, "kubelet-gate:node-account:other:a"), (ACCOUNTS, "ours"),
                             (BINDINGS, f"kubelet-gate:node-account:{NAMESPACE}-2:a"), (ROLES, PREFIX + "No Node")]:
        server.put(collection, name)
    server.delete(NODES, "a")
    server.put(NODES, "c")
    server.writes.clear()
    settled(lab, server)
    assert sorted((method, name.removeprefix(PREFIX)) for method, _, name in server.writes) == (
        [("DELETE", "a")] * 3 + [("POST", "c")] * 3)


def test_nothing_is_deleted_before_the_nodes_are_listed(lab, server):
    settled(lab, server).stop()
    server.writes.clear()
    lab.api.answer(NODES, status(403, "nodes is forbidden"), 403)
    enroller = Enroller(lab)
    enroller.wait_for_log("needs list and watch on nodes")
    enroller.wait_for_metric("enroll_pending_nodes", 2)
    wait_for(lambda: "listing the nodes" in enroller.admin("/readyz").text, "the reason")
    lab.api.on(NODES, None)
    enroller.wait_for_metric("enroll_ready", 1)
    assert server.writes == []


@pytest.mark.parametrize("history_is_lost", [False, True])
def test_what_happened_during_an_outage_is_made_up_for(lab, server, history_is_lost):
    enroller = settled(lab, server)
    lab.api.stop()
    wait_for(lambda: "cannot verify" in enroller.admin("/readyz").text, "the outage to show")
    rules = server.objects[ROLES][PREFIX + "b"]["rules"]
    server.put(ROLES, PREFIX + "b", server.objects[ROLES][PREFIX + "b"] | {"rules": []})
    server.delete(NODES, "a")
    many = [f"node-{number}" for number in range(120 if history_is_lost else 1)]  # more than a page
    for name in many:
        server.put(NODES, name)
    if history_is_lost:
        server.compact()
    lab.api.start()
    wait_for_accounts(server, "b", *many)
    wait_for(lambda: server.objects[ROLES][PREFIX + "b"]["rules"] == rules, "the repair")
    assert ("DELETE", ACCOUNTS, "b") not in server.writes


def test_a_binding_of_another_role_is_made_anew(lab, server):
    settled(lab, server)
    server.put(BINDINGS, PREFIX + "a", server.objects[BINDINGS][PREFIX + "a"] | {"roleRef": {"name": "cluster-admin"}})
    wait_for(lambda: server.writes[6:] == [(method, BINDINGS, PREFIX + "a") for method in ("DELETE", "POST")], "it")


def test_roles_follow_a_namespace_that_was_made_anew(lab, server):
    settled(lab, server)
    server.delete(NAMESPACES, NAMESPACE)
    server.put(NAMESPACES, NAMESPACE, {"metadata": {"uid": "second"}})
    wait_for(lambda: {each["metadata"]["ownerReferences"][0]["uid"] for collection in (ROLES, BINDINGS)
                      for each in server.objects[collection].values()} == {"second"}, "the new owner")


def test_a_node_whose_account_is_refused_holds_up_no_other_and_is_tried_again(lab, server):
    lab.api.on(ACCOUNTS, lambda request: request.reply(status(403, "exceeded quota"), 403)
               if b'"name":"a"' in request.body else lab.api.usual(request))
    enroller = Enroller(lab)
    enroller.wait_for_log("cannot create the ServiceAccount of the node a: the API server answered 403: exceeded quota")
    wait_for(lambda: "b" in server.objects[ACCOUNTS], "the other node's account")
    enroller.wait_for_metric("enroll_pending_nodes", 1)
    lab.api.on(ACCOUNTS, None)
    wait_for_accounts(server, "a", "b")


def test_a_fight_over_an_object_is_slowed(lab, server):
    enroller = settled(lab, server)
    path, spoiled = f"{ROLES}/{PREFIX}a", server.objects[ROLES][PREFIX + "a"] | {"rules": []}
    lab.api.on(path, lambda request: (lab.api.usual(request), server.put(ROLES, PREFIX + "a", spoiled)))
    server.put(ROLES, PREFIX + "a", spoiled)
    lab.api.wait_for_request(path, 17)  # what enrolling has left of a node's burst of 20 writes
    server.put(NODES, "c")
    wait_for_accounts(server, "a", "b", "c")
    assert len(lab.api.seen(path)) < 30 and enroller.metric("enroll_pending_nodes") >= 1


@pytest.mark.parametrize("policy, kept", [("enroll", ["a"]), ("tokens", [])])
def test_without_a_policy_nothing_is_granted(lab, server, policy, kept):
    enroller = settled(lab, server)
    server.in_force.remove(policy)
    enroller.wait_for_metric("node_account_policy_missing", 1, policy=policy)
    server.put(NODES, "c")
    server.delete(NODES, "b")
    wait_for_accounts(server, *kept)
    assert {method for method, _, _ in server.writes[6:]} == {"DELETE"}
    assert f"the {policy} admission policy" in enroller.admin("/readyz").text

    server.in_force.add(policy)
    wait_for_accounts(server, "a", "c")


@pytest.mark.parametrize("policy", ["enroll", "tokens"])
def test_granting_stops_without_waiting_for_the_other_dry_runs(lab, server, policy):
    enroller = settled(lab, server)
    server.stalls_after_admitting = True
    server.in_force.remove(policy)
    enroller.wait_for_metric("node_account_policy_missing", 1)
    assert enroller.metric("enroll_ready") == 0


def test_the_token_policy_is_tried_first(lab, server):
    settled(lab, server)
    assert [request.path for request in lab.api.requests if "dryRun" in request.query][:3] == [
        ACCOUNTS, ROLES, BINDINGS]


def test_with_both_policies_missing_the_accounts_are_deleted(lab, server):
    enroller = settled(lab, server)
    server.in_force.clear()
    wait_for_accounts(server)
    enroller.wait_for_metric("node_account_policy_missing", 2)


def test_the_policies_are_verified_just_before_a_grant(lab, server):
    enroller = settled(lab, server, check_interval="1h")
    server.in_force.remove("enroll")

    def is_noticed():
        server.put(NODES, f"node-{len(server.objects[NODES])}")
        return enroller.metric("node_account_policy_missing") == 1
    wait_for(is_noticed, "a check long before its time")


def test_wrong_flags_are_named():
    good = dict(namespace=NAMESPACE, rights="get nodes/proxy")
    for flag, value in [("namespace", None), ("namespace", "A"), ("rights", None), ("rights", "get secrets"),
                        ("rights", "* nodes/proxy"), ("rights", "get nodes/*"), ("rights", 'get nodes/a"'),
                        ("gate_node_labels", "linux"), ("admin_listen_address", "unix:/unused")]:
        result = run("enroll", **good | {flag: value})
        assert result.returncode == 2 and f"--{flag.replace('_', '-')}" in result.stderr, (flag, value)


def test_the_old_role_goes_once_no_old_gate_is_left(lab, server):
    pods = "/api/v1/namespaces/gates/pods"
    for collection in ROLES, BINDINGS:
        server.put(collection, "old")
    lab.api.on(f"{ROLES}/old", lambda request: lab.api.usual(request) if request.method == "DELETE"
               else request.reply({}, 200 if "old" in server.objects[ROLES] else 404))
    enroller = None
    overdue, ending = ({"metadata": {"name": f"gate-{year}", "deletionTimestamp": f"{year}-01-01T00:00:00Z"}}
                       for year in (2001, 2999))
    for code, answer in [(200, {"items": [{"metadata": {"name": "gate-1"}}]}), (200, {"items": [overdue, ending]}),
                         (200, {"metadata": {"continue": "x"}}),
                         (200, {"kind": "Status"}), (403, {}), (404, {})]:
        lab.api.answer(pods, {"kind": "PartialObjectMetadataList"} | answer, code)
        enroller = enroller or Enroller(lab, retire_role="old", retire_pod_namespace="gates",
                                        retire_pod_account="gate", retire_pod_selector="app=gate,!new")
        lab.api.wait_for_request(pods, len(lab.api.seen(pods)) + 2)
    assert "until the pod gate-1 has gone" in enroller.log and "old" in server.objects[BINDINGS]
    assert lab.api.seen(pods)[0].query["labelSelector"] == "app=gate,!new"
    assert lab.api.seen(pods)[0].query["fieldSelector"] == "spec.serviceAccountName=gate"
    assert enroller.metric("enroll_old_role_kept") == 1

    lab.api.answer(pods, {"kind": "PartialObjectMetadataList", "items": [overdue]})
    enroller.wait_for_log("deleted the ClusterRole old")
    enroller.wait_for_metric("enroll_old_role_kept", 0)
    assert [write for write in server.writes if write[2] == "old"] == [
        ("DELETE", BINDINGS, "old"), ("DELETE", ROLES, "old")]
