"""docs/operations.md, limits.md and metrics.md against what the binary exports and accepts."""
import re

from harness import run
from harness.gate import ROOT

PAGE, LIMITS, METRICS = ((ROOT / f"docs/{name}.md").read_text() for name in ("operations", "limits", "metrics"))
EVERY_GATE = METRICS.split("\n## Every gate\n")[1].split("\n## ")[0]


def exported(gate):
    """Each family's type and label names."""
    text = gate.admin("/metrics").text
    return {name: (kind, set(re.findall(r'(\w+)="', "".join(re.findall(rf"^{name}(?:_sum)?{{.*", text, re.M)))))
            for name, kind in re.findall(r"^# TYPE (\S+) (\S+)$", text, re.M)}


def test_the_page_lists_exactly_the_metrics(lab, api, tmp_path):
    gate = lab.start_gate(audit_sensitive_log_path=tmp_path / "sensitive.log", record_sessions_dir=tmp_path,
                          collector=lab.api.url, collector_ca_file=lab.ca.cert,
                          collector_token_file=lab.write("token", "unused"))
    assert gate.get("/metrics", api.admin()).status == 200
    listed = {name: (kind, set(re.findall(r"\w+", labels)))
              for name, kind, labels in re.findall(r"^\| `(kubelet_gate_\w+)` \| (\w+) \|([^|]*)\|", EVERY_GATE, re.M)}
    assert listed == {**exported(lab.start_gate(gateway=True)), **exported(gate)}


def test_the_page_lists_exactly_the_flags_that_limit_with_their_defaults():
    section = run("serve", "--help-all").stdout.split("Limits:")[1].split("Process:")[0]
    defaults = dict(re.findall(r"^  (--[\w-]+) \w+ \(default (\w+)\)", section, re.M))
    assert defaults
    assert dict(re.findall(r"^\| `(--[\w-]+)` \| (\w+) \|", LIMITS, re.M)) == defaults


def test_the_page_names_only_flags_that_exist():
    named = set(re.findall(r"`(--[\w-]+)", PAGE + LIMITS + METRICS))
    assert named <= set(re.findall(r"--[\w-]+", run("serve", "--help-all").stdout))


def test_the_page_lists_every_outcome():
    outcomes = re.findall(r'\{\d{3}, "(\w+)"', (ROOT / "src/lib/base/outcome.c").read_text())
    assert outcomes
    assert [outcome for outcome in outcomes if f"`{outcome}`" not in PAGE] == []
