"""A DRA driver without hardware, which prepares the cluster's only claim and reports its devices' health."""
import os
import selectors
import socket

from calls import wait_for
from device_plugin import DevicePlugin, field, message

DRIVER = "gpu.example.com"
HEALTHS = {"Healthy": 1, "Unhealthy": 2}


class DraDriver(DevicePlugin):
    """While its `with` block lasts, the node has one pool with `devices`."""

    def __init__(self, cluster, node, devices):
        super().__init__(node, DRIVER, devices)
        self.cluster, self.pool, self.claim = cluster, node.name, None
        self.is_registered = self.has_released = False
        self.folder = node.path("/var/lib/kubelet/plugins_registry")
        self.objects = [
            {"kind": "DeviceClass", "spec": {"selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]}},
            {"kind": "ResourceSlice", "spec": {
                "driver": DRIVER, "nodeName": node.name, "devices": [{"name": name} for name in devices],
                "pool": {"name": self.pool, "generation": 1, "resourceSliceCount": 1}}}]

    def __enter__(self):
        folder = os.open(self.folder, os.O_PATH)  # the kubelet finds the socket there, and calls it
        listener = socket.create_server(f"/proc/self/fd/{folder}/{self.endpoint}", family=socket.AF_UNIX)
        os.close(folder)
        self.selector.register(listener, selectors.EVENT_READ)
        self.thread.start()
        # The kubelet looks for drivers once a second. A pod that comes first is tried again only after a minute.
        wait_for("the kubelet to register the driver", lambda: self.is_registered)
        self.cluster.apply(*({"apiVersion": "resource.k8s.io/v1", "metadata": {"name": DRIVER}} | each
                             for each in self.objects))
        return self

    def __exit__(self, *_):
        (self.folder / self.endpoint).unlink()
        super().__exit__()
        self.cluster.kubectl("delete", "--ignore-not-found", f"deviceclass/{DRIVER}", f"resourceslice/{DRIVER}")

    def read(self, sock, connection):
        try:
            super().read(sock, connection)
        except ConnectionError:  # the kubelet hangs up as soon as the driver is registered
            self.selector.unregister(sock)
            sock.close()

    def device_list(self):
        return message(*(field(1, field(1, field(1, self.pool) + field(2, device)) + bytes([2 << 3, HEALTHS[health]]))
                         for device, health in self.health.items()))

    def prepare(self):
        claim, = self.cluster.api("GET", "/apis/resource.k8s.io/v1/resourceclaims")["items"]
        self.claim = claim["metadata"]
        devices = (field(1, field(1, each["request"]) + field(2, self.pool) + field(3, each["device"]))
                   for each in claim["status"]["allocation"]["devices"]["results"])
        return field(1, field(1, self.claim["uid"]) + field(2, b"".join(devices)))

    def answer(self, sock, connection, stream, method):
        if method == "NodeWatchResources":
            super().answer(sock, connection, stream, "ListAndWatch")
            return
        if method == "GetInfo":
            fields = [field(1, "DRAPlugin"), field(2, DRIVER), field(4, "v1.DRAPlugin"),
                      field(4, "v1alpha1.DRAResourceHealth")]
        elif method == "NotifyRegistrationStatus":
            fields, self.is_registered = [], True
        elif method == "NodePrepareResources":
            fields = [self.prepare()]
        elif method == "NodeUnprepareResources":
            fields, self.has_released = [field(1, field(1, self.claim["uid"]) + field(2, b""))], True
        else:
            fields = []
        connection.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
        connection.send_data(stream, message(*fields))
        connection.send_headers(stream, [("grpc-status", "0")], end_stream=True)
