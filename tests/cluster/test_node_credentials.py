"""The manual's recipe for a client certificate that is good on one node."""
import re
import textwrap

from calls import Caller
from chart import NAME
from kube import NODE, ROOT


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
