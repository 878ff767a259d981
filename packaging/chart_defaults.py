#!/usr/bin/python3
"""Writes the chart's copies of what its templates cannot read. Run it after a change to either source.

files/defaults.json is values.yaml, which `helm upgrade --reuse-values` hides from them.
files/routes.yaml has the routes of policy/kubelet.yaml.
"""
import json
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
CHART = ROOT / "charts/kubelet-gate"

if __name__ == "__main__":
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    (CHART / "files/defaults.json").write_text(json.dumps(values, separators=(",", ":")) + "\n")
    routes = yaml.safe_load((ROOT / "policy/kubelet.yaml").read_text())["routes"]
    (CHART / "files/routes.yaml").write_text(
        "# Generated from policy/kubelet.yaml by packaging/chart_defaults.py.\nroutes:\n"
        + "".join(f"  - {json.dumps(route)}\n" for route in routes))
