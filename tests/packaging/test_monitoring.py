"""The chart's alert rules and dashboard, against promtool and against what a running gate exposes."""
import json
import re
from pathlib import Path

import pytest
import yaml

from shipping import CHART, ROOT, Rendered, harness, run, start_gate, tool
from accounts_server import NAMESPACE, NODES, AccountsServer  # from tests/scenario, which shipping puts on the path
from collecting import Collector
from enroller import Enroller

ALERTS = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
RULES = ALERTS["groups"][0]["rules"]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")


def node_account_metrics(lab):
    AccountsServer(lab.api).put(NODES, harness.NODE)
    controller = Enroller(lab)
    controller.wait_for_metric("enroll_nodes", 1)
    gate = lab.start_gate(upstream_token_file=None, upstream_node_account_namespace=NAMESPACE)
    return controller.admin("/metrics").text + gate.admin("/metrics").text


def inline_metrics(lab):
    lab.write("pod/steer/kubelet-url", lab.kubelet.url)
    (lab.directory / "pod/serve").mkdir()
    return lab.start_gate(steer_dir=lab.directory / "pod").admin("/metrics").text


@pytest.fixture
def exposed(binary, monkeypatch):
    """The label names of each metric."""
    with harness.Lab() as lab:
        gate = start_gate(lab, binary, monkeypatch, record_sessions_dir=lab.directory, collector=lab.api.url,
                          collector_ca_file=lab.ca.cert, collector_token_file=lab.write("token", "unused"),
                          audit_sensitive_log_path=lab.directory / "sensitive.log")
        text = gate.get("/metrics/devices", lab.api.admin()).text
        gate.last_event()
        text += gate.admin("/metrics").text + node_account_metrics(lab) + Collector(lab).admin("/metrics").text
        text += inline_metrics(lab)
    return {name: set(re.findall(r'(\w+)="', labels)) for name, labels in re.findall(r"^(\w+)(\S*) ", text, re.M)}


def test_rules_fire_when_they_should_and_only_then():
    run(tool("promtool"), "check", "rules", "--lint-fatal", CHART / "files/alerts.yaml")
    run(tool("promtool"), "test", "rules", RULE_TESTS)
    cases = [case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == {rule["alert"] for rule in RULES}


def test_dashboard_queries_parse(tmp_path):
    rules = [{"record": f"panel:{i}", "expr": re.sub(r"\$__\w+", "5m", query)} for i, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in run(tool("promtool"), "check", "rules", tmp_path / "rules.yaml").stdout


def test_queries_name_only_real_metrics_labels_and_outcomes(exposed):
    outcomes = re.findall(r'\{\d{3}, "(\w+)"', (ROOT / "src/lib/base/outcome.c").read_text())
    for query in QUERIES + [rule["expr"] for rule in RULES]:
        metrics = re.findall(r"(\w+)(?=\{)|(kubelet_gate_\w+)", query)
        names = {name for pair in metrics for name in pair if name} - {"up"}
        assert metrics and names <= exposed.keys(), query
        labels = re.findall(r"(\w+)(?:=|!=|=~)\"", query)
        labels += [label for group in re.findall(r"(?:by|without) \((.*?)\)", query) for label in group.split(", ")]
        assert set(labels) <= {"job", "instance"}.union(*(exposed[name] for name in names)), query
        for pattern in "|".join(re.findall(r'outcome[!=~]+"(.*?)"', query) or ["ok"]).split("|"):
            assert any(re.fullmatch(pattern, outcome) for outcome in outcomes), query


def test_the_chart_carries_them_unchanged():
    chart = Rendered(prometheusRule={"create": True}, dashboard={"create": True}, podMonitor={"create": True})
    assert chart.one("PrometheusRule")["spec"] == ALERTS
    assert json.loads(chart.one("ConfigMap", "-dashboard")["data"]["kubelet-gate.json"]) == DASHBOARD
    monitor = chart.one("PodMonitor")["spec"]
    assert monitor["selector"] == chart.workload["spec"]["selector"]
    endpoint, = monitor["podMetricsEndpoints"]
    assert endpoint["port"] in (port["name"] for port in chart.container["ports"])
    assert {"action": "replace", "targetLabel": "job", "replacement": "kubelet-gate"} in endpoint["relabelings"]
