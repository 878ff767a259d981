"""session and audit report read a real collector: through a stand-in for the API server, and from its folder."""
import datetime
import json
import os
import pty
import subprocess

import pytest

from collecting import BASE, Collector, now, stamp
from harness import BINARY, PATIENCE, Lab, run, wait_for
from rbac_server import RbacServer
from recordings import EXIT_7, STATUS, STDIN, STDOUT, Recording, WebSocket, conversation, transcript_lines

V5 = WebSocket("v5.channel.k8s.io")


class Aggregator(RbacServer):
    """Passes each call on to the collector, as the user that its token names. It can break off recordings."""

    def __init__(self, directory, collector):
        self.collector, self.cut_at = collector, None
        super().__init__(directory)

    def usual(self, request):
        user = request.headers.get("Authorization").removeprefix("Bearer ")
        answer = self.collector.api_get(request.path.removeprefix(BASE), None if user == "main" else user,
                                        **request.query)
        if self.cut_at and request.path.endswith("/recording") and len(answer.body) > self.cut_at:
            request.start()
            request.chunk(answer.body[:self.cut_at])
            request.hang_up_cleanly()
        else:
            request.reply(answer.body, answer.status)


def keep(collector, person, days_ago, word, lines=None):
    started = stamp(now() - datetime.timedelta(days=days_ago))
    shell = Recording(V5, conversation(V5, (STDIN, b"id\r"), (STDOUT, word.encode() + b"\r\n"), (STATUS, EXIT_7)),
                      user="kube-apiserver-kubelet-client", time=started, person=person, naming="named")
    event = json.loads(shell.event)
    event["annotations"] |= {f"kubelet-gate/{name}": value for name, value in {
        "naming": "named", "person": person, "recording": f"{shell.id}.jsonl", "recording-state": "whole",
        "exit-code": "7"}.items()}
    collector.send_events(event, day=started[:10])
    text = "".join(shell.lines[:lines])
    assert collector.upload("recordings", "node-1", started[:10], shell.id, 0, text).status == 200
    return shell


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab() as lab:
        collector = Collector(lab, session_arrival_timeout="1s").wait_until_ready()
        with Aggregator(tmp_path_factory.mktemp("cluster"), collector) as server:
            server.lab = lab
            server.shells = [keep(collector, "alice", 3, "old"), keep(collector, "bob", 0.01, "apple"),
                             keep(collector, "carol", 0.005, "pear", lines=-2)]
            collector.ask("dave", command=["unseen"])
            wait_for(lambda: any(b"unrecorded" in path.read_bytes() for path in collector.store.glob("*/_index/*")),
                     "the index")
            yield server


@pytest.fixture(params=["cluster", "folder"])
def read(request, cluster):
    def read_with(*arguments, **flags):
        if request.param == "cluster":
            return cluster.run(*arguments, "--cluster", **flags)
        return run(*arguments, cluster.collector.store, **flags)
    read_with.whole = "whole" if request.param == "cluster" else "verified"
    return read_with


def rows(result, key="sessions"):
    assert result.returncode == 0, result.stderr
    return [(each["person"], each["integrity"]) for each in json.loads(result.stdout)[key]]


def test_sessions_are_listed_and_selected(read):
    everyone = [("alice", read.whole), ("bob", read.whole), ("carol", "unfinished"), ("dave", "unrecorded")]
    assert rows(read("session", "list", "-ojson")) == everyone
    assert rows(read("session", "list", "-ojson", since="2d", user="alice,bob,dave")) == everyone[1::2]
    assert rows(read("session", "list", "-ojson", until="2d", namespace="team-a,team-b")) == everyone[:1]
    assert rows(read("session", "list", "-ojson", grep="apple")) == [("bob", "verified")]
    assert read("session", "list", user="bob").stdout.splitlines()[2].split()[1:8] == [
        "bob", "team-a/web", "app", "node-1", "yes", "0.0s", "7"]


def test_a_recording_is_fetched_and_verified(read, cluster):
    result = read("session", "export", "--text", "--input", id=cluster.shells[1].id[:8])
    assert (result.returncode, result.stderr) == (0, "") and "Recording: verified" in result.stdout
    assert transcript_lines(result.stdout) == ["in  | id", "out | apple"]
    result = read("session", "play", user="carol")
    assert (result.returncode, result.stdout) == (1, "pear\n") and "has not sent the rest" in result.stderr
    assert "holds 3 recordings" in read("session", "play").stderr


def test_a_report_has_the_people_and_what_is_lacking(read):
    result = read("audit", "report", "-ojson", since="2d")
    assert rows(result, "incompleteSessions") == [("carol", "unfinished"), ("dave", "unrecorded")]
    assert [row["person"] for row in json.loads(result.stdout)["commands"]] == ["bob", "carol"]
    assert "out | apple" in read("audit", "report", html="-").stdout


def test_a_piece_that_was_never_acknowledged_is_passed_over(cluster):
    [folder] = cluster.collector.store.glob(f"*/node-1/recordings/{cluster.shells[2].id}")
    (torn := folder / "000000009000-000000009999-9.jsonl").write_text('{"recording":"')
    result = run("session", "list", "-ojson", cluster.collector.store)
    torn.unlink()
    assert len(rows(result)) == 4


def test_a_download_that_breaks_off_goes_on(cluster):
    cluster.cut_at = 333
    result = cluster.run("session", "export", "--text", user="bob")
    cluster.cut_at = None
    assert result.returncode == 0 and "Recording: verified" in result.stdout


def test_with_no_file_at_a_terminal_the_cluster_is_asked(cluster):
    ours, theirs = pty.openpty()
    result = subprocess.run([BINARY, "session", "list", "-ojson", "--user=bob"], stdin=theirs, capture_output=True,
                            env={"KUBECONFIG": cluster.kubeconfig()}, timeout=PATIENCE)
    os.close(ours), os.close(theirs)
    assert rows(result) == [("bob", "whole")]


def test_a_refusal_says_what_to_do_and_never_passes_for_nobody(cluster, tmp_path):
    user = cluster.lab.api.user("list sessions.evidence.kubelet-gate", namespace="team-a")
    tenant = cluster.kubeconfig({"token": user.name}, name="tenant")
    result = run("session", "list", kubeconfig=tenant)
    assert (result.returncode, result.stdout) == (1, "") and "try --namespace" in result.stderr
    assert len(rows(run("session", "list", "-ojson", namespace="team-a", kubeconfig=tenant))) == 4
    result = run("session", "play", namespace="team-a", user="bob", kubeconfig=tenant)
    assert result.returncode == 1 and "cannot fetch the recording" in result.stderr and "403" in result.stderr
    with RbacServer(tmp_path) as bare:
        bare.answer("*", status=404)
        assert "has no collector" in bare.run("audit", "report", "--cluster").stderr
