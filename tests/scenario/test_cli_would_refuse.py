"""What --observe-only recorded, as a table and as RBAC."""
from audit_events import gate_event, lines, report, stages, suggest
from harness import run
from test_observe_only import observe

EXEC_GRANT = "create nodes.kubelet-gate/exec, create pods/exec"


def observed(uri, route, missing, **options):
    return gate_event("agent", uri, route, **{"would-refuse": missing}, **options)


LOG = lines(observed("/pods", "pods", "get nodes.kubelet-gate/pods-redacted"), gate_event(),
            *stages(observed("/exec/team/web/main?command=id", "exec", EXEC_GRANT, status=101)),
            observed("/spec?a=1", None, "no route"), observed("/spec", None, "no route"))


def test_the_table():
    found = report(input=LOG)
    assert (found["allowed"], found["wouldRefuse"]) == (5, 4)
    assert [(row["route"], row["missing"], row["requests"], row["example"]) for row in found["wouldBeRefused"]] == [
        ("", "no route", 2, "/spec"), ("exec", EXEC_GRANT, 1, "/exec/team/web/main"),
        ("pods", "get nodes.kubelet-gate/pods-redacted", 1, "/pods")]
    assert "; 4 would be refused\n" in run("audit", "report", input=LOG).stdout
    assert "Would be refused</h2>" in run("audit", "report", html="-", input=LOG).stdout


def test_the_missing_rights_are_suggested():
    rights, notices = suggest(input=LOG)
    assert rights == ["agent: create nodes/exec of kubelet-gate", "agent: get nodes/healthz of kubelet-gate",
                      "agent: get nodes/pods-redacted of kubelet-gate", "agent: create pods/exec for web in team"]
    assert "WOULD BE REFUSED: it needs get nodes.kubelet-gate/pods-redacted" in notices and "has no route" in notices


def test_they_read_what_an_observing_gate_writes(lab):
    gate = observe(lab, routes=["pods", "container-logs"])
    agent = lab.api.user("get nodes/proxy")
    for path in ["/pods", "/containerLogs/team/web/main", "/configz", "/spec"]:
        gate.last_event(gate.get(path, agent))
    log = lines(*gate.events())
    assert [(row["route"], row["missing"]) for row in report(input=log)["wouldBeRefused"]] == [
        ("", "no route"), ("configz", "route off"), ("container-logs", "get pods/log"),
        ("pods", "get nodes.kubelet-gate/pods")]
    rights, notices = suggest(input=log)
    assert [right.split(": ")[1] for right in rights] == ["get nodes/pods of kubelet-gate", "get pods/log in team"]
    assert "has turned off" in notices and "has no route" in notices


def test_only_a_grant_of_the_route_is_ever_suggested():
    log = lines(observed("/pods", "pods", "get nodes/proxy"), observed("/pods", "pods", "* *"))
    rights, notices = suggest(input=log)
    assert rights == [] and "no grant of this policy covers" in notices


def test_no_right_is_suggested_for_a_refused_query():
    rights, notices = suggest(input=lines(observed("/pods", "pods", "body or query")))
    assert rights == [] and "body or query" in notices


def test_a_verdict_that_only_a_streams_last_event_has_counts_once():
    last = observed("/containerLogs/team/web/main", "container-logs", "get pods/log")
    started = last | {"stage": "ResponseStarted", "annotations": {
        name: value for name, value in last["annotations"].items() if not name.endswith("would-refuse")}}
    for events in [started, last, last], [last, started, last]:
        found = report(input=lines(*events))
        assert (found["requests"], found["wouldRefuse"], found["podLogs"][0]["requests"]) == (1, 1, 1)
