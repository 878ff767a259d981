"""The manual's two ways to a credential for one node, where a reader would start: certificates, and a shared token."""
import re
import textwrap

from calls import Caller, wait_for
from chart import NAME, Release
from kube import NODE, ROOT
from node_accounts import Accounts
from test_chart_inline import VALUES, guarded_node, hostname_by_exec


def commands_about(page, word):
    blocks = re.findall(r"```sh\n(.*?\n) *```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    block, = (textwrap.dedent(block) for block in blocks if word in block)
    return block


def test_the_recipe_for_a_certificate(cluster, tenants, start_gate, tmp_path):
    """test_chart.py covers what follows it, which is the chart with such a pair."""
    recipe = commands_about("install.md", "CertificateSigningRequest").partition("helm upgrade")[0]
    cluster.run("bash", "-euo", "pipefail", "-c", f"cd {tmp_path}\n{recipe}", env={"NODE": NODE})
    cluster.kubectl("delete", "csr", f"{NAME}-{NODE}")
    identity = Caller(f"{NAME}:{NODE}", certificate=(tmp_path / "tls.crt", tmp_path / "tls.key"))
    revoke = cluster.grant(identity.user, f"get nodes/proxy {NODE}")
    try:
        gate = start_gate(upstream_token_file=None, upstream_client_cert_file=identity.certificate[0],
                          upstream_client_key_file=identity.certificate[1])
        assert gate.get("/containerLogs/team-a/web/main", cluster.admin).text == "hello-team-a\n"
    finally:
        revoke()


def test_an_inline_release_moves_from_a_shared_token_to_node_accounts(cluster, tenants):
    keep, remove = (commands_about("node-accounts.md", word) for word in ("resource-policy", "kubectl delete cluster"))
    with Release(cluster, "privileged") as release:
        def pods_may_proxy():
            return cluster.review(f"system:serviceaccount:{release.namespace}:{NAME}", "get nodes/proxy")["allowed"]

        release.install(**VALUES)
        cluster.run("bash", "-euc", keep)
        try:
            Accounts(release, shape="inline", apiServer=VALUES["apiServer"]).install()
            assert pods_may_proxy()
        finally:
            cluster.run("bash", "-euc", remove)
        wait_for("the shared right to go", lambda: not pods_may_proxy())
        with guarded_node(release, self_signed=True):
            assert hostname_by_exec(cluster) == "web"
            assert cluster.kubectl("logs", "--namespace=team-a", "web", "--container=main").stdout == "hello-team-a\n"
