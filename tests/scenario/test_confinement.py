"""The release binary's hardening, its sandbox, and what stays in its memory. tests/faults tries the forbidden calls."""
import os
import pathlib
import re
import resource
import subprocess
import sys

import pytest

from harness import WEBSOCKET, wait_for
from harness.tokens import SigningKey
from harness.wire import base64url
from trouble import (EXEC, EXEC_RIGHTS, RELEASE, assert_echoes, follow_log, hang_up, log_lines, open_tunnel,
                     process_status, start_confined, start_program, threads_of, write_policy)

WITHOUT = [sys.executable, pathlib.Path(__file__).with_name("without.py")]


def readelf(option):
    return subprocess.run(["readelf", "--wide", option, RELEASE], check=True, capture_output=True, text=True).stdout


def test_the_binary_is_position_independent_with_full_relro():
    assert re.search(r"\(FLAGS_1\).* NOW .*PIE", readelf("--dynamic"))
    assert "TEXTREL" not in readelf("--dynamic")
    assert "GNU_RELRO" in readelf("--segments")
    assert re.search(r"GNU_STACK.* RW +0x", readelf("--segments"))


def test_the_binary_is_fortified_and_guards_its_stack():
    assert {"__stack_chk_fail", "__snprintf_chk", "__vsnprintf_chk"} <= set(re.findall(r"\w+", readelf("--dyn-syms")))


def test_the_binary_exports_only_its_wiping_free():
    functions = [line.split() for line in readelf("--dyn-syms").splitlines() if " FUNC " in line]
    assert functions
    assert [fields[7] for fields in functions if fields[6] != "UND"] == ["free"]


def test_every_thread_is_confined_by_default(lab):
    gate = start_confined(lab, prefix=["prlimit", f"--core={resource.getrlimit(resource.RLIMIT_CORE)[1]}"])

    threads = threads_of(gate)
    assert len(threads) >= 3
    for thread in threads:
        status = process_status(gate, thread)
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert re.search(r"Max core file size +0 +0 ", pathlib.Path(f"/proc/{gate.process.pid}/limits").read_text())
    assert "seccomp" not in gate.log


def test_the_serving_process_has_no_code_to_set_a_firewall(lab):
    libraries = pathlib.Path(f"/proc/{lab.gate.process.pid}/maps").read_text()
    assert "libssl" in libraries and "libnft" not in libraries


def test_every_kind_of_request_is_served_inside_the_sandbox(lab, api, kubelet, protocol):
    api.keys.append(SigningKey("RS256"))
    gate = start_confined(lab)
    client, admin = gate.connect(protocol), api.admin()
    api.grant("operator", "get nodes/pods")

    assert client.get("/pods", api.user("get nodes/pods", key=api.keys[1])).status == 200
    assert client.get("/namespaces/team-a/metrics", admin, {"Accept-Encoding": "gzip"}).status == 200
    assert gate.get("/pods", certificate=lab.ca.client("operator")).status == 200
    assert client.get("/pods", "junk").status == 401
    tunnel = open_tunnel(gate, admin)
    follow_log(client, kubelet, admin)
    assert_echoes(tunnel)
    assert gate.admin("/readyz").status == 200


def test_the_event_loop_has_no_io_uring(lab, tmp_path):
    """libuv asks for one from version 1.45 on, so this matters on the Debian 13 build."""
    gate = start_confined(lab, prefix=["strace", "-D", "-f", "-o", tmp_path / "trace"])
    assert gate.admin("/readyz").status == 200

    trace = (tmp_path / "trace").read_text()
    assert "epoll_create1(" in trace
    assert all("io_uring_setup(" in line and "ENOSYS" in line for line in re.findall(r".*io_uring_.*", trace))


def test_a_reload_cannot_reach_a_folder_that_was_not_given(lab, api, tmp_path, cannot_run):
    policy = write_policy(lab, "name: old, paths: [/old]")
    outside = tmp_path / "policy.yaml"
    outside.write_text(policy.read_text().replace("old", "new"))
    gate = start_confined(lab, policy_file=policy)
    if "Landlock" in gate.log:
        cannot_run("this kernel has no Landlock")

    policy.unlink()
    policy.symlink_to(outside)
    hang_up(gate)

    assert "Permission denied" in gate.wait_for_log("cannot reload policy")
    assert gate.get("/old", api.admin()).status == 200


@pytest.mark.parametrize("missing", ["Landlock", "seccomp"])
def test_one_line_tells_what_the_kernel_lacks(lab, api, missing):
    gate = start_confined(lab, prefix=[*WITHOUT, missing.lower()])

    [line] = log_lines(gate, missing)
    assert "warning" in line and "not available" in line and "not confined" in line
    assert gate.get("/metrics", api.user("get nodes/metrics")).status == 200
    inherited = int(re.search(r"Seccomp_filters:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    own = 2 if missing == "Landlock" else 0  # one against io_uring, and the allow-list; without.py adds a third
    assert int(process_status(gate)["Seccomp_filters"]) == inherited + 1 + own


def test_running_unconfined_is_announced(lab):
    assert len(log_lines(lab.start_gate(sandbox=False), "not confined")) == 1


def places_holding(gate, secret):
    """Where the gate's writable memory holds a third of `secret`, or more; freeing overwrites a block's start."""
    third = len(secret) // 3
    pieces = [secret[start:start + third].encode() for start in (0, third, 2 * third)]
    places = []
    with open(f"/proc/{gate.process.pid}/mem", "rb", buffering=0) as memory:
        for line in pathlib.Path(f"/proc/{gate.process.pid}/maps").read_text().splitlines():
            addresses, permissions, *_, name = line.split()
            start, end = (int(address, 16) for address in addresses.split("-"))
            content = os.pread(memory.fileno(), end - start, start) if permissions.startswith("rw") else b""
            places += [(name, content[max(at - 250, 0):at + 100]) for piece in pieces
                       if (at := content.find(piece)) >= 0]
    return places


@pytest.fixture
def readable_gate(lab):
    """Unconfined, since the sandbox keeps even the same user out of its memory."""
    gate = start_program(lab, RELEASE, sandbox=False)
    gate.wait_for_metric("signing_keys", 1)
    assert places_holding(gate, lab.upstream_token), "the search must find what is there"
    return gate


def assert_forgotten(gate, *secrets):
    gate.wait_for_metric("open_requests", 0)
    for secret in secrets:
        assert places_holding(gate, secret) == []


@pytest.mark.parametrize("opaque", [False, True], ids=["jwt", "opaque"])
def test_a_token_is_wiped_once_its_request_has_ended(readable_gate, api, protocol, opaque):
    user = api.user("get nodes/metrics", opaque=opaque)
    client = readable_gate.connect(protocol)
    for _ in range(2):
        assert client.get("/metrics", user).status == 200
    if protocol == "h2":  # a caller can have its header kept in the connection's compression table
        client.close()
        readable_gate.wait_for_metric("open_connections", 0)

    assert_forgotten(readable_gate, user.token.split(".")[-1])


def test_a_token_in_a_websocket_subprotocol_is_wiped(readable_gate, api):
    user = api.user(*EXEC_RIGHTS)
    offer = ("Sec-WebSocket-Protocol", f"base64url.bearer.authorization.k8s.io.{base64url(user.token)}, channel.k8s.io")
    with readable_gate.connect() as client:
        assert client.send("GET", EXEC, None, [*WEBSOCKET, offer]).status == 101
    readable_gate.wait_for_metric("open_connections", 0)

    assert_forgotten(readable_gate, user.token.split(".")[-1], base64url(user.token)[-100:])


def test_the_gates_own_token_is_wiped_once_replaced(readable_gate, lab, api, kubelet):
    assert readable_gate.get("/metrics", api.user("get nodes/metrics")).status == 200
    lab.write("upstream-token", "the-next-token")
    hang_up(readable_gate)
    wait_for(lambda: not kubelet.open_wires, "the old connection to close")

    assert_forgotten(readable_gate, lab.upstream_token[-32:])
