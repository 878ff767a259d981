"""A gate that its upstream has never accepted is not ready, and says why."""
import pytest

from harness import NODE, Authority, run, wait_for

PATH = "/healthz/ping"
ADDRESS = "192.0.2.1"


def wait_until_readyz_says(gate, text, status=503):
    wait_for(lambda: text in gate.admin("/readyz").text, f"/readyz to say {text!r}")
    assert gate.admin("/readyz").status == status


@pytest.mark.parametrize("status", [401, 403, 500])
def test_it_is_ready_from_the_first_good_answer_on(lab, status):
    lab.kubelet.answer(PATH, "no", status)
    gate = lab.start_gate(upstream_ready_check=PATH)
    wait_until_readyz_says(gate, f"it answered {status} to GET {PATH}")
    assert gate.admin("/livez").status == 200
    assert lab.kubelet.requests[0].headers.get("Authorization") == f"Bearer {lab.upstream_token}"
    lab.kubelet.answer(PATH, "no such check", 404)
    wait_until_readyz_says(gate, "ok\n", 200)
    lab.kubelet.stop()
    assert gate.admin("/readyz").status == 200


def test_under_the_chart_an_untrusted_kubelet_names_the_value_everywhere(lab, scraper, tmp_path):
    kubelet = lab.start_kubelet(Authority(tmp_path).node(NODE))
    env = {"KUBELET_GATE_FLAG_NAMES": "--upstream=kubelet.port;--upstream-ca-file=upstream.trust;"}
    flags = dict(upstream=kubelet.url, upstream_ready_check=PATH)
    gate = lab.start_gate(env=env, **flags)
    wait_until_readyz_says(gate, "; check upstream.trust")
    for said in gate.log, gate.get("/metrics", scraper).text, run("check", env=env, **lab.flags(**flags)).stdout:
        assert "upstream.trust" in said and "--upstream" not in said


@pytest.mark.private_network(ADDRESS)
def test_a_gateway_needs_any_one_of_its_nodes(lab):
    lab.api.nodes.put("a", 10250)
    lab.start_node("b", ADDRESS).stop()
    kubelet = lab.start_node("c", ADDRESS)
    kubelet.answer(PATH, "no", 403)
    gateway = lab.start_gateway(upstream_ready_check=PATH)
    wait_until_readyz_says(gateway, "the upstream on c has not accepted the gate yet")
    kubelet.answer(PATH, "ok")
    wait_until_readyz_says(gateway, "ok\n", 200)


@pytest.mark.parametrize("path", ["healthz", "/a b", "/a\r\nHost: b"])
def test_the_path_must_be_one(lab, path):
    result = run("serve", **lab.flags(upstream_ready_check=path))
    assert result.returncode == 2 and "--upstream-ready-check" in result.stderr
