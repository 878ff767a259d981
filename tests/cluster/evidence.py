"""An inline release with its collector, and people who open sessions."""
import concurrent.futures
import contextlib
import http.server
import json
import ssl
import threading
import time

from calls import Server, wait_for
from chart import NAME, is_ready
from guarding import InlineRelease
from kube import NODE, unique

COLLECTOR = f"{NAME}-collector"
API = "/apis/evidence.kubelet-gate/v1"
API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1.evidence.kubelet-gate"


def in_cluster(cluster, *command, **options):
    """Runs a command among the first node's files and processes."""
    first = cluster.run("pgrep", "--parent", (cluster.state / "pid").read_text().strip()).stdout.split()[0]
    return cluster.run("nsenter", "--target", first, "--mount", "--pid", *command, **options).stdout


class CollectingRelease(InlineRelease):
    """Its claim gets a small volume on the first node. `group` may open sessions in team-a."""

    def __init__(self, cluster, public_key, volume_size="48m"):
        super().__init__(cluster)
        self.folder, self.group, self.volume_size = f"/var/lib/{unique('evidence')}", unique("people"), volume_size
        self.volume = f"{self.folder}/volume"
        self.values = {"sessionRecording": {"enabled": True, "hostPath": f"{self.folder}/recordings",
                                            "publicKey": public_key.read_text()}}

    def provide_volume(self):
        in_cluster(self.cluster, "mount", "--mkdir", "-t", "tmpfs", "-o", f"size={self.volume_size}", "none",
                   self.volume)
        self.cleanup.callback(in_cluster, self.cluster, "umount", "--lazy", self.volume)
        name = unique("volume")
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}]}
        self.cluster.api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": {
            "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": self.volume},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}})
        path = f"/api/v1/persistentvolumes/{name}"
        self.cleanup.callback(self.cluster.api, "DELETE", path)
        wait_for("the volume", lambda: self.cluster.api("GET", path)["status"]["phase"] == "Available")

    def let_people_in(self):
        rights = "get pods", "* pods/exec", "* pods/attach", "* pods/portforward", "patch pods/ephemeralcontainers"
        self.cleanup.callback(self.cluster.grant(self.group, *rights, "list pods", "watch pods", namespace="team-a",
                                                 kind="Group"))

    def kubectl_of(self, person):
        return "kubectl", f"--as={person}", f"--as-group={self.group}", "--namespace=team-a"

    def collector_pod(self):
        pods = self.cluster.api("GET", f"/api/v1/namespaces/{self.namespace}/pods"
                                       "?labelSelector=app.kubernetes.io/component%3Dcollector")["items"]
        return pods[0] if len(pods) == 1 else None

    def wait_for_collector(self):
        wait_for("the collector", lambda: (pod := self.collector_pod()) and is_ready(pod)
                 and self.collector_admin().get("/readyz").status == 200
                 and self.cluster.api_server.get(API, self.cluster.admin).status == 200, timeout=120)

    def collector_listener(self):
        ca = self.cluster.pki / unique("collector-ca")
        ca.write_text(self.get("configmap", COLLECTOR)["data"]["ca.crt"])
        return Server(f"https://{self.collector_pod()['status']['podIP']}:10250", ca,
                      f"{COLLECTOR}.{self.namespace}.svc")

    def collector_admin(self):
        return Server(f"http://{self.collector_pod()['status']['podIP']}:10271")

    def signal_collector(self, signal):
        container = self.collector_pod()["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
        in_cluster(self.cluster, "ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={signal}", container)

    def sessions(self, word=None, selector=""):
        """Those whose command has this word. The list is empty while the collector is away."""
        answer = self.cluster.api_server.get(f"{API}/sessions?fieldSelector={selector}", self.cluster.admin)
        return answer.status == 200 and [row for row in answer.json()["items"]
                                         if not word or word in row["spec"].get("command", [])] or []

    def wait_for_sessions(self, count, word=None, selector="recording=whole", timeout=60):
        return wait_for(f"{count} sessions", lambda: len(rows := self.sessions(word, selector)) >= count and rows,
                        timeout)

    def run_crowd(self, word, count, pause):
        """person-N runs the same command as the others, and makes it exit with N. Returns kubectl's results."""
        start = time.monotonic()

        def run(number):
            time.sleep(max(0, start + number * pause - time.monotonic()))
            return self.cluster.run(*self.kubectl_of(f"person-{number}"), "exec", "-i", "web", "--container=main", "--",
                                    "sh", "-c", "read code; exit $code", word, input=f"{number}\n", check=False)
        with concurrent.futures.ThreadPoolExecutor(count) as pool:
            return list(pool.map(run, range(count)))


@contextlib.contextmanager
def other_webhook(cluster, judge):
    """Another validating webhook on exec. judge(user, command) may take its time, and says whether to allow."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
            command = request["object"]["command"]
            allowed = command != ["probe"] and judge(request["userInfo"]["username"], command)
            body = json.dumps({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1",
                               "response": {"uid": request["uid"], "allowed": allowed}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Listener(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.pki / "gate.crt", cluster.pki / "gate.key")
    path, name = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", unique("other")
    with Listener(("127.0.0.1", 0), Handler) as server, contextlib.ExitStack() as stack:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        cluster.api("POST", path, {"metadata": {"name": name}, "webhooks": [{
            "name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"],
                       "resources": ["pods/exec"]}],
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/",
                             "caBundle": cluster.run("base64", "-w0", cluster.ca).stdout}}]})

        def in_force():
            return "other.example.com" in cluster.kubectl("exec", "--namespace=team-a", "web", "--container=main",
                                                          "--", "probe", check=False).stderr
        stack.callback(wait_for, "the webhook to go", lambda: not in_force())
        stack.callback(cluster.api, "DELETE", f"{path}/{name}")
        wait_for("the webhook", in_force)
        yield
