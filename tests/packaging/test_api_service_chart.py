"""What the chart renders for gateway.apiService. tests/cluster/test_api_service.py shows what it does."""
import base64

import pytest

from shipping import Rendered, template

ON = dict(shape="gateway", gateway={"apiService": {"create": True}})


def test_it_is_off_unless_asked_for():
    chart = Rendered(shape="gateway")
    assert chart.all("APIService") == [] and "--api-service" not in chart.flags


def test_the_api_server_verifies_two_replicas_with_a_disruption_budget():
    chart = Rendered(**ON)
    spec = chart.all("APIService")[0]["spec"]
    assert spec["caBundle"] == chart.one("Secret", "-tls")["data"]["ca.crt"]
    assert spec["service"] == {"namespace": "guard", "name": "gate-kubelet-gate", "port": 10270}
    assert chart.workload["spec"]["replicas"] == 2 and chart.one("PodDisruptionBudget")


def test_the_account_that_nodes_see_gains_no_right_across_the_cluster():
    chart = Rendered(**ON)
    plain, shown = Rendered(shape="gateway"), "gate-kubelet-gate-upstream"
    assert chart.rights_of(shown) == plain.rights_of(shown)
    assert chart.rights_of("gate-kubelet-gate") - plain.rights_of("gate-kubelet-gate") == {
        "get pods", "list pods", "watch pods"}
    assert {each["type"] for each in chart.all("Secret")} == {"kubernetes.io/tls"}


def test_the_ca_of_other_certificates():
    pem = "-----BEGIN CERTIFICATE-----"
    own, = Rendered(**ON, tls={"source": "secret", "secretName": "own", "caBundle": pem}).all("APIService")
    assert base64.b64decode(own["spec"]["caBundle"]) == pem.encode()
    managed, = Rendered(**ON, tls={"source": "cert-manager"}).all("APIService")
    assert managed["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": "guard/gate-kubelet-gate"}
    assert "caBundle" not in managed["spec"]


@pytest.mark.parametrize("changes, complaint", [
    ({"shape": "node"}, "needs shape=gateway"), ({"gateway": ON["gateway"] | {"replicas": 1}}, "at least 2"),
    ({"tls": {"source": "secret", "secretName": "own"}}, "tls.caBundle")])
def test_values_that_cannot_work(changes, complaint):
    result = template(ON | changes, check=False)
    assert result.returncode != 0 and complaint in result.stderr
