"""The sandbox lets the gate connect only to the ports of its configuration. tests/faults tries the calls themselves."""
import socket
import struct
import threading

import pytest

from harness import ApiServer, run
from trouble import hang_up, start_confined, with_mounts

NODE_ADDRESS = "192.0.2.1"
TYPE_A, ANSWER = 1, 0x8180


@pytest.fixture
def start(lab, cannot_run):
    def start_gate(**flags):
        gate = start_confined(lab, **flags)
        if "Landlock is not available" in gate.log or "Linux before 6.7" in gate.log:
            cannot_run("this kernel's Landlock has no rules for ports")
        return gate
    return start_gate


def test_a_kubeconfig_that_moves_to_another_port_is_refused_and_the_old_one_kept(lab, api, start):
    gate = start()
    with ApiServer(lab.ca) as moved:
        moved.write_kubeconfig(lab.kubeconfig)
        hang_up(gate)

        assert f"no connection to port {moved.port}; restart" in gate.wait_for_log("cannot reload")
        assert gate.get("/metrics", api.admin()).status == 200
        assert moved.requests == []


def test_a_kubeconfig_may_move_to_a_port_that_was_named(lab, start):
    with ApiServer(lab.ca) as moved:
        gate = start(sandbox_ports=moved.port)
        moved.write_kubeconfig(lab.kubeconfig)
        hang_up(gate)

        assert gate.get("/metrics", moved.admin()).status == 200


@pytest.mark.private_network(NODE_ADDRESS)
@pytest.mark.parametrize("named", [False, True], ids=["no ports named", "one port named"])
def test_a_gateway_is_limited_once_its_kubelets_ports_are_named(lab, api, start, named):
    usual, odd = lab.start_node("usual", NODE_ADDRESS), lab.start_node("odd", NODE_ADDRESS)
    gateway = start(gateway=True, sandbox_ports=usual.port if named else None)
    gateway.wait_for_log("found 2 nodes")

    statuses = [gateway.get(f"/api/v1/nodes/{node}/proxy/healthz", api.admin()).status for node in ["usual", "odd"]]

    assert (statuses, len(odd.requests)) == (([200, 502], 0) if named else ([200, 200], 1))
    assert ("may go to any port" in gateway.log) != named


def answer_over_tcp(listener):
    """Gives every name the address 127.0.0.1, on one connection."""
    with listener.accept()[0] as connection, connection.makefile("rb") as queries:
        while length := queries.read(2):
            query = queries.read(int.from_bytes(length))
            record = struct.pack("!HHHIH4B", 0xc00c, TYPE_A, 1, 0, 4, 127, 0, 0, 1) if query[-3] == TYPE_A else b""
            answer = query[:2] + struct.pack("!5H", ANSWER, 1, bool(record), 0, 0) + query[12:] + record
            connection.sendall(len(answer).to_bytes(2) + answer)


@pytest.mark.private_network()
def test_names_resolve_over_tcp(lab, api, start, tmp_path, cannot_run):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\noptions use-vc\n")
    (tmp_path / "nsswitch.conf").write_text("hosts: dns\n")
    prefix = with_mounts(cannot_run, "; ".join(f"mount --bind {path} /etc/{path.name}" for path in tmp_path.iterdir()))
    with socket.create_server(("127.0.0.1", 53)) as listener:
        threading.Thread(target=answer_over_tcp, args=[listener], daemon=True).start()
        gate = start(prefix=prefix, upstream=f"https://kubelet.test:{lab.kubelet.port}")

        assert gate.get("/metrics", api.admin()).status == 200


@pytest.mark.parametrize("ports", ["0", "65536", "https", "80-90"])
def test_only_port_numbers_are_taken(lab, ports):
    result = run("serve", **lab.flags(sandbox_ports=ports))

    assert result.returncode == 2 and f'--sandbox-ports: "{ports}" is not a number' in result.stderr
