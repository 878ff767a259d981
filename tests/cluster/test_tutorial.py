"""docs/tutorial.md, followed to the letter. The fixtures do what its first section does."""
import json
import re

from calls import wait_for
from chart import NAME, load_image, wait_until_namespace_is_gone
from guarding import has_rules
from kube import BUSYBOX
from pages import blocks, follow


def test_the_tutorial(cluster, tmp_path):
    page = "tutorial.md"
    load_image(cluster)
    for namespace in NAME, f"{NAME}-nodes":
        wait_until_namespace_is_gone(cluster, namespace)
    try:
        printed = follow(cluster, tmp_path, f"BUSYBOX={BUSYBOX}", *blocks(page, "sh", "Guard it"))
        rights = cluster.kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:default:agent").stdout
        *_, session = json.loads(cluster.kubectl("get", "sessions", "--output=json").stdout)["items"]
    finally:
        follow(cluster, tmp_path, "set +eu", *blocks(page, "sh", "Clean up"), "true")
        wait_for("the port to be given back", lambda: not has_rules(cluster))

    expected = [re.escape(text.strip()) for text in blocks(page, "text", "Guard it")]
    assert len(expected) == 5 and re.search(".*".join(expected), printed, re.DOTALL), printed
    you = json.loads(cluster.kubectl("auth", "whoami", "--output=json").stdout)["status"]["userInfo"]["username"]
    assert session["spec"].get("person") == you, session
    assert "nodes.kubelet-gate/metrics-cadvisor" in rights and "nodes/proxy" not in rights
