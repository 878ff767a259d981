"""The gate on the node's port 10250, with the kubelet behind it on loopback: kubectl must notice nothing."""
import random
import re
import select
import subprocess

import pytest

from calls import Caller, Server, wait_for
from gates import inline_flags
from kube import NODE, NODE_IP, unique

API_SERVER = Caller("kube-apiserver-kubelet-client")

# The API server turns kubectl's WebSockets into SPDY, and passes its SPDY on as it is.
SWITCHES = "KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"
both_transports = pytest.mark.parametrize("env", [dict.fromkeys(SWITCHES, "true"), dict.fromkeys(SWITCHES, "false")],
                                          ids=["websocket", "spdy"])


@pytest.fixture(scope="module")
def kubelet_on_loopback(cluster, tenants):
    with cluster.kubelet_restarted("127.0.0.1"):
        yield


@pytest.fixture
def unbound_gate(cluster, kubelet_on_loopback, start_gate):
    return start_gate(**inline_flags(cluster))


@pytest.fixture
def inline(cluster, unbound_gate):
    revoke = cluster.grant(API_SERVER.user, "* *.kubelet-gate",
                           "create pods/exec", "create pods/attach", "create pods/portforward")
    yield unbound_gate
    revoke()


def kubectl_in_background(cluster, *arguments, env=None):
    """`timeout` ends kubectl if the output that a test waits for never comes."""
    return cluster.background("timeout", "60", "kubectl", "--namespace=team-a", *arguments, env=env, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1)


def test_the_api_server_needs_the_gates_rights_first(cluster, unbound_gate):
    result = cluster.kubectl("exec", "-n", "team-a", "web", "-c", "main", "--", "hostname", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    event = unbound_gate.wait_for_event(API_SERVER, "/exec/")
    assert "create nodes.kubelet-gate/exec" in event["responseStatus"]["message"]


@both_transports
def test_kubectl_shows_the_right_that_the_api_server_lacks(cluster, unbound_gate, env):
    """client-go takes a body that reads as a YAML mapping for a Status, and then shows none of it."""
    result = cluster.kubectl("exec", "-n", "team-a", "web", "-c", "main", "--", "hostname", check=False, env=env)
    assert API_SERVER.user in result.stderr and "create nodes.kubelet-gate/exec" in result.stderr


def test_logs_follow(cluster, inline):
    with kubectl_in_background(cluster, "logs", "--follow", "web", "-c", "echo") as logs:
        for _ in range(2):
            line = unique("line")
            cluster.kubectl("exec", "-n", "team-a", "web", "-c", "echo", "--", "sh", "-c", f"echo {line} >/proc/1/fd/1")
            assert f"{line}\n" in logs.stdout  # reads up to that line
    inline.wait_for_event(API_SERVER, "/containerLogs/team-a/web/echo")  # the stream ends with its reader


@both_transports
def test_exec_with_input_and_an_exit_code(cluster, inline, env):
    result = cluster.kubectl("exec", "-i", "-n", "team-a", "web", "-c", "main", "--", "sh", "-c", "tr a-z A-Z; exit 7",
                             input="through the gate\n", check=False, env=env)
    assert (result.stdout, result.returncode) == ("THROUGH THE GATE\n", 7)
    assert "command=sh" in inline.wait_for_event(API_SERVER, "/exec/team-a/web/main")["requestURI"]


@both_transports
def test_attach(cluster, inline, env):
    with kubectl_in_background(cluster, "attach", "-i", "--quiet", "web", "-c", "echo", env=env) as attached:
        inline.wait_for_event(API_SERVER, "/attach/team-a/web/echo", "ResponseStarted")
        line = unique("typed") + "\n"

        def repeated():  # the runtime connects the input before the output, so a first echo can be missed
            attached.stdin.write(line)
            return select.select([attached.stdout], [], [], 1)[0]
        wait_for("an echo", repeated)
        assert attached.stdout.readline() == line


@both_transports
def test_cp_both_ways(cluster, inline, env, tmp_path):
    data = random.Random(1).randbytes(3 << 20)
    (tmp_path / "sent").write_bytes(data)
    remote = "team-a/web:/tmp/" + unique("copy")
    cluster.kubectl("cp", "-c", "main", tmp_path / "sent", remote, env=env)
    cluster.kubectl("cp", "-c", "main", remote, tmp_path / "received", env=env)
    assert (tmp_path / "received").read_bytes() == data
    inline.wait_for_event(API_SERVER, "/exec/team-a/web/main?command=tar")


@both_transports
def test_port_forward(cluster, inline, env):
    with kubectl_in_background(cluster, "port-forward", "--address=127.0.0.1", "web", ":8080", env=env) as forward:
        pod = Server("http://" + re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0])
        assert [pod.get("/").text for _ in range(3)] == ["hello-team-a\n"] * 3
    inline.wait_for_event(API_SERVER, "/portForward/team-a/web")


def test_nodes_proxy_through_the_api_server_still_reads_but_runs_no_command(cluster, inline):
    caller = cluster.account("* nodes/proxy")
    proxy = f"/api/v1/nodes/{NODE}/proxy"
    assert cluster.api_server.get(f"{proxy}/healthz", caller).text == "ok"
    assert cluster.api_server.request("POST", f"{proxy}/run/team-a/web/main?cmd=hostname", caller).status == 403
    assert inline.wait_for_event(API_SERVER, "/run/")["responseStatus"]["code"] == 403


def test_an_agent_with_a_fixed_port_verifies_the_gate_as_it_did_the_kubelet(cluster, inline):
    agent = cluster.account("get nodes/metrics")
    assert Server(f"https://{NODE_IP}:10250", cluster.ca).get("/metrics/resource", agent).status == 200
    assert inline.wait_for_event(agent, "/metrics/resource")["sourceIPs"] == [NODE_IP]
