"""Audiences, and what the cluster's signing keys may and may not decide."""
import pytest

from harness.api_server import AUDIENCE
from harness.tokens import SigningKey


def test_by_default_a_token_must_be_for_the_api_server(gate, api, kubelet):
    response = gate.get("/healthz", api.user("get nodes/healthz", audiences=["vault"]))

    assert response.status == 401 and "audience" in response.text
    assert kubelet.requests == []


def test_with_audiences_a_token_must_be_for_one_of_them(lab, api, kubelet):
    gate = lab.start_gate(auth_token_audiences=["gate", "other"])

    assert gate.get("/healthz", api.user("get nodes/healthz", audiences=[AUDIENCE])).status == 401
    assert kubelet.requests == []
    assert gate.get("/healthz", api.user("get nodes/healthz", audiences=["other"])).status == 200
    assert [review["audiences"] for review in api.token_reviews()] == [["gate", "other"]] * 2


@pytest.mark.parametrize("returned", [{}, {"audiences": [AUDIENCE]}])
def test_an_authenticator_that_ignores_audiences_admits_nobody(lab, api, kubelet, returned):
    gate, user = lab.start_gate(auth_token_audiences="gate"), api.admin()
    status = {"authenticated": True, "user": user.info, **returned}
    api.answer(api.TOKEN_REVIEWS, {"kind": "TokenReview", "status": status}, 201)

    assert gate.get("/healthz", user).status == 401
    assert kubelet.requests == []


@pytest.fixture(params=["RS256", "ES256"])
def gate_with_keys(request, lab, api):
    api.keys = [SigningKey(request.param)]
    lab.gate.wait_for_metric("signing_keys", 1)
    return lab.gate


def test_the_keys_refuse_what_is_certainly_bad_without_a_review(gate_with_keys, api, kubelet):
    header, _, signature = api.user().token.split(".")
    altered = ".".join([header, api.user().token.split(".")[1], signature])
    unsigned = api.keys[0].sign({"sub": "admin"}, alg="none").rsplit(".", 1)[0] + "."
    other_algorithm = api.keys[0].sign({"sub": "admin"}, alg="HS256")

    for token in [altered, unsigned, other_algorithm]:
        assert gate_with_keys.get("/healthz", token).status == 401
    expired = gate_with_keys.get("/healthz", api.user("get nodes/healthz", lifetime=-3600))
    assert expired.status == 401 and "expired" in expired.text
    assert "expired" in gate_with_keys.last_event(expired)["annotations"]["kubelet-gate/detail"]
    assert api.token_reviews() == [] and kubelet.requests == []


def test_the_keys_admit_nobody_and_an_unknown_key_refuses_nobody(gate_with_keys, api, kubelet):
    deleted = api.admin()
    deleted.delete()

    assert gate_with_keys.get("/healthz", deleted).status == 401
    assert kubelet.requests == []
    for kind in [{}, {"key": SigningKey()}, {"opaque": True}]:
        assert gate_with_keys.get("/healthz", api.user("get nodes/healthz", **kind)).status == 200
    assert gate_with_keys.metric("tokens_screened_total", result="signed") == 2


def test_a_gate_that_may_not_read_the_keys_still_serves(lab, api):
    api.answer(api.JWKS, status=403)

    assert lab.gate.get("/healthz", api.admin()).status == 200


ALARMING = ["timeout", "i/o timeout", "context deadline exceeded", 'x" Post "', "x509: certificate has expired", "EOF"]


def test_no_audience_passes_for_an_outage(gate, api):
    for audience in ALARMING:
        user = api.user("get nodes/healthz", audiences=[audience])
        responses = [gate.get("/healthz", user) for _ in range(2)]

        assert all(each.status == 401 and "audience" in each.text for each in responses), audience
        assert len(api.token_reviews(user)) == 1
    assert gate.metric("reviews_total", result="error") == 0


@pytest.mark.parametrize("name", ["timeout-agent", "eof", "expired"])
def test_a_deleted_account_gets_no_stale_allow_whatever_its_name(lab, api, name):
    gate = lab.start_gate(authentication_token_webhook_cache_ttl="0", stale_allow_ttl="1h")
    user = api.user("get nodes/healthz", name=f"system:serviceaccount:timeout:{name}")
    assert gate.get("/healthz", user).status == 200

    user.delete()

    response = gate.get("/healthz", user)
    assert response.status == 401 and "does not accept" in response.text
