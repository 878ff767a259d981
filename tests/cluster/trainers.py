"""Pods that hold devices, for the tests and the tour of the aggregated API."""
import contextlib

from calls import wait_for
from device_plugin import DevicePlugin
from kube import BUSYBOX

GPU = "example.com/gpu"


@contextlib.contextmanager
def trainers(cluster, node, *pods):
    """Runs each "NAMESPACE/NAME" on the node, with a device of its own. Yields the plugin, and each pod's device."""
    def device_of(pod):
        statuses = cluster.pod(*pod.split("/"))["status"].get("containerStatuses", [{}])
        return [each["resourceID"] for report in statuses[0].get("allocatedResourcesStatus", [])
                for each in report.get("resources", [])]

    with contextlib.ExitStack() as stack:
        plugin = stack.enter_context(DevicePlugin(node, GPU, [f"gpu-{number}" for number in range(len(pods))]))
        wait_for("the node to offer the devices", lambda: cluster.api(
            "GET", f"/api/v1/nodes/{node.name}")["status"]["allocatable"].get(GPU) == str(len(pods)))
        for pod in pods:
            namespace, name = pod.split("/")
            collection = f"/api/v1/namespaces/{namespace}/pods"
            cluster.api("POST", collection, {"metadata": {"name": name, "labels": {"job": name}}, "spec": {
                "nodeName": node.name, "serviceAccountName": "app", "terminationGracePeriodSeconds": 0,
                "containers": [{"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"],
                                "resources": {"limits": {GPU: 1}}}]}})
            stack.callback(cluster.api, "DELETE", f"{collection}/{name}")
        yield plugin, {pod: wait_for(f"the device of {pod}", lambda: device_of(pod))[0] for pod in pods}
