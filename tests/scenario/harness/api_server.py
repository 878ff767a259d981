"""A stand-in for the API server: TokenReview, SubjectAccessReview, signing keys and Nodes."""
import itertools
import json
import pathlib
import time
import uuid

from .nodes import Nodes
from .server import Server
from .tokens import SigningKey

AUDIENCE = "https://kubernetes.default.svc"
NODE_EXTRA = "authentication.kubernetes.io/node-name"
_serial = itertools.count(1)


class Rule:
    """As in RBAC: "VERB RESOURCE[.GROUP][/SUBRESOURCE]" or "VERB /URL", with * for any verb, group or resource."""

    def __init__(self, right, namespace, names):
        self.verb, target = right.split(" ")
        self.namespace, self.names = namespace, names
        self.url = target if target.startswith("/") else None
        resource, _, self.subresource = target.partition("/")
        self.resource, _, self.group = resource.partition(".")

    def allows(self, spec):
        asked = spec.get("resourceAttributes") or spec["nonResourceAttributes"]
        if self.verb not in ("*", asked.get("verb", "")) or bool(self.url) != ("path" in asked):
            return False
        if self.url:
            return asked["path"].startswith(self.url[:-1]) if self.url.endswith("*") else asked["path"] == self.url
        return (self.group in ("*", asked.get("group", ""))
                and (self.resource == "*"
                     or (self.resource, self.subresource) == (asked["resource"], asked.get("subresource", "")))
                and self.namespace in (None, asked.get("namespace"))
                and (not self.names or asked.get("name") in self.names))


class User:
    def __init__(self, api, name, token, info, audiences, expires):
        self.api, self.name, self.token, self.info = api, name, token, info
        self.audiences, self.expires, self.deleted = audiences, expires, False

    def grant(self, *rights, namespace=None, names=()):
        self.api.grant(self.name, *rights, namespace=namespace, names=names)
        return self

    def revoke(self):
        """Takes every right away. The token stays good."""
        self.api.rules.pop(self.name, None)

    def delete(self):
        """Makes the token bad."""
        self.deleted = True


class ApiServer(Server):
    """Script faults with on(), answer(), hold() and delay() on the paths below, or with stop() and start()."""

    TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
    ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    JWKS = "/openid/v1/jwks"
    NODES = "/api/v1/nodes"

    def __init__(self, ca, certificate=None, host="127.0.0.1"):
        self.ca = ca
        self.keys = [SigningKey()]
        self.users = {}
        self.rules = {}
        self.nodes = Nodes()
        self.gate_token = f"gate-to-api-{uuid.uuid4().hex}"
        self.gate_tokens = {self.gate_token}  # any client certificate from the CA will do as well
        super().__init__(certificate or ca.server(host), host, client_ca=ca)

    def user(self, *rights, name=None, groups=(), namespace=None, names=(), node=None, extra=None,
             audiences=(AUDIENCE,), lifetime=3600, key=None, opaque=False):
        """A new user with a token. Its rights hold everywhere, or only in `namespace` and for `names`."""
        name = name or f"user-{next(_serial)}"
        expires = int(time.time()) + lifetime
        claims = {"sub": name, "aud": list(audiences), "exp": expires, "jti": uuid.uuid4().hex}
        token = f"opaque-{uuid.uuid4().hex}" if opaque else (key or self.keys[0]).sign(claims)
        info = {"username": name, "uid": f"uid-of-{name}", "groups": [*groups, "system:authenticated"]}
        if node or extra:
            info["extra"] = {**(extra or {}), **({NODE_EXTRA: [node]} if node else {})}
        user = self.users[token] = User(self, name, token, info, audiences, expires)
        return user.grant(*rights, namespace=namespace, names=names)

    def admin(self):
        return self.user("* *.*", "* /*")

    def grant(self, user_or_group, *rights, namespace=None, names=()):
        self.rules.setdefault(user_or_group, []).extend(Rule(right, namespace, names) for right in rights)

    def token_reviews(self, user=None):
        """The spec of each TokenReview so far."""
        specs = [json.loads(request.body)["spec"] for request in self.seen(self.TOKEN_REVIEWS)]
        return [spec for spec in specs if not user or spec["token"] == user.token]

    def access_reviews(self, user=None):
        """The spec of each SubjectAccessReview so far."""
        specs = [json.loads(request.body)["spec"] for request in self.seen(self.ACCESS_REVIEWS)]
        return [spec for spec in specs if not user or spec["user"] == getattr(user, "name", user)]

    def write_kubeconfig(self, path, cluster=None, user=None):
        """`cluster` and `user` replace all members of those entries but the server."""
        path = pathlib.Path(path)
        cluster = {"certificate-authority": str(self.ca.cert)} if cluster is None else cluster
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "gate"}}],
            "clusters": [{"name": "lab", "cluster": {"server": self.url, **cluster}}],
            "users": [{"name": "gate", "user": {"token": self.gate_token} if user is None else user}]}, indent=1))
        return path

    def usual(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not request.certified and token not in self.gate_tokens:
            request.reply({"kind": "Status", "reason": "Unauthorized", "code": 401}, 401)
        elif request.path in (self.TOKEN_REVIEWS, self.ACCESS_REVIEWS):
            review = json.loads(request.body)
            judge = self._authenticate if request.path == self.TOKEN_REVIEWS else self._authorize
            request.reply({**review, "status": judge(review["spec"])}, 201)
        elif request.path == self.JWKS:
            request.reply({"keys": [key.jwk() for key in self.keys]}, 200, {"Content-Type": "application/jwk-set+json"})
        elif request.path == self.NODES and "watch" in request.query:
            self._watch(request)
        elif request.path == self.NODES:
            request.reply(self.nodes.page(request.query))
        else:
            super().usual(request)

    def _authenticate(self, spec):
        """Its errors quote the account's name and the token's audiences, as the real ones do."""
        def refusal(cause):
            return {"user": {}, "error": f"[invalid bearer token, {cause}]"}

        def quoted(texts):
            return f"[{' '.join(map(json.dumps, texts))}]"
        user, wanted = self.users.get(spec["token"]), spec.get("audiences", [AUDIENCE])
        if not user:
            return {"user": {}, "error": "invalid bearer token"}
        audiences = [audience for audience in wanted if audience in user.audiences]
        if not audiences:
            return refusal(f"token audiences {quoted(user.audiences)} is invalid for the target audiences "
                           f"{quoted(wanted)}")
        if user.expires <= time.time():
            return refusal("service account token has expired")
        if user.deleted:
            return refusal(f"serviceaccounts {json.dumps(user.name.rpartition(':')[2])} not found")
        return {"authenticated": True, "user": user.info, "audiences": audiences}

    def _authorize(self, spec):
        for subject in [spec["user"], *spec.get("groups", [])]:
            if any(rule.allows(spec) for rule in self.rules.get(subject, [])):
                return {"allowed": True, "reason": f'RBAC: allowed by a binding of "{subject}"'}
        return {"allowed": False}

    def _watch(self, request):
        stopped, deadline = self.stopped, time.monotonic() + int(request.query.get("timeoutSeconds", 300))
        request.start(200, {"Content-Type": "application/json"})
        for event in self.nodes.watch(request.query, lambda: stopped.is_set() or time.monotonic() > deadline):
            request.chunk(json.dumps(event) + "\n")
        request.end()
