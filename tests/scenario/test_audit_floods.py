"""One party's flood neither erases the events of others from the audit trail nor keeps their exec from running."""
import collections
import fcntl
import json
import os
import threading
import time

import pytest

from harness import run, wait_for
from harness.gate import ROOT, without_marks
from test_audit_webhook import receiver  # noqa: F401
from trouble import COUNT, LONG_SCRAPE, RUN, RUN_RIGHTS, hang_up, log_lines, requests_in, start_either, stop_and_read

BURST = 500  # refusals of one party that get events of their own


def flood(gate, target, user, times, method="GET"):
    """Returns how many answers had each status."""
    client = gate.connect()
    return collections.Counter(client.request(method, target, user).status for _ in range(times))


def summaries_in(events):
    return [event for event in events if COUNT in event["annotations"]]


def read_events(*paths):
    return without_marks(json.loads(line) for path in paths for line in path.read_bytes().splitlines())


def test_excess_refusals_are_counted_exactly_and_others_keep_their_events(gate, api):
    tenant, other = api.user(), api.user()
    assert flood(gate, "/metrics", None, 2 * BURST) == {401: 2 * BURST}
    assert flood(gate, "/pods", tenant, 2 * BURST) == {403: 2 * BURST}
    refused = gate.get("/pods", other)
    gate.stop()

    strangers = [event for event in gate.events() if not event["user"]]
    for events in (strangers, gate.events(tenant)):
        assert requests_in(events) == 2 * BURST > len(events)
    assert summaries_in(strangers)[0]["sourceIPs"] == ["127.0.0.1"]
    summary, single = summaries_in(gate.events(tenant))[0], gate.events(tenant)[0]
    for field in ("requestURI", "verb", "user", "objectRef", "responseStatus", "stage"):
        assert summary[field] == single[field]
    assert len({event["auditID"] for event in gate.events()}) == len(gate.events())
    assert COUNT not in gate.last_event(refused)["annotations"]
    assert log_lines(gate, "summarizes refusals of")


def test_summaries_are_written_while_it_runs_and_obey_the_policy(lab, api):
    policy = lab.write("audit.yaml", json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
        {"level": "None", "nonResourceURLs": ["/quiet"]}, {"level": "Request"}]}))
    gate = lab.start_gate(audit_policy_file=policy)
    flood(gate, "/loud", None, BURST + 200)
    flood(gate, "/quiet", None, 50)

    wait_for(lambda: requests_in(gate.events()) >= BURST + 200, "the summary", timeout=30)
    assert requests_in(gate.events()) == BURST + 200 and summaries_in(gate.events())
    assert {(event["requestURI"], event["level"]) for event in gate.events()} == {("/loud", "Request")}


def test_rbac_suggest_sees_a_refusal_that_is_only_in_a_summary(gate, api):
    tenant = api.user()
    flood(gate, "/nowhere", tenant, BURST + 100)
    flood(gate, "/stats/summary", tenant, 20)
    gate.stop()
    summaries = "".join(json.dumps(event) + "\n" for event in summaries_in(gate.events()))
    result = run("rbac", "suggest", "--include-refused", input=summaries, policy_file=ROOT / "policy/kubelet.yaml")
    assert "stats" in result.stdout and tenant.name in result.stdout


def test_an_exec_passes_a_webhook_that_is_busy_with_floods(lab, api, scraper, receiver):  # noqa: F811
    gate, release = lab.start_gate(audit_webhook_config_file=receiver.config), threading.Event()
    tenant, admin, bystander = api.user(*RUN_RIGHTS), api.admin(), api.user("get nodes/metrics")

    def answer_only_the_admin(request):
        if admin.name.encode() not in request.body:
            release.wait()
        receiver.usual(request)
    receiver.on("/events", answer_only_the_admin)
    try:
        flood(gate, "/metrics", None, BURST)
        flood(gate, LONG_SCRAPE, scraper, 400)
        assert gate.metric("audit_events_total", sink="webhook", result="dropped") > 0
        scrape = gate.get(LONG_SCRAPE, bystander)
        waiting = gate.connect("h2")
        for _ in range(20):
            waiting.send("POST", RUN, tenant)
        assert gate.request("POST", RUN, admin).status == 200
    finally:
        release.set()
    wait_for(lambda: scrape.headers.get("Audit-Id") in {event["auditID"] for event in receiver.events},
             "the bystander's event")


def test_an_exec_passes_the_backlog_of_a_slow_log(lab, api, scraper):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    gate, admin = lab.start_gate(stdout=writer), api.admin()
    os.close(writer)
    with open(reader, "rb") as pipe:
        flood(gate, LONG_SCRAPE, scraper, 100)
        response = gate.connect().send("POST", RUN, admin)
        gate.wait_for_metric("audit_pending_events", 101)
        ahead = next(n for n, line in enumerate(pipe) if json.loads(line)["requestURI"] == RUN)
        assert response.status == 200 and ahead <= 4, "it may wait for the one batch that is being written"
        assert sum(event["requestURI"] == LONG_SCRAPE for event in stop_and_read(gate, pipe)) == 100 - ahead


@pytest.mark.parametrize("confined", [False, True], ids=["unconfined", "confined"])
def test_the_sensitive_log_outlasts_the_main_one(lab, api, scraper, tmp_path, confined):
    main, sensitive = tmp_path / "main/audit.log", tmp_path / "sensitive/audit.log"
    main.parent.mkdir()
    sensitive.parent.mkdir()
    gate = start_either(lab, confined, audit_log_path=main, audit_sensitive_log_path=sensitive,
                        audit_log_maxsize=1, audit_log_maxbackup=1)
    command = gate.request("POST", RUN, api.admin())
    assert gate.request("POST", RUN, scraper).status == 403
    gate.last_event(command)
    events = gate.events(command)

    flood(gate, LONG_SCRAPE, scraper, 200)
    moved = sensitive.rename(sensitive.with_name("moved"))
    hang_up(gate)
    wait_for(sensitive.exists, "a new file")
    gate.stop()

    assert events[0] not in read_events(*main.parent.iterdir())
    assert read_events(moved) == events and moved.stat().st_mode & 0o777 == 0o600


def test_a_party_is_refused_before_it_can_rotate_the_sensitive_log(lab, api, kubelet, tmp_path):
    gate = lab.start_gate(audit_sensitive_log_path=tmp_path / "sensitive.log", audit_log_maxsize=1,
                          audit_log_maxbackup=1)
    admin, tenant = api.admin(), api.user(*RUN_RIGHTS)
    before = gate.request("POST", RUN, admin)

    statuses = flood(gate, RUN.ljust(16000, "x"), tenant, 150, "POST")
    after = gate.request("POST", RUN, admin)
    gate.stop()

    assert set(statuses) == {200, 429} and after.status == 200
    assert len(kubelet.requests) == statuses[200] + 2
    kept = {event["auditID"] for event in read_events(tmp_path / "sensitive.log")}
    assert before.headers.get("Audit-Id") in kept and len(kept) == len(kubelet.requests)
    assert tenant.name in log_lines(gate, "share of the sensitive audit log")[0]


def test_fifty_tenants_and_a_restart_remove_nothing_young_and_lock_nobody_out(lab, api, tmp_path):
    flags = dict(audit_sensitive_log_path=tmp_path / "sensitive.log", audit_log_maxsize=1, audit_log_maxbackup=1)
    tenants, first = [api.user(*RUN_RIGHTS) for _ in range(50)], []
    for _ in range(2):
        gate = lab.start_gate(**flags)
        first += [gate.request("POST", RUN, tenant) for tenant in tenants]
        for tenant in tenants:
            client = gate.connect()
            while (status := client.request("POST", RUN.ljust(16000, "x"), tenant).status) == 200:
                pass
            assert status == 429
        first.append(gate.request("POST", RUN, api.admin()))
        assert gate.metric("audit_sensitive_log_largest_use_bytes") > 0
        room = gate.metric("audit_sensitive_log_room_bytes")
        gate.stop()

    assert {response.status for response in first} == {200} and 0 < room < 1 << 19
    kept = {event["auditID"] for event in read_events(*tmp_path.glob("sensitive*"))}
    assert {response.headers.get("Audit-Id") for response in first} <= kept


def test_only_age_frees_the_sensitive_logs_room(lab, api, tmp_path):
    backups = [tmp_path / f"sensitive-2020-01-0{day}T00-00-00.000.log" for day in (1, 2, 3)]
    for backup in backups:
        backup.write_bytes(b"\n" * 100_000)
    (tmp_path / "sensitive.log").write_bytes(b"\n" * (1 << 20))
    gate = lab.start_gate(audit_sensitive_log_path=tmp_path / "sensitive.log", audit_log_maxsize=1,
                          audit_log_maxbackup=1, audit_sensitive_log_minage="1h")
    assert gate.metric("audit_sensitive_log_room_bytes") == (1 << 20) - 300_000
    assert gate.metric("audit_disk_free_bytes", sink="sensitive_log") > 0

    os.utime(backups[0], (0, time.time() - 3700))
    os.utime(backups[1], (0, time.time() - 3000))
    gate.wait_for_metric("audit_sensitive_log_room_bytes", (1 << 20) - 200_000)
    assert gate.request("POST", RUN, api.admin()).status == 200
    assert [backup.exists() for backup in backups] == [False, True, True]


def test_an_observing_gate_leaves_out_what_is_over_the_share_and_says_so(lab, api, tmp_path):
    sensitive = tmp_path / "sensitive.log"
    gate = lab.start_gate(observe_only=True, audit_sensitive_log_path=sensitive, audit_log_maxsize=1,
                          audit_log_maxbackup=1)
    tenant, client = api.admin(), gate.connect()
    for _ in range(40):
        assert gate.outcome(client.request("POST", RUN.ljust(16000, "x"), tenant)) == "ok"
    dropped = gate.metric("audit_events_total", sink="sensitive_log", result="dropped")
    gate.stop()

    assert sensitive.stat().st_size < 1 << 20 and len(gate.events()) == 120
    assert 0 < dropped == json.loads(run("audit", "report", sensitive, output="json").stdout)["missingEvents"]


def test_requests_that_the_budget_turns_away_do_not_reach_the_sensitive_log(lab, api, kubelet, tmp_path):
    """They have taken nothing from their party's share of that log, so they could rotate it for free."""
    sensitive = tmp_path / "sensitive.log"
    gate = lab.start_gate(audit_sensitive_log_path=sensitive, memory_limit="32Mi")
    tenant = api.user(*RUN_RIGHTS, groups=[str(number).ljust(1000, "g") for number in range(55)])
    assert gate.request("POST", RUN, tenant).status == 200

    release, client = kubelet.hold("*"), gate.connect("h2")
    # Each is larger than the last, so that the budget refuses the newcomer and cuts no older one.
    responses = [client.send("POST", RUN + "x" * 150 * number, tenant) for number in range(100)]

    def is_turned_away(event):
        notes = event["annotations"]
        return (notes.get("authorization.k8s.io/decision"), notes.get("kubelet-gate/phase")) == ("allow", "authorizing")
    wait_for(lambda: any(map(is_turned_away, gate.events())), "an allowed request that the budget refuses")
    release.set()
    assert 503 in {response.status for response in responses}
    gate.stop()

    assert not any(map(is_turned_away, read_events(sensitive)))


def test_the_two_logs_cannot_be_one_file(lab, tmp_path):
    flags = lab.flags(audit_log_path=tmp_path / "a.log", audit_sensitive_log_path=f"{tmp_path}/./a.log")
    result = run("serve", **flags)
    assert result.returncode == 1 and "--audit-sensitive-log-path" in result.stderr and "of its own" in result.stderr
