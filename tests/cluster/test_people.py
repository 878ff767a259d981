"""audit report joins a real API server's audit log with an inline gate's, and names who ran each kubectl command."""
import concurrent.futures
import contextlib
import json
import socket
import subprocess
import time

import pytest

from calls import Caller, wait_for
from gates import BINARY, Gate, inline_flags
from kube import NODE, NODE_IP, unique
from streams import STDOUT, WebSocket

SPDY = dict.fromkeys(["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"], "false")
TUNNELS = ["create pods/exec", "create pods/attach", "create pods/portforward"]
EXEC_RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": ["pods/exec"]}


class Trail:
    """An inline gate, a pod that no other test calls, and two people who may use it."""

    def __init__(self, cluster, gate):
        self.cluster, self.gate = cluster, gate
        self.api_server = Caller("kube-apiserver-kubelet-client", certificate=(
            cluster.pki / "apiserver-kubelet-client.crt", cluster.pki / "apiserver-kubelet-client.key"))
        self.pod = cluster.start_pod("default", NODE, "echo started; sleep 3600")["metadata"]["name"]
        group = unique("people")
        self.alice, self.bob = (cluster.certificate(unique(name), group) for name in ["alice", "bob"])
        self.revocations = [
            cluster.grant(self.api_server.user, "* *.kubelet-gate", "get pods/log", *TUNNELS),
            cluster.grant(group, "* pods", "get pods/log", "* pods/exec", "* pods/attach", "* pods/portforward",
                          "get nodes/proxy", kind="Group")]

    def command(self, person, *arguments):
        return ["kubectl", f"--kubeconfig={self.cluster.kubeconfig(person)}", "--namespace=default", *arguments]

    def kubectl(self, person, *arguments, env=None):
        return self.cluster.run(*self.command(person, *arguments), env=env).stdout

    def open_tunnel(self, person, path, *arguments):
        with self.cluster.background(*self.command(person, *arguments), stdout=subprocess.DEVNULL):
            self.gate.wait_for_event(self.api_server, f"{path}/default/{self.pod}", "ResponseStarted")

    def rows(self, table, wanted, count, *flags):
        """The rows that are `wanted`, once both logs have `count` of them in their final form."""
        def read():
            result = self.cluster.run(BINARY, "audit", "report", "-ojson", *flags, self.gate.audit_path,
                                      self.cluster.state / "log/audit.log")
            found = [row for row in json.loads(result.stdout)[table] if wanted(row)]
            return len(found) == count and found
        return wait_for(f"{count} rows in {table}", read, timeout=20)

    def sessions(self, word, count, *logs):
        """Those whose command has the word, once there are `count`, and both logs have their ends."""
        def read():
            ended = sum(word in event["requestURI"] and event["stage"] == "ResponseComplete"
                        for event in self.cluster.audit_events("pods"))
            result = self.cluster.run(BINARY, "session", "list", "-ojson", "--grep", word, *logs,
                                      self.cluster.state / "log/audit.log", check=False)
            found = json.loads(result.stdout)["sessions"]
            return ended >= count and len(found) == count and found
        return wait_for(f"{count} sessions", read, timeout=20)

    @contextlib.contextmanager
    def admission(self, *objects):
        self.cluster.apply(*({"apiVersion": "admissionregistration.k8s.io/v1", **each} for each in objects))
        try:
            yield
        finally:
            for each in objects:
                self.cluster.kubectl("delete", each["kind"], each["metadata"]["name"])


def is_joined(row):
    return row["attribution"] in ("named", "ambiguous")


@pytest.fixture(scope="module")
def trail(cluster, gate_identity):
    with cluster.kubelet_restarted("127.0.0.1"), Gate(cluster, gate_identity, **inline_flags(cluster)) as gate:
        made = Trail(cluster, gate)
        yield made
        for revoke in made.revocations:
            revoke()
        cluster.api("DELETE", f"/api/v1/namespaces/default/pods/{made.pod}?gracePeriodSeconds=0")


def test_each_tunnel_is_named_over_both_protocols(trail):
    alice, bob, pod = trail.alice, trail.bob, trail.pod
    trail.kubectl(alice, "exec", pod, "--", "echo", "a b&c")
    trail.kubectl(bob, "exec", pod, "--", "echo", "", "é;", env=SPDY)
    trail.kubectl(trail.cluster.admin, f"--as={bob.user}", "--as-group=system:masters", "exec", pod, "--", "id")
    trail.open_tunnel(alice, "/attach", "attach", pod)
    trail.open_tunnel(bob, "/portForward", "port-forward", pod, ":80")
    rows = trail.rows("commands", is_joined, 5, "--pod", pod)
    assert sorted((row["person"], row["route"], row["command"]) for row in rows) == [
        (f"admin as {bob.user}", "exec", "id"), (alice.user, "attach", ""), (alice.user, "exec", "echo 'a b&c'"),
        (bob.user, "exec", "echo '' 'é;'"), (bob.user, "port-forward", "")]


def test_people_who_run_one_command_are_named_beside_a_slow_webhook(trail):
    """The webhook never answers, so each exec waits 6 s. Its client's start may be late on a busy machine."""
    word, people = unique("word"), [trail.alice, trail.bob] * 3

    def work(number):
        time.sleep(2 * number)
        trail.kubectl(people[number], "exec", trail.pod, "--", "echo", word, env=SPDY if number in (2, 3) else None)
        return time.monotonic(), people[number].user

    def is_slow():
        started = time.monotonic()
        trail.kubectl(trail.cluster.admin, "exec", trail.pod, "--", "true")
        return time.monotonic() - started > 6

    with socket.create_server(("127.0.0.1", 0)) as silent, trail.admission({
            "kind": "ValidatingWebhookConfiguration", "metadata": {"name": word}, "webhooks": [{
                "name": "slow.example.com", "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
                "rules": [EXEC_RULE],
                "matchConditions": [{"name": "pod", "expression": f"request.name == '{trail.pod}'"}],
                "timeoutSeconds": 6, "failurePolicy": "Ignore", "sideEffects": "None",
                "admissionReviewVersions": ["v1"]}]}):
        wait_for("the webhook", is_slow)
        with concurrent.futures.ThreadPoolExecutor(len(people)) as pool:
            ends = sorted(pool.map(work, range(len(people))))
    assert [each["person"] for each in trail.sessions(word, 6, trail.gate.audit_path)] == [user for _, user in ends]

    # Without the node's files, the API server's log still says that they were there.
    assert [(each["person"], each["integrity"], each["pod"]) for each in trail.sessions(word, 6)] == [
        (user, "unrecorded", trail.pod) for _, user in ends]
    report = trail.cluster.run(BINARY, "audit", "report", "--pod", trail.pod, trail.cluster.state / "log/audit.log")
    assert report.stdout.count(f"echo {word}") == 6 and report.stdout.startswith("Sessions that are unrecorded")


def test_logs_and_relayed_calls_are_named(trail):
    assert trail.kubectl(trail.alice, "logs", trail.pod) == "started\n"
    [row] = trail.rows("podLogs", is_joined, 1, "--pod", trail.pod)
    assert row["person"] == trail.alice.user

    trail.kubectl(trail.bob, "get", "--raw", f"/api/v1/nodes/{NODE}/proxy/healthz/ping")
    rows = trail.rows("calls", lambda row: row["route"] == "healthz", 2, "--user", trail.bob.user)
    assert {row["user"] for row in rows} == {trail.bob.user, trail.api_server.user}
    [row] = trail.rows("legacy", bool, 1, "--user", trail.bob.user)
    assert (row["user"], row["through"], row["requests"]) == (trail.bob.user, "apiserver", 1)


def test_a_stolen_kubelet_client_certificate_is_the_only_call_that_is_flagged(trail):
    path = f"/run/default/{trail.pod}/main?cmd=hostname"
    assert trail.gate.request("POST", path, trail.api_server).text == trail.pod + "\n"
    [row] = trail.rows("unlogged", bool, 1)
    assert (row["route"], row["command"], row["source"]) == ("run", "hostname", NODE_IP)


def test_a_request_that_a_policy_refused_lends_its_name_to_no_call(trail):
    word = unique("word")
    command = trail.command(trail.bob, "exec", trail.pod, "--", "echo")
    with trail.admission(
            {"kind": "ValidatingAdmissionPolicy", "metadata": {"name": word}, "spec": {
                "matchConstraints": {"resourceRules": [EXEC_RULE]},
                "validations": [{"expression": f"request.userInfo.username != '{trail.bob.user}'"}]}},
            {"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": word},
             "spec": {"policyName": word, "validationActions": ["Deny"]}}):
        wait_for("the policy", lambda: trail.cluster.run(*command, check=False).returncode != 0)
        assert "denied request" in trail.cluster.run(*command, word, check=False).stderr
        path = f"/exec/default/{trail.pod}/main?command=echo&command={word}&output=1"
        with WebSocket.to_command(trail.gate, trail.api_server, path, [STDOUT]) as tunnel:
            assert tunnel.read_until(STDOUT, b"\n").decode() == word + "\n"
    [session] = trail.sessions(word, 1, trail.gate.audit_path)
    assert session["attribution"] == "missing"
    trail.rows("unlogged", lambda row: word in row["command"], 1)
