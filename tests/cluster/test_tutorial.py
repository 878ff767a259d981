"""docs/tutorial.md, followed to the letter. The fixtures do what its first section does."""
import re

from chart import NAME, load_image, wait_until_namespace_is_gone
from pages import blocks, follow


def test_the_tutorial(cluster, tmp_path):
    page = "tutorial.md"
    load_image(cluster)
    for namespace in NAME, f"{NAME}-nodes":
        wait_until_namespace_is_gone(cluster, namespace)
    try:
        printed = follow(cluster, tmp_path, *blocks(page, "sh", "Guard it"))
        rights = cluster.kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:tutorial:agent").stdout
    finally:
        follow(cluster, tmp_path, "set +eu", *blocks(page, "sh", "Clean up"), "true")

    expected = [re.escape(text.strip()) for text in blocks(page, "text", "Guard it")]
    assert len(expected) == 4 and re.search(".*".join(expected), printed, re.DOTALL), printed
    assert "nodes.kubelet-gate/metrics-cadvisor" in rights and "nodes/proxy" not in rights
