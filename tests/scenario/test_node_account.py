"""A gate that gets its token for the kubelet from its node's account, while the API server misbehaves."""
import json

import pytest

from accounts_server import ACCOUNTS, NAMESPACE, OWN_TOKEN, AccountsServer, status
from harness import NODE, run, wait_for

FLAGS = dict(upstream_token_file=None, upstream_node_account_namespace=NAMESPACE,
             upstream_node_account_check_interval="100ms")


@pytest.fixture
def server(lab):
    server = AccountsServer(lab.api)
    server.put(ACCOUNTS, NODE)
    yield server
    written = "".join(gate.log + json.dumps(gate.events()) for gate in lab.gates)
    assert not any(token in written for token in server.tokens)


def wait_until_readyz_says(gate, text):
    wait_for(lambda: text in gate.admin("/readyz").text, f"/readyz to say {text!r}")
    assert gate.admin("/readyz").status == (200 if text == "ok\n" else 503)
    return gate


def ready_gate(lab, **flags):
    return wait_until_readyz_says(lab.start_gate(**FLAGS | flags), "ok\n")


def token_shown(lab, gate, caller):
    assert gate.get("/metrics", caller).status == 200
    return lab.kubelet.requests[-1].headers.get("Authorization").removeprefix("Bearer ")


def assert_nothing_is_forwarded(lab, gate, caller):
    before = len(lab.kubelet.requests)
    response = gate.get("/metrics", caller)
    assert response.status == 502 and "no token" in response.text
    assert len(lab.kubelet.requests) == before
    assert gate.metric("node_account_token_held", account=NODE, account_namespace=NAMESPACE) == 0


def test_a_gate_is_unready_with_the_reason_until_it_has_a_token(lab, server, scraper):
    server.delete(ACCOUNTS, NODE)
    gate = wait_until_readyz_says(lab.start_gate(**FLAGS), f'serviceaccounts "{NODE}" not found')
    assert gate.admin("/livez").status == 200 and f"no token of the node account {NAMESPACE}/{NODE}" in gate.log
    assert_nothing_is_forwarded(lab, gate, scraper)

    server.put(ACCOUNTS, NODE)
    wait_until_readyz_says(gate, "ok\n")
    assert [token_shown(lab, gate, scraper)] == server.tokens
    asked, = (json.loads(request.body)["spec"] for request in lab.api.seen(OWN_TOKEN) if not request.query)
    assert asked == {"expirationSeconds": 600, "boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": NODE}}


def test_a_token_is_renewed_before_it_ends_and_no_request_fails(lab, server, scraper):
    server.token_seconds = 4
    gate, shown = ready_gate(lab), set()
    wait_for(lambda: shown.add(token_shown(lab, gate, scraper)) or len(shown) == 2, "a second token")


def test_an_outage_takes_no_valid_token_away(lab, server, scraper):
    gate = ready_gate(lab)
    token = token_shown(lab, gate, scraper)
    for trouble in (lambda: lab.api.answer("*", status(500, "etcdserver: request timed out"), 500),
                    lambda: lab.api.answer("*", status(403, "not yet ready to handle request"), 403), lab.api.stop):
        trouble()
        failures = gate.metric("node_account_failures_total")
        wait_for(lambda: gate.metric("node_account_failures_total") > failures + 1, "failed checks")
        assert token_shown(lab, gate, scraper) == token and gate.admin("/readyz").status == 200
        assert gate.metric("node_account_policy_missing") == 0


def test_an_expired_token_is_not_shown_and_the_gate_recovers(lab, server, scraper):
    server.token_seconds = 1
    gate = ready_gate(lab)
    lab.api.answer(OWN_TOKEN, status(503, "try later"), 503)
    gate.wait_for_log("has expired")
    assert_nothing_is_forwarded(lab, gate, scraper)
    assert gate.admin("/readyz").status == 200
    server.token_seconds = None
    lab.api.on(OWN_TOKEN, None)
    gate.wait_for_metric("node_account_token_held", 1)
    assert token_shown(lab, gate, scraper) == server.tokens[-1]


def test_a_token_that_the_kubelet_refuses_is_replaced(lab, server, scraper):
    gate = ready_gate(lab)
    lab.kubelet.answer("/metrics", "Unauthorized", 401)
    assert gate.get("/metrics", scraper).status == 502
    lab.kubelet.on("/metrics", None)
    gate.wait_for_metric("node_account_tokens_total", 2)
    assert token_shown(lab, gate, scraper) == server.tokens[1]


@pytest.mark.parametrize("policy", ["tokens", "enroll"])
def test_a_missing_policy_takes_the_token_away_until_it_is_back(lab, server, scraper, policy):
    gate = ready_gate(lab)
    server.in_force.remove(policy)
    wait_until_readyz_says(gate, f"the {policy} admission policy of the node accounts in {NAMESPACE} is not in force")
    assert gate.metric("node_account_policy_missing") == gate.metric("node_account_policy_missing", policy=policy) == 1
    assert_nothing_is_forwarded(lab, gate, scraper)
    assert len(server.tokens) == 1

    server.in_force.add(policy)
    wait_until_readyz_says(gate, "ok\n")
    assert token_shown(lab, gate, scraper) == server.tokens[1] and gate.metric("node_account_policy_missing") == 0


def test_the_token_goes_without_waiting_for_the_other_dry_run(lab, server, scraper):
    gate = ready_gate(lab)
    server.stalls_after_admitting = True
    server.in_force.remove("tokens")
    gate.wait_for_metric("node_account_policy_missing", 1)
    assert_nothing_is_forwarded(lab, gate, scraper)


def test_only_the_policys_own_refusal_verifies_it(lab, server):
    server.delete(ACCOUNTS, "default")
    gate = lab.start_gate(**FLAGS)
    for code, message in [(403, 'cannot create resource "serviceaccounts/token"'),
                          (403, "ValidatingAdmissionPolicy 'other' with binding 'other' denied request: no"),
                          (403, "denied request: node account enrollment: the wrong policy"),
                          (500, "denied request: node account tokens: the wrong status")]:
        lab.api.answer(f"{ACCOUNTS}/default/token", status(code, message), code)
        wait_until_readyz_says(gate, f"cannot verify the tokens admission policy: the API server answered {code}: "
                                     + message)
    assert server.tokens == []


def test_a_node_named_default_does_not_probe_with_a_request_that_it_may_make(lab, server):
    ready_gate(lab, node_name="default")
    probe = json.loads(lab.api.seen(f"{ACCOUNTS}/default/token")[0].body)
    assert probe["spec"] == {"expirationSeconds": 600}


def test_an_answer_without_a_usable_token_is_refused(lab, server):
    answers = [{"spec": {"expirationSeconds": seconds}, "status": {"token": token}} for seconds, token in [
        (600, "a\r\nX-Smuggled: b"), (600, ""), (600, "a" * 20000), (600, 7), (0, "a"), ("600", "a"), (None, "a")]]
    answers.append("not JSON")
    lab.api.on(OWN_TOKEN, lambda request: request.reply(answers.pop(), 201) if answers and not request.query
               else lab.api.usual(request))
    gate = ready_gate(lab)
    assert gate.metric("node_account_failures_total") == 8 and len(server.tokens) == 1


def test_check_uses_the_account_or_says_why_it_cannot(lab, server):
    assert run("check", **lab.flags(**FLAGS)).returncode == 0
    assert {request.headers.get("Authorization") for request in lab.kubelet.requests} == {f"Bearer {server.tokens[0]}"}
    server.in_force.clear()
    result = run("check", **lab.flags(**FLAGS))
    assert result.returncode == 1 and "is not in force" in result.stdout


def test_flags_that_do_not_go_with_a_node_account(lab):
    for changes, complaint in [(dict(upstream_node_account_namespace="a/b"), "not a namespace's name"),
                               (dict(upstream_token_file=lab.upstream_token_file), "drop those"),
                               (dict(gateway=True), "not for --gateway"), (dict(node_name=None), "--node-name"),
                               (dict(upstream=f"http://127.0.0.1:{lab.kubelet.port}"), "without TLS")]:
        result = run("serve", **lab.flags(**FLAGS | changes))
        assert result.returncode == 2 and complaint in result.stderr, changes


@pytest.mark.private_network()
def test_a_gateway_shows_the_nodes_a_token_of_another_account(lab, server):
    flags = dict(gateway=True, upstream_token_file=None, upstream_service_account=f"{NAMESPACE}/shown")
    gateway = wait_until_readyz_says(lab.start_gate(**flags), "ok\n")
    asked, = lab.api.seen(f"{ACCOUNTS}/shown/token")
    assert json.loads(asked.body)["spec"] == {"expirationSeconds": 600}
    assert gateway.metric("node_account_token_held", account="shown") == 1
    for wrong in {"upstream_service_account": "shown"}, {"gateway": None}, {"upstream_token_file": "token"}:
        result = run("serve", **lab.flags(**flags | wrong))
        assert result.returncode == 2 and "--upstream-service-account" in result.stderr


def test_a_refusal_that_the_kubelet_remembers_does_not_keep_a_new_gate_unready(lab, server):
    lab.kubelet.on("/healthz", lambda request: request.reply(
        "", 403 if request.headers.get("Authorization") == f"Bearer {server.tokens[0]}" else 200))
    ready_gate(lab, upstream_ready_check="/healthz")
    assert len(server.tokens) == 2
