"""An observing gate answers with the bare kubelet's status, for every route and kind of grant."""
import pytest

from calls import wait_for
from gates import Gate
from routes import NODE_ROUTES, plain
from streams import Refused

pytestmark = pytest.mark.usefixtures("node_at_rest")

ON_KUBELET = [route for route in NODE_ROUTES if route.on_kubelet]
CALLS = [(route.name, call) for route in ON_KUBELET for call in route.calls] + [
    (f"{method} {path}", plain(path, method=method)) for method, path in [
        ("HEAD", "/healthz"), ("POST", "/stats/summary"), ("GET", "/flagz"), ("GET", "/elsewhere"),
        ("POST", "/pods"), ("GET", "/logs/absent"), ("GET", "/containerLogs/team-a/absent/main")]]
GRANTS = {
    "nothing": [],
    "get nodes/proxy": ["get nodes/proxy"],
    "create and update nodes/proxy": ["create nodes/proxy", "update nodes/proxy"],
    "the kubelet's own rights": sorted({route.also_opened_by for route in ON_KUBELET
                                        if " nodes/" in (route.also_opened_by or "")}),
    "rights on pods": ["get pods/log", "create pods/exec", "create pods/attach", "create pods/portforward"],
    "the gate's rights": sorted({right for route in ON_KUBELET for right in route.rights}),
}


@pytest.fixture(scope="module")
def observer(cluster, gate_identity):
    with Gate(cluster, gate_identity, observe_only=True, routes="healthz") as running:
        nobody = cluster.account()
        wait_for("the kubelet's feature gates",
                 lambda: running.get("/statusz", nobody).status == cluster.kubelet.get("/statusz", nobody).status)
        yield running


def statuses(server, caller):
    def status(call):
        try:
            return call(server, caller)[0]
        except Refused as refusal:
            return refusal.response.status
    return [(name, status(call)) for name, call in CALLS]


@pytest.mark.parametrize("kind", GRANTS)
def test_it_answers_as_the_kubelet_does(cluster, observer, kind):
    caller = cluster.account(*GRANTS[kind])
    assert statuses(observer, caller) == statuses(cluster.kubelet, caller)
