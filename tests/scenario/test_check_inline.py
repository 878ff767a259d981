"""kubelet-gate check-inline, with faults that the real cluster does not produce on demand."""
import pytest

from harness import run

LOG = "/api/v1/namespaces/team/pods/web/log"
WAITING = {"kind": "Status", "message": 'container "main" in pod "web" is waiting to start: ContainerCreating'}


@pytest.fixture
def check(api, gate, tmp_path):
    host, port = gate.admin_address
    flags = dict(namespace="team", pod="web", routes="container-logs", admin_url=f"http://{host}:{port}",
                 kubeconfig=api.write_kubeconfig(tmp_path / "kubeconfig"))
    return lambda **changes: run("check-inline", **flags | changes)


def test_it_waits_until_the_kubelet_knows_that_the_container_runs(check, api, gate):
    def relay(request):
        if len(api.seen(LOG)) == 1:
            return request.reply(WAITING, 400)
        request.reply(gate.get("/containerLogs/team/web/main", api.admin()).text)
    api.on(LOG, relay)

    result = check()

    assert (result.returncode, result.stdout) == (0, "ok      kubectl logs: the API server's call passed the gate\n")


def test_a_refusal_by_the_api_server_is_quoted_as_text_and_not_blamed_on_the_gate(check, api):
    api.answer(LOG, {"kind": "Status", "message": 'pods "web" is forbidden\x1b[2J'}, status=403)

    result = check()

    assert result.returncode == 1
    assert r'pods "web" is forbidden\x1b[2J; it did not reach the gate' in result.stdout


def test_it_says_when_no_gate_is_at_the_admin_url(check, kubelet):
    kubelet.stop()
    result = check(admin_url=f"http://127.0.0.1:{kubelet.port}")

    assert result.returncode == 1 and "check that the gate's pod runs on this node" in result.stderr


@pytest.mark.parametrize("flag, value", [("pod", "web/../other"), ("namespace", ""), ("routes", "attach"),
                                         ("admin_url", "")])
def test_wrong_usage_names_the_flag(check, flag, value):
    result = check(**{flag: value})

    assert result.returncode == 2 and "--" + flag.replace("_", "-") in result.stderr
