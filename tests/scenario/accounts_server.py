"""Teaches the API server's stand-in what node accounts need: their objects, tokens and two admission policies.

It does not evaluate a policy. One that is in force refuses its probes in the real API server's words.
"""
import json
import re
import threading
import urllib.parse
import uuid

from harness import NODE

NAMESPACE = "accounts"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
NODES, NAMESPACES = "/api/v1/nodes", "/api/v1/namespaces"
ACCOUNTS = f"{NAMESPACES}/{NAMESPACE}/serviceaccounts"
ROLES, BINDINGS = f"{RBAC}/clusterroles", f"{RBAC}/clusterrolebindings"
KINDS = {NODES: "Node", NAMESPACES: "Namespace", ACCOUNTS: "ServiceAccount", ROLES: "ClusterRole",
         BINDINGS: "ClusterRoleBinding"}
OWN_TOKEN = f"{ACCOUNTS}/{NODE}/token"
MARKS = {"tokens": "node account tokens", "enroll": "node account enrollment"}


def status(code, message):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code}


class AccountsServer:
    def __init__(self, api):
        self.api = api
        self.in_force = set(MARKS)
        self.stalls_after_admitting = self._stalled = False  # then no later dry run gets an answer
        self.token_seconds = None  # in place of what was asked for
        self.tokens = []
        self.writes = []  # (method, collection, name) of each one that was carried out
        self.objects = {collection: {} for collection in KINDS}
        self._events, self._oldest_version, self._changed = [], 0, threading.Condition()
        self._others = api.usual
        api.usual = self._answer
        self.put(NAMESPACES, NAMESPACE)
        self.put(ACCOUNTS, "default")

    def put(self, collection, name, body=None):
        with self._changed:
            old, body = self.objects[collection].get(name), body or {}
            metadata = {"uid": old["metadata"]["uid"] if old else uuid.uuid4().hex, **body.get("metadata", {})}
            self.objects[collection][name] = {**body, "metadata": {**metadata, "name": name}}
            self._record("MODIFIED" if old else "ADDED", collection, self.objects[collection][name])

    def delete(self, collection, name):
        with self._changed:
            self._record("DELETED", collection, self.objects[collection].pop(name))

    def compact(self):
        """Forgets the history, so that a watch from an earlier version is told 410."""
        self._oldest_version = len(self._events)

    def enrolled(self):
        """The nodes that have all three objects, or None while some node has only a part of them."""
        with self._changed:
            found = [{name.split(":")[-1] for name, each in self.objects[collection].items()
                      if each["metadata"].get("labels", {}).get("kubelet-gate/node-accounts") == NAMESPACE}
                     for collection in (ACCOUNTS, ROLES, BINDINGS)]
        return found[0] if found[0] == found[1] == found[2] else None

    def _record(self, kind, collection, changed):
        changed["metadata"]["resourceVersion"] = str(len(self._events) + 1)
        self._events.append((collection, json.dumps({"type": kind, "object": changed})))
        self._changed.notify_all()

    def _answer(self, request):
        collection, _, name = urllib.parse.unquote(request.path).rpartition("/")
        if "dryRun" in request.query:
            self._admit_dry_run(request)
        elif name == "token":
            self._issue_token(request, collection.rpartition("/")[2])
        elif request.path in KINDS and request.method == "GET":
            (self._watch if "watch" in request.query else self._list)(request)
        elif request.path in KINDS:
            self._write(request, request.path, json.loads(request.body)["metadata"]["name"])
        elif collection in KINDS:
            self._write(request, collection, name)
        else:
            self._others(request)

    def _admit_dry_run(self, request):
        account = re.fullmatch(f"{ACCOUNTS}/(.*)/token", request.path)
        labelled = "kubelet-gate/probe" in json.loads(request.body)["metadata"].get("labels", {})
        policy = "tokens" if bool(account) != labelled else "enroll"
        if self._stalled:
            request.hang()
        elif account and account[1] not in self.objects[ACCOUNTS]:
            request.reply(status(404, f'serviceaccounts "{account[1]}" not found'), 404)
        elif policy in self.in_force:
            request.reply(status(403, f"it is forbidden: ValidatingAdmissionPolicy '{policy}' with binding '{policy}' "
                                      f"denied request: {MARKS[policy]}: no"), 403)
        else:
            self._stalled = self.stalls_after_admitting
            request.reply(json.loads(request.body), 201)

    def _issue_token(self, request, account):
        answer = json.loads(request.body)
        answer["spec"]["expirationSeconds"] = self.token_seconds or answer["spec"]["expirationSeconds"]
        self.tokens.append(f"token-of-{account}-{uuid.uuid4().hex}")
        request.reply({**answer, "status": {"token": self.tokens[-1]}}, 201)

    def _write(self, request, collection, name):
        with self._changed:
            exists = name in self.objects[collection]
            if exists == (request.method == "POST"):
                code = 409 if exists else 404
                request.reply(status(code, f'"{name}" {"already exists" if exists else "not found"}'), code)
                return
            self.writes.append((request.method, collection, name))
            if request.method == "DELETE":
                self.delete(collection, name)
            else:
                self.put(collection, name, json.loads(request.body))
        request.reply({}, 200 if exists else 201)

    def _list(self, request):
        with self._changed:
            version, _, after = request.query.get("continue", f"{len(self._events)}/").partition("/")
            items = [each for name, each in sorted(self.objects[request.path].items()) if name > after]
        page, metadata = items[:int(request.query["limit"])], {"resourceVersion": version}
        if len(page) < len(items):
            metadata["continue"] = f"{version}/{page[-1]['metadata']['name']}"
        partial = "as=PartialObjectMetadataList" in request.headers.get("Accept")
        request.reply({"kind": ("PartialObjectMetadata" if partial else KINDS[request.path]) + "List",
                       "metadata": metadata, "items": page})

    def _watch(self, request):
        stopped, version = self.api.stopped, int(request.query["resourceVersion"])
        request.start(200, {"Content-Type": "application/json"})
        if version < self._oldest_version:
            request.chunk(json.dumps({"type": "ERROR", "object": status(410, "too old resource version")}) + "\n")
        while version >= self._oldest_version and not stopped.is_set():
            with self._changed:
                self._changed.wait_for(lambda: len(self._events) > version, 0.1)
                news = self._events[version:]
            version += len(news)
            if text := "".join(f"{event}\n" for collection, event in news if collection == request.path):
                request.chunk(text)
        request.end()
