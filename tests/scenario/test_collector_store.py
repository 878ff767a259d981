"""What the collector takes from gates, how it keeps it, and what it serves."""
import concurrent.futures
import contextlib
import datetime
import json
import subprocess
import uuid

import pytest

from collecting import BASE, TABLE, Collector, Session, lines, now, stamp
from harness import Broken, run, wait_for

DAY = datetime.timedelta(days=1)


@pytest.fixture
def collector(lab):
    return Collector(lab)


def stored(collector):
    return {str(path.relative_to(collector.store)): path.read_bytes()
            for path in collector.store.rglob("*") if path.is_file()}


def names(rows):
    return [row["metadata"]["name"] for row in rows]


def test_a_session_is_whole_only_once_its_end_and_all_its_recording_are_stored(collector):
    early, late, cut = Session(command=["ls", "-l"]), Session(), Session()
    collector.send_events(early.first, late.first)
    assert collector.status(early) == {"recording": "unfinished"}
    assert collector.recording(early).status == 404
    collector.send_recording(early, 0, 2)
    assert collector.recording(early).body == lines(early.recording[:2])

    collector.send_recording(late)
    collector.send_events(early.last(), late.last(), cut.last(recording_state="partial", recording_error="too long"))
    assert [collector.status(each)["recording"] for each in (early, late, cut)] == ["unfinished", "whole", "partial"]
    collector.send_recording(early, 2)
    assert collector.sessions()[0] == {
        "kind": "Session", "apiVersion": "evidence.kubelet-gate/v1",
        "metadata": {"name": early.id, "namespace": "team-a", "creationTimestamp": stamp(early.started)[:19] + "Z"},
        "spec": {"node": "node-1", "type": "exec", "started": stamp(early.started), "naming": "named",
                 "person": "alice", "user": "kube-apiserver-kubelet-client", "pod": "web", "container": "app",
                 "command": ["ls", "-l"]},
        "status": {"recording": "whole", "ended": early.last()["stageTimestamp"], "outcome": "ok", "exitCode": 7,
                   "bytesSent": 3, "bytesReceived": 0}}
    assert collector.recording(early).body == lines(early.recording)
    assert collector.recording(early, day=early.day, node="node-1", offset=9).body == lines(early.recording)[9:]


def test_a_gate_can_only_add_to_its_own_nodes_evidence(collector):
    session, other = collector.keep(Session()), Session("node-2")
    collector.send_recording(other, 0, 2)
    before, rows = stored(collector), collector.sessions()
    size = len(lines(session.recording))

    def upload(kind, objects, id=session.id, offset=0, day=session.day):
        return collector.upload(kind, "node-1", day, id, offset, objects if type(objects) is bytes else lines(objects))
    for offset in (0, 1, size + 1):
        assert upload("recordings", [{"forged": True}], offset=offset).json() == {"stored": size}
    sequenced = {**session.first, "annotations": {**session.first["annotations"], "kubelet-gate/sequence": "node-2/1"}}
    for refused in [upload("recordings", [{**session.recording[1], "line": 3}], offset=size),
                    upload("recordings", other.recording, other.id),
                    upload("recordings", session.recording, other.id),
                    upload("recordings", [{**other.recording[0], "node": "node-1"}, other.recording[2]], other.id),
                    upload("events", [other.first]), upload("events", [sequenced]), upload("events", other.recording),
                    upload("events", [{**session.first, "items": [other.first]}]),
                    upload("events", lines([session.first])[:-1]), upload("events", b"[" + b"0," * 10**6 + b"0]\n"),
                    upload("events", lines([session.first]).replace(b"alice", b"\x01" * 1000)),
                    upload("events", [session.first], id="_index"), upload("events", [session.first], id="%2e%2e"),
                    upload("events", [session.first], day="1999-01-01"),
                    upload("events", [session.first], day=stamp(now() + 3 * DAY)[:10])]:
        assert (refused.status, refused.json()["kind"]) == (400, "Status")
    assert collector.get(f"{BASE}/sessions", collector.token("node-1")).status == 403
    assert collector.request("DELETE", f"/gate/v1/events/{session.day}/{session.id}/0",
                             collector.token("node-1")).status == 405
    assert stored(collector) == before

    collector.send_events(session.last(person="bob", exit_code="0"), session.first)
    assert collector.sessions() == rows


def test_kills_during_uploads_double_and_tear_nothing(lab, collector):
    session = Session(output=["A" * 20000] * 120)
    others = [Session() for _ in range(150)]
    files = {("recordings", session.id): lines(session.recording),
             ("events", str(uuid.uuid4())): lines([session.last(), *(event for each in others
                                                                     for event in (each.first, each.last()))])}

    def send(collector, kind, id):
        text, offset = files[kind, id], 0
        while offset < len(text):
            end = text.find(b"\n", offset + len(text) // 25) + 1 or len(text)
            offset = collector.upload(kind, "node-1", session.day, id, offset, text[offset:end]).json()["stored"]

    for count in range(1, 5):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            collector.token("node-1")
            senders = [pool.submit(send, collector, *key) for key in files]
            wait_for(lambda: len(list(collector.store.glob("*/node-1/*/*/*"))) >= 9 * count, "more pieces")
            collector.kill()
        assert all(isinstance(each.exception(), (Broken, OSError, type(None))) for each in senders)
        # What a kill in the middle of a write leaves.
        for folder in collector.store.glob("*/node-1/*/*"):
            whole = [path.name.split("-") for path in folder.iterdir()]
            end = max((int(end) for start, end, rest in whole
                       if (folder / f"{start}-{end}-{rest}").stat().st_size == int(end) - int(start)), default=0)
            (folder / f"{end:012}-{end + 5000:012}-999.jsonl").write_text('{"torn')
        (collector.store / session.day / "_index").mkdir(exist_ok=True)
        (collector.store / session.day / "_index/0000009-0000500.jsonl").write_text('{"torn')
        collector = Collector(lab, collector)
    for key in files:
        send(collector, *key)
    assert collector.recording(session).body == files["recordings", session.id]
    assert names(collector.sessions()) == [each.id for each in (session, *others)]
    assert collector.status(session)["recording"] == "whole"
    for (kind, id), text in files.items():
        pieces = sorted((collector.store / session.day / "node-1" / kind / id).iterdir())
        assert b"".join(path.read_bytes() for path in pieces) == text


def test_lists_are_selected_paged_and_in_order(lab, collector):
    noon = now().replace(hour=12) - DAY
    sessions = [Session(f"node-{i % 2}", ["alice", 'b,"=\\ob', "carol"][i % 3], f"team-{'ab'[i % 5 == 0]}",
                        started=noon - DAY * (2 - i // 200) + datetime.timedelta(seconds=i)) for i in range(600)]
    for node in ("node-0", "node-1"):
        collector.send_events(*(each.last() for each in reversed(sessions) if each.node == node), node=node)
    collector.stop()
    collector = Collector(lab, collector)
    ids = [each.id for each in sessions]
    for selector, expected in [
            ("", ids), ("person=alice", ids[::3]), ('spec.person==b\\,"\\=\\\\ob', ids[1::3]),
            ("node!=node-1,person=alice", ids[::6]), ("metadata.namespace=team-b", ids[::5]), ("recording=whole", []),
            (f"day={sessions[200].day}", ids[200:400]), (f"id={ids[7][:13]}", ids[7:8]),
            (f"since={stamp(sessions[150].started)},until={stamp(sessions[450].started)}", ids[150:450])]:
        assert names(collector.sessions(selector)) == expected, selector
    pages = [collector.api_get("/namespaces/team-b/sessions", limit=40).json()]
    while token := pages[-1]["metadata"].get("continue"):
        pages.append(collector.api_get("/namespaces/team-b/sessions", limit=40, **{"continue": token}).json())
    assert [name for page in pages for name in names(page["items"])] == ids[::5] and len(pages[0]["items"]) == 40
    for query in [{"fieldSelector": "colour=red"}, {"fieldSelector": "since=noon"}, {"fieldSelector": "day!=x"},
                  {"labelSelector": "a=b"}, {"continue": "x"}, {"limit": "-1"}, {"watch": "true"}, {"events": ".."}]:
        assert collector.api_get("/sessions", **query).status == 400, query


def test_the_table_shows_callers_text_as_text(collector):
    shell, forward, flagged = Session(command=["echo", "\x1b[2J\n\0é", "x" * 3000]), Session(), Session()
    forward.first.update(requestURI="/portForward/team-a/web")
    forward.first["objectRef"]["subresource"] = "portforward"
    flagged.first["annotations"]["kubelet-gate/naming"] = "unasked"
    collector.keep(shell)
    collector.send_events(forward.last(recording="", exit_code="", bytes_received="80"), flagged.first)
    table = collector.api_get("/sessions", headers=TABLE).json()
    rows = [dict(zip((column["name"] for column in table["columnDefinitions"]), row["cells"])) for row in table["rows"]]
    assert rows[0].pop("Command").startswith("echo \\x1b[2J\\x0a\\xef\\xbf\\xbdé xxx")
    assert table["rows"][0]["cells"][-2].endswith("x...TRUNCATED")
    assert rows[0] == {"Name": shell.id, "Person": "alice", "Pod": "web", "Container": "app", "Node": "node-1",
                       "TTY": "false", "Started": stamp(shell.started)[:19] + "Z", "Duration": "1m5s", "Exit": "7",
                       "Recording": "whole", "Message": "<none>"}
    assert (rows[1]["Recording"], rows[1]["Command"]) == ("none", "(port-forward: 80 bytes in, 3 out)")
    assert (rows[2]["Person"], rows[2]["Duration"]) == ("unasked", "<none>")
    assert table["rows"][0]["object"]["metadata"]["namespace"] == "team-a"


def test_a_tenant_sees_its_namespace_and_each_reading_is_audited(collector, api):
    ours, theirs = collector.keep(Session()), collector.keep(Session(namespace="team-b"))
    lister = api.user("list sessions.evidence.kubelet-gate", "get sessions.evidence.kubelet-gate", namespace="team-a")
    reader = api.user("get sessions.evidence.kubelet-gate/recording", namespace="team-a")
    own = "/namespaces/team-a/sessions"
    assert names(collector.api_get(own, lister.name).json()["items"]) == [ours.id]
    assert collector.api_get(own, lister.name, fieldSelector="metadata.namespace=team-b").json()["items"] == []
    for path, user, status in [("/sessions", lister, 403), ("/namespaces/team-b/sessions", lister, 403),
                               (f"{own}/{theirs.id}", lister, 404), (f"{own}/{ours.id}/recording", lister, 403),
                               (f"{own}?events={ours.day}", lister, 400), (f"{own}/{theirs.id}/recording", reader, 404),
                               (f"{own}/{ours.id}/recording", reader, 200)]:
        assert collector.api_get(path, user.name).status == status, path
    assert collector.get(f"{BASE}/sessions", headers=[("X-Remote-User", collector.auditor)]).status == 401

    wait_for(lambda: len(collector.events(reader)) == 4, "two events for each reading")
    logged = collector.last_event(reader)
    assert (logged["objectRef"]["name"], logged["objectRef"]["subresource"]) == (ours.id, "recording")
    assert ours.day in collector.api_get("/sessions", events="days").json()["days"]
    kept = [json.loads(line) for line in collector.api_get("/sessions", events=ours.day).body.splitlines()]
    assert sorted(event["auditID"] for event in kept) == sorted([ours.id, theirs.id] * 2 + [logged["auditID"]])


def test_old_days_are_removed_and_damage_is_shown(lab, collector):
    old, kept = collector.keep(Session(started=now() - 3 * DAY)), collector.keep(Session(started=now() - 2 * DAY))
    collector.stop()
    collector = Collector(lab, collector, retention="2d")
    collector.wait_for_log(f"removed the evidence of {old.day}")
    assert names(collector.sessions()) == [kept.id] and not (collector.store / old.day).exists()
    collector.stop()

    index, = collector.store.glob("*/_index/*")
    index.write_bytes(bytes(index.stat().st_size))
    collector = Collector(lab, collector)
    notice, = collector.sessions(f"person=alice,since={stamp(kept.started)}")
    assert notice["status"]["recording"] == "unlisted" and "damaged" in notice["status"]["message"]
    notice, = collector.sessions(path="/namespaces/team-b/sessions")
    assert (notice["status"]["recording"], notice["metadata"]["namespace"]) == ("unlisted", "team-b")


def test_one_node_cannot_fill_the_volume_and_a_full_one_loses_nothing(lab, cannot_run):
    store = lab.directory / "store"
    mounting = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=12m none {store} && exec "$0" "$@"']
    store.mkdir()
    if subprocess.run([*mounting, "true"], capture_output=True).returncode != 0:
        cannot_run("cannot make a mount namespace")
    collector = Collector(lab, prefix=mounting)

    def fill(node):
        for count in range(100):
            session = Session(node, output=["A" * 20000] * 12)
            if (answer := collector.send_recording(session)).status != 200:
                return count, session, answer
    count, refused, answer = fill("node-2")
    assert answer.status == 503 and "its share" in answer.json()["message"] and 28 < count < 38
    assert collector.status(collector.keep(Session()))["recording"] == "whole"
    assert "full" in [fill(f"node-{number}") for number in range(3, 6)][-1][2].json()["message"]
    assert collector.metric("collector_store_failures_total") == 4
    assert collector.send_recording(refused, 0, 0).json() == {"stored": 0}
    assert collector.recording(Session()).status == 404 and len(collector.sessions()) == 1


def test_a_reader_that_leaves_or_stalls_holds_up_nobody(collector):
    session = Session(output=["A" * 20000] * 300)
    collector.keep(session)
    target, user = f"{BASE}/namespaces/team-a/sessions/{session.id}/recording", [("X-Remote-User", collector.auditor)]
    client = collector.connect("h2", collector.front_proxy)
    stalled, leaving = (client.send("GET", target, headers=user) for _ in range(2))
    assert stalled.status == leaving.status == 200
    leaving.cancel()
    assert collector.recording(session).body == lines(session.recording)
    next(collector.store.glob("*/node-1/recordings/*/*")).unlink()
    with pytest.raises(Broken):
        stalled.body
    with contextlib.suppress(Broken):
        assert collector.request("POST", "/gate/v1/names", None, [("Content-Length", str(9 << 20))]).status == 413


@pytest.mark.parametrize("change, words", [({"retention": "soon"}, "--retention"), ({"store_dir": None}, "--store-dir"),
                                           ({"store_dir": "/nonexistent"}, "cannot write in /nonexistent"),
                                           ({}, "at least 24")])
def test_bad_flags_are_named(lab, change, words):
    flags = dict(store_dir=lab.directory, gate_users="gate", witness_secret_file=lab.write("secret", "short"),
                 kubeconfig=lab.kubeconfig, tls_cert_file=lab.serving.cert, tls_private_key_file=lab.serving.key,
                 secure_listen_address="127.0.0.1:0", admin_listen_address="", sandbox=False)
    result = run("collect", **flags | change)
    assert result.returncode != 0 and words in result.stderr
