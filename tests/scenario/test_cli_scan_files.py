"""rbac scan FILE: manifests, as a pipeline has them before anything is installed."""
import json

import pytest
import yaml

from harness import run
from test_cli_scan import SECTIONS, account, binding, role, rule

AGENT = [role("agent", rule("nodes/proxy")), binding("agent", account("watch", "agent"))]
SUBJECT = "system:serviceaccount:watch:agent"


def scan(*arguments, **options):
    result = run("rbac", "scan", "-ojson", *arguments, **options)
    found = json.loads(result.stdout)
    assert result.returncode == (found["findings"] > 0)
    return {section: [row["subject"] for row in found[section]] for section in SECTIONS if found[section]}


def rendered(*objects):
    return "".join("---\n# Source: chart/templates/a.yaml\n" + yaml.safe_dump(each) for each in objects)


DEEP = {"kind": "CustomResourceDefinition", "spec": json.loads('{"a":' * 100 + "1" + "}" * 100)}
FORMS = {
    "helm template": "---\n# only a comment\n" + rendered(DEEP, *reversed(AGENT)) + "---\n",
    "windows": "\ufeff" + rendered(*AGENT).replace("\n", "\r\n"),
    "list": json.dumps({"kind": "List", "items": [{"kind": "List", "items": AGENT}]}, indent="\t"),
    "typed lists": rendered(*({"kind": each["kind"] + "List", "items": [each | {"kind": None}]} for each in AGENT)),
    "a namespace that the API server drops": rendered(*(
        each | {"metadata": {"name": "agent", "namespace": "watch"}} for each in AGENT)),
    "merge keys and an empty group": rendered(AGENT[1]) + """---
kind: ClusterRole
metadata: {name: agent, annotations: &verbs {verbs: [get]}}
rules: [{<<: *verbs, apiGroups: [~], resources: [nodes/proxy]}]
""",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_chart_that_asks_for_nodes_proxy_fails(form):
    assert scan("-", input=FORMS[form]) == {"nodesProxy": [SUBJECT]}


def test_a_folder_is_read_as_kubectl_reads_it(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/role.yml").write_text(rendered(AGENT[0]))
    (tmp_path / "binding.json").write_text(json.dumps(AGENT[1]))
    (tmp_path / "README.md").write_text("Not: a: manifest")
    assert scan(tmp_path) == {"nodesProxy": [SUBJECT]}
    assert scan(tmp_path, ignore=SUBJECT) == {"ignored": [SUBJECT]}


def test_roles_and_bindings_count_without_their_other_half():
    assert scan("-", input=rendered(AGENT[0])) == {"nodesProxy": ["(unbound)"]}
    assert scan("-", input=rendered(role("agent", rule("nodes/pods")), *AGENT)) == {
        "nodesProxy": ["(unbound)"], "bypass": [SUBJECT]}
    assert scan("-", input=rendered(binding("a", "alice", to="cluster-admin"))) == {"nodesProxy": ["alice"]}
    result = run("rbac", "scan", "-", input=rendered(binding("a", "alice", to="theirs"), binding("view", "bob")))
    assert result.returncode == 0 and result.stderr.endswith("was not checked: theirs\n")
    assert result.stderr.count("\n") == 1


def test_a_role_without_a_namespace_is_no_cluster_role():
    objects = [AGENT[0] | {"kind": "Role"}, binding("agent", "alice", role_kind="Role") | {"kind": "RoleBinding"}]
    assert scan("-", input=rendered(*objects)) == {"ineffective": ["alice"]}


@pytest.mark.parametrize("text, words", [
    ("", "no Kubernetes object"), ("Error: chart not found\n", "line 1: this is no Kubernetes object"),
    ("kind: Pod\n---\nkind: {{ .Values.kind }}\n", "standard input: line 3"), ("kind: Role\n", "has no metadata"),
    ("kind: Pod\nspec: " + "[" * 200, "nested more than 128 deep")])
def test_what_is_no_manifest_never_passes(text, words):
    result = run("rbac", "scan", "-", input=text)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


def test_thousands_of_roles_and_bindings():
    label = {"aggregate-to-edit": "true"}
    objects = [role("edit", selectors=[{"matchLabels": label}])]
    for number in range(2000):
        objects += [role(f"n{number}", rule("nodes/proxy", resourceNames=[f"n{number}"])), binding(f"n{number}", "u"),
                    binding("team", "u", to="edit", namespace=f"ns{number}")]
    assert len(scan("-", input=json.dumps({"kind": "List", "items": objects}))["nodesProxy"]) == 2000
