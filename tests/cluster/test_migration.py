"""The way off nodes/proxy, as docs/migration.md tells it, and the files in policy/ that go with it."""
import json

import pytest
import yaml

from calls import Caller, wait_for
from gates import BINARY
from kube import NODE, RBAC, ROOT, parse_right, unique
from streams import WebSocket, execute

pytestmark = pytest.mark.usefixtures("node_at_rest")

WEB_LOGS = "/containerLogs/team-a/web/main"
VAULT_LOGS = "/containerLogs/team-b/vault/main"


def rbac(kind, name, annotations=None, labels=None, **fields):
    return {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind,
            "metadata": {"name": name, "annotations": annotations or {}, "labels": labels or {}}, **fields}


def role(name, *rights, **options):
    return rbac("ClusterRole", name, rules=[parse_right(right)[0] for right in rights], **options)


def binding(name, role_name, *users, **options):
    return rbac("ClusterRoleBinding", name, roleRef={"kind": "ClusterRole", "name": role_name},
                subjects=[{"kind": "User", "name": user} for user in users], **options)


def as_json(cluster, *arguments):
    return json.loads(cluster.run(BINARY, *arguments, "-o", "json").stdout)


def scan(cluster):
    return as_json(cluster, "rbac", "scan", "--fail-on", "none")


def holdings(cluster, user):
    return [found for found in scan(cluster)["nodesProxy"] if found["subject"] == user]


def test_an_agent_goes_from_nodes_proxy_to_what_it_uses(cluster, tenants, start_gate, gate):
    agent, chart = cluster.account(bound_to=("Node", NODE)), unique("agent")
    release = {"meta.helm.sh/release-name": "agent", "meta.helm.sh/release-namespace": "monitoring"}
    cluster.apply(role(chart, "get nodes/proxy", "get nodes/stats"),
                  binding(chart, chart, agent.user, annotations=release))
    wait_for("the old grant", lambda: cluster.review(agent.user, "get nodes/stats")["allowed"])
    used = ["/healthz", "/pods", "/stats/summary", WEB_LOGS]

    result = cluster.run(BINARY, "rbac", "scan", check=False)
    assert result.returncode == 1 and agent.user in result.stdout
    [found] = holdings(cluster, agent.user)
    assert (found["binding"], found["role"], found["helmRelease"]) == (chart, chart, "monitoring/agent")
    assert "run commands in any pod" in found["effect"]

    legacy = start_gate(legacy_nodes_proxy=True)
    assert legacy.get("/logs/", agent).status == 403
    assert [legacy.get(path, agent).status for path in used] == [200] * len(used)
    legacy.wait_for_event(agent, WEB_LOGS)
    report = as_json(cluster, "audit", "report", legacy.audit_path)
    assert (report["allowed"], report["refused"]) == (4, 1)
    assert [row["route"] for row in report["legacy"]] == ["container-logs", "healthz", "pods"]

    cluster.kubectl("apply", "-f", "-", input=cluster.run(BINARY, "rbac", "suggest", legacy.audit_path).stdout)
    cluster.kubectl("delete", "clusterrole,clusterrolebinding", chart)
    wait_for("the old grant to go", lambda: not cluster.review(agent.user, "get nodes/proxy")["allowed"])
    wait_for("the new rights", lambda: cluster.review(agent.user, "get pods/log", "team-a")["allowed"])

    assert [gate.get(path, agent).status for path in used] == [200] * len(used)
    for path in ["/configz", "/runningpods/", "/metrics", "/logs/", VAULT_LOGS, "/exec/team-a/web/main?command=id"]:
        assert gate.get(path, agent).status == 403, path
    assert cluster.kubelet.get("/pods", agent).status == 403
    assert cluster.kubelet.get("/configz", agent).status == 403
    unbound = Caller(agent.user, cluster.token("default", agent.user.rpartition(":")[2]))
    assert gate.get("/pods", unbound).status == 403, "@own-node needs a token that is bound to the node"
    assert holdings(cluster, agent.user) == []
    assert agent.user not in [found["subject"] for found in scan(cluster)["bypass"]]


def test_the_api_servers_log_gives_a_first_suggestion(cluster, gate):
    scraper = cluster.account()
    revoke = cluster.grant(scraper.user, "get nodes/proxy")
    for path in [f"{NODE}/proxy/metrics/cadvisor", f"{NODE}:10250/proxy/healthz"]:
        assert cluster.api_server.get(f"/api/v1/nodes/{path}", scraper).status == 200
    wait_for("the API server's events", lambda: 2 == sum(
        (event["user"]["username"], event["stage"]) == (scraper.user, "ResponseComplete")
        for event in cluster.audit_events()))
    selection = ["--user", scraper.user, "-o", "json", cluster.state / "log/audit.log"]
    assert json.loads(cluster.run(BINARY, "audit", "report", *selection).stdout)["requests"] == 2

    cluster.kubectl("apply", "-f", "-", input=cluster.run(BINARY, "rbac", "suggest", *selection).stdout)
    revoke()
    assert [gate.get(path, scraper).status for path in ["/metrics/cadvisor", "/healthz", "/metrics"]] == [200, 200, 403]


def test_the_fix_that_explain_prints_ends_a_refusal(cluster, tenants, gate):
    operator = cluster.account("create pods/exec", namespace="team-a")
    explain = [BINARY, "explain", "GET", "/exec/team-a/web/main", "--as", operator.user, "--node-name", NODE]
    refused = cluster.run(*explain, check=False)
    assert refused.returncode == 1
    assert "[no]  create nodes.kubelet-gate/exec for node-a" in refused.stdout
    assert "[yes] create pods/exec for web in the namespace team-a" in refused.stdout

    cluster.kubectl("apply", "-f", "-", input=refused.stdout[refused.stdout.index("---"):])
    wait_for("the verdict to change", lambda: cluster.run(*explain, check=False).returncode == 0)
    assert execute(WebSocket, gate, operator, "team-a/web/main", "echo hi")[0] == b"hi\n"
    gate.wait_for_event(operator, "/exec/")
    report = as_json(cluster, "audit", "report", "--user", operator.user, gate.audit_path)
    assert [(row["command"], row["requests"]) for row in report["commands"]] == [("sh -c 'echo hi'", 1)]


def test_kubectl_reads_any_name_in_a_suggestion_exactly(cluster):
    users = ['"\n---\nkind: Secret', " #: {a}", "\u2028\x85\ufeff\uffff\U0001f600", "\\n/%", "yes", "1e3", "null"]
    log = "".join(json.dumps({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": user, "stage": "ResponseComplete",
        "requestURI": "/healthz", "user": {"username": user}, "requestReceivedTimestamp": "2026-01-02T03:04:05.000000Z",
        "annotations": {"authorization.k8s.io/decision": "allow", "kubelet-gate/node": NODE,
                        "kubelet-gate/route": "healthz", "kubelet-gate/method": "GET"}}) + "\n" for user in users)
    suggestion = cluster.run(BINARY, "rbac", "suggest", input=log).stdout
    items = json.loads(cluster.kubectl("apply", "--dry-run=server", "-ojson", "-f-", input=suggestion).stdout)["items"]
    assert len(items) == 2 * len(users)
    assert sorted(item["subjects"][0]["name"] for item in items if "subjects" in item) == sorted(users)


def test_the_scan_agrees_with_the_authorizer(cluster):
    rights = ["get nodes/proxy", "get */proxy", "* *.*", "get nodes/*", "get nodes", "get nodes.apps/proxy",
              "get pods/proxy", f"get nodes/proxy {NODE}", "list nodes/proxy"]
    users = [unique("user") for _ in rights] + [unique("aggregated"), unique("namespaced")]
    aggregated, namespaced = users[-2:]
    cluster.apply(*(role(user, right) for user, right in zip(users, rights)),
                  role(aggregated + "-part", "get nodes/proxy", labels={aggregated: "true"}),
                  rbac("ClusterRole", aggregated,
                       aggregationRule={"clusterRoleSelectors": [{"matchLabels": {aggregated: "true"}}]}),
                  *(binding(user, user, user) for user in users[:-1]))
    cluster.api("POST", f"{RBAC}/namespaces/default/rolebindings",
                binding(namespaced, users[0], namespaced) | {"kind": "RoleBinding"})
    wait_for("aggregation", lambda: cluster.review(aggregated, "get nodes/proxy")["allowed"])

    found = scan(cluster)
    holders = [user for user in users if cluster.review(user, f"get nodes/proxy {NODE}")["allowed"]]
    assert len(holders) == 5
    assert sorted(row["subject"] for row in found["nodesProxy"] if row["subject"] in users) == sorted(holders)
    assert {row["subject"] for row in found["ineffective"]} >= {users[3], namespaced}
    assert [row["aggregatedFrom"] for row in holdings(cluster, aggregated)] == [aggregated + "-part"]
    assert "group:system:masters" in [row["subject"] for row in found["builtIn"]]
    assert [row for kind in ["nodesProxy", "bypass", "ineffective"] for row in found[kind]
            if row["binding"].startswith("system:")] == []


def test_a_reader_with_a_credential_plugin_scans_more_than_one_page(cluster, tmp_path):
    reader = cluster.account("list clusterroles.rbac.authorization.k8s.io",
                             "list clusterrolebindings.rbac.authorization.k8s.io")
    version, last = "client.authentication.k8s.io/v1", unique("zz")
    credential = json.dumps({"kind": "ExecCredential", "apiVersion": version, "status": {"token": reader.token}})
    config = yaml.safe_load(cluster.kubeconfig(reader).read_text())
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "echo", "args": [credential]}}
    context = config.pop("current-context")
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    try:
        cluster.kubectl("create", "--validate=false", "-f-", input=yaml.safe_dump_all([
            *(role(f"filler-{number}-{last}", labels={last: ""}) for number in range(250)),
            role(last, "get nodes/proxy", labels={last: ""}), binding(last, last, last)]))
        result = cluster.run(BINARY, "rbac", "scan", "--context", context, env={"KUBECONFIG": str(tmp_path / "config")},
                             check=False)
    finally:
        cluster.api("DELETE", f"{RBAC}/clusterroles?labelSelector={last}")
        cluster.api("DELETE", f"{RBAC}/clusterrolebindings/{last}")
    assert last in result.stdout and "RoleBindings were not checked" in result.stderr


SCRAPES = ["/metrics", "/metrics/cadvisor", "/metrics/probes", "/metrics/resource"]
AGENT_PATHS = {
    "cloudwatch-agent": ["/pods", "/stats/summary", "/metrics/cadvisor"],
    "datadog-agent": ["/healthz", "/configz", "/pods", "/stats/summary", "/metrics", "/metrics/cadvisor",
                      "/metrics/probes"],
    "elastic-agent": ["/stats/summary"],
    "fluent-bit": ["/pods"],
    "grafana-alloy": [*SCRAPES, "/pods"],
    "kepler": ["/pods"],
    "metrics-server": ["/metrics/resource"],
    "netdata": ["/metrics", "/pods"],
    "new-relic": ["/healthz", "/pods", "/stats/summary", "/metrics/cadvisor"],
    "opencost": ["/stats/summary", "/metrics/cadvisor"],
    "opentelemetry-collector": ["/stats/summary", "/pods"],
    "prometheus": SCRAPES,
    "telegraf": ["/stats/summary", "/pods"],
    "vmagent": SCRAPES,
}


def test_each_agents_role_allows_its_paths_and_no_others(cluster, tenants, gate):
    folder = ROOT / "policy/agents"
    assert sorted(path.stem for path in folder.iterdir()) == sorted(AGENT_PATHS)
    cluster.kubectl("apply", "-f", folder)
    agents = {name: cluster.account(bound_to=("Node", NODE)) for name in AGENT_PATHS}
    cluster.apply(*(binding(unique(name), f"kubelet-gate:agent:{name}", agent.user) for name, agent in agents.items()))
    cluster.account("get /healthz")  # once this later grant is in force, so are those
    tried = [*SCRAPES, "/healthz", "/pods", "/stats/summary", "/configz", "/logs/", WEB_LOGS]
    for name, agent in agents.items():
        assert {path: gate.get(path, agent).status for path in tried} == \
            {path: 200 if path in AGENT_PATHS[name] else 403 for path in tried}, name
        assert cluster.kubelet.get(AGENT_PATHS[name][0], agent).status == 403, name


@pytest.fixture
def admission(cluster):
    """Turns the admission policy on after making a role and binding, named `old`, that grant nodes/proxy."""
    class Admission:
        old = unique("old")

        def admits(self, manifest, method="POST"):
            name = f"/{manifest['metadata']['name']}" if method == "PUT" else ""
            path = f"{RBAC}/{manifest['kind'].lower()}s{name}"
            response = cluster.api_server.request(method, path + "?dryRun=All", cluster.admin,
                                                  {"Content-Type": "application/json"}, json.dumps(manifest))
            assert response.status < 300 or "grants nodes/proxy, which can run commands" in response.text, response
            return response.status < 300

        def answers(self):
            return {self.admits(role("new", "get nodes/proxy")), self.admits(binding("new", self.old, "someone"))}

    policy, subject = ROOT / "policy/deny-nodes-proxy.yaml", Admission()
    cluster.apply(role(subject.old, "get nodes/proxy a b", "get nodes/stats"),
                  binding(subject.old, subject.old, "a", "b"))
    try:
        cluster.kubectl("apply", "-f", policy)
        wait_for("the policy to be in force", lambda: subject.answers() == {False})
        yield subject
    finally:
        cluster.kubectl("delete", "-f", policy)
        wait_for("the policy to go", lambda: subject.answers() == {True})


def test_the_admission_policy_keeps_nodes_proxy_from_coming_back(cluster, admission):
    old, admits = admission.old, admission.admits
    for right in ["get nodes/proxy", "create */proxy", "* *.*", "get *", "update nodes/proxy node-a"]:
        assert not admits(role("new", right)), right
    for right in ["get nodes", "get nodes/stats", "* *.apps", "get nodes.kubelet-gate/pods", "list *", "get /metrics"]:
        assert admits(role("new", right)), right
    assert admits(role("new")) and admits(rbac("ClusterRole", "new"))
    for path in (ROOT / "policy/agents").iterdir():
        assert all(map(admits, yaml.safe_load_all(path.read_text().replace("agent:", "new:")))), path

    assert admits(role(old, "get nodes/proxy a"), "PUT") and admits(role(old), "PUT")
    for right in ["get nodes/proxy", "get nodes/proxy a c", "create nodes/proxy a"]:
        assert not admits(role(old, right), "PUT"), right

    assert not admits(binding("new", "system:kubelet-api-admin", "someone"))
    assert not admits(binding("new", "cluster-admin", "someone"))
    assert not admits(binding(old, old, "a", "b", "c"), "PUT")
    assert admits(binding(old, old, "a"), "PUT") and admits(binding(old, old), "PUT")
    assert admits(binding("new", "view", "someone"))

    for exempt in [{"annotations": {"kubelet-gate/allow-nodes-proxy": "break glass"}},
                   {"labels": {"app.kubernetes.io/name": "kubelet-gate"}}]:
        assert admits(role("new", "get nodes/proxy", **exempt)) and admits(binding("new", old, "someone", **exempt))
