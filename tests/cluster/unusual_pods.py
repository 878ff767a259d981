"""Pods with unusual contents that the API server accepts. The kubelet lists them, but does not run them."""
import contextlib
import json

from calls import wait_for
from kube import BUSYBOX, NODE, unique


def pod_text(fields=None, labels=None, annotations=None, **container):
    """JSON with NAME for the pod's name. `fields` goes under managedFields, whose names are stored as they come."""
    metadata = {"name": "NAME", "labels": labels, "annotations": annotations}
    if fields:
        metadata["managedFields"] = [{"manager": "m", "operation": "Apply", "apiVersion": "v1",
                                      "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:annotations": "HERE"}}}]
    # Its volume never comes, so it costs the node next to nothing.
    spec = {"nodeName": NODE, "serviceAccountName": "app", "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0, "volumes": [{"name": "absent", "configMap": {"name": "absent"}}],
            "containers": [{"name": "main", "image": BUSYBOX, "volumeMounts": [{"name": "absent", "mountPath": "/a"}],
                            **container}]}
    return json.dumps({"metadata": metadata, "spec": spec}).encode().replace(b'"HERE"', fields or b"")


ODD_PODS = {
    "stray-byte": pod_text(b'{"f:a\xffb":{}}'),
    "half-a-pair": pod_text(b'{"f:a\\ud800b":{}}'),
    "deep": pod_text(b'{"f:a":' * 1100 + b"{}" + b"}" * 1100),
    "large": pod_text(args=["<" * 1_000_000]),
    "many-labels": pod_text(labels={f"l{number}": "" for number in range(5000)}),
    "many-devices": pod_text(resources={"limits": {f"{'a.' * 110}localhost/d{number}": "0" for number in range(1200)}}),
}


@contextlib.contextmanager
def listed_pods(cluster, pods):
    """Yields a new namespace once the kubelet lists these pods in it. A tenant that may do no more creates them."""
    namespace = unique("odd")
    path = f"/api/v1/namespaces/{namespace}"
    cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    cluster.api("POST", f"{path}/serviceaccounts", {"metadata": {"name": "app"}})
    tenant = cluster.account("create pods", namespace=namespace)

    def listed():
        return cluster.kubelet.get("/pods", cluster.admin).body.count(f'"namespace":"{namespace}"'.encode())
    try:
        for name, text in pods.items():
            created = cluster.api_server.request("POST", f"{path}/pods", tenant, {"Content-Type": "application/json"},
                                                 text.replace(b"NAME", name.encode()))
            assert created.status == 201, (name, created)
        wait_for("the kubelet to list the pods", lambda: listed() == len(pods))
        yield namespace
    finally:
        cluster.api_server.request("DELETE", f"{path}/pods", cluster.admin)
        wait_for("the kubelet to forget the pods", lambda: listed() == 0)
        cluster.api("DELETE", path)
