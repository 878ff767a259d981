"""rbac scan, against listed objects. tests/cluster compares it with the real authorizer."""
import json

import pytest

from rbac_server import RBAC, RbacServer

SECTIONS = ["nodesProxy", "bypass", "ineffective", "gate", "builtIn", "ignored"]


@pytest.fixture
def server(tmp_path):
    with RbacServer(tmp_path) as running:
        yield running


def rule(resources, verbs="get", groups="", **more):
    return {"apiGroups": groups.split(","), "resources": resources.split(), "verbs": verbs.split(), **more}


def role(name, *rules, selectors=None, **metadata):
    return {"kind": "Role" if "namespace" in metadata else "ClusterRole", "metadata": {"name": name, **metadata},
            "rules": rules or None, **({"aggregationRule": {"clusterRoleSelectors": selectors}} if selectors else {})}


def binding(name, *subjects, to=None, role_kind="ClusterRole", **metadata):
    return {"kind": "RoleBinding" if "namespace" in metadata else "ClusterRoleBinding",
            "metadata": {"name": name, **metadata}, "roleRef": {"kind": role_kind, "name": to or name},
            "subjects": [each if isinstance(each, dict) else {"kind": "User", "name": each} for each in subjects]}


def account(namespace, name):
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def group(name):
    return {"kind": "Group", "name": name}


def scan(server, *objects, field="subject", **flags):
    server.objects = objects
    result = server.run("rbac", "scan", "-ojson", **flags)
    found = json.loads(result.stdout)
    assert result.returncode == (found["findings"] > 0)
    return {section: [row[field] for row in found[section]] for section in SECTIONS if found[section]}


@pytest.mark.parametrize("given, section, effect", [
    (rule("nodes/proxy"), "nodesProxy", "a WebSocket exec is a GET"),
    (rule("*/proxy", "create"), "nodesProxy", "run commands in any pod"),
    (rule("nodes/proxy", "update", "apps,*"), "nodesProxy", "log level"),
    (rule("*", "*", "*"), "nodesProxy", "run commands"),
    (rule("nodes/proxy", resourceNames=["@own-node"]), "nodesProxy", "only through a gate"),
    (rule("nodes/pods nodes/status"), "bypass", "literal env"),
    (rule("*/log"), "bypass", "log files"),
    (rule("nodes/checkpoint", "create"), "bypass", "memory"),
    (rule("nodes/stats", resourceNames=["@own-node"]), "gate", "only through the gate"),
    (rule("nodes/exec nodes/run", "create", "kubelet-gate"), "gate", "SENSITIVE routes: exec, run"),
    (rule("*", "get", "kubelet-gate"), "gate", "only through the gate"),
    (rule("nodes/*"), "ineffective", "no wildcard"),
    (rule("nodes/logs"), "ineffective", "name is nodes/log"),
    (rule("nodes/logs", groups="kubelet-gate"), "ineffective", "nodes/node-logs"),
    (rule("node/proxy Nodes/stats"), "ineffective", "never asks"),
    (rule("nodes/spec"), "ineffective", "retired"),
    (rule("nodes/pods-redacted"), "ineffective", "API group kubelet-gate"),
    (rule("nodes/metrics", groups="kubelet-gate"), "ineffective", 'API group ""'),
    (rule("pods/metric", groups="kubelet-gate"), "ineffective", "no route asks"),
    (rule("nodes pods pods/proxy pods/log services/proxy nodes/finalizers", "*"), None, None),
    (rule("* nodes/proxy nodes/logs", "*", "apps"), None, None),
    (rule("*", "list watch", "*"), None, None),
    (rule("pods/metrics", groups="kubelet-gate"), None, None),
    ({"nonResourceURLs": ["*"], "verbs": ["*"]}, None, None),
])
def test_what_a_rule_means(server, given, section, effect):
    found = scan(server, role("r", given), binding("r", "someone"), field="effect")
    assert list(found) == ([section] if section else [])
    assert not section or effect in found[section][0]


def test_the_table(server):
    release = {"meta.helm.sh/release-name": "agent", "meta.helm.sh/release-namespace": "ops"}
    server.objects = [
        role("agent", rule("nodes/proxy", "get create"), rule("nodes/stats"), rule("nodes/metrics nodes/logs"),
             rule("*/proxy", resourceNames=["a", "b"]), annotations=release),
        binding("agent", account("ops", "agent"), "x\x1b\0"), role("unbound", rule("nodes/proxy")),
        role("admin", rule("*", "*", "*")), binding("admin", group("system:masters")), binding("dangling", "someone")]
    assert server.run("rbac", "scan", fail_on="nodes-proxy").stdout.count("x\\x1b\\x00") == 4
    server.objects[1]["subjects"].pop()
    result = server.run("rbac", "scan")
    heading = """\
  SUBJECT                          BINDING  ROLE   HELM RELEASE
  system:serviceaccount:ops:agent  agent    agent  ops/agent"""
    assert (result.returncode, result.stdout) == (1, f"""\
Holders of nodes/proxy
{heading}
      get nodes/proxy on a, b, by the wildcard */proxy
      can run commands in any pod (a WebSocket exec is a GET), and read every pod's spec and logs
  system:serviceaccount:ops:agent  agent    agent  ops/agent
      get, create nodes/proxy on every node
      can run commands in any pod (a WebSocket exec is a GET), and read every pod's spec and logs

Grants that go around the gate, wherever the kubelet's port is reachable
{heading}
      get nodes/metrics, nodes/stats on every node
      can read every tenant's metrics; read every tenant's statistics

Misspelled or ineffective grants
{heading}
      nodes/logs
      grants nothing: the kubelet's name is nodes/log

The gate's own rights, and rights that work only through it: none

Built-in subjects
  SUBJECT               KIND         BINDING  ROLE
  group:system:masters  nodes-proxy  admin    admin

4 findings fail this scan. --fail-on and --ignore choose which count.
""")


def test_a_role_binding_grants_no_right_on_nodes(server):
    objects = [role("r", rule("nodes/proxy")), role("admin", rule("*", "*", "*")),
               role("r", rule("pods"), namespace="b"), role("local", rule("nodes/stats"), namespace="a"),
               binding("r", account("", "one"), namespace="a"), binding("admin", "two", namespace="a"),
               binding("local", "three", role_kind="Role", namespace="a"),
               binding("r", "four", role_kind="Role", namespace="b"), binding("local", "five")]
    assert scan(server, *objects) == {"ineffective": ["system:serviceaccount:a:one", "three"]}


def expression(operator, *values):
    return {"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]}


@pytest.mark.parametrize("selector, holds", [
    ({"matchLabels": {"tier": "a"}}, True), ({"matchLabels": {"tier": "a", "other": ""}}, False), ({}, True),
    (expression("In", "a"), True), (expression("In", "b"), False), (expression("NotIn", "a"), False),
    (expression("NotIn", "b"), True), (expression("Exists"), True), (expression("DoesNotExist"), False)])
def test_aggregation_follows_selectors(server, selector, holds):
    found = scan(server, role("part", rule("nodes/proxy"), labels={"tier": "a"}), role("all", selectors=[selector]),
                 binding("all", "someone"), field="aggregatedFrom")
    assert found == ({"nodesProxy": ["part"]} if holds else {})


def test_aggregation_at_depth_and_in_a_circle_names_the_source_once(server):
    proxy, ring = rule("nodes/proxy"), dict(selectors=[{"matchLabels": {"ring": "x"}}], labels={"ring": "x"})
    helm = {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "plugin", "leaf": "x"}
    objects = [role("top", proxy, **ring), binding("top", "someone", labels={"heritage": "Helm", "release": "base"}),
               role("middle", proxy, selectors=[*ring["selectors"], {"matchLabels": {"leaf": "x"}}],
                    labels=ring["labels"]), role("leaf", proxy, labels=helm)]
    assert scan(server, *objects, field="aggregatedFrom") == {"nodesProxy": ["leaf"]}
    assert scan(server, *objects, field="helmRelease") == {"nodesProxy": ["plugin"]}
    assert set(scan(server, *objects[:-1], field="helmRelease")["nodesProxy"]) == {"base"}


def test_only_the_real_built_in_subjects_are_set_apart(server):
    controller = account("kube-system", "namespace-controller")
    found = scan(server, role("admin", rule("*", "*", "*")),
                 binding("admin", group("system:masters"), group("system:authenticated"), "group:system:masters",
                         "system:anonymous", "kube-apiserver-kubelet-client"),
                 binding("system:controller:namespace-controller", controller, account("kube-system", "default"),
                         to="admin"))
    assert found == {
        "builtIn": ["group:system:masters", "kube-apiserver-kubelet-client",
                    "system:serviceaccount:kube-system:namespace-controller"],
        "nodesProxy": ["group:system:authenticated", "group:system:masters", "system:anonymous",
                       "system:serviceaccount:kube-system:default"]}


def test_the_gates_reads_are_expected_but_its_nodes_proxy_is_a_finding(server):
    ours = binding("gate", "gate", labels={"app.kubernetes.io/name": "kubelet-gate"})
    assert scan(server, role("gate", rule("nodes/pods")), ours) == {"gate": ["gate"]}
    assert server.run("rbac", "scan").returncode == 0
    assert server.run("rbac", "scan", fail_on="gate").returncode == 1
    [effect] = scan(server, role("gate", rule("nodes/proxy")), ours, field="effect")["nodesProxy"]
    assert "whoever controls the gate" in effect


def test_fail_on_and_ignore(server):
    objects = [role("r", rule("nodes/metrics")), binding("r", "a", group("b"))]
    assert scan(server, *objects, ignore=["group:b"]) == {"bypass": ["a"], "ignored": ["group:b"]}
    assert [server.run("rbac", "scan", **flags).returncode for flags in [
        {}, {"ignore": "a,group:b"}, {"fail_on": "nodes-proxy"}, {"fail_on": "none"}, {"fail_on": "typo"}]] == [
        1, 0, 0, 0, 2]


def test_every_page_is_read(server):
    names = [f"n{number}" for number in range(7)]
    found = scan(server, *(role(name, rule("nodes/proxy")) for name in names), *(binding(name, name) for name in names))
    assert found == {"nodesProxy": names}
    assert [request.query["limit"] for request in server.seen(RBAC + "clusterroles")] == ["250"] * 4


@pytest.mark.parametrize("resource, status, body, cause", [
    ("clusterroles", 403, {"message": "you may not"}, "cannot list clusterroles: the API server answered 403: you may"),
    ("clusterrolebindings", 401, "", "log in again"),
    ("clusterrolebindings", 410, "", "try again"),
    ("clusterroles", 200, "<html>", "is this server a Kubernetes API server"),
    ("rolebindings", 500, "", "answered 500"),
])
def test_a_scan_that_could_not_look_never_passes(server, resource, status, body, cause):
    server.answer(RBAC + resource, body, status)
    result = server.run("rbac", "scan")
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_it_does_without_namespaced_lists_and_waits_when_told_to(server):
    server.answer(RBAC + "roles", "", 403)
    server.on(RBAC + "clusterroles", lambda request: (server.on(request.path, None), request.reply("", 429)))
    result = server.run("rbac", "scan")
    assert result.returncode == 0 and "RoleBindings were not checked" in result.stderr
    assert len(server.seen(RBAC + "clusterroles")) == 2


def test_a_cluster_beyond_the_limits_fails_the_scan(server):
    server.objects = [role("r", rule("nodes/proxy")), binding("r", *(f"{n}" + "x" * 4000 for n in range(2100)))]
    assert "findings of one kind exceed 8 MiB" in server.run("rbac", "scan").stderr
    server.answer(RBAC + "clusterroles", {"kind": "List", "items": [role("r", selectors=[{}])] * 10001})
    assert "more than 10000 roles" in server.run("rbac", "scan").stderr


ADMISSION = "/apis/admissionregistration.k8s.io/v1/"


def node_account(node, *more_rules, subjects=None):
    name = f"kubelet-gate:node-account:nodes:{node}"
    labels = {"kubelet-gate/node-accounts": "nodes"}
    return [role(name, rule("nodes/proxy", resourceNames=[node]), rule("nodes/pods", resourceNames=[node]), *more_rules,
                 labels=labels), binding(name, *subjects or [account("nodes", node)], labels=labels)]


def guard(server, namespace="nodes", resources="serviceaccounts/token pods", action="Deny"):
    server.answer(ADMISSION + "validatingadmissionpolicies", {"kind": "List", "items": [{
        "metadata": {"name": "tokens", "labels": {"kubelet-gate/node-accounts": namespace}},
        "spec": {"matchConstraints": {"resourceRules": [{"resources": resources.split()}]}}}]})
    server.answer(ADMISSION + "validatingadmissionpolicybindings", {"kind": "List", "items": [
        {"spec": {"policyName": "tokens", "validationActions": [action]}}]})


def test_node_accounts_are_one_row_and_no_finding(server):
    guard(server)
    objects = [each for number in range(300) for each in node_account(f"node-{number}")]
    for kind in "ClusterRole", "ClusterRoleBinding":
        server.answer(RBAC + kind.lower() + "s", {"kind": "List", "items": [o for o in objects if o["kind"] == kind]})
    assert scan(server) == {}
    assert "own node only\n  NAMESPACE  ACCOUNTS\n  nodes           300\n" in server.run("rbac", "scan").stdout


@pytest.mark.parametrize("objects", [
    node_account("a", rule("nodes/proxy", "create")), node_account("a", rule("nodes/log", resourceNames=["a", "b"])),
    node_account("a", rule("*", resourceNames=["a"])), node_account("a", subjects=[account("nodes", "b")]),
    node_account("a", subjects=[account("other", "a")]), node_account("a", subjects=[account("nodes", "a"), "eve"]),
    node_account("a", subjects=[group("a") | {"namespace": "nodes"}]),
    [node_account("a")[0] | {"aggregationRule": {"clusterRoleSelectors": [{}]}}, node_account("a")[1]],
    [node_account("a")[0], binding("copy", account("nodes", "a"), to="kubelet-gate:node-account:nodes:a")]])
def test_what_grants_more_than_a_node_account_is_a_finding_whatever_its_labels(server, objects):
    guard(server)
    assert "nodesProxy" in scan(server, *objects)


@pytest.mark.parametrize("flaw", [{"namespace": "other"}, {"resources": "pods"},
                                  {"resources": "serviceaccounts/token"}, {"action": "Warn"}])
def test_node_accounts_without_their_admission_policy_are_one_finding(server, flaw):
    guard(server, **flaw)
    assert scan(server, *node_account("a"), *node_account("b")) == {"nodesProxy": ["system:serviceaccount:nodes:*"]}


def test_a_scan_that_may_not_list_admission_policies_says_so(server):
    server.answer(ADMISSION + "validatingadmissionpolicies", "", 403)
    server.objects = node_account("a")
    result = server.run("rbac", "scan")
    assert result.returncode == 0 and "not checked that an admission policy guards" in result.stderr
