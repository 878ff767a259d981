"""Node accounts on two real nodes: one release of the chart, from its install to its uninstall, in this order."""
import contextlib
import copy
import json
import os
import signal

import pytest
import yaml

from calls import Caller, Server, free_port, wait_for
from chart import CHART, NAME, Release
from gates import BINARY
from kube import BUSYBOX, NODE, RBAC, node_object
from node_accounts import KINDS, POLICIES, Accounts, admin_port, metric
from streams import WebSocket, execute

WEB_LOG = "/containerLogs/team-a/web/main"


@pytest.fixture(scope="module")
def accounts(cluster, tenants):
    with Release(cluster) as release:
        installed = Accounts(release, extraArgs=["--upstream-node-account-check-interval=1s"])
        installed.install()
        installed.gate_pod(NODE)
        yield installed


@pytest.fixture(scope="module")
def joined(cluster, accounts):
    """A node that joins after the install."""
    with cluster.added_nodes() as (node,):
        yield node


@pytest.fixture(scope="module")
def caller(cluster):
    return cluster.account("get pods/log", "create pods/exec", "create nodes.kubelet-gate/exec")


def gate_on(accounts, node):
    return accounts.release.at(accounts.gate_pod(node)["status"]["podIP"])


def send(cluster, caller, method, path, body=None):
    return cluster.api_server.request(method, path, caller, {"Content-Type": "application/json"},
                                      body and json.dumps(body))


def request_token(accounts, caller, account, **changes):
    spec = {"expirationSeconds": 600, "boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": account}}
    return send(accounts.cluster, caller, "POST", accounts.path("serviceaccounts", account) + "/token",
                {"spec": spec | changes})


def refused_by(policy, response):
    return response.status == 403 and f"ValidatingAdmissionPolicy '{NAME}-{policy}'" in response.text


def scan(accounts):
    """Whether rbac scan sums these accounts up, and which of them it lists as holders of nodes/proxy."""
    found = json.loads(accounts.cluster.run(BINARY, "rbac", "scan", "-ojson", check=False).stdout)
    return (accounts.namespace in (row["namespace"] for row in found["nodeAccounts"]),
            {row["subject"] for row in found["nodesProxy"] if row["subject"].startswith(accounts.user(""))})


def test_no_right_is_granted_before_its_policy(cluster, accounts):
    def versions(*paths):
        return [int(cluster.api("GET", path)["metadata"]["resourceVersion"]) for path in paths]
    in_namespace = f"{RBAC}/namespaces/{accounts.namespace}/rolebindings"
    policies = [f"{POLICIES}/validatingadmissionpolicybindings/{NAME}-{each}" for each in ("tokens", "enroll")]
    assert max(versions(*policies)) < min(versions(
        f"{in_namespace}/{NAME}-tokens", f"{in_namespace}/{NAME}-enroll", f"{RBAC}/clusterrolebindings/{NAME}-enroll"))


def test_a_node_that_joins_serves_logs_and_exec(cluster, accounts, joined, caller):
    pod = cluster.start_pod("default", joined.name, "echo joined; sleep 3600")["metadata"]["name"]
    gate = gate_on(accounts, joined.name)
    wait_for("the pod's first line", lambda: gate.get(f"/containerLogs/default/{pod}/main", caller).text == "joined\n")
    assert execute(WebSocket, gate, caller, f"default/{pod}/main", "hostname") == (f"{pod}\n".encode(), b"", 0)


def test_rbac_scan_finds_no_fault_with_them(accounts, joined):
    assert scan(accounts) == (True, set())


def test_all_that_is_in_a_gates_pod_opens_nothing_on_another_node(cluster, accounts, joined):
    thief = accounts.pods_token(joined.name)
    stolen = Caller("the node's account", request_token(accounts, thief, joined.name).json()["status"]["token"])
    assert joined.kubelet.get("/pods", stolen).status == 200
    assert joined.kubelet.get("/pods", thief).status == 403

    other_gate = gate_on(accounts, NODE)
    for who in thief, stolen:
        for method, path in [("GET", "/pods"), ("GET", "/metrics"), ("GET", "/stats/summary"), ("GET", WEB_LOG),
                             ("GET", "/logs/"), ("POST", "/run/team-a/web/main?cmd=id")]:
            assert cluster.kubelet.request(method, path, who).status == 403, (who, path)
            assert other_gate.request(method, path, who).status == 403, (who, path)
            assert send(cluster, who, method, f"/api/v1/nodes/{NODE}/proxy{path}").status == 403, (who, path)
        for path in "log?container=main", "exec?container=main&command=id&stdout=true":
            assert send(cluster, who, "GET", f"/api/v1/namespaces/team-a/pods/web/{path}").status == 403
        assert request_token(accounts, who, NODE).status == 403
    # A node can change its own address, so even its own proxy path could lead to another kubelet.
    assert refused_by("tokens", send(cluster, stolen, "GET", f"/api/v1/nodes/{joined.name}/proxy/pods"))


def test_a_token_is_only_for_the_nodes_gate_and_is_short_and_bound(cluster, accounts, joined):
    thief = accounts.pods_token(joined.name)
    own_node, other_node = ({"apiVersion": "v1", "kind": "Node", "name": name} for name in (joined.name, NODE))
    assert refused_by("tokens", request_token(accounts, thief, NODE, boundObjectRef=own_node))
    for change in ({"expirationSeconds": 601}, {"expirationSeconds": None}, {"boundObjectRef": None},
                   {"boundObjectRef": other_node}, {"boundObjectRef": own_node | {"kind": "Secret"}},
                   {"audiences": ["vault"]}, {"audiences": ["https://kubernetes.default.svc", "vault"]}):
        assert refused_by("tokens", request_token(accounts, thief, joined.name, **change)), change
    # The policy reads managedFields, so a client must not be able to write those.
    spec = {"expirationSeconds": 600, "boundObjectRef": own_node, "audiences": ["vault"]}
    claim = {"manager": "x", "operation": "Update", "apiVersion": "authentication.k8s.io/v1", "subresource": "token",
             "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:expirationSeconds": {}}}}
    for metadata in {"managedFields": [claim]}, {"managedFields": [{}]}, {"uid": "1"}:
        response = send(cluster, thief, "POST", accounts.path("serviceaccounts", joined.name) + "/token",
                        {"metadata": metadata, "spec": spec})
        assert refused_by("tokens", response) or response.status == 409, (metadata, response)

    off_any_node = Caller("the gate's account", cluster.token(accounts.release.namespace, NAME))
    neighbour = cluster.account("create serviceaccounts/token", bound_to=("Node", NODE))
    for who in off_any_node, neighbour, cluster.admin:
        assert refused_by("tokens", request_token(accounts, who, NODE)), who


def test_the_accounts_namespace_takes_no_pod_and_no_token_secret(cluster, accounts):
    def create(kind, body):
        return send(cluster, cluster.admin, "POST", f"/api/v1/namespaces/{accounts.namespace}/{kind}", body)
    restricted = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]},
                  "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"serviceAccountName": NODE, "containers": [{"name": "a", "image": BUSYBOX, "securityContext": restricted}]}
    assert refused_by("tokens", create("pods", {"metadata": {"name": "thief"}, "spec": spec}))
    assert refused_by("tokens", create("secrets", {
        "metadata": {"name": "thief", "annotations": {"kubernetes.io/service-account.name": NODE}},
        "type": "kubernetes.io/service-account-token"}))


def edits(accounts):
    """Each is a kind, the path of a member, and a value for it that the controller must not be able to write."""
    account = {"kind": "ServiceAccount", "namespace": accounts.namespace, "name": NODE}
    rule = accounts.get("clusterroles", NODE)["rules"][0]
    for kind in KINDS:
        yield kind, ["metadata", "labels", "rbac.authorization.k8s.io/aggregate-to-view"], "true"
        yield kind, ["metadata", "labels"], None
        yield kind, ["metadata", "annotations"], {"eks.amazonaws.com/role-arn": "admin"}
        yield kind, ["metadata", "finalizers"], ["example.com/stay"]
        yield kind, ["metadata", "ownerReferences"], [{"apiVersion": "v1", "kind": "Node", "name": NODE, "uid": "1"}]
    for kind in KINDS[1:]:
        yield kind, ["metadata", "ownerReferences"], None
        yield kind, ["metadata", "ownerReferences", 0, "blockOwnerDeletion"], True
    yield "serviceaccounts", ["secrets"], [{"name": "token"}]
    yield "serviceaccounts", ["imagePullSecrets"], [{"name": "token"}]
    yield "serviceaccounts", ["automountServiceAccountToken"], True
    for member, value in [("resourceNames", None), ("resourceNames", [""]), ("resourceNames", ["another"]),
                          ("resourceNames", [NODE, "another"]), ("verbs", ["*"]), ("verbs", ["get", "patch"]),
                          ("resources", ["secrets"]), ("resources", [*rule["resources"], "nodes"]),
                          ("apiGroups", ["*"])]:
        yield "clusterroles", ["rules", 0, member], value
    yield "clusterroles", ["rules", 0], {"nonResourceURLs": ["*"], "verbs": ["get"]}
    yield "clusterroles", ["rules"], [*accounts.get("clusterroles", NODE)["rules"], rule | {"resources": ["nodes/log"]}]
    yield "clusterroles", ["aggregationRule"], {"clusterRoleSelectors": [{"matchLabels": {"any": "role"}}]}
    for subjects in ([account | {"name": "another"}], [account | {"namespace": "default"}],
                     [account, {"kind": "User", "name": accounts.controller_user}],
                     [{"kind": "Group", "name": "system:authenticated"}], [{"kind": "User", "name": NODE}]):
        yield "clusterrolebindings", ["subjects"], subjects


def edited(original, path, value):
    result = member = copy.deepcopy(original)
    del result["metadata"]["resourceVersion"], result["metadata"]["uid"]
    for key in path[:-1]:
        member = member[key]
    member[path[-1]] = value
    return result


def test_the_controllers_account_can_write_nothing_but_node_accounts(cluster, accounts):
    thief = Caller(accounts.controller_user, cluster.token(accounts.release.namespace, f"{NAME}-enroll"))
    mine = {kind: accounts.get(kind, NODE) for kind in KINDS}

    def create(kind, body, collection=None):
        return send(cluster, thief, "POST", collection or accounts.collection(kind), body)

    for kind in KINDS:
        assert send(cluster, thief, "PUT", accounts.path(kind, NODE), mine[kind]).status == 200
    for kind, path, value in edits(accounts):
        body = edited(mine[kind], path, value)
        for response in create(kind, body), send(cluster, thief, "PUT", accounts.path(kind, NODE), body):
            assert refused_by("enroll", response), (kind, path, value, response)
    for role in "cluster-admin", accounts.name("clusterroles", "another"):
        assert refused_by("enroll", create("clusterrolebindings", edited(mine[KINDS[2]], ["roleRef", "name"], role)))
    for node in "", "*", "@own-node", f"{NODE}:10250":
        body = edited(mine["clusterroles"], ["metadata", "name"], accounts.name("clusterroles", node))
        body["rules"] = [rule | {"resourceNames": [node]} for rule in body["rules"]]
        assert refused_by("enroll", create("clusterroles", body)), node

    for kind in KINDS[1:]:
        assert refused_by("enroll", create(kind, edited(mine[kind], ["metadata", "name"], "another")))
        for name in "system:discovery", f"{NAME}-enroll":
            path = f"{RBAC}/{kind}/{name}"
            assert refused_by("enroll", send(cluster, thief, "PUT", path, cluster.api("GET", path)))
            assert refused_by("enroll", send(cluster, thief, "DELETE", path))
    assert refused_by("enroll", send(cluster, thief, "DELETE", accounts.path("serviceaccounts", "default")))

    assert request_token(accounts, thief, NODE).status == 403
    assert cluster.kubelet.get("/healthz", thief).status == 403
    for right, namespace in [("create serviceaccounts", "kube-system"), ("get nodes/proxy", None),
                             ("create secrets", accounts.namespace), ("create pods", accounts.namespace),
                             ("create rolebindings.rbac.authorization.k8s.io", accounts.namespace),
                             ("create roles.rbac.authorization.k8s.io", accounts.namespace),
                             ("patch clusterroles.rbac.authorization.k8s.io", None), ("update nodes", None),
                             ("deletecollection clusterroles.rbac.authorization.k8s.io", None),
                             ("delete validatingadmissionpolicies.admissionregistration.k8s.io", None)]:
        assert not cluster.review(thief.user, right, namespace)["allowed"], right


def test_edits_are_repaired(cluster, accounts):
    def essence(kind):
        found = accounts.get(kind, node)
        return found and found | {"metadata": [found["metadata"].get(key) for key in ("labels", "ownerReferences")]}

    with cluster.extra_node() as node:
        wait_for("the node's account", lambda: accounts.is_enrolled(node))
        before = {kind: essence(kind) for kind in KINDS}
        for kind, change in [
                ("clusterroles", {"rules": [{"apiGroups": [""], "resources": ["nodes/proxy"], "verbs": ["*"]}]}),
                ("clusterroles", {"metadata": {"labels": {"example.com/aggregate": "true"}}}),
                ("clusterroles", {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"any": "role"}}]}}),
                ("clusterrolebindings", {"subjects": [{"kind": "User", "name": "mallory"}]}),
                ("clusterrolebindings", {"metadata": {"labels": None, "ownerReferences": None}}),
                ("serviceaccounts", {"metadata": {"labels": None}}),
                ("serviceaccounts", {"metadata": {"finalizers": ["example.com/stay"]}}),
                *((kind, None) for kind in KINDS)]:
            cluster.api("PATCH" if change else "DELETE", accounts.path(kind, node), change)
            wait_for(f"the repair of {kind} after {change}", lambda: essence(kind) == before[kind])
        wait_for("the account that a finalizer held to be made anew", lambda: (
            found := accounts.get("serviceaccounts", node)) and "finalizers" not in found["metadata"])


def test_long_and_odd_node_names(cluster, accounts):
    before = accounts.objects()
    names = ["default", "10.0.0.1", "ip-10-0-0-1.eu-west-1.compute.internal", ".".join(["n" * 63] * 4)[:253]]
    with contextlib.ExitStack() as stack:
        for name in names:
            cluster.api("POST", "/api/v1/nodes", node_object(name, None, 10250))
            stack.callback(cluster.api, "DELETE", f"/api/v1/nodes/{name}")
        for name in names:
            wait_for(f"the account of {name}", lambda: accounts.name("serviceaccounts", name) in accounts.objects())
            wait_for("its right", lambda: cluster.review(accounts.user(name), f"get nodes/proxy {name}")["allowed"])
            assert not cluster.review(accounts.user(name), f"get nodes/proxy {NODE}")["allowed"]
    wait_for("their objects to go", lambda: set(accounts.objects()) <= set(before))


def test_tokens_renew_with_no_failed_request(accounts, caller):
    """SIGHUP brings the renewal forward that is otherwise five minutes away."""
    pod, gate, pid = accounts.gate_pod(NODE), gate_on(accounts, NODE), accounts.gate_pid(NODE)

    def requests_succeed_until(tokens):
        assert gate.get(WEB_LOG, caller).text == "hello-team-a\n"
        return metric(pod, "node_account_tokens_total") >= tokens

    for _ in range(3):
        tokens = metric(pod, "node_account_tokens_total")
        os.kill(pid, signal.SIGHUP)
        wait_for("a new token", lambda: requests_succeed_until(tokens + 1))
    assert requests_succeed_until(0)


@contextlib.contextmanager
def alerts_about(cluster, folder, **pods):
    """Yields a function that gives the labels of the firing alerts, from a Prometheus with the chart's rules."""
    config = folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": job, "static_configs": [{"targets": [f"{pod['status']['podIP']}:10271"]}]}
                           for job, pod in pods.items()]}))
    address = f"127.0.0.1:{free_port()}"

    def firing():
        response = Server(f"http://{address}").get("/api/v1/alerts")
        alerts = response.json()["data"]["alerts"] if response.status == 200 else []
        return [alert["labels"] for alert in alerts if alert["state"] == "firing"]

    with cluster.background("prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder}/data",
                            f"--web.listen-address={address}", "--log.level=warn"):
        yield firing


@pytest.mark.parametrize("policy, kind", [("enroll", "validatingadmissionpolicybindings"),
                                          ("tokens", "validatingadmissionpolicies")])
def test_without_a_policy_both_programs_fail_closed_and_an_alert_fires(cluster, accounts, joined, caller, tmp_path,
                                                                       policy, kind):
    pods = dict(gate=accounts.gate_pod(NODE), controller=accounts.controller_pod())
    gate, thief = gate_on(accounts, NODE), accounts.pods_token(joined.name)
    with alerts_about(cluster, tmp_path, **pods) as firing:
        complaint = f"the {policy} admission policy of the node accounts in {accounts.namespace} is not in force"
        with accounts.controller_paused():  # so that the thief is the faster one
            cluster.api("DELETE", f"{POLICIES}/{kind}/{NAME}-{policy}")
            wait_for("the gate to notice", lambda: complaint in admin_port(pods["gate"]).get("/readyz").text)
            stolen = request_token(accounts, thief, NODE, expirationSeconds=86400)
            assert policy != "tokens" or scan(accounts)[1] == {accounts.user("*")}
        assert stolen.status == (201 if policy == "tokens" else 403)
        refusal = gate.get(WEB_LOG, caller)
        assert refusal.status == 502 and "no token" in refusal.text, refusal

        with cluster.extra_node():  # it checks before it grants, which spares the wait for its regular check
            wait_for("the controller", lambda: complaint in admin_port(pods["controller"]).get("/readyz").text)
        with cluster.extra_node() as newcomer:
            wait_for("the alert from both", lambda: {
                labels["job"] for labels in firing() if labels["alertname"] == "KubeletGateAdmissionPolicyMissing"
                and labels["policy"] == policy} == set(pods))
            assert not any(accounts.get(each, newcomer) for each in KINDS)
            if policy == "tokens":
                wait_for("every account to be deleted", lambda: not accounts.objects())

    accounts.install()
    wait_for("the gate to serve again", lambda: gate.get(WEB_LOG, caller).status == 200)
    wait_for("the controller to be ready", lambda: admin_port(pods["controller"]).get("/readyz").status == 200)
    if policy == "tokens":
        assert cluster.kubelet.get("/pods", Caller("a thief", stolen.json()["status"]["token"])).status == 401


def test_an_upgrade_changes_every_role_and_helm_test_uses_the_account(cluster, accounts, joined):
    assert not cluster.review(accounts.user(NODE), f"get nodes/log {NODE}")["allowed"]
    accounts.install("--set=extraRoutes={node-logs},upstream.nodeAccounts.audiences={vault}")
    for node in NODE, joined.name:
        wait_for("the new right", lambda: cluster.review(accounts.user(node), f"get nodes/log {node}")["allowed"])
    accounts.release.wait()
    gate = accounts.pods_token(NODE)
    assert [request_token(accounts, gate, NODE, audiences=[each]).status for each in ("vault", "other")] == [201, 403]
    passed, logs = accounts.release.test()
    assert passed and "both admission policies hold" in logs and "the gate may create nodes/proxy" in logs, logs


def test_a_deleted_node_leaves_nothing(cluster, accounts, joined):
    assert accounts.is_enrolled(joined.name)
    cluster.remove_node(joined.name)
    wait_for("the node's objects to go", lambda: not any(accounts.get(kind, joined.name) for kind in KINDS))
    assert accounts.is_enrolled(NODE)


def test_an_uninstall_leaves_nothing(cluster, accounts):
    accounts.release.helm("uninstall", NAME)
    wait_for("the roles and bindings to go with their namespace", lambda: not accounts.objects())
    assert accounts.release.leftovers() == []
    assert cluster.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-oname",
                           f"--selector=app.kubernetes.io/instance={NAME}").stdout == ""
