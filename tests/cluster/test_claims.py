"""The devices view of a real ResourceClaim, with the health that a DRA driver reports through the kubelet."""
import pytest

from calls import wait_for
from dra_driver import DRIVER, DraDriver
from kube import BUSYBOX

CLAIM_SPEC = {"devices": {"requests": [{"name": "one", "exactly": {"deviceClassName": DRIVER}}]}}
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "claimer", "namespace": "team-a"}, "spec": {
    "terminationGracePeriodSeconds": 0, "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}],
    "containers": [{"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"],
                    "resources": {"claims": [{"name": "gpu"}]}}]}}


def start_pod_with_claim(cluster):
    """The kubelet of 1.34 reports health only if the ResourceClaim has the pod's own name for the claim, and later ones
    only for a claim from a template. So this does the work of the controller, which would generate another name."""
    cluster.apply(POD)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "claimer", "controller": True,
             "uid": cluster.pod("team-a", "claimer")["metadata"]["uid"]}
    cluster.apply({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "spec": CLAIM_SPEC,
                   "metadata": {"name": "gpu", "namespace": "team-a", "ownerReferences": [owner]}})
    cluster.api("PATCH", "/api/v1/namespaces/team-a/pods/claimer/status",
                {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "gpu"}]}})
    cluster.wait_until_ready("team-a", "claimer", timeout=150)  # the kubelet tries a claim every 60 to 90 s


def test_a_claims_device_turns_unhealthy(cluster, tenants, gate):
    if cluster.version < (1, 34):
        pytest.skip("DRA is off before Kubernetes 1.34")
    tenant = cluster.account("get pods.kubelet-gate/devices", namespace="team-a")

    def reported(health):
        driver.set_health("gpu-0", health)  # again and again, since the kubelet lets a report expire
        devices = gate.get("/namespaces/team-a/devices", tenant).json()["items"]
        own = [each for each in devices if each["pod"] == "claimer"]
        return any(each["health"] == health for each in own) and own

    with DraDriver(cluster, cluster.node(), ["gpu-0"]) as driver:
        try:
            start_pod_with_claim(cluster)
            for health in ("Healthy", "Unhealthy"):
                device, = wait_for(f"the device to be {health}", lambda: reported(health))
                assert (device["claim"], device["resourceClaim"]) == ("gpu", "gpu")
                assert "gpu-0" in device["device"]
        finally:
            cluster.kubectl("delete", "--namespace=team-a", "--wait=false", "pod/claimer")
            wait_for("the kubelet to release the claim", lambda: driver.has_released or not driver.claim)
            cluster.api("PATCH", "/apis/resource.k8s.io/v1/namespaces/team-a/resourceclaims/gpu",
                        {"metadata": {"finalizers": None}})
