"""The manifest of docs/shapes.md on the real cluster, with a second sidecar in the same pod."""
import json
import shutil
from pathlib import Path

import yaml

from calls import wait_for
from chart import is_ready, load_image, namespace
from kube import BUSYBOX
from pages import blocks


def borrow_node_exporter(pod):
    """The cluster has no image of it, so this machine's runs in busybox."""
    folders = [path for path in ("/usr", "/lib", "/lib64") if Path(path).exists()]
    pod["volumes"] = [{"name": f"v{i}", "hostPath": {"path": str(Path(path).resolve())}}
                      for i, path in enumerate(folders)]
    pod["containers"][0] |= {
        "image": BUSYBOX, "command": [shutil.which("prometheus-node-exporter")],
        "volumeMounts": [{"name": f"v{i}", "mountPath": path, "readOnly": True} for i, path in enumerate(folders)]}


def test_two_sidecars_guard_node_exporter_within_40mi(cluster):
    objects = list(yaml.safe_load_all(blocks("shapes.md", "yaml", "In place of kube-rbac-proxy")[0]))
    pod = objects[-1]["spec"]["template"]["spec"]
    borrow_node_exporter(pod)
    pod["terminationGracePeriodSeconds"] = 1
    pod["containers"].append(pod["containers"][1] | {
        "name": "second", "ports": [], "command": ["/usr/bin/kube-rbac-proxy"],
        "readinessProbe": {"httpGet": {"port": 8643, "path": "/healthz", "scheme": "HTTPS"}, "periodSeconds": 1},
        "args": ["--logtostderr", "--secure-listen-address=0.0.0.0:9443", "--upstream=http://127.0.0.1:9100/",
                 "--proxy-endpoints-port=8643", "--allow-paths=/metrics"]})
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    scraper, other = cluster.account("get /metrics"), cluster.account("get nodes/metrics")

    def get(port, caller, path="/metrics"):
        answer = cluster.run("curl", "-sk", "-w", "%{http_code}", "-H", f"Authorization: Bearer {caller.token}",
                             f"https://{running()['status']['podIP']}:{port}{path}", check=False).stdout
        return int(answer[-3:]), answer

    def running():
        return next(filter(is_ready, cluster.api("GET", "/api/v1/namespaces/monitoring/pods")["items"]), None)

    load_image(cluster)
    with namespace(cluster, "monitoring"):
        cluster.kubectl("apply", "--filename=-", input=manifest)
        try:
            wait_for("the pod", running)
            for port in 9100, 9443:
                wait_for("the metrics", lambda: "\nnode_load1 " in get(port, scraper)[1])
                assert get(port, other)[0] == 403
            assert [get(port, scraper, "/debug/pprof/")[0] for port in (9100, 9443)] == [403, 404]
            assert {each["restartCount"] for each in running()["status"]["containerStatuses"]} == {0}
        finally:
            cluster.kubectl("delete", "--filename=-", "--wait=false", input=manifest)
