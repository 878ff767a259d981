"""Real kubectl through a recording gate: it exits with 0 only if the session was whole."""
import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gates import BINARY, inline_flags
from kube import NODE, unique
from streams import STATUS, STDOUT, WebSocket
from test_inline import API_SERVER, both_transports

MIB = 1 << 20
IN_WEB = "--namespace=team-a", "web", "--container=main"
API_SERVER_RIGHTS = "* *.kubelet-gate", "create pods/exec"


@pytest.fixture(scope="module")
def kubelet_on_loopback(cluster, tenants):
    with cluster.kubelet_restarted("127.0.0.1"):
        yield


@pytest.fixture
def revoke(cluster):
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.grant(API_SERVER.user, *API_SERVER_RIGHTS))
        yield stack.close


@pytest.fixture
def start_inline(cluster, kubelet_on_loopback, start_gate, revoke, tmp_path):
    (tmp_path / "recordings").mkdir()
    yield lambda **flags: start_gate(**inline_flags(cluster), record_sessions_dir=tmp_path / "recordings", **flags)
    for path in (tmp_path / "recordings").iterdir():
        path.unlink()


@contextlib.contextmanager
def running(cluster, script, env=None):
    """kubectl exec, once the script has begun."""
    with cluster.background("timeout", "120", "kubectl", "exec", *IN_WEB, "--", "sh", "-c", f"echo begun; {script}",
                            env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as kubectl:
        assert kubectl.stdout.readline() == b"begun\n"
        yield kubectl


def assert_fails(kubectl, words):
    while kubectl.stdout.read(MIB):
        pass
    complaint = kubectl.stderr.read().decode()
    assert kubectl.wait() == 1 and "kubelet-gate ended this session" in complaint and words in complaint, complaint


def notes_of(gate, uri="/exec/"):
    annotations = gate.wait_for_event(API_SERVER, uri)["annotations"]
    return {name.removeprefix("kubelet-gate/"): value for name, value in annotations.items()}


def sessions_of_every_kind(stack, cluster):
    """A quiet session and a download, by WebSocket and by SPDY."""
    return [stack.enter_context(running(cluster, script, {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": switch}))
            for script in ("sleep 60; exit 3", "cat /dev/zero") for switch in ("true", "false")]


def assert_all_fail(sessions, words):
    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(lambda kubectl: assert_fails(kubectl, words), sessions))


def test_a_shutdown(cluster, start_inline):
    gate = start_inline(record_sessions_maxsize=1)
    with contextlib.ExitStack() as stack:
        sessions = sessions_of_every_kind(stack, cluster)
        gate.process.terminate()
        assert_all_fail(sessions, "shutting down")
    assert notes_of(gate)["outcome"] == "shutdown"


def test_a_revocation(cluster, start_inline, revoke):
    gate = start_inline(authorization_webhook_cache_authorized_ttl="1s", record_sessions_maxsize=1)
    with contextlib.ExitStack() as stack:
        sessions = sessions_of_every_kind(stack, cluster)
        revoke()
        assert_all_fail(sessions, "lost the right")
    assert notes_of(gate)["outcome"] == "revoked"


def test_a_kubelet_that_dies(cluster, start_inline):
    gate = start_inline(record_sessions_maxsize=1)
    with contextlib.ExitStack() as stack:
        sessions = sessions_of_every_kind(stack, cluster)
        direct = {name: stack.enter_context(WebSocket(
            gate, cluster.admin, "/exec/team-a/web/main?command=sleep&command=60&output=1", [name]))
            for name in ("v4.channel.k8s.io", "channel.k8s.io")}
        assert all(tunnel.receive() == (STDOUT, b"") for tunnel in direct.values())
        cluster.script("kubelet", "--address", "127.0.0.1")
        stack.callback(cluster.wait_until_kubelet_knows_its_pods, cluster.kubelet)
        assert_all_fail(sessions, "the upstream failed")
        assert "the upstream failed" in json.loads(direct["v4.channel.k8s.io"].read_to_end()[STATUS])["message"]
        assert direct["channel.k8s.io"].read_to_end()[STATUS].startswith(b"kubelet-gate ended this session")
    assert notes_of(gate)["outcome"] == "upstream_failed"


@both_transports
def test_a_copy_that_cannot_be_recorded(cluster, start_inline, env, tmp_path):
    gate = start_inline(record_sessions_maxtotal=40)
    (tmp_path / "file").write_bytes(bytes(50 * MIB))
    result = cluster.kubectl("cp", "-c", "main", tmp_path / "file", "team-a/web:/tmp/cut", env=env, check=False)
    assert result.returncode == 1 and "used up its share" in result.stderr, result.stderr
    assert notes_of(gate, "/exec/team-a/web/main?command=tar")["outcome"] == "recording_failed"


def test_large_copies_arrive_whole_with_the_default_limits(cluster, start_inline, tmp_path):
    gate, remote = start_inline(), "/tmp/" + unique("copy")
    with running(cluster, "dd if=/dev/zero bs=1M count=900") as kubectl:
        assert sum(map(len, iter(lambda: kubectl.stdout.read(MIB), b""))) == 900 * MIB and kubectl.wait() == 0
    download = notes_of(gate)
    assert [download[name] for name in ("outcome", "exit-code", "recording-state")] == ["ok", "0", "partial"]
    listed = cluster.run(BINARY, "session", "list", "-ojson", tmp_path / "recordings", gate.audit_path).stdout
    assert [(each["integrity"], each["exitCode"]) for each in json.loads(listed)["sessions"]] == [("partial", 0)]

    with (tmp_path / "file").open("wb") as sparse:
        sparse.truncate(1024 * MIB)
    cluster.kubectl("cp", "-c", "main", tmp_path / "file", f"team-a/web:{remote}")
    assert notes_of(gate, "/exec/team-a/web/main?command=tar")["recording-state"] == "whole"
    size = cluster.kubectl("exec", *IN_WEB, "--", "sh", "-c", f"stat -c %s {remote}; rm {remote}").stdout
    assert int(size) == 1024 * MIB


@pytest.fixture
def five_pods(cluster):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        namespaces = [unique("tenant") for _ in range(5)]
        for name in namespaces:
            cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            stack.callback(cluster.api, "DELETE", f"/api/v1/namespaces/{name}")
        yield [pod["metadata"] for pod in pool.map(lambda name: cluster.start_pod(name, NODE), namespaces)]


def test_copies_of_five_tenants_leave_the_administrator_a_shell(cluster, start_inline, five_pods, tmp_path):
    """The limits are the defaults, divided by 256."""
    gate = start_inline(record_sessions_maxtotal=40, record_sessions_maxsize=4)
    (tmp_path / "file").write_bytes(bytes(6 * MIB))
    cluster.kubectl("exec", *IN_WEB, "--", "true")
    first = notes_of(gate)["recording"]
    for pod in five_pods:
        cluster.kubectl("cp", tmp_path / "file", "{namespace}/{name}:/tmp/file".format(**pod), check=False)
        download = cluster.kubectl("exec", "-n", pod["namespace"], pod["name"], "--", "head", "-c5000000", "/dev/zero")
        assert len(download.stdout) == 5_000_000
    assert "kubelet_gate_recording_room_bytes 0\n" in gate.admin.get("/metrics").text

    assert cluster.kubectl("exec", "-i", *IN_WEB, "--", "sh", input="echo still here\n").stdout == "still here\n"
    assert notes_of(gate, "/exec/team-a/web/main?command=sh")["recording-state"] == "whole"
    assert (tmp_path / "recordings" / first).exists()
