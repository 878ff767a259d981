"""The cluster of scripts/cluster, as tests use it."""
import concurrent.futures
import contextlib
import ctypes
import functools
import json
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import yaml

from calls import Caller, Server, wait_for

ROOT = Path(__file__).resolve().parents[2]
NODE = "node-a"
RUNNING_PODS = f"/api/v1/pods?fieldSelector=spec.nodeName={NODE},status.phase=Running"
NODE_IP = "10.88.0.1"
SERVING_PAIR = "/var/lib/kubelet/pki/serving"  # .crt and .key: the kubelet's certificate, on every node
BUSYBOX = "localhost/busybox:1"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CLONE_NEWNET = 0x40000000


def uids(pod_list):
    return {pod["metadata"]["uid"] for pod in pod_list["items"] or []}


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def why_unusable():
    """The reason why no cluster can run here, or None."""
    result = subprocess.run([ROOT / "scripts/cluster", "usable"], capture_output=True, text=True)
    return result.stderr.strip() if result.returncode else None


def parse_right(right):
    """Turns "VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAME]" or "VERB /URL" into an RBAC rule and a review's attributes."""
    verb, target, *names = right.split()
    if target.startswith("/"):
        return {"verbs": [verb], "nonResourceURLs": [target]}, {"nonResourceAttributes": {"verb": verb, "path": target}}
    qualified, slash, subresource = target.partition("/")
    resource, _, group = qualified.partition(".")
    rule = dict(verbs=[verb], apiGroups=[group], resources=[resource + slash + subresource], resourceNames=names)
    attributes = dict(verb=verb, group=group, resource=resource, subresource=subresource, name="".join(names))
    return rule, {"resourceAttributes": attributes}


def node_object(name, address, port):
    return {"metadata": {"name": name}, "spec": {"unschedulable": True},
            "status": {"addresses": [{"type": "InternalIP", "address": address}] if address else [],
                       "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}}


@contextlib.contextmanager
def network_of(pid):
    """Moves this thread, and the threads and processes that it starts, into another process's network namespace."""
    def join(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "setns")

    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        join(theirs)
        try:
            yield
        finally:
            join(ours)


@contextlib.contextmanager
def running_cluster(*options, borrow=True):
    """Starts a cluster, or borrows the one that $KUBELET_GATE_CLUSTER names if it is up, and joins its network."""
    named = borrow and os.environ.get("KUBELET_GATE_CLUSTER")
    cluster = Cluster(named or tempfile.mkdtemp(prefix="kubelet-gate-cluster-"))
    with contextlib.ExitStack() as stack:
        if cluster.script("status", check=False).returncode != 0:
            stack.callback(cluster.script, "down")
            cluster.script("up", *options)
        unshare = (cluster.state / "pid").read_text().strip()
        stack.enter_context(network_of(unshare))
        yield cluster


class Node:
    """A running node. `kubelet` is its port 10250 as other nodes reach it, so an inline gate answers there."""

    def __init__(self, cluster, name):
        self.name = name
        self.state = cluster.state if name == NODE else cluster.state / "nodes" / name
        self.address = NODE_IP if name == NODE else f"10.88.{(self.state / 'number').read_text().strip()}.1"
        self.address6 = f"fd88:{self.address.split('.')[2]}::1"  # only added nodes have one
        self.kubelet = Server(f"https://{self.address}:10250", cluster.ca)

    def path(self, path):
        """Where a test finds what the node has at a path under /var/lib or /var/log."""
        return self.state / "root" / path.lstrip("/")


class Cluster:
    def __init__(self, state):
        self.state = Path(state)
        self.pki = self.state / "pki"
        self.ca = self.pki / "ca.crt"
        self.self_signed_kubelet_certificate = self.state / "root/var/lib/kubelet/pki/kubelet.crt"
        self.admin = Caller("admin", certificate=(self.pki / "admin.crt", self.pki / "admin.key"))
        self.api_server = Server("https://127.0.0.1:6443", self.ca)
        self.kubelet = Server("https://127.0.0.1:10250", self.ca, NODE)
        self.env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.env.update(KUBELET_GATE_CLUSTER=str(self.state), KUBECONFIG=str(self.state / "admin.kubeconfig"),
                        KUBECACHEDIR=str(self.state / "kubectl-cache"), PATH=f"{self.state}/bin:{os.environ['PATH']}")

    # Programs

    def run(self, *command, input=None, check=True, timeout=180, env=None):
        """Runs a command with kubectl, helm and prometheus on its PATH and the administrator's kubeconfig."""
        stdin = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        result = subprocess.run(command, capture_output=True, text=True, timeout=timeout,
                                env=self.env | (env or {}), **stdin)
        assert not check or result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
        return result

    @contextlib.contextmanager
    def background(self, *command, env=None, **options):
        """Like run(), but yields the process, and ends it afterwards. `options` are those of Popen."""
        with subprocess.Popen(command, env=self.env | (env or {}), **options) as process:
            try:
                yield process
            finally:
                process.terminate()

    def script(self, *arguments, **options):
        return self.run(ROOT / "scripts/cluster", *arguments, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def load_image(self, archive):
        self.script("load", archive)

    @contextlib.contextmanager
    def kubelet_restarted(self, address="0.0.0.0", self_signed=False):
        """Runs the kubelet on another address, or with a certificate of its own making, and then as before."""
        try:
            self.script("kubelet", "--address", address, *(["--self-signed"] if self_signed else []))
            ca = self.self_signed_kubelet_certificate if self_signed else self.ca
            self.wait_until_kubelet_knows_its_pods(Server(self.kubelet.url, ca, NODE))
            yield
        finally:
            self.script("kubelet")
            self.wait_until_kubelet_knows_its_pods(self.kubelet)

    def wait_until_kubelet_knows_its_pods(self, kubelet):
        wait_for("the kubelet to list its pods",
                 lambda: uids(self.api("GET", RUNNING_PODS)) <= uids(kubelet.get("/pods", self.admin).json()))

    def wait_until_node_is_at_rest(self):
        """Until no pod is about to end on the first node, and its runtime holds just the pods that are running."""
        def at_rest():
            ending = {each["metadata"]["name"] for each in self.api("GET", "/api/v1/namespaces")["items"]
                      if "deletionTimestamp" in each["metadata"]}
            running = self.api("GET", RUNNING_PODS)
            if any("deletionTimestamp" in pod["metadata"] or pod["metadata"]["namespace"] in ending
                   for pod in running["items"]):
                return False
            return uids(self.kubelet.get("/runningpods/", self.admin).json()) == uids(running)
        wait_for("the pods of earlier tests to end", at_rest, timeout=120)

    # Nodes

    def node(self, name=NODE):
        return Node(self, name)

    def add_node(self, name=None, labels=None, certificate=None):
        """Starts a real node, and returns it once it is Ready. Prefer added_nodes(), which also removes it.

        Its kubelet's `certificate` is signed by the cluster, or else "self-signed" or "rotating".
        """
        name = name or unique("node")
        options = [word for pair in (labels or {}).items() for word in ("--label", "=".join(pair))]
        options += [f"--{certificate}"] if certificate else []
        self.script("add-node", name, *options, timeout=300)
        return self.node(name)

    def remove_node(self, name):
        """Stops an added node and deletes its Node object, unless that has been done."""
        if (self.state / "nodes" / name).exists():
            self.script("remove-node", name)

    @contextlib.contextmanager
    def added_nodes(self, count=1, **options):
        """Yields a list of new real nodes, which start side by side. `options` are those of add_node()."""
        names = [unique("node") for _ in range(count)]
        with contextlib.ExitStack() as stack:
            for name in names:
                stack.callback(self.remove_node, name)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                nodes = list(pool.map(lambda name: self.add_node(name, **options), names))
            yield nodes

    @functools.cached_property
    def version(self):
        """Such as (1, 34)."""
        return tuple(map(int, self.api("GET", "/version")["gitVersion"].lstrip("v").split(".")[:2]))

    # Objects

    def api(self, method, path, body=None):
        """Calls the API server as the administrator. PATCH is a merge patch."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self.api_server.request(method, path, self.admin, {"Content-Type": content_type},
                                           body and json.dumps(body))
        assert response.status < 300, f"{method} {path}: {response}"
        return response.json()

    def apply(self, *manifests):
        """Takes YAML text or dictionaries."""
        documents = [each if isinstance(each, str) else yaml.safe_dump(each) for each in manifests]
        self.kubectl("apply", "--validate=false", "--filename=-", input="\n---\n".join(documents))

    def pod(self, namespace, name):
        return self.api("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")

    def wait_until_ready(self, namespace, name, timeout=60):
        def ready():
            conditions = self.pod(namespace, name)["status"].get("conditions", [])
            return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
        wait_for(f"pod {namespace}/{name}", ready, timeout)

    def start_pod(self, namespace, node, script="sleep 3600", **metadata):
        """Runs a shell script in a new pod on a node, in the container `main`. Returns the pod once it is ready."""
        name = unique("pod")
        wait_for("the namespace's account",
                 lambda: self.api_server.get(f"/api/v1/namespaces/{namespace}/serviceaccounts/default",
                                             self.admin).status == 200)
        self.api("POST", f"/api/v1/namespaces/{namespace}/pods", {"metadata": {"name": name, **metadata}, "spec": {
            "nodeName": node, "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": BUSYBOX, "args": ["-c", script]}]}})
        self.wait_until_ready(namespace, name)
        return self.pod(namespace, name)

    def start_tenants(self):
        self.apply(Path(__file__).with_name("workloads.yaml").read_text())
        self.wait_until_ready("team-a", "web")
        self.wait_until_ready("team-b", "vault")

    def audit_events(self, resource="nodes"):
        """The API server's record of calls to nodes/proxy, or else to tokenreviews, subjectaccessreviews or pods.

        For pods it records exec, attach, portforward and log.
        """
        lines = (self.state / "log/audit.log").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["objectRef"]["resource"] == resource]

    def reviews_by(self, caller, resource):
        return sum(event["user"]["username"] == caller.user for event in self.audit_events(resource))

    @contextlib.contextmanager
    def extra_node(self, address=None, port=10250):
        """A Node object with no kubelet of its own. Yields its name."""
        name = unique("node")
        self.api("POST", "/api/v1/nodes", node_object(name, address, port))
        try:
            yield name
        finally:
            self.api("DELETE", f"/api/v1/nodes/{name}")

    # Callers and their rights

    def token(self, namespace, account, audiences=(), bound_to=None):
        """`bound_to` is ("Node", name) or ("Pod", name)."""
        spec = {"audiences": list(audiences), "expirationSeconds": 7200}
        if bound_to:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": bound_to[0], "name": bound_to[1]}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.api("POST", path, {"spec": spec})["status"]["token"]

    def account(self, *rights, namespace=None, name=None, **token_options):
        """A new service account in `default`. It holds `rights` in `namespace`, or cluster-wide without one."""
        name = name or unique("caller")
        self.api("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
        caller = Caller(f"system:serviceaccount:default:{name}", self.token("default", name, **token_options))
        if rights:
            self.grant(caller.user, *rights, namespace=namespace)
        return caller

    def certificate(self, user, *groups):
        """A caller with a client certificate from the cluster's CA."""
        subject = "".join(f"/O={group}" for group in groups) + f"/CN={user}"
        return Caller(user, certificate=self.issue(subject, "extendedKeyUsage=clientAuth"))

    def issue(self, subject, *extensions):
        """The paths of a new certificate from the cluster's CA, and of its key."""
        stem = self.pki / unique("issued")
        pair = stem.with_suffix(".crt"), stem.with_suffix(".key")
        self.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                 "-subj", subject, "-CA", self.ca, "-CAkey", self.pki / "ca.key", "-out", pair[0], "-keyout", pair[1],
                 *(word for each in ("basicConstraints=CA:FALSE", *extensions) for word in ("-addext", each)))
        return pair

    def grant(self, subject, *rights, namespace=None, kind="User"):
        """Gives a user or group rights (see parse_right) and waits for them. Returns a function that revokes them."""
        name = unique("grant")
        scope, role = (f"{RBAC}/namespaces/{namespace}/", "Role") if namespace else (f"{RBAC}/", "ClusterRole")
        self.api("POST", f"{scope}{role.lower()}s",
                 {"metadata": {"name": name}, "rules": [parse_right(right)[0] for right in rights]})
        self.api("POST", f"{scope}{role.lower()}bindings", {
            "metadata": {"name": name}, "roleRef": {"kind": role, "name": name},
            "subjects": [{"kind": kind, "name": subject}]})

        def in_force():
            return name in self.review(subject, rights[0], namespace, kind).get("reason", "")

        def revoke():
            self.api("DELETE", f"{scope}{role.lower()}bindings/{name}")
            wait_for(f"{subject} to lose {rights[0]}", lambda: not in_force())

        wait_for(f"{subject} to hold {rights[0]}", lambda: self.review(subject, rights[0], namespace, kind)["allowed"])
        return revoke

    def review(self, subject, right, namespace=None, kind="User"):
        spec = parse_right(right)[1] | ({"user": subject} if kind == "User" else {"groups": [subject]})
        if namespace:
            spec["resourceAttributes"]["namespace"] = namespace
        return self.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"]

    def token_file(self, caller):
        path = self.pki / unique("token")
        path.write_text(caller.token)
        return path

    def kubeconfig(self, caller):
        if caller.token:
            user = {"tokenFile": str(self.token_file(caller))}
        else:
            user = {"client-certificate": str(caller.certificate[0]), "client-key": str(caller.certificate[1])}
        config = yaml.safe_load((self.state / "admin.kubeconfig").read_text())
        config["users"][0]["user"] = user
        path = self.pki / unique("kubeconfig")
        path.write_text(yaml.safe_dump(config))
        return path
