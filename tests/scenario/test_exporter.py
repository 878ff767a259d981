"""RBAC in front of a monitoring tool's own endpoints."""
import re

import pytest

from harness.gate import ROOT

POLICY = ROOT / "policy/exporter.yaml"


@pytest.fixture
def exporter(request, lab):
    return lab.start_kubelet(host=lab.directory / "exporter.sock" if getattr(request, "param", "") else "127.0.0.1")


@pytest.fixture
def guard(lab, exporter):
    return lab.start_gate(policy_file=POLICY, upstream=exporter.url, node_name=None)


@pytest.mark.parametrize("exporter", ["", "unix"], ids=["tcp", "unix"], indirect=True)
def test_metrics_need_the_right_on_their_url(guard, exporter, api, protocol):
    client, scraper = guard.connect(protocol), api.user("get /metrics")

    assert client.get("/metrics").status == 401
    refused = client.get("/metrics", api.user("* *.*"))
    assert refused.status == 403 and "get /metrics" in refused.text
    assert exporter.requests == []

    assert "machine_cpu_cores" in client.get("/metrics?collect[]=cpu", scraper).text
    assert api.access_reviews(scraper)[0]["nonResourceAttributes"] == {"verb": "get", "path": "/metrics"}
    assert [(request.target, request.headers.names()) for request in exporter.requests] == [
        ("/metrics?collect[]=cpu", {"host"})]


def test_a_probe_is_open_even_without_the_api_server_and_carries_no_claim(guard, exporter, api):
    api.stop()

    response = guard.get("/healthz", api.admin(), {"X-Remote-User": "admin"})

    assert response.status == 200
    assert exporter.requests[0].headers.names() == {"host"}
    assert guard.last_event(response)["user"]["username"] == "system:anonymous"


def test_the_open_path_leads_nowhere_else(guard, exporter, api):
    for method, path, status in [("GET", "/healthz/../metrics", 400), ("GET", "/healthz/metrics", 401),
                                 ("GET", "/healthz?path=/metrics", 400), ("POST", "/healthz", 401), ("GET", "/", 401)]:
        assert guard.request(method, path).status == status
    assert guard.get("/debug/pprof/heap", api.admin()).status == 404
    assert exporter.requests == []


def test_an_exporter_that_speaks_http_1_0_is_relayed_in_chunks(guard, exporter, api):
    exporter.on("/metrics", lambda request: (request.wire.send("HTTP/1.0 200 OK\r\n\r\nup 1\n"), request.close()))

    assert guard.get("/metrics", api.admin()).text == "up 1\n"


@pytest.fixture
def guard_from_the_manual(lab, exporter):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
    [policy] = [example for example in examples if "node-exporter" in example]
    return lab.start_gate(policy_file=lab.write("policy.yaml", policy), upstream=exporter.url, node_name=None)


def test_a_right_on_a_resource_can_come_from_a_role(guard_from_the_manual, api):
    def scraper(namespace):
        return api.user("get services/metrics", namespace=namespace, names=["node-exporter"])

    assert guard_from_the_manual.get("/metrics", scraper("monitoring")).status == 200
    assert guard_from_the_manual.get("/metrics", scraper("other")).status == 403


def test_the_requests_own_path_can_be_the_url_that_is_reviewed(guard_from_the_manual, exporter, api):
    user = api.user("get /debug/pprof/*")

    assert guard_from_the_manual.get("/debug/vars", user).status == 403
    assert guard_from_the_manual.get("/debug/pprof/heap", user).status == 200
    assert [request.path for request in exporter.requests] == ["/debug/pprof/heap"]


def test_a_path_segment_can_be_the_namespace_that_is_reviewed(guard_from_the_manual, api):
    tenant = api.user("get services/metrics", namespace="team-a")

    assert guard_from_the_manual.get("/tenants/team-a/metrics", tenant).status == 200
    assert guard_from_the_manual.get("/tenants/team-b/metrics", tenant).status == 403
