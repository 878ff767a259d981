"""Follows a page of the manual on the real cluster, with its commands exactly as the page prints them."""
import re
import textwrap

from gates import BINARY
from kube import ROOT


def blocks(page, language, heading=None):
    """The code blocks of a page under docs/, or of the section with this heading."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        _, level, text = re.split(rf"\n(##+) {re.escape(heading)}\n", text)
        text = re.split(rf"\n#{{2,{len(level)}}} ", text)[0]
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?\n) *```", text, re.DOTALL)]


def follow(cluster, folder, *steps):
    """Runs shell commands in a folder that looks like the top of a clone, and returns what they print."""
    for name in "certs", "charts", "policy", "scripts":
        if not (folder / name).exists():
            (folder / name).symlink_to(ROOT / name)
    script = "\n".join([f"cd {folder}", "export TMPDIR=$PWD", f'kubelet-gate() {{ {BINARY} "$@"; }}', *steps])
    return cluster.run("bash", "-euo", "pipefail", "-c", script, timeout=400).stdout
