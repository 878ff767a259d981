"""Inline releases, and ways to tell who answers on a kubelet's port."""
import concurrent.futures
import contextlib
import hashlib
import json
import os
import subprocess
import threading

from calls import wait_for
from chart import NAME, Release
from kube import NODE

API_SERVER_USER = "kube-apiserver-kubelet-client"


class InlineRelease(Release):
    """For a `with` block, after which the kubelet has its port again."""

    def __init__(self, cluster, namespace=None):
        super().__init__(cluster, "privileged", namespace)

    def __enter__(self):
        self.cleanup.callback(wait_for, "the port to be given back", lambda: not has_rules(self.cluster))
        return super().__enter__()

    def install(self, *options, **values):
        """Returns once every node is guarded."""
        return super().install("--wait", "--timeout=150s", *options, shape="inline", **values)

    def pod_on(self, node=NODE):
        """The newest gate's pod on a node, or None."""
        pods = [pod for pod in self.pods() if pod["spec"].get("nodeName") == node]
        return max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)

    def log(self, node=NODE, container="gate"):
        """From the node's disk, with that of earlier runs of the container."""
        uid = self.pod_on(node)["metadata"]["uid"]
        files = sorted(self.cluster.node(node).path("/var/log/pods").glob(f"*_{uid}/{container}/*.log"))
        return "".join(line.split(" ", 3)[3] for file in files for line in file.open() if line.endswith("\n"))

    def events(self, node=NODE):
        return [json.loads(line) for line in self.log(node).splitlines() if line.startswith("{")]

    def uninstall(self):
        self.helm("uninstall", NAME)


def on_node(cluster, node, *command, **options):
    """Runs a command on a node's network."""
    return cluster.script("enter", "--node", node, *command, **options)


def has_rules(cluster, node=NODE):
    return "kubelet_gate" in on_node(cluster, node, "nft", "list", "tables").stdout


def status_from(cluster, node, host, caller, path="/pods"):
    """What a caller on that node's network gets from HOST:10250; 0 if nobody answers."""
    return int(on_node(cluster, node, "curl", "--silent", "--insecure", "--globoff", "--max-time", "5",
                       "--output", "/dev/null", "--write-out", "%{http_code}",
                       "--header", f"Authorization: Bearer {caller.token}", f"https://{host}:10250{path}",
                       check=False).stdout)


def hostname_by_exec(cluster):
    return cluster.kubectl("exec", "--namespace=team-a", "web", "--container=main", "--", "hostname").stdout.strip()


@contextlib.contextmanager
def never_failing(*requests):
    """Makes each request every 100 ms while the block runs. All must be answered with 200."""
    done, answers = threading.Event(), []

    def repeat(request):
        while not done.wait(0.1):
            try:
                answers.append(request())
            except Exception as error:
                answers.append(error)

    threads = [threading.Thread(target=repeat, args=[request]) for request in requests]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert answers and [each for each in answers if getattr(each, "status", None) != 200] == []


@contextlib.contextmanager
def slow_download(cluster, pipe):
    """A kubectl cp that runs all through the block, because it writes to a pipe that is read slowly until then."""
    def in_pod(script):
        return cluster.kubectl("exec", "--namespace=team-a", "web", "-c", "main", "--", "sh", "-c", script).stdout

    def read_rest():
        while piece := reader.stdout.read(64 << 10):
            digest.update(piece)
            hurry.wait(0.25)
        return digest.hexdigest()

    os.mkfifo(pipe)
    hurry = threading.Event()
    expected, _ = in_pod(f"head -c {128 << 20} /dev/urandom | tee /tmp/large | sha256sum").split()
    with concurrent.futures.ThreadPoolExecutor() as pool, \
            cluster.background("timeout", "400", "cat", pipe, stdout=subprocess.PIPE) as reader, \
            cluster.background("timeout", "400", "kubectl", "cp", "-c", "main", "team-a/web:/tmp/large", pipe) as copy:
        digest = hashlib.sha256(reader.stdout.read(1))
        received = pool.submit(read_rest)
        try:
            yield
            assert copy.poll() is None
        finally:
            hurry.set()
        assert (copy.wait(60), received.result()) == (0, expected)
    in_pod("rm /tmp/large")
