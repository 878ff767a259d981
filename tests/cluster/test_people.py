"""audit report joins a real API server's audit log with an inline gate's, and names who ran each kubectl command."""
import json
import subprocess

import pytest

from calls import Caller, wait_for
from gates import BINARY, Gate, inline_flags
from kube import NODE, NODE_IP, unique

SPDY = dict.fromkeys(["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"], "false")
TUNNELS = ["create pods/exec", "create pods/attach", "create pods/portforward"]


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


def test_two_people_who_run_the_same_command_are_both_listed(trail):
    for person in trail.alice, trail.bob:
        trail.kubectl(person, "exec", trail.pod, "--", "true")
    [row] = trail.rows("commands", lambda row: row["command"] == "true" and row["requests"] == 2, 1, "--clock-skew=5m")
    assert (row["attribution"], row["candidates"]) == ("ambiguous", [trail.alice.user, trail.bob.user])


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
