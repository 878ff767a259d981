"""The chart's roles, against policy/kubelet.yaml."""
import pytest
import yaml

from shipping import CHART, INLINE, ROOT, SHAPES, Rendered, rights_in, template

ROUTES = {route["name"]: route for route in yaml.safe_load((ROOT / "policy/kubelet.yaml").read_text())["routes"]}
GRANTS = {right for route in ROUTES.values() for grant in route["grants"] for right in grant["require"]}
REVIEWS = {"create tokenreviews.authentication.k8s.io", "create subjectaccessreviews.authorization.k8s.io"}
API_SERVICE = {"get metrics.kubelet-gate", *(f"{verb} devices.kubelet-gate" for verb in ("get", "list", "watch"))}
ACCOUNT = "gate-kubelet-gate"
SHARED = {"nodeAccounts": {"enabled": False}}  # so that the pods' own account has the rights
ACCEPTED = {"acceptRootInEveryPod": True}


def needs(*names):
    rights = {ROUTES[name]["upstreamRight"] for name in names}
    return rights | ({"get nodes/proxy"} if any(ROUTES[name].get("upgrade") for name in names) else set())


def test_the_charts_routes_are_the_policys():
    copy = yaml.safe_load((CHART / "files/routes.yaml").read_text())["routes"]
    assert copy == list(ROUTES.values()), "run packaging/chart_defaults.py"


@pytest.mark.parametrize("name", ROUTES)
def test_a_route_brings_exactly_its_rights(name):
    chart = Rendered(routes=[name], rbac=ACCEPTED, upstream=SHARED)
    assert chart.flags["--routes"] == name
    assert chart.rights_of(ACCOUNT) == REVIEWS | needs(name)


def rights_of_accounts(chart):
    container, = chart.one("Deployment", "-enroll")["spec"]["template"]["spec"]["containers"]
    rights, = (each for each in container["args"] if each.startswith("--rights="))
    return set(rights.removeprefix("--rights=").split(","))


@pytest.mark.parametrize("values", [{}, INLINE | {"rbac": {}}], ids=["node", "inline"])
def test_by_default_each_node_has_an_account_for_the_routes_of_the_released_chart(values):
    chart = Rendered(**values)
    routes = chart.flags["--routes"].split(",")
    assert set(routes) == ROUTES.keys() - {"run", "checkpoint", "pprof", "log-level"} - (
        set() if values else {"allocated-pods", "node-logs", "container-logs", "exec", "attach", "port-forward"})
    assert rights_of_accounts(chart) == needs(*routes)
    assert not any(" nodes/" in right for right in chart.rights_of(ACCOUNT))


def test_the_account_that_a_gateway_shows_has_rights_at_kubelets_alone():
    chart = Rendered(shape="gateway")
    assert chart.flags["--upstream-service-account"] == f"guard/{ACCOUNT}-upstream"
    assert chart.rights_of(f"{ACCOUNT}-upstream") == needs(*chart.flags["--routes"].split(",")) == {
        "get nodes/healthz", "get nodes/metrics", "get nodes/stats"}
    assert chart.rights_of(ACCOUNT) == REVIEWS | {"list nodes", "watch nodes"} | chart.rights_of(f"{ACCOUNT}-upstream")


@pytest.mark.parametrize("kubernetes, values", [
    ("1.34.3", {"upstream": SHARED}), ("1.34.3", {"rbac": {"create": False}}), ("1.34.3", SHAPES["gateway"]),
    ("1.34.3", {"upstream": {"clientCertificate": {"secretName": "client"}}}),
    ("1.30.0", {"kubelet": {"fineGrainedAuthorization": True}})])
def test_without_node_accounts_reading_pods_takes_consent(kubernetes, values):
    routes = Rendered(kubernetes, **values).flags["--routes"].split(",")
    assert "stats" in routes and "get nodes/pods" not in needs(*routes)
    values = values | {"extraRoutes": ["devices"]}
    assert "for devices the gate needs nodes/pods" in template(values, kubernetes, check=False).stderr
    values["rbac"] = values.get("rbac", {}) | {"acceptReadingEveryPod": True}
    routes = Rendered(kubernetes, **values).flags["--routes"].split(",")
    assert "devices" in routes and ("pods" in routes) == ("shape" not in values)


@pytest.mark.parametrize("route, path", [("healthz", "/healthz/ping"), ("tenant-metrics", "/metrics/probes"),
                                         ("node-logs", "/logs/"), ("checkpoint", "/")])
def test_readiness_asks_the_kubelet_for_something_that_the_gate_may_get(route, path):
    assert Rendered(routes=[route]).flags["--upstream-ready-check"] == path


def test_an_observing_gate_may_forward_every_route_and_judges_by_those_that_are_on():
    chart = Rendered(**INLINE, observeOnly=True, routes=["stats"])
    assert rights_of_accounts(chart) == needs(*ROUTES)
    assert (chart.flags["--routes"], "--observe-only" in chart.flags) == ("stats", True)


def test_extra_routes_add_to_the_others():
    defaults = Rendered()
    chart = Rendered(extraRoutes=["node-logs", "stats"])
    assert chart.flags["--routes"] == defaults.flags["--routes"] + ",node-logs"
    assert rights_of_accounts(chart) == rights_of_accounts(defaults) | {"get nodes/log"}
    assert Rendered(routes=["stats"], extraRoutes=["healthz"]).flags["--routes"] == "stats,healthz"
    refusal = template({"extraRoutes": ["pods"], "upstream": SHARED}, "1.32.0", check=False).stderr
    assert "for pods the gate needs nodes/proxy" in refusal


@pytest.mark.parametrize("name", [name for name, route in ROUTES.items() if "nodes/proxy" in route["upstreamRight"]])
def test_nodes_proxy_takes_consent(name):
    refusal = template({"routes": ["stats", name], "upstream": SHARED}, check=False).stderr
    assert f"for {name} the gate needs nodes/proxy" in refusal and "run commands in every pod" in refusal


def test_a_kubelet_without_fine_grained_rights():
    def shared(**values):
        return Rendered("1.32.0", upstream=SHARED, **values).rights_of(ACCOUNT) - REVIEWS

    older = Rendered("1.32.0")
    assert rights_of_accounts(older) == shared() == {"get nodes/metrics", "get nodes/stats"}
    assert "pods" not in older.flags["--routes"].split(",")
    refusal = template({"routes": ["pods"], "upstream": SHARED}, "1.32.0", check=False).stderr
    assert "for pods the gate needs nodes/proxy" in refusal
    assert shared(routes=["pods"], rbac=ACCEPTED) == {"get nodes/proxy"}
    assert "get nodes/pods" in rights_of_accounts(Rendered("1.32.0", kubelet={"fineGrainedAuthorization": True}))


def test_a_certificate_for_each_node_holds_rights_on_that_node_alone():
    certificates = {"hostPath": "/pki", "nodes": ["a", "b"]}
    chart = Rendered(routes=["exec", "stats"], upstream={"clientCertificate": certificates})
    assert chart.rights_of(ACCOUNT) == REVIEWS
    assert "--upstream-token-file" not in chart.flags
    for node in "ab":
        assert chart.rights_of(f"kubelet-gate:{node}") == {f"{right} {node}" for right in needs("exec", "stats")}


@pytest.mark.parametrize("values", [{}, INLINE | {"rbac": {}}], ids=["node", "inline"])
def test_node_accounts_turn_on_logs_and_exec_and_leave_the_pods_account_no_right_at_a_kubelet(values):
    chart = Rendered(**values, upstream={"nodeAccounts": {"enabled": True}})
    assert {"container-logs", "exec", "stats"} <= set(chart.flags["--routes"].split(","))
    assert not any(" nodes/" in right for right in chart.rights_of(ACCOUNT))
    assert chart.flags["--upstream-node-account-namespace"] == f"{ACCOUNT}-nodes"
    assert "--upstream-token-file" not in chart.flags


def test_a_gateways_token_never_holds_nodes_proxy():
    values = dict(shape="gateway", routes=["container-logs"], rbac=ACCEPTED)
    assert "every node sees a gateway's token" in template(values, check=False).stderr
    chart = Rendered(**values, upstream={"clientCertificate": {"secretName": "client"}})
    assert chart.rights_of(ACCOUNT) == REVIEWS | {"list nodes", "watch nodes"}
    assert chart.rights_of("kubelet-gate") == {"get nodes/proxy"}


def test_a_policy_of_ones_own_decides_the_role():
    policy = {"apiVersion": "kubelet-gate/v1", "kind": "Policy", "routes": [ROUTES["stats"], ROUTES["node-logs"]]}
    chart = Rendered(policy=policy, upstream=SHARED)
    assert chart.rights_of(ACCOUNT) == REVIEWS | needs("stats", "node-logs")
    assert yaml.safe_load(chart.one("ConfigMap")["data"]["policy.yaml"]) == policy


def test_inline_lets_the_api_server_through_every_route_that_it_calls_itself():
    assert Rendered(**INLINE).rights_of("kube-apiserver-kubelet-client") == set()  # it may be someone else's name
    held = Rendered(**INLINE, inline={"apiServerUsers": ["apiserver"]}).rights_of("apiserver")
    assert held <= GRANTS
    for name in "container-logs", "exec", "attach", "port-forward":
        assert any(held >= set(grant["require"]) for grant in ROUTES[name]["grants"]), name


def test_caller_roles_are_opt_in_and_name_real_rights():
    def unbound(chart):
        bound = {binding["roleRef"]["name"] for binding in chart.all("ClusterRoleBinding")}
        return {role["metadata"]["name"]: role for role in chart.all("ClusterRole")
                if role["metadata"]["name"] not in bound}

    assert unbound(Rendered()) == {}
    roles = unbound(Rendered(callerRoles={"create": True}))
    assert len(roles) == 9 and "aggregate-to" not in str(roles)
    for name, role in roles.items():
        for right in rights_in(role):
            assert right.removesuffix(" @own-node") in GRANTS | API_SERVICE
            assert right.endswith(" @own-node") == name.endswith("-own-node")
    tenant, = unbound(Rendered(callerRoles={"aggregateTenantRights": True})).values()
    assert all(tenant["metadata"]["labels"][f"rbac.authorization.k8s.io/aggregate-to-{each}"] == "true"
               for each in ("view", "admin"))
    assert {right for right in rights_in(tenant) if " pods.kubelet-gate/" not in right} == API_SERVICE


def test_the_gates_roles_carry_the_label_that_rbac_scan_knows_them_by():
    chart = Rendered(**INLINE)
    sidecar = [each for each in yaml.safe_load_all((CHART / "examples/sidecar.yaml").read_text())
               if each["metadata"]["name"] == "sidecar-example-gate"]
    assert len(sidecar) == 2
    for each in chart.all("ClusterRole") + chart.all("ClusterRoleBinding") + sidecar:
        assert each["metadata"]["labels"]["app.kubernetes.io/name"] == "kubelet-gate"
