"""Tunnels and followed logs between a direct caller and the real container runtime."""
import hashlib
import http.client
import random

import pytest

from kube import unique
from streams import STATUS, STDIN, STDOUT, Refused, Spdy, WebSocket, attach, execute, fetch_through_port_forward

pytestmark = pytest.mark.usefixtures("tenants")
both_protocols = pytest.mark.parametrize("protocol", [WebSocket, Spdy])

EXEC_RIGHTS = "create nodes.kubelet-gate/exec", "create pods/exec"
FOLLOW = "/containerLogs/team-a/web/echo?follow=true&tailLines=1"


def write_to_log(cluster):
    line = unique("line")
    assert execute(WebSocket, cluster.kubelet, cluster.admin, "team-a/web/echo", f"echo {line} >/proc/1/fd/1")[2] == 0
    return line.encode() + b"\n"


@both_protocols
def test_exec_carries_input_both_outputs_and_the_exit_code(cluster, gate, protocol):
    caller = cluster.account(*EXEC_RIGHTS)
    script = 'read word; echo "out $word"; echo "err $word" >&2; exit 7'
    assert execute(protocol, gate, caller, "team-a/web/main", script, b"hi\n") == (b"out hi\n", b"err hi\n", 7)
    for stage in "ResponseStarted", "ResponseComplete":
        event = gate.wait_for_event(caller, "/exec/team-a/web/main?command=", stage)
        pod = {"resource": "pods", "subresource": "exec", "namespace": "team-a", "name": "web"}
        assert pod.items() <= event["objectRef"].items()
        assert (event["verb"], event["responseStatus"]["code"]) == ("create", 101)


@both_protocols
def test_exec_carries_megabytes_unchanged(cluster, gate, protocol):
    data = random.Random(1).randbytes(2 << 20)
    output, _, _ = execute(protocol, gate, cluster.admin, "team-a/web/main", f"head -c {len(data)} | sha256sum", data)
    assert output.split()[0].decode() == hashlib.sha256(data).hexdigest()
    output, _, _ = execute(protocol, gate, cluster.admin, "team-a/web/main", "seq 400000")
    assert output == "".join(f"{number}\n" for number in range(1, 400001)).encode()


@both_protocols
def test_the_paths_with_a_pod_uid(cluster, gate, protocol):
    pod = "team-a/web/" + cluster.pod("team-a", "web")["metadata"]["uid"]
    assert execute(protocol, gate, cluster.admin, f"{pod}/main", "hostname") == (b"web\n", b"", 0)
    assert attach(protocol, gate, cluster.admin, f"{pod}/echo", b"attached\n") == b"attached\n"
    assert fetch_through_port_forward(protocol, gate, cluster.admin, pod, 8080) == b"hello-team-a\n"


def test_a_neighbours_uid_does_not_lead_to_the_neighbour(cluster, gate):
    caller = cluster.account("create nodes.kubelet-gate/exec")
    cluster.grant(caller.user, "create pods/exec", namespace="team-a")
    uid = cluster.pod("team-b", "vault")["metadata"]["uid"]
    assert execute(WebSocket, gate, caller, f"team-a/web/{uid}/main", "hostname")[0] == b"web\n"


@both_protocols
def test_the_kubelets_refusal_of_an_upgrade_is_passed_back(cluster, gate, protocol):
    with pytest.raises(Refused, match="404.*pod does not exist"):
        execute(protocol, gate, cluster.admin, "team-a/absent/main", "true")


def test_a_followed_log_arrives_line_by_line(cluster, gate):
    first = write_to_log(cluster)
    with gate.open("GET", FOLLOW, cluster.account("get pods/log", namespace="team-a")) as log:
        assert first in log  # reads up to that line
        for _ in range(3):
            assert write_to_log(cluster) == log.readline()


def test_revoking_a_right_ends_a_followed_log(cluster, start_gate):
    gate = start_gate(authorization_webhook_cache_authorized_ttl="1s")
    leaver, stayer = cluster.account(), cluster.account("get pods/log", namespace="team-a")
    revoke = cluster.grant(leaver.user, "get pods/log", namespace="team-a")
    line = write_to_log(cluster)
    with gate.open("GET", FOLLOW, leaver) as ending, gate.open("GET", FOLLOW, stayer) as lasting:
        assert line in ending and line in lasting
        revoke()
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):  # it does not pass for the log's end
            ending.read()
        assert write_to_log(cluster) == lasting.readline()
    assert gate.get(FOLLOW, leaver).status == 403


def test_revoking_a_right_refuses_the_next_exec_and_ends_an_open_one(cluster, start_gate):
    gate = start_gate(authorization_webhook_cache_authorized_ttl="1s")
    caller = cluster.account("create nodes.kubelet-gate/exec")
    revoke = cluster.grant(caller.user, "create pods/exec", namespace="team-a")
    with WebSocket(gate, caller, "/exec/team-a/web/main?command=cat&input=1&output=1") as tunnel:
        tunnel.send(STDIN, b"open\n")
        tunnel.read_until(STDOUT, b"open\n")
        revoke()
        with pytest.raises(Refused, match="403"):
            execute(WebSocket, gate, caller, "team-a/web/main", "true")
        rest = tunnel.read_to_end()
        assert set(rest) == {STATUS} and b"lost the right to the route exec" in rest[STATUS]


def test_http2_gives_the_same_answers(cluster, gate):
    def over_http2(path, caller):
        return cluster.run("curl", "--silent", "--http2", "--cacert", cluster.ca, "--oauth2-bearer", caller.token,
                           "--write-out", "|%{http_version}|%{http_code}", gate.url + path).stdout

    tenant = cluster.account("get pods/log", namespace="team-a")
    assert over_http2("/containerLogs/team-a/web/main", tenant) == "hello-team-a\n|2|200"
    assert over_http2("/containerLogs/team-b/vault/main", tenant).endswith("|2|403")
