"""Programs that the packaging tests run, and the chart as Helm renders it."""
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "charts/kubelet-gate"
BINARY = Path(os.environ.get("KUBELET_GATE") or ROOT / "build/release/src/kubelet-gate").resolve()

sys.path.append(str(ROOT / "tests/scenario"))
import harness  # noqa: E402

INLINE = dict(shape="inline", apiServer={"host": "192.0.2.1"}, rbac={"acceptRootInEveryPod": True})
SHAPES = {"node": {}, "inline": INLINE, "gateway": {"shape": "gateway"}}


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def run(*command, check=True, timeout=600, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or result.returncode == 0, f"{command} failed:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result


@functools.cache
def tool(name):
    found = run("bash", "-c", 'source "$0" && find_tool "$1"', ROOT / "scripts/lib/common.sh", name, check=False)
    return found.stdout.strip() or cannot_run(f"there is no {name}; run scripts/setup test cluster")


def helm(*arguments, values=None, **options):
    """Never with a kubeconfig, so that it reaches no cluster."""
    return run(os.environ.get("HELM") or tool("helm"), *arguments, *(["--values=-"] if values else []),
               input=json.dumps(values), env=os.environ | {"KUBECONFIG": os.devnull}, **options)


def template(values, kubernetes="1.34.3", release="gate", **options):
    return helm("template", release, CHART, "--namespace=guard", f"--kube-version={kubernetes}", values=values,
                **options)


class Rendered:
    """The objects of the release `gate`, whose names start with gate-kubelet-gate."""

    def __init__(self, kubernetes="1.34.3", release="gate", **values):
        text = template(values, kubernetes, release).stdout
        documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
        self.objects = [each for document in documents for each in document.get("items", [document])]
        self.workload, = (each for each in self.all("DaemonSet") + self.all("Deployment")
                          if each["metadata"]["labels"]["app.kubernetes.io/component"] in SHAPES)
        self.pod = self.workload["spec"]["template"]["spec"]
        self.container = self.pod["containers"][0]
        self.flags = {name: value for name, _, value in (each.partition("=") for each in self.container["args"][1:])}

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def one(self, kind, suffix=""):
        found, = (each for each in self.all(kind) if each["metadata"]["name"] == f"gate-kubelet-gate{suffix}")
        return found

    def rights_of(self, subject):
        """As a set of "VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME]"."""
        roles = {binding["roleRef"]["name"] for binding in self.all("ClusterRoleBinding")
                 if subject in (each["name"] for each in binding["subjects"])}
        return {right for role in self.all("ClusterRole") if role["metadata"]["name"] in roles
                for right in rights_in(role)}


def rights_in(role):
    def spell(verb, group, resource, name):
        resource, slash, subresource = resource.partition("/")
        return f"{verb} {resource}{group and '.'}{group}{slash}{subresource} {name}".strip()
    return {spell(verb, group, resource, name) for rule in role["rules"] for verb in rule["verbs"]
            for group in rule["apiGroups"] for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])}


def start_gate(lab, binary, monkeypatch, **flags):
    """The lab's usual gate, from another binary and in its sandbox."""
    monkeypatch.setattr(harness.gate, "BINARY", binary)
    return lab.start_gate(sandbox=True, **flags)
