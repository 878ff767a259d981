"""How parties share the folder of recordings."""
import contextlib
import os
import time
import uuid

import pytest

from harness import WEBSOCKET, Broken, wait_for
from harness.kubelet import switch_protocols
from recorded import MIB, assert_ended_for, assert_refused, echo, echo_until_cut, file_of, notes_of, open_tunnel
from trouble import EXEC, EXEC_RIGHTS, assert_echoes


def old_file(folder, hours, size=0, name=None):
    path = folder / (name or f"{uuid.uuid4()}.jsonl")
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - hours * 3600,) * 2)
    return path


def test_recordings_expire_unless_they_are_open(lab, admin, folder):
    expired, foreign = old_file(folder, 1), old_file(folder, 1, name="notes.jsonl")
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxage="1s")
    assert not expired.exists()
    idle, _ = open_tunnel(gate, admin)
    ended, wire = open_tunnel(gate, admin)
    wire.close()
    wait_for(lambda: not file_of(folder, ended).exists(), "the closed recording to expire")
    assert set(folder.iterdir()) == {foreign, file_of(folder, idle)}


def test_the_oldest_make_room_and_young_ones_do_not_for_a_large_session(lab, kubelet, api, folder):
    oldest, older = old_file(folder, 50, 2 * MIB), old_file(folder, 30, 2 * MIB)
    young = old_file(folder, 23, 4 * MIB - 20_000)
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=8)
    echo(open_tunnel(gate, api.admin())[1], 20000)
    assert not oldest.exists() and older.exists()

    for _ in range(2):
        response, wire = open_tunnel(gate, api.admin())
        echo_until_cut(wire)
    assert_ended_for(gate, response, file_of(folder, response), "none in it is old enough")
    assert young.exists() and not older.exists()
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 8 * MIB


def test_a_flood_of_tunnels_uses_up_only_its_own_share(lab, kubelet, api, admin, folder):
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=1)
    tenant = api.user(*EXEC_RIGHTS)
    first, _ = open_tunnel(gate, admin)
    statuses = []
    while statuses[-1:] != [503] and len(statuses) < 100:
        with gate.connect() as client:
            statuses.append(client.send("GET", EXEC, tenant, WEBSOCKET).status)
    assert_refused(gate, kubelet, tenant, "its share")
    assert_echoes(open_tunnel(gate, admin)[1])
    assert file_of(folder, first).exists()


def test_a_party_cannot_fill_the_folder_with_recordings_that_it_keeps_open(lab, api, admin, folder):
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=4, record_sessions_minage="1ms")
    tenant = api.user(*EXEC_RIGHTS)
    _, wire = open_tunnel(gate, tenant)
    for _ in range(10):
        wire.send(bytes(30000))
        wire.receive_exactly(30000)

    response, second = open_tunnel(gate, tenant)
    echo_until_cut(second)

    assert_ended_for(gate, response, file_of(folder, response), "its share")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1.25 * MIB
    assert_echoes(open_tunnel(gate, admin)[1])


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def copy(gate, kubelet, user, size, direction):
    """Returns the last event's notes, or None if it was refused."""
    def command(request):
        switch_protocols(request)
        request.wire.receive_exactly(size if direction == "up" else 0)
        request.wire.send(b"x" * (1 if direction == "up" else size))
        request.hang_up_cleanly()
    kubelet.on("/exec/team-a/data/app", command)
    with gate.connect() as client:
        response = client.send("GET", "/exec/team-a/data/app?command=tar", user, WEBSOCKET)
        if response.status != 101:
            return None
        with contextlib.suppress(Broken, OSError):
            client.wire.send(b"x" * size if direction == "up" else b"")
        assert len(client.wire.receive_rest()) == size or direction == "up"
    return notes_of(gate, response)


def age(folder, hours):
    for path in folder.iterdir():
        os.utime(path, (path.stat().st_mtime - hours * 3600,) * 2)


@pytest.mark.parametrize("direction", ["down", "up"])
def test_copies_of_many_tenants_leave_others_their_shell_and_evidence(lab, kubelet, api, admin, folder, direction):
    flags = dict(record_sessions_dir=folder, record_sessions_maxtotal=16)
    gate, tenants = lab.start_gate(**flags), [api.user(*EXEC_RIGHTS) for _ in range(8)]
    first = copy(gate, kubelet, tenants[0], 100, "up")["recording"]
    shell, wire = open_tunnel(gate, admin)
    for size in 2 * MIB, 2 * MIB, 150_000, 150_000:
        ends = [copy(gate, kubelet, tenant, size, direction) for tenant in tenants]
        assert direction == "up" or {notes["outcome"] for notes in ends} == {"ok"}
    assert gate.metric("recording_room_bytes") == 0

    echo(wire, 40_000)
    wire.close()
    assert notes_of(gate, shell)["recording-state"] == "whole"
    gate.stop()
    gate = lab.start_gate(**flags)
    assert_echoes(open_tunnel(gate, admin)[1])
    assert (folder / first).exists() and file_of(folder, shell).exists() and size_of(folder) <= 16 * MIB
    assert gate.metric("recording_room_bytes") == 0 and gate.metric("recordings_removed_total") == 0


def test_a_share_outlasts_a_restart_and_leaves_room_for_a_shell(lab, kubelet, admin, folder):
    flags = dict(record_sessions_dir=folder, record_sessions_maxtotal=16)
    gate = lab.start_gate(**flags)
    assert copy(gate, kubelet, admin, 2 * MIB, "up")["outcome"] == "ok"
    gate.stop()
    gate = lab.start_gate(**flags)
    assert "its share" in copy(gate, kubelet, admin, 2 * MIB, "up")["recording-error"]
    assert copy(gate, kubelet, admin, 1000, "down")["recording-state"] == "whole"


def test_whoever_holds_most_loses_its_large_recordings_first(lab, kubelet, api, admin, folder):
    gate, tenant = lab.start_gate(record_sessions_dir=folder), api.user(*EXEC_RIGHTS)
    kept = [copy(gate, kubelet, user, size, "up")["recording"] for user, size in [(admin, MIB), (tenant, 100)]]
    age(folder, 100)
    older = copy(gate, kubelet, tenant, 3 * MIB, "up")["recording"]
    age(folder, 100)
    kept.append(copy(gate, kubelet, tenant, 3 * MIB, "up")["recording"])
    age(folder, 100)
    gate.stop()

    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=10)
    kept.append(copy(gate, kubelet, api.admin(), MIB, "up")["recording"])

    assert {path.name for path in folder.iterdir()} == set(kept) and older not in kept
    assert gate.metric("recordings_removed_total", reason="old") == 1


def test_a_folder_full_of_young_recordings_still_gives_a_shell(lab, admin, folder):
    large, small = old_file(folder, 1, MIB - 8192), old_file(folder, 0.5, 8192)
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=1)
    assert large.exists()
    assert_echoes(open_tunnel(gate, admin)[1])
    assert small.exists() and not large.exists()
    assert gate.metric("recordings_removed_total", reason="young") == 1 and large.name in gate.log


def test_thousands_of_small_recordings_make_room_at_once(lab, kubelet, admin, folder):
    files = [old_file(folder, 30 + number / 10) for number in range(4096)]
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=16)
    assert copy(gate, kubelet, admin, 2 * MIB, "up")["recording-state"] == "whole"
    assert all(path.exists() for path in files[:3000]) and not any(path.exists() for path in files[-600:])


def test_a_second_gate_counts_and_keeps_what_the_first_has_open(lab, kubelet, admin, folder):
    old = lab.start_gate(record_sessions_dir=folder)
    response, wire = open_tunnel(old, admin)
    echo(wire, 400_000)
    closed = copy(old, kubelet, admin, MIB, "up")["recording"]
    age(folder, 100)

    new = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=1)

    wait_for(lambda: not (folder / closed).exists())
    assert new.metric("recording_used_bytes") > MIB
    assert_echoes(wire)
    wire.close()
    assert notes_of(old, response)["recording-state"] == "whole"


def test_five_tenants_cannot_keep_out_one_that_holds_more_than_a_little(lab, kubelet, api, admin, folder):
    gate = lab.start_gate(record_sessions_dir=folder, record_sessions_maxtotal=32)
    assert copy(gate, kubelet, admin, 250_000, "up")["outcome"] == "ok"
    for tenant in [api.user(*EXEC_RIGHTS) for _ in range(5)]:
        copy(gate, kubelet, tenant, 7 * MIB, "up")
        while copy(gate, kubelet, tenant, 150_000, "up"):
            pass
    echo(open_tunnel(gate, admin)[1], 50_000)
