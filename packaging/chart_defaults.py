#!/usr/bin/python3
"""Writes the chart's files/defaults.json from its values.yaml. Run it after each change to that file.

`helm upgrade --reuse-values` hides values.yaml from the templates, so they read their defaults from this copy.
"""
import json
from pathlib import Path

import yaml

CHART = Path(__file__).resolve().parents[1] / "charts/kubelet-gate"

if __name__ == "__main__":
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    (CHART / "files/defaults.json").write_text(json.dumps(values, separators=(",", ":")) + "\n")
