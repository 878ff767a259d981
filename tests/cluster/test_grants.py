"""Every route against every kind of grant. Each caller tries all routes, and exactly the expected ones must open."""
import pytest

from calls import Caller, wait_for
from kube import NODE
from routes import NODE_ROUTES, ROUTES, TENANT_ROUTES
from streams import Refused, WebSocket, execute

pytestmark = pytest.mark.usefixtures("node_at_rest")

POD_RIGHTS = sorted({route.also_needs for route in NODE_ROUTES if route.also_needs})
KUBERNETES_RIGHTS = sorted({route.also_opened_by for route in NODE_ROUTES if route.also_opened_by})


def names(routes):
    return {route.name for route in routes}


@pytest.fixture
def open_routes(cluster, gate):
    """The names of the routes that serve a caller. On the way, it compares each answer with the kubelet's own."""
    def is_served(route, call, server, caller):
        try:
            answer = call(server, caller)
        except Refused as refusal:
            assert refusal.response.status == 403, f"{route.name}: {refusal.response}"
            return False
        if not route.on_kubelet:
            assert answer[0] == 200, f"{route.name}: {answer}"
        elif answer != call(cluster.kubelet, cluster.admin):  # the node may have changed between the two calls
            wait_for(f"{route.name} to match the kubelet's answer, which {answer!r:.600} did not",
                     lambda: call(server, caller) == call(cluster.kubelet, cluster.admin), timeout=5)
        return True

    def sweep(caller, server=gate):
        verdicts = {route.name: {is_served(route, call, server, caller) for call in route.calls} for route in ROUTES}
        assert all(len(each) == 1 for each in verdicts.values()), f"the paths of a route disagree: {verdicts}"
        return {name for name, each in verdicts.items() if each == {True}}
    return sweep


def test_no_right_opens_nothing(cluster, open_routes):
    assert open_routes(cluster.account()) == set()


def test_an_administrator_opens_everything(cluster, open_routes):
    assert open_routes(cluster.admin) == names(ROUTES)


@pytest.mark.parametrize("route", NODE_ROUTES, ids=lambda route: route.name)
def test_a_gate_right_opens_its_route_alone_and_nothing_on_the_kubelet(cluster, open_routes, route):
    caller = cluster.account(*route.rights)
    assert open_routes(caller) == {route.name}
    if route.on_kubelet and route.name not in ("statusz", "allocated-pods"):  # from 1.36 and 1.37
        with pytest.raises(Refused):
            route.calls[0](cluster.kubelet, caller)


@pytest.mark.parametrize("right", KUBERNETES_RIGHTS)
def test_a_kubernetes_right_opens_the_routes_that_it_stands_for(cluster, open_routes, right):
    assert open_routes(cluster.account(right)) == names(each for each in NODE_ROUTES if each.also_opened_by == right)


@pytest.mark.parametrize("route", TENANT_ROUTES, ids=lambda route: route.name)
def test_a_tenant_right_opens_its_view_alone(cluster, open_routes, route):
    assert open_routes(cluster.account(route.also_opened_by, namespace="team-a")) == {route.name}


def test_a_right_with_the_wrong_verb_opens_nothing(cluster, open_routes):
    other_verb = {"get": "create", "create": "get", "update": "get"}
    rights = [f"{other_verb[route.verb]} nodes.kubelet-gate/{route.name}" for route in NODE_ROUTES]
    assert open_routes(cluster.account(*rights, *POD_RIGHTS)) == set()


def test_the_exec_family_needs_both_rights(cluster, open_routes):
    family = [route for route in NODE_ROUTES if route.also_needs]
    assert open_routes(cluster.account(*POD_RIGHTS)) == set()
    for namespace, expected in (None, set()), ("team-b", set()), ("team-a", names(family)):
        caller = cluster.account(*(route.right for route in family))
        if namespace:
            cluster.grant(caller.user, *POD_RIGHTS, namespace=namespace)
        assert open_routes(caller) == expected, namespace


def test_a_namespace_wildcard_role_passes_no_check_of_nodes(cluster, open_routes):
    assert open_routes(cluster.account("* *.*", namespace="team-a")) == names(TENANT_ROUTES) | {"container-logs"}
    assert open_routes(cluster.account("* *.*", namespace="team-b")) == set()


@pytest.mark.parametrize("pod, expected", [("web", {"container-logs"}), ("other", set())])
def test_a_right_can_name_one_pod(cluster, open_routes, pod, expected):
    assert open_routes(cluster.account(f"get pods/log {pod}", namespace="team-a")) == expected


@pytest.mark.parametrize("node, expected", [(NODE, names(NODE_ROUTES)), ("node-b", set())], ids=["this", "other"])
def test_a_right_can_name_one_node(cluster, open_routes, node, expected):
    assert open_routes(cluster.account(*(f"{each.right} {node}" for each in NODE_ROUTES), *POD_RIGHTS)) == expected


def test_own_node_opens_routes_only_for_a_token_bound_to_this_node(cluster, open_routes):
    rights = [f"{route.right} @own-node" for route in NODE_ROUTES] + POD_RIGHTS
    here = cluster.account(*rights, bound_to=("Node", NODE))
    account = here.user.rpartition(":")[2]
    assert open_routes(here) == names(NODE_ROUTES)
    assert open_routes(Caller(here.user, cluster.token("default", account))) == set()
    with cluster.extra_node() as elsewhere:
        assert open_routes(Caller(here.user, cluster.token("default", account, bound_to=("Node", elsewhere)))) == set()


def test_own_node_works_for_the_token_mounted_in_a_pod(cluster, open_routes):
    token = cluster.kubectl("exec", "-n", "team-b", "vault", "--",
                            "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token").stdout
    caller = Caller("system:serviceaccount:team-b:app", token)
    revoke = cluster.grant(caller.user, "get nodes/stats @own-node")
    assert open_routes(caller) == {"stats"}
    assert cluster.kubelet.get("/stats/summary", caller).status == 403
    revoke()


def test_nodes_proxy_runs_a_command_on_the_kubelet_and_opens_nothing_on_the_gate(cluster, open_routes):
    reader = cluster.account("get nodes/proxy")
    assert execute(WebSocket, cluster.kubelet, reader, "team-b/vault/main", "hostname") == (b"vault\n", b"", 0)
    assert open_routes(reader) == set()
    assert open_routes(cluster.account("* nodes/proxy")) == set()


@pytest.mark.parametrize("verb", ["get", "create", "update"])
def test_the_legacy_flag_honours_nodes_proxy_with_the_verb_of_each_route(cluster, open_routes, start_gate, verb):
    expected = names(route for route in NODE_ROUTES if route.legacy and route.verb == verb)
    assert open_routes(cluster.account(f"{verb} nodes/proxy"), start_gate(legacy_nodes_proxy=True)) == expected


def test_flagz_opens_with_configz_but_never_with_nodes_proxy(cluster, start_gate):
    gate, own = start_gate(legacy_nodes_proxy=True), cluster.kubelet.get("/flagz", cluster.admin)
    for right in "get nodes/configz", "get nodes.kubelet-gate/configz":
        answer = gate.get("/flagz", cluster.account(right))
        assert (answer.status, answer.body) == (own.status, own.body)
    assert gate.get("/flagz", cluster.account("get nodes/proxy")).status == 403


def test_routes_that_are_off_refuse_even_an_administrator(cluster, open_routes, start_gate):
    assert open_routes(cluster.admin, start_gate(routes="healthz,stats")) == {"healthz", "stats"}


def test_a_refusal_names_the_user_and_each_right_that_would_do(cluster, gate):
    caller = cluster.account("get nodes/stats")
    refusal = gate.get("/pods", caller)
    assert refusal.status == 403
    for words in caller.user, "get nodes/pods", "get nodes.kubelet-gate/pods", "get nodes.kubelet-gate/pods-redacted":
        assert words in refusal.text
    event = gate.wait_for_event(caller, "/pods")
    assert (event["responseStatus"]["code"], event["annotations"]["authorization.k8s.io/decision"]) == (403, "forbid")
