"""audit report with the API server's log beside the gate's: who was behind each call, and what that log lacks."""
import datetime

import pytest

from audit_events import api_event, base_event, gate_event, lines, report, stages, suggest
from harness import run

API_SERVER = "kube-apiserver-kubelet-client"
SHELL = "container=main&command=sh"


def at(seconds):
    return (datetime.datetime(2026, 1, 2, 3) + datetime.timedelta(seconds=seconds)).isoformat() + "Z"


def asked(user, subresource="exec", query=SHELL, time=100, pod="web", status=101, decision="allow", **members):
    """The API server's event of a request about a pod."""
    event = base_event(user, f"/api/v1/namespaces/team/pods/{pod}/{subresource}?{query}", "ResponseComplete", status,
                       decision, at(time))
    return event | {"verb": "create", "stageTimestamp": at(time), **members,
                    "objectRef": {"resource": "pods", "namespace": "team", "name": pod, "subresource": subresource}}


def passed_on(uri="/exec/team/web/main?command=sh&input=1", route="exec", time=100.02, status=101, **annotations):
    """The gate's event of a call that the API server made."""
    return gate_event(API_SERVER, uri, route, time=at(time), status=status, **annotations)


PERIOD = [asked("earlier", pod="other", time=0), asked("later", pod="other", time=200)]


def people(*events, table="commands", **flags):
    return sorted(row["person"] for row in report(input=lines(*PERIOD, *events), **flags)[table]
                  if row["user"] == API_SERVER for _ in range(row["requests"]))


@pytest.mark.parametrize("theirs, ours", [
    (asked("alice"), passed_on()),
    (asked("alice", query="command=sh"), passed_on()),
    (asked("alice", query="command=a+b&command=%zz&command=c;d&container=main&container=x"),
     passed_on("/exec/team/web/uid/main?command=a%20b")),
    (asked("alice", "attach", "container=main"), passed_on("/attach/team/web/main?input=1", "attach")),
    (asked("alice", "portforward", "ports=80"), passed_on("/portForward/team/web", "port-forward")),
    (asked("alice", status=403), passed_on(status=403, decision="forbid")),
    (api_event("alice", "/exec/team/web/main?command=sh", status=101) | {"requestReceivedTimestamp": at(100)},
     passed_on("/exec/team/web/main")),
    ({"timestamp": at(100), "insertId": "a", "protoPayload": {
        "methodName": "io.k8s.core.v1.pods.exec.create", "resourceName": "core/v1/namespaces/team/pods/web/exec",
        "authenticationInfo": {"principalEmail": "alice"}}}, passed_on()),
], ids=["exec", "only container", "spelling", "attach", "port-forward", "refused by the gate", "proxy", "gke"])
def test_one_candidate_is_named_in_any_order(theirs, ours):
    assert people(theirs, *stages(ours)) == people(ours, theirs, theirs) == ["alice"]


@pytest.mark.parametrize("other", [
    asked("bob", query="container=main&command=id"), asked("bob", query="container=main&command=sh&command="),
    asked("bob", query="container=side&command=sh"), asked("bob", pod="web2"), asked("bob", "attach"),
    asked("bob", time=94), asked("bob", time=106), asked("bob", status=403, decision="forbid"),
    asked("bob", status=403)])
def test_a_request_that_differs_is_no_candidate(other):
    assert people(asked("alice"), other, passed_on()) == ["alice"]


def test_several_candidates_are_all_listed_whatever_the_audit_id_says():
    log = [asked("bob", time=99.9), asked("alice", auditID="same"), passed_on() | {"auditID": "same"},
           passed_on(time=99.9)]
    [row] = report(input=lines(*log))["commands"]
    assert (row["attribution"], row["candidates"], row["person"], row["requests"]) == (
        "ambiguous", ["alice", "bob"], "ambiguous: alice, bob", 2)
    assert people(asked("alice"), asked("alice", time=101), passed_on(), passed_on(time=101)) == ["alice"] * 2


def test_what_the_api_server_relays_of_the_client_tells_like_calls_apart():
    theirs = [asked("alice", userAgent="kubectl/1", sourceIPs=["10.9.9.9", "10.0.0.1"]),
              asked("bob", userAgent="kubectl/2", sourceIPs=["10.0.0.2"])]
    both = ["ambiguous: alice, bob"]
    assert people(*theirs, passed_on() | {"userAgent": "kubectl/2"}) == ["bob"]
    assert people(*theirs, passed_on() | {"sourceIPs": ["10.0.0.1", "10.1.1.1"]}) == ["alice"]
    assert people(*theirs, passed_on() | {"sourceIPs": ["10.0.0.1", "10.0.0.2", "10.1.1.1"]}) == both
    assert people(theirs[0] | {"userAgent": "Go-http-client/1.1"}, theirs[1],
                  passed_on() | {"userAgent": "Go-http-client/1.1"}) == both


def test_the_skew_is_stated():
    assert people(asked("alice", time=104.9), passed_on()) == ["alice"]
    assert people(asked("alice", time=130), passed_on()) == ["NOT IN THE API SERVER'S LOG"]
    assert people(asked("alice", time=130), passed_on(), clock_skew="30s") == ["alice"]
    assert people(asked("alice"), asked("bob", time=99.5), passed_on(), clock_skew="100ms") == ["alice"]


def test_an_impersonation_names_both_and_either_selects_it():
    first, _, last = stages(asked("admin"))
    log = [first, last | {"impersonatedUser": {"username": "bob"}}, passed_on()]
    assert people(*log) == people(*log, user="admin") == people(*log, user="bob") == ["admin as bob"]
    assert people(*log, user="carol") == []


def test_a_call_that_the_api_servers_log_lacks_is_flagged():
    stolen = [passed_on() | {"sourceIPs": ["10.6.6.6"]}, passed_on("/pods", "pods", status=200)]
    found = report(input=lines(*PERIOD, *stolen))
    assert [(row["source"], row["target"], row["command"]) for row in found["unlogged"]] == [
        ("10.6.6.6", "team/web/main", "sh"), ("", "/pods", "")]
    assert found["unlogged"][0]["why"] == "the API server's log has no such call"
    assert "check that its audit policy" in found["unlogged"][1]["why"]
    assert found["commands"][0]["attribution"] == "missing" and "certificate is stolen" in found["notices"][0]
    assert "that its log lacks\n  CALLER" in run("audit", "report", input=lines(*PERIOD, *stolen)).stdout


def test_a_thief_cannot_hide_behind_a_like_call():
    log = [asked("alice"), passed_on(), passed_on(time=101)]
    assert people(*log) == ["ambiguous: alice, or a caller that the API server did not log"] * 2
    assert [row["requests"] for row in report(input=lines(*log))["unlogged"]] == [1]
    assert len(report(input=lines(*log), since=at(101))["unlogged"]) == 1


def test_nothing_is_flagged_that_the_log_could_not_hold():
    alone = report(input=lines(passed_on()))
    assert (alone["commands"][0]["attribution"], alone["unlogged"], alone["notices"]) == ("unknown", [], [])
    late = report(input=lines(*PERIOD, passed_on(time=300)))
    assert (late["commands"][0]["attribution"], late["unlogged"]) == ("unknown", [])
    assert "covers 2026-01-02T03:00:00Z to 2026-01-02T03:03:20Z" in late["notices"][0]
    assert "give the gate's log" in report(input=lines(*PERIOD))["notices"][0]


def test_only_the_api_servers_identity_is_joined():
    log = lines(asked("alice"), passed_on() | {"user": {"username": "control-plane"}})
    assert [(row["person"], row["attribution"]) for row in report(input=log)["commands"]] == [
        ("control-plane", "direct")]
    assert report(input=log, api_server_users="control-plane")["commands"][0]["person"] == "alice"


def test_who_read_which_pods_logs():
    log = lines(asked("alice", "log", "follow=true", status=200),
                passed_on("/containerLogs/team/web/main?follow=true", "container-logs", status=200),
                gate_event("shipper", "/logs/pods/team_db_uid/main/0.log", "node-logs"),
                gate_event("shipper", "/logs/containers/db_team_side-car-0a1b.log", "node-logs"),
                gate_event("shipper", "/logs/syslog", "node-logs"))
    assert [(row["person"], row["target"]) for row in report(input=log)["podLogs"]] == [
        ("alice", "team/web/main"), ("shipper", "team/db/main"), ("shipper", "team/db/side-car")]
    table = run("audit", "report", input=log).stdout.split("Who read which pod's logs\n")[1].splitlines()
    assert table[0].split()[:2] == ["CALLER", "PERSON"] and table[1].split()[:2] == [API_SERVER, "alice"]


@pytest.mark.parametrize("flags, users", [
    ({"namespace": "a"}, "12"), ({"namespace": "a,b"}, "123"), ({"pod": "web"}, "13"), ({"pod": "b/web"}, "3"),
    ({"node": "node-b"}, "34"), ({"node": "node-b", "namespace": "a"}, "")])
def test_namespace_pod_and_node_select_requests(flags, users):
    log = lines(gate_event("1", "/exec/a/web/main", "exec"), gate_event("2", "/namespaces/a/pods", "tenant-pods"),
                gate_event("3", "/containerLogs/b/web/main", "container-logs", node="node-b"),
                gate_event("4", node="node-b"))
    assert "".join(row["user"] for row in report(input=log, **flags)["calls"]) == users


def test_a_relayed_call_still_uses_nodes_proxy_and_counts_once():
    ours = passed_on("/pods", "pods", status=200, relayed="true")
    theirs = api_event("agent", "/pods/") | {"requestReceivedTimestamp": at(100)}

    def rows(*events):
        return [(row["user"], row["through"], row["requests"]) for row in report(input=lines(*events))["legacy"]]
    assert rows(ours) == [(API_SERVER, "apiserver", 1)]
    assert rows(ours, theirs) == [("agent", "apiserver", 1)]
    assert rows(passed_on()) == []


def test_kubectl_through_a_gate_that_observes_does_not_use_nodes_proxy():
    log = lines(passed_on(legacy="true"), passed_on("/containerLogs/team/web/main", "container-logs", legacy="true"),
                gate_event(legacy="true"))
    assert [row["user"] for row in report(input=log)["legacy"]] == ["agent"]


@pytest.mark.parametrize("annotations, theirs, person", [
    (dict(naming="named", person="bob"), [], "bob"),
    (dict(naming="ambiguous", candidates="alice, bob"), [], "ambiguous: alice, bob"),
    (dict(naming="unknown"), [], "unknown"),
    (dict(naming="unasked"), [], "NOBODY ASKED THE API SERVER"),
    (dict(naming="unknown"), [asked("alice")], "alice"),
    (dict(naming="named", person="bob"), [asked("alice"), asked("bob")], "bob"),
    (dict(naming="named", person="bob"), [asked("admin", impersonatedUser={"username": "bob"})], "admin as bob"),
    (dict(naming="named", person="bob"), [asked("alice")], "ambiguous: bob, alice")])
def test_what_the_collector_told_the_gate_counts_too(annotations, theirs, person):
    log = lines(*theirs, passed_on(**annotations))
    found = report(input=log, api_server_users="another")
    assert [row["person"] for row in found["commands"]] == [person]
    assert len(found["unlogged"]) == (annotations["naming"] == "unasked")
    assert len(report(input=log, user="bob")["commands"]) == ("bob" in person)


def test_nothing_is_suggested_for_the_api_servers_own_user():
    log = lines(asked("alice"), passed_on(), passed_on(status=403, decision="forbid", outcome="forbidden"),
                gate_event("another-name", "/pods", "pods", relayed="true"), gate_event())
    rights, notices = suggest(input=log, include_refused=True)
    assert rights == ["agent: get nodes/healthz of kubelet-gate"]
    assert f"{API_SERVER}: Left out: calls that the API server made" in notices
