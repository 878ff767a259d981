"""Releases of the Helm chart on the real cluster, and pods that call them."""
import contextlib
import functools
import json
import os
import re
from pathlib import Path
from urllib.parse import quote

import yaml

from calls import Response, Server, wait_for
from gates import BINARY
from kube import BUSYBOX, ROOT, unique

CHART = ROOT / "charts/kubelet-gate"
RELEASED = {version: Path(__file__).with_name("released") / f"kubelet-gate-{version}.tgz"
            for version in ("0.1.0", "0.2.0")}
NAME = "kubelet-gate"
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@functools.cache
def load_image(cluster):
    """The archive that $KUBELET_GATE_IMAGE names, as scripts/test does, or else one that holds the tests' binary."""
    if not (archive := os.environ.get("KUBELET_GATE_IMAGE")):
        archive = cluster.state / "kubelet-gate-image.tar"
        cluster.run(ROOT / "scripts/image", "--binary", BINARY, "--output", archive)
    cluster.load_image(archive)


def wait_until_namespace_is_gone(cluster, name):
    wait_for(f"the namespace {name} to go", timeout=120,
             condition=lambda: cluster.api_server.get(f"/api/v1/namespaces/{name}", cluster.admin).status == 404)


@contextlib.contextmanager
def namespace(cluster, name, level="privileged"):
    wait_until_namespace_is_gone(cluster, name)  # an earlier test may have had one of this name
    cluster.api("POST", "/api/v1/namespaces",
                {"metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}})
    try:
        yield name
    finally:
        cluster.api("DELETE", f"/api/v1/namespaces/{name}")


def is_ready(pod):
    return ("Ready", "True") in ((each["type"], each["status"]) for each in pod["status"].get("conditions", []))


def served_certificate(gate):
    with gate.connect() as connection:
        return connection.getpeercert(binary_form=True)


class Release:
    """For a `with` block: a namespace at a Pod Security level, and in it whatever install() is given."""

    def __init__(self, cluster, level="restricted", namespace=None):
        self.cluster, self.level, self.namespace = cluster, level, namespace or unique("gate")
        self.server_name = f"{NAME}.{self.namespace}.svc"
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        load_image(self.cluster)
        wait_until_namespace_is_gone(self.cluster, f"{NAME}-nodes")  # the default one, of an earlier test
        self.cleanup.enter_context(namespace(self.cluster, self.namespace, self.level))
        self.cleanup.callback(self.helm, "uninstall", NAME, "--ignore-not-found")
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def helm(self, *arguments, **options):
        return self.cluster.run("helm", *arguments, "--namespace", self.namespace, **options)

    def install(self, *options, chart=CHART, **values):
        """Installs or upgrades, and returns the notes. `options` are more of Helm's."""
        values["extraArgs"] = ["--shutdown-delay-duration=0", *values.get("extraArgs", [])]
        if chart == CHART:  # an earlier test's may still be on its way out
            upstream = values.get("upstream", {})
            accounts = {"namespace": f"{self.namespace}-nodes"} | upstream.get("nodeAccounts", {})
            values["upstream"] = upstream | {"nodeAccounts": accounts}
        return self.helm("upgrade", "--install", NAME, chart, *options, "--values=-", input=json.dumps(values)).stdout

    def test(self):
        """Whether helm test passed, and what its pods said."""
        passed = self.helm("test", NAME, "--timeout=90s", check=False).returncode == 0
        pods = self.cluster.api("GET", f"/api/v1/namespaces/{self.namespace}/pods"
                                       "?labelSelector=app.kubernetes.io/component%3Dtest")["items"]
        logs = [log for pod in pods if "nodeName" in pod["spec"]  # from the node, since kubectl logs may be broken
                for log in self.cluster.node(pod["spec"]["nodeName"]).path("/var/log/pods").glob(
                    f"*_{pod['metadata']['uid']}/*/*.log")]
        return passed, "".join(log.read_text() for log in logs)

    def get(self, kind, name=NAME):
        return json.loads(self.cluster.kubectl("get", kind, name, "--namespace", self.namespace, "-ojson").stdout)

    def pods(self):
        selector = "labelSelector=" + quote("app.kubernetes.io/component in (node, inline, gateway)")
        return self.cluster.api("GET", f"/api/v1/namespaces/{self.namespace}/pods?{selector}")["items"]

    def wait(self, kind="daemonset"):
        """Waits until only ready pods of the current revision are left, and returns the first."""
        self.cluster.kubectl("rollout", "status", f"{kind}/{NAME}", "--namespace", self.namespace, "--timeout=90s")

        def settled():
            pods = self.pods()
            return all(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in pods) and pods
        return wait_for("the gate's pods", settled)[0]

    def readiness(self):
        """What the gates' /readyz say."""
        return "".join(Server(f"http://{pod['status']['podIP']}:10271").get("/readyz").text
                       for pod in self.pods() if "podIP" in pod["status"])

    def log(self):
        return self.cluster.kubectl("logs", "--namespace", self.namespace, self.pods()[0]["metadata"]["name"]).stdout

    def at(self, address, port=10270):
        """The gate at an address, verified with the CA that the release published."""
        ca = self.cluster.pki / unique("published-ca")
        ca.write_text(self.get("configmap", f"{NAME}-ca")["data"]["ca.crt"])
        return Server(f"https://{address}:{port}", ca, self.server_name)

    def leftovers(self):
        kinds = "clusterroles,clusterrolebindings,daemonsets,deployments,services,secrets,configmaps,serviceaccounts"
        return self.cluster.kubectl("get", kinds, "--all-namespaces", "-oname",
                                    f"--selector=app.kubernetes.io/instance={NAME}").stdout.split()


class Agent:
    """A pod with the published CA at /etc/kubelet-gate/ca.crt. It borrows this machine's curl and Prometheus."""

    def __init__(self, cluster, namespace, script="sleep 3600", name=None, ca=True):
        self.cluster, self.namespace, self.name = cluster, namespace, name or unique("agent")
        self.user = f"system:serviceaccount:{namespace}:{self.name}"
        prometheus = (cluster.state / "bin/prometheus").resolve()
        borrowed = [path for path in ("/usr", "/lib", "/lib64") if Path(path).exists()]
        mounts = {path: {"hostPath": {"path": str(Path(path).resolve())}} for path in borrowed}
        mounts["/opt/prometheus"] = {"hostPath": {"path": str(prometheus)}}
        if ca:
            mounts["/etc/kubelet-gate"] = {"configMap": {"name": f"{NAME}-ca"}}
        cluster.api("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": self.name}})
        self.spec = {
            "serviceAccountName": self.name, "terminationGracePeriodSeconds": 0,
            "volumes": [{"name": f"v{i}", **source} for i, source in enumerate(mounts.values())],
            "containers": [{"name": "agent", "image": BUSYBOX, "args": ["-c", script], "volumeMounts": [
                {"name": f"v{i}", "mountPath": path, "readOnly": True} for i, path in enumerate(mounts)]}]}

    def start(self):
        self.cluster.api("POST", f"/api/v1/namespaces/{self.namespace}/pods",
                         {"metadata": {"name": self.name}, "spec": self.spec})
        self.cluster.wait_until_ready(self.namespace, self.name)
        self.address = self.cluster.pod(self.namespace, self.name)["status"]["podIP"]
        return self

    def get(self, release, path):
        """Calls the release's Service by name. The cluster has no DNS, hence --resolve."""
        host = f"{release.server_name}:10270"
        return self.curl(host, path, f"--resolve {host}:{release.get('service')['spec']['clusterIP']}")

    def curl(self, host, path, options=""):
        script = (f'/usr/bin/curl -sS --max-time 10 --cacert /etc/kubelet-gate/ca.crt -w "%{{http_code}}" {options} '
                  f'-H "Authorization: Bearer $(cat {SERVICE_ACCOUNT}/token)" https://{host}{path}')
        result = self.cluster.kubectl("exec", "--namespace", self.namespace, self.name, "--", "sh", "-c", script,
                                      check=False)
        if result.returncode != 0:
            raise ConnectionError(result.stderr)
        return Response(int(result.stdout[-3:]), None, result.stdout[:-3].encode())

    def get_when_routed(self, release, path):
        return wait_for("the Service to lead to the gate", lambda: self.get(release, path))


def prometheus_with(cluster, namespace, config, **options):
    """An agent, not yet started, that runs Prometheus with this configuration. `options` are those of Agent."""
    text = json.dumps({"global": {"scrape_interval": "2s"}} | config)
    return Agent(cluster, namespace, f"cd /tmp; cat >prometheus.yml <<'END'\n{text}\nEND\n"
                                     "exec /opt/prometheus --config.file=prometheus.yml", **options)


def prometheus_agent(release, namespace, job):
    """An agent, not yet started, that runs Prometheus with the scrape job of this name from docs/agents.md."""
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)
    text, = (block for block in blocks if f"job_name: {job}\n" in block)
    text = text.replace(f"{NAME}.{NAME}.svc:10270", f"{release.get('service')['spec']['clusterIP']}:10270")
    text = text.replace(f"{NAME}.{NAME}.svc", release.server_name).replace(f"[{NAME}]", f"[{release.namespace}]")
    return prometheus_with(release.cluster, namespace, {"scrape_configs": yaml.safe_load(text)})


def query(agent, expression):
    answer = Server(f"http://{agent.address}:9090").get(f"/api/v1/query?query={quote(expression)}")
    return answer.json()["data"]["result"] if answer.status == 200 else []
