"""Runs `kubelet-gate collect`, and plays the API server's webhook client, its aggregator and the gates."""
import datetime
import json
import re
import subprocess
import urllib.parse
import uuid

from harness import Authority, gate, wait_for
from harness.gate import SANDBOX, Gate, as_arguments, environment

BASE = "/apis/evidence.kubelet-gate/v1"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
GATE_USER = "system:serviceaccount:gates:gate"
AUDIENCE = "kubelet-gate-collector"
SECRET = "3b1f0c6d9a7e4f52b8c1d0e9f6a5b4c3"
TABLE = [("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io,application/json")]


def now():
    return datetime.datetime.now(datetime.timezone.utc)


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def lines(objects):
    return b"".join(json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in objects)


def kubelet_url(pod="web", command=("sh",), container="app", namespace="team-a"):
    query = urllib.parse.urlencode([*(("command", word) for word in command), ("error", 1), ("output", 1)])
    return f"/exec/{namespace}/{pod}/{container}?{query}"


class Session:
    """The events and the recording that a gate would write."""

    def __init__(self, node="node-1", person="alice", namespace="team-a", pod="web", command=("sh",), started=None,
                 output=("b3V0",)):
        self.id, self.node, self.started = str(uuid.uuid4()), node, started or now()
        self.day = stamp(self.started)[:10]
        self.first = {
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "auditID": self.id,
            "stage": "RequestReceived", "requestURI": kubelet_url(pod, command, namespace=namespace), "verb": "create",
            "user": {"username": "kube-apiserver-kubelet-client", "groups": ["system:authenticated"]},
            "objectRef": {"resource": "pods", "namespace": namespace, "name": pod, "subresource": "exec"},
            "requestReceivedTimestamp": stamp(self.started), "stageTimestamp": stamp(self.started),
            "annotations": {f"kubelet-gate/{name}": value for name, value in dict(
                node=node, route="exec", naming="named", person=person, recording=f"{self.id}.jsonl").items()}}
        parts = [{"type": "start", "version": 2, "started": stamp(self.started), "node": node, "data": ""},
                 *({"type": "output", "data": data} for data in output), {"type": "end", "data": "b2s="}]
        self.recording = [{"recording": self.id, "line": i, "micros": i, **part} for i, part in enumerate(parts)]

    def last(self, **changes):
        more = {"outcome": "ok", "exit-code": "7", "recording-state": "whole", "bytes-sent": "3", "bytes-received": "0",
                **{name.replace("_", "-"): value for name, value in changes.items()}}
        return {**self.first, "stage": "ResponseComplete",
                "stageTimestamp": stamp(self.started + datetime.timedelta(seconds=65)),
                "annotations": {**self.first["annotations"], **{f"kubelet-gate/{k}": v for k, v in more.items()}}}


class Collector(Gate):
    """Has a gate's log, listeners and end. The lab stops it, unless the test has. `pods` maps each to its node."""

    def __init__(self, lab, like=None, prefix=(), webhook_seconds=1, **changes):
        self.lab, self.pods, self._tokens = lab, {"web": "node-1"}, {}
        self.store = changes.pop("store_dir", like.store if like else lab.directory / "store")
        self.store.mkdir(exist_ok=True)
        front = Authority(lab.directory)
        self.front_proxy = front.client("front-proxy")
        self._play_api_server(webhook_seconds)
        flags = dict(store_dir=self.store, gate_users=GATE_USER, witness_secret_file=lab.write("secret/path", SECRET),
                     kubeconfig=lab.kubeconfig, secure_listen_address="127.0.0.1:0", tls_cert_file=lab.serving.cert,
                     tls_private_key_file=lab.serving.key, requestheader_client_ca_file=front.cert,
                     admin_listen_address="127.0.0.1:0", sandbox=SANDBOX) | changes
        self.log_path = lab.directory / f"collect-{uuid.uuid4().hex[:8]}.log"
        self.stdout_path = self.audit_path = self.log_path.with_suffix(".out")
        self.expected_exit, self.clients, self._events, self._events_read = 0, [], [], b""
        with self.log_path.open("wb") as log, self.stdout_path.open("wb") as output:
            self.process = subprocess.Popen([*prefix, gate.BINARY, "collect", *as_arguments(flags)], env=environment(),
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=log)
        lab.gates.append(self)
        self.wait_for_log(" is collecting")
        self.address, self.admin_address = map(self._listener, ["secure", "admin"])
        self.auditor = lab.api.user("list sessions.evidence.kubelet-gate", "get sessions.evidence.kubelet-gate",
                                    "get sessions.evidence.kubelet-gate/recording").name

    def _play_api_server(self, webhook_seconds):
        api = self.lab.api
        rules = [{"operations": ["CONNECT"], "resources": ["pods/exec"]}]
        listed = {"kind": "ValidatingWebhookConfigurationList", "metadata": {"resourceVersion": "1"}, "items": [
            {"metadata": {"name": "sessions"}, "webhooks": [{"timeoutSeconds": webhook_seconds, "rules": rules}]},
            {"metadata": {"name": "others"},
             "webhooks": [{"timeoutSeconds": 30, "rules": [{"operations": ["*"], "resources": ["*"]}]}]}]}

        def find_pod(request):
            pod = re.fullmatch("/api/v1/namespaces/[^/]+/pods/(.+)", request.path)
            if pod and pod[1] in self.pods:
                request.reply({"kind": "Table", "columnDefinitions": [{"name": "Node"}],
                               "rows": [{"cells": [self.pods[pod[1]]]}]})
            else:
                api.usual(request)
        api.on(WEBHOOKS, lambda request: request.hang() if "watch" in request.query else request.reply(listed))
        api.on("*", find_pod)

    def wait_until_ready(self):
        wait_for(lambda: self.admin("/readyz").status == 200, "the witness to be ready", 60)
        return self

    def kill(self):
        self.expected_exit = -9
        self.process.kill()
        self.process.wait()

    # As the API server

    def send_ask(self, person, pod="web", command=("sh",), container="app", timeout="1s", secret=SECRET,
                 namespace="team-a", client=None):
        """Does not wait for the answer."""
        request = {"uid": str(uuid.uuid4()), "operation": "CONNECT", "subResource": "exec", "name": pod,
                   "namespace": namespace, "resource": {"group": "", "version": "v1", "resource": "pods"},
                   "userInfo": {"username": person, "uid": "7", "groups": ["staff"], "extra": {"scope": ["a"]}},
                   "object": {"kind": "PodExecOptions", "stdout": True, "stderr": True, "container": container,
                              "command": list(command)}}
        client = client or self.connect("h2")
        answer = client.send("POST", f"/witness/{secret}?timeout={timeout}", body=json.dumps(
            {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}))
        answer.uid = request["uid"]
        return answer

    def ask(self, *args, **keywords):
        answer = self.send_ask(*args, **keywords)
        assert answer.json()["response"] == {"allowed": True, "uid": answer.uid}

    def api_get(self, path, user=None, headers=(), **query):
        target = f"{BASE}{path}" + (f"?{urllib.parse.urlencode(query)}" if query else "")
        return self.get(target, headers=[("X-Remote-User", user or self.auditor), *headers],
                        certificate=self.front_proxy, protocol="h2")

    def sessions(self, selector="", path="/sessions"):
        answer = self.api_get(path, fieldSelector=selector)
        assert answer.status == 200, answer
        return answer.json()["items"]

    def status(self, session):
        return self.api_get(f"/namespaces/team-a/sessions/{session.id}").json()["status"]

    def recording(self, session, **query):
        return self.api_get(f"/namespaces/team-a/sessions/{session.id}/recording", **query)

    # As a gate

    def token(self, node):
        if node not in self._tokens:
            self._tokens[node] = self.lab.api.user(name=GATE_USER, node=node, audiences=[AUDIENCE])
        return self._tokens[node]

    def name(self, node="node-1", id=None, url=None, **keywords):
        body = json.dumps({"id": id or str(uuid.uuid4()), "uri": url or kubelet_url(**keywords)})
        answer = self.request("POST", "/gate/v1/names", self.token(node), body=body)
        assert answer.status == 200, answer
        return answer.json()

    def person(self, **keywords):
        """The name, or why there is none."""
        answer = self.name(**keywords)
        return answer["user"]["username"] if answer["naming"] == "named" else answer["naming"]

    def upload(self, kind, node, day, id, offset, body):
        return self.request("POST", f"/gate/v1/{kind}/{day}/{id}/{offset}", self.token(node), body=body)

    def send_events(self, *events, node="node-1", day=None):
        body = lines(events)
        answer = self.upload("events", node, day or stamp(now())[:10], uuid.uuid4(), 0, body)
        assert answer.json() == {"stored": len(body)}

    def send_recording(self, session, start=0, end=None, node=None):
        return self.upload("recordings", node or session.node, session.day, session.id,
                           len(lines(session.recording[:start])), lines(session.recording[start:end]))

    def keep(self, session):
        self.send_events(session.first, session.last(), node=session.node, day=session.day)
        assert self.send_recording(session).status == 200
        return session
