"""Whatever the real API server lets a tenant put in a pod costs at most that pod, in every view."""
import json
import subprocess

import pytest

from calls import wait_for
from kube import BUSYBOX, NODE, unique
from routes import TENANT_PATHS

VIEWS = [path for _, paths in TENANT_PATHS.values() for path in paths]
OMITTED = "kubelet-gate/omitted"


def pod(fields=None, labels=None, **container):
    """JSON text with NAME for the pod's name. `fields` goes under managedFields, which is stored as it comes."""
    metadata = {"name": "NAME", "labels": labels}
    if fields:
        metadata["managedFields"] = [{"manager": "m", "operation": "Apply", "apiVersion": "v1",
                                      "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": "HERE"}}}]
    # The kubelet lists a pod without running it while it waits for a volume.
    spec = {"nodeName": NODE, "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 0,
            "volumes": [{"name": "absent", "configMap": {"name": "absent"}}],
            "containers": [{"name": "main", "image": BUSYBOX, "volumeMounts": [{"name": "absent", "mountPath": "/a"}],
                            **container}]}
    return json.dumps({"metadata": metadata, "spec": spec}).encode().replace(b'"HERE"', fields or b"")


PODS = {
    "stray-byte": pod(b'{"f:a\xffb":{}}'),
    "half-a-pair": pod(b'{"f:a\\ud800b":{}}'),
    "deep": pod(b'{"f:a":' * 1100 + b"{}" + b"}" * 1100),
    "large": pod(args=["<" * 1_000_000]),
    "many-labels": pod(labels={f"l{number}": "" for number in range(5000)}),
    "many-devices": pod(resources={"limits": {f"{'a.' * 110}localhost/d{number}": "0" for number in range(1200)}}),
}


@pytest.fixture(scope="module")
def namespace(cluster, tenants):
    """A namespace with all the odd pods, created by a tenant that may do no more than that."""
    name = unique("odd")
    path = f"/api/v1/namespaces/{name}/pods"
    cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    tenant = cluster.account("create pods", namespace=name)
    wait_for("its default account", lambda: cluster.api("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"])

    def listed():
        return cluster.kubelet.get("/pods", cluster.admin).body.count(f'"namespace":"{name}"'.encode())
    try:
        for pod_name, text in PODS.items():
            created = cluster.api_server.request("POST", path, tenant, {"Content-Type": "application/json"},
                                                 text.replace(b"NAME", pod_name.encode()))
            assert created.status == 201, (pod_name, created)
        wait_for("the kubelet to list the pods", lambda: listed() == len(PODS))
        yield name
    finally:
        cluster.api_server.request("DELETE", path, cluster.admin)
        wait_for("the kubelet to forget the pods", lambda: listed() == 0)
        cluster.api("DELETE", f"/api/v1/namespaces/{name}")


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
    assert {"web", "vault", *PODS} <= set(pods) and len(pods["many-labels"]["metadata"]["labels"]) == 5000
    assert [(each["pod"], each["resource"], each["health"]) for each in read(gate, "/devices", shipper)["items"]
            if each["namespace"] == namespace] == [("many-devices", OMITTED, "Unknown")]
    assert read(gate, "/metrics/devices", shipper).count(OMITTED) == 1


def test_the_tenants_own_views_are_valid_and_show_what_was_changed(cluster, gate, namespace):
    answers = {path: read(gate, f"/namespaces/{namespace}{path}", cluster.admin) for path in VIEWS}

    pods = by_name(answers["/pods"])
    assert set(pods) == set(PODS)
    assert "f:a\ufffdb" in str(pods["stray-byte"]) and "f:a\ufffdb" in str(pods["half-a-pair"])
    assert [name for name, item in pods.items() if OMITTED in str(item)] == ["deep"]
    assert pods["large"]["spec"]["containers"][0]["args"] == ["<" * 1_000_000]
