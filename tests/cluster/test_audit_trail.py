"""What kubectl can do to the audit trail of an inline gate, and what the reports then say."""
import json

from gates import BINARY, inline_flags
from test_inline import API_SERVER, both_transports, inline, kubelet_on_loopback, unbound_gate  # noqa: F401


def script_of(size):
    """Spaces and punctuation make the URL about twice as long."""
    return "x=$((x+1)); " * (size // 12) + "echo $x"


def run_script(cluster, namespace, script, **options):
    return cluster.kubectl("exec", "-n", namespace, "web", "-c", "main", "--", "sh", "-c", script, **options)


@both_transports
def test_exec_takes_the_longest_script_that_linux_does(cluster, inline, env):  # noqa: F811
    assert run_script(cluster, "team-a", script_of(131_000), env=env).stdout == f"{131_000 // 12}\n"

    first = inline.wait_for_event(API_SERVER, "/exec/", "RequestReceived")["requestURI"]
    assert len(first) > 256 << 10 and "echo+%24x" in first


def test_a_tenant_is_refused_before_its_first_exec_leaves_the_log(cluster, kubelet_on_loopback,  # noqa: F811
                                                                  start_gate, tmp_path):
    revoke = cluster.grant(API_SERVER.user, "* *.kubelet-gate", "create pods/exec")
    gate = start_gate(**inline_flags(cluster), audit_sensitive_log_path=tmp_path / "sensitive.log",
                      audit_log_maxsize=1, audit_log_maxbackup=1)
    try:
        run_script(cluster, "team-a", "echo incriminating")
        results = [run_script(cluster, "team-a", script_of(100_000), check=False) for _ in range(4)]
        other = cluster.kubectl("exec", "-n", "team-b", "vault", "--", "echo", "served")
    finally:
        revoke()

    assert (results[0].returncode, results[-1].returncode, other.stdout) == (0, 1, "served\n")
    assert "your share of the sensitive audit log is used up" in results[-1].stderr
    report = json.loads(cluster.run(BINARY, "audit", "report", "--output=json", tmp_path).stdout)
    assert report["missingEvents"] == 0 and "incriminating" in report["commands"][0]["command"]
    assert gate.admin.get("/metrics").text.count("\nkubelet_gate_audit_sensitive_log_") == 3


def test_kubectl_applies_a_suggestion_that_says_it_is_incomplete(cluster, start_gate):
    gate, caller = start_gate(), cluster.account("get nodes/metrics")
    for path in ("/metrics/resource", "/metrics/probes"):
        gate.get(path, caller)
        gate.wait_for_event(caller, path)
    rotated = json.dumps(gate.audit_events()[-1])

    for form in ("yaml", "json"):
        suggestion = cluster.run(BINARY, "rbac", "suggest", f"--output={form}", input=rotated).stdout
        assert "missing between" in suggestion
        assert "created" in cluster.kubectl("apply", "--dry-run=server", "-f", "-", input=suggestion).stdout
