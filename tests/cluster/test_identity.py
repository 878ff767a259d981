"""Who a caller is, as the real API server and the cluster's CA decide it."""
import base64
import json

import pytest

from calls import Caller, wait_for
from gates import REVIEW_RIGHTS, rights_to_read
from kube import ROOT, unique
from streams import STDOUT, Refused, WebSocket

HEALTHZ = "get nodes.kubelet-gate/healthz"


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def altered(caller, part, **changes):
    """The caller's token with other values in its header (part 0) or claims (part 1), and the old signature."""
    parts = caller.token.split(".")
    parts[part] = encoded(json.dumps(json.loads(base64.urlsafe_b64decode(parts[part] + "==")) | changes).encode())
    return Caller(caller.user, ".".join(parts))


@pytest.mark.parametrize("caller", [None, Caller("nobody", "not-a-token")], ids=["none", "junk"])
def test_a_call_without_a_valid_credential_is_unauthorized(gate, caller):
    assert gate.get("/healthz", caller).status == 401


def test_the_token_of_a_deleted_account_is_unauthorized(cluster, gate):
    caller = cluster.account(HEALTHZ)
    cluster.api("DELETE", "/api/v1/namespaces/default/serviceaccounts/" + caller.user.rpartition(":")[2])
    wait_for("the API server to forget it", lambda: cluster.api_server.get("/api", caller).status == 401)
    assert gate.get("/healthz", caller).status == 401


def test_a_callers_own_text_does_not_pass_for_an_outage(cluster, start_gate):
    gate = start_gate(authentication_token_webhook_cache_ttl="0", stale_allow_ttl="1h")
    name = unique("timeout-agent")
    caller = cluster.account(HEALTHZ, name=name)
    assert gate.get("/healthz", caller).status == 200
    cluster.api("DELETE", f"/api/v1/namespaces/default/serviceaccounts/{name}")
    wait_for("the API server to forget it", lambda: cluster.api_server.get("/api", caller).status == 401)

    assert gate.get("/healthz", caller).status == 401
    for audience in ["timeout", "dial tcp: i/o timeout", '"] context deadline exceeded']:
        response = gate.get("/healthz", cluster.account(audiences=[audience]))
        assert response.status == 401 and "audience" in response.text, audience


def test_token_audiences(cluster, gate, start_gate):
    for_api_server = cluster.account(HEALTHZ)
    for_gate = cluster.account(HEALTHZ, audiences=["kubelet-gate"])
    for_another = cluster.account(HEALTHZ, audiences=["another"])
    callers = for_api_server, for_gate, for_another
    particular = start_gate(auth_token_audiences="kubelet-gate")
    assert [gate.get("/healthz", caller).status for caller in callers] == [200, 401, 401]
    assert [particular.get("/healthz", caller).status for caller in callers] == [401, 200, 401]
    assert cluster.api_server.get("/api", for_gate).status == 401


def test_a_certificate_gives_the_user_and_the_groups(cluster, gate):
    user, group = unique("user"), unique("group")
    cluster.grant(user, HEALTHZ)
    cluster.grant(group, "get nodes/stats", kind="Group")
    member, outsider = cluster.certificate(user, "staff", group), cluster.certificate(user, "staff")
    assert [gate.get(path, member).status for path in ("/healthz", "/stats/summary")] == [200, 200]
    assert gate.wait_for_event(member, "/stats/summary")["user"]["groups"] == ["staff", group, "system:authenticated"]
    assert [gate.get(path, outsider).status for path in ("/healthz", "/stats/summary")] == [200, 403]


def test_credentials_rank_as_on_the_kubelet(cluster, gate, tmp_path):
    cluster.run(ROOT / "certs/issue", "--out", tmp_path, "client", "admin", "system:masters")
    foreign = tmp_path / "client-admin.crt", tmp_path / "client-admin.key"
    not_for_clients = cluster.issue("/O=system:masters/CN=admin", "extendedKeyUsage=serverAuth")
    powerless = cluster.certificate(unique("user")).certificate
    token = cluster.account(*rights_to_read(cluster)).token
    for caller, status in [(Caller("another CA", None, foreign), 401),
                           (Caller("a serving certificate", None, not_for_clients), 401),
                           (Caller("another CA and a good token", token, foreign), 200),
                           (Caller("a good certificate and a better token", token, powerless), 403)]:
        assert [server.get("/healthz", caller).status for server in (gate, cluster.kubelet)] == [status] * 2, caller


def test_a_gate_serves_with_development_certificates(cluster, start_gate, tmp_path):
    user = unique("user")
    cluster.grant(user, HEALTHZ)
    cluster.run(ROOT / "certs/issue", "--out", tmp_path, "serving", "localhost", "127.0.0.1")
    cluster.run(ROOT / "certs/issue", "--out", tmp_path, "client", user, "monitoring")
    gate = start_gate(tls_cert_file=tmp_path / "serving.crt", tls_private_key_file=tmp_path / "serving.key",
                      client_ca_file=tmp_path / "ca.crt")
    assert cluster.run("curl", "--silent", "--cacert", tmp_path / "ca.crt", "--cert", tmp_path / f"client-{user}.crt",
                       "--key", tmp_path / f"client-{user}.key", f"{gate.url}/healthz").stdout == "ok"


def test_a_token_in_the_websocket_subprotocol(cluster, tenants, gate):
    def run_as(caller):
        protocols = ["base64url.bearer.authorization.k8s.io." + encoded(caller.token.encode()), "v4.channel.k8s.io"]
        with WebSocket(gate, None, "/exec/team-a/web/main?command=hostname&output=1", protocols) as tunnel:
            return tunnel.headers["Sec-WebSocket-Protocol"], tunnel.read_to_end()[STDOUT]

    allowed = cluster.account("create nodes.kubelet-gate/exec", "create pods/exec")
    assert run_as(allowed) == ("v4.channel.k8s.io", b"web\n")
    with pytest.raises(Refused, match="403"):
        run_as(cluster.account())
    gate.wait_for_event(allowed, "/exec/")
    for secret in allowed.token, encoded(allowed.token.encode()):
        assert secret not in gate.audit_path.read_text() + gate.log()


def test_the_clusters_keys_screen_out_altered_tokens(cluster, start_gate):
    identity = cluster.account(*REVIEW_RIGHTS, *rights_to_read(cluster))
    gate = start_gate(identity)
    caller = cluster.account(HEALTHZ)

    def reviews_caused_by(callers):
        before = cluster.reviews_by(identity, "tokenreviews")
        assert {gate.get("/healthz", each).status for each in callers} == {401}
        assert gate.get("/healthz", cluster.account(HEALTHZ)).status == 200  # its review marks the end of theirs
        return wait_for("a review", lambda: cluster.reviews_by(identity, "tokenreviews") - before) - 1

    wait_for("the gate to fetch the keys and then refuse unasked",
             lambda: reviews_caused_by([altered(caller, 1, jti=unique("id")) for _ in range(20)]) == 0, timeout=15)
    before = cluster.reviews_by(identity, "tokenreviews")
    assert gate.get("/healthz", altered(caller, 0, kid="not-in-the-set")).status == 401
    wait_for("an unknown key to be left to the API server",
             lambda: cluster.reviews_by(identity, "tokenreviews") > before, timeout=15)
    assert gate.get("/healthz", caller).status == 200


def test_repeated_calls_cost_no_further_review(cluster, start_gate):
    identity = cluster.account(*REVIEW_RIGHTS, *rights_to_read(cluster))
    gate, caller = start_gate(identity), cluster.account("get nodes/healthz")
    assert {gate.get("/healthz", caller).status for _ in range(30)} == {200}
    assert wait_for("a review", lambda: cluster.reviews_by(identity, "tokenreviews")) == 1
    assert wait_for("a review", lambda: cluster.reviews_by(identity, "subjectaccessreviews")) <= 2  # one per grant
