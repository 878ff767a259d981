"""Whatever the real API server lets a tenant put in a pod costs at most that pod, in every view."""
import json
import subprocess

import pytest

from routes import TENANT_PATHS
from unusual_pods import ODD_PODS, listed_pods

VIEWS = [path for _, paths in TENANT_PATHS.values() for path in paths]
OMITTED = "kubelet-gate/omitted"


@pytest.fixture(scope="module")
def namespace(cluster, node_at_rest):
    with listed_pods(cluster, ODD_PODS) as name:
        yield name


def read(gate, path, caller):
    """The answer as a strict reader sees it: JSON parsed, or metrics that promtool can parse."""
    response = gate.get(path, caller)
    assert response.status == 200, response
    text = response.body.decode()
    if "/metrics" not in path:
        document = json.loads(text)
        json.dumps(document, ensure_ascii=False).encode()  # fails on half a surrogate pair
        return document
    if not text:
        return text
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    style_complaints = 3  # about the names that the kubelet chose
    assert result.returncode in (0, style_complaints), result.stderr
    return text


def by_name(pod_list):
    return {item["metadata"]["name"]: item for item in pod_list["items"]}


def test_the_kubelet_passes_the_oddities_on(cluster, namespace):
    body = cluster.kubelet.get("/pods", cluster.admin).body
    assert b"f:a\xffb" in body and b'{"f:a":' * 1100 in body and b"\\u003c" * 1_000_000 in body


def test_a_neighbours_views_are_valid_and_show_nothing_of_them(cluster, gate, namespace):
    answers = {path: read(gate, f"/namespaces/team-b{path}", cluster.admin) for path in VIEWS}

    assert "vault" in by_name(answers["/pods"])
    assert [path for path, answer in answers.items() if namespace in str(answer) or OMITTED in str(answer)] == []


def test_the_views_of_the_whole_node_list_every_pod(cluster, gate, namespace):
    shipper = cluster.account("get nodes.kubelet-gate/pods-redacted", "get nodes.kubelet-gate/devices")

    pods = by_name(read(gate, "/pods", shipper))
    assert {"web", "vault", *ODD_PODS} <= set(pods) and len(pods["many-labels"]["metadata"]["labels"]) == 5000
    assert [(each["pod"], each["resource"], each["health"]) for each in read(gate, "/devices", shipper)["items"]
            if each["namespace"] == namespace] == [("many-devices", OMITTED, "Unknown")]
    assert read(gate, "/metrics/devices", shipper).count(OMITTED) == 1


def test_the_tenants_own_views_are_valid_and_show_what_was_changed(cluster, gate, namespace):
    answers = {path: read(gate, f"/namespaces/{namespace}{path}", cluster.admin) for path in VIEWS}

    pods = by_name(answers["/pods"])
    assert set(pods) == set(ODD_PODS)
    assert "f:a\ufffdb" in str(pods["stray-byte"]) and "f:a\ufffdb" in str(pods["half-a-pair"])
    assert [name for name, item in pods.items() if OMITTED in str(item)] == ["deep"]
    assert pods["large"]["spec"]["containers"][0]["args"] == ["<" * 1_000_000]
