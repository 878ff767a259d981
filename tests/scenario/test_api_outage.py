"""An API server that is down, slow, throttling or talking nonsense: 503, never 401, never an allow."""
import json
import time

import pytest

from harness import ApiServer, Authority, wait_for
from trouble import RUN, RUN_RIGHTS, assert_no_verdict, follow_log, lasting, log_lines, times

REVIEWS = pytest.mark.parametrize("path", [ApiServer.TOKEN_REVIEWS, ApiServer.ACCESS_REVIEWS], ids=["token", "access"])
YES = {"authenticated": True, "user": {"username": "root"}, "allowed": True}


def saying(request, status):
    return json.dumps({**json.loads(request.body), "status": status})


FAULTS = {
    "500": lambda request: request.reply(saying(request, YES), 500),
    "401": lambda request: request.reply(saying(request, YES), 401),
    "403": lambda request: request.reply(saying(request, YES), 403),
    "redirect": lambda request: request.reply("", 307, {"Location": "/elsewhere"}),
    "empty": lambda request: request.reply("", 201),
    "html": lambda request: request.reply("<h1>Sign in</h1>"),
    "another kind": lambda request: request.reply({"kind": "Status", "status": YES}),
    "no status": lambda request: request.reply(request.body, 201),
    "strings": lambda request: request.reply(saying(request, {**YES, "authenticated": "true", "allowed": "true"})),
    "trouble": lambda request: request.reply(saying(request, {
        "allowed": False, "evaluationError": "webhook: i/o timeout", "error": "webhook: i/o timeout"}), 201),
    "cut JSON": lambda request: request.reply(saying(request, YES)[:-1], 201),
    "two statuses": lambda request: request.reply(saying(request, YES)[:-1] + ', "status": {}}', 201),
    "huge": lambda request: request.reply(saying(request, {**YES, "padding": "x" * (1 << 20)}), 201),
    "cut body": lambda request: (request.start(201), request.chunk(saying(request, YES)), request.close()),
    "reset": lambda request: request.reset(),
    "not HTTP": lambda request: request.wire.send("SSH-2.0\r\n\r\n"),
}


@REVIEWS
def test_a_failed_review_is_503_and_is_not_remembered(gate, api, kubelet, path):
    client = gate.connect()
    for name, fault in FAULTS.items():
        scraper = api.user("get nodes/metrics")
        api.on(path, fault)
        kubelet.requests.clear()

        response = client.get("/metrics", scraper)

        assert response.status == 503, name
        assert_no_verdict(response)
        assert gate.outcome(response) == "no_verdict"
        assert kubelet.requests == []
        api.on(path, None)
        assert client.get("/metrics", scraper).status == 200, name
    assert api.seen("/elsewhere") == []
    assert len(log_lines(gate, "no verdict")) < len(FAULTS) / 2


def test_an_authorizers_trouble_with_one_grant_leaves_the_others(gate, api):
    trouble = {"allowed": False, "evaluationError": "webhook: i/o timeout"}
    api.on(api.ACCESS_REVIEWS, lambda request: api.usual(request) if b"kubelet-gate" in request.body
           else request.reply(saying(request, trouble), 201))
    assert gate.get("/pods", api.user("get nodes.kubelet-gate/pods")).status == 200
    assert_no_verdict(gate.get("/pods", api.user("get nodes.kubelet-gate/pods-redacted")))


def test_a_failed_review_does_not_lead_to_a_lesser_view(gate, api, kubelet):
    api.on(api.ACCESS_REVIEWS, lambda request: api.usual(request) if b"redacted" in request.body else request.reset())
    assert_no_verdict(gate.get("/pods", api.user("get nodes/pods", "get nodes.kubelet-gate/pods-redacted")))
    assert kubelet.requests == []


@REVIEWS
def test_a_hanging_api_server_holds_up_only_new_callers(gate, api, path):
    known, new = api.user("get nodes/metrics"), api.user("get nodes/metrics")
    assert gate.get("/metrics", known).status == 200
    release = api.hold(path)

    response = gate.connect().send("GET", "/metrics", new)
    api.wait_for_request(path, 2)
    assert gate.get("/metrics", known).status == 200
    assert_no_verdict(response)

    release.set()
    assert gate.get("/metrics", new).status == 200


def test_all_reviews_of_a_request_share_one_budget(gate, api):
    """Each of the three would be in time by itself."""
    for path in (api.TOKEN_REVIEWS, api.ACCESS_REVIEWS):
        api.delay(path, 1.2)
    assert_no_verdict(gate.get("/metrics", api.user("get nodes.kubelet-gate/metrics-kubelet")))


def test_a_passing_failure_is_retried_unseen(gate, api):
    api.on(api.TOKEN_REVIEWS, lambda request: (api.on(api.TOKEN_REVIEWS, None), request.reply("", 503)))
    assert gate.get("/metrics", api.user("get nodes/metrics")).status == 200
    assert len(api.token_reviews()) == 2


def test_retries_are_few_and_spaced_out(gate, api):
    arrivals = []
    api.on(api.TOKEN_REVIEWS, lambda request: (arrivals.append(time.monotonic()), request.reply("", 500)))

    assert_no_verdict(gate.get("/metrics", api.user("get nodes/metrics")))

    assert len(arrivals) == gate.metric("reviews_total", kind="token", result="error") == 3
    assert arrivals[1] - arrivals[0] >= 0.09 and arrivals[2] - arrivals[1] >= 0.19


def test_an_outage_lowers_the_rate_of_reviews_and_its_end_restores_it(lab, api, kubelet):
    gate = lab.start_gate(**times("2s"))
    for _ in range(60):
        follow_log(gate.connect(), kubelet, api.user("get pods/log"))

    def reviews_in_3_seconds():
        before = gate.metric("reviews_total")
        time.sleep(3)
        return gate.metric("reviews_total") - before
    healthy = reviews_in_3_seconds()
    api.answer(api.ACCESS_REVIEWS, "", 500)
    wait_for(lambda: gate.metric("reviews_total", result="error") >= 50, "the burst of failures")
    assert 0 < reviews_in_3_seconds() < healthy / 4

    api.on(api.ACCESS_REVIEWS, None)
    wait_for(lambda: gate.get("/metrics", api.user("get nodes/metrics")).status == 200, "recovery")
    responses = [gate.connect().send("GET", "/metrics", api.user("get nodes/metrics")) for _ in range(40)]
    assert {response.status for response in responses} == {200}


def test_retry_after_is_obeyed_for_every_review(gate, api):
    arrivals = []

    def throttle_once(request):
        arrivals.append(time.monotonic())
        request.reply("", 429, {"Retry-After": "1"}) if len(arrivals) == 1 else api.usual(request)
    api.on(api.TOKEN_REVIEWS, throttle_once)

    first = gate.connect().send("GET", "/metrics", api.user("get nodes/metrics"))
    gate.wait_for_metric("reviews_total", 1, result="error")
    assert gate.get("/metrics", api.user("get nodes/metrics")).status == first.status == 200
    assert min(arrivals[1:]) - arrivals[0] >= 0.95


def test_a_long_retry_after_neither_holds_the_caller_nor_outlasts_the_throttling(gate, api):
    scraper = api.user("get nodes/metrics")
    api.answer(api.TOKEN_REVIEWS, "", 429, {"Retry-After": "3600"})
    assert_no_verdict(gate.get("/metrics", scraper))
    assert len(api.token_reviews()) == 1

    api.on(api.TOKEN_REVIEWS, None)
    wait_for(lambda: gate.get("/metrics", scraper).status == 200, "recovery")


def test_no_token_goes_to_an_api_server_that_is_not_trusted(lab, api):
    api.use_certificate(Authority(lab.directory).server("127.0.0.1"))
    assert_no_verdict(lab.gate.get("/metrics", api.user("get nodes/metrics")))
    assert api.requests == []


def test_the_gate_starts_and_stays_ready_without_its_peers(lab, api, kubelet):
    api.stop()
    kubelet.stop()
    gate, scraper = lab.gate, api.user("get nodes/metrics")

    assert_no_verdict(gate.get("/metrics", scraper))
    assert_no_verdict(gate.get("/metrics", "junk"))
    assert [gate.admin(probe).status for probe in ("/livez", "/readyz")] == [200, 200]
    api.start()
    assert gate.get("/metrics", scraper).status == 502
    assert [gate.admin(probe).status for probe in ("/livez", "/readyz")] == [200, 200]
    kubelet.start()
    assert gate.get("/metrics", scraper).status == 200


def test_a_steady_scraper_is_refreshed_ahead_and_never_waits(lab, api):
    gate, scraper = lab.start_gate(**times("3s")), api.user("get nodes.kubelet-gate/metrics-kubelet")
    client = gate.connect()
    assert client.get("/metrics", scraper).status == 200
    misses, end = gate.metric("cache_lookups_total", result="miss"), time.monotonic() + 3.5

    while time.monotonic() < end:
        with lasting(0.05):
            assert client.get("/metrics", scraper).status == 200

    assert gate.metric("cache_lookups_total", result="miss") == misses
    assert 2 <= len(api.token_reviews()) <= 4


def test_an_expired_allow_is_not_reused_by_default(lab, api):
    gate, scraper = lab.start_gate(**times("100ms")), api.user("get nodes/metrics")
    assert gate.get("/metrics", scraper).status == 200
    with lasting(0.15):
        api.stop()
    assert_no_verdict(gate.get("/metrics", scraper))


@pytest.fixture
def lenient(lab):
    return lab.start_gate(**times("100ms"), stale_allow_ttl="1m")


@pytest.mark.parametrize("outage", ["down", "hanging"])
def test_a_stale_allow_bridges_an_outage_and_is_marked(lenient, api, outage):
    scraper = api.user("get nodes/metrics")
    fresh = lenient.get("/metrics", scraper)
    with lasting(0.15):
        api.stop() if outage == "down" else api.on("*", lambda request: request.hang())

    stale = lenient.get("/metrics", scraper)

    assert (fresh.status, stale.status) == (200, 200)
    assert "kubelet-gate/stale" not in lenient.last_event(fresh)["annotations"]
    assert lenient.last_event(stale)["annotations"]["kubelet-gate/stale"] == "true"
    assert lenient.metric("stale_allows_total") == 1


def test_a_stale_allow_serves_neither_sensitive_nor_tenant_routes(lenient, api):
    user = api.user(*RUN_RIGHTS, "list pods", "get pods/log")
    requests = [("POST", RUN), ("GET", "/namespaces/team-a/pods"), ("GET", "/containerLogs/team-a/web/app")]
    assert [lenient.request(*request, user).status for request in requests] == [200] * 3
    with lasting(0.15):
        api.stop()
    assert [lenient.request(*request, user).status for request in requests] == [503] * 3


@pytest.mark.parametrize("loss, status", [("revoke", 403), ("delete", 401)])
def test_a_verdict_ends_a_stale_allow_for_good(lenient, api, loss, status):
    scraper = api.user("get nodes/metrics")
    assert lenient.get("/metrics", scraper).status == 200
    with lasting(0.15):
        getattr(scraper, loss)()
    assert lenient.get("/metrics", scraper).status == status
    with lasting(0.15):
        api.stop()
    assert_no_verdict(lenient.get("/metrics", scraper))


def test_a_stale_allow_ends_with_its_ttl(lab, api):
    gate, scraper = lab.start_gate(**times("100ms"), stale_allow_ttl="200ms"), api.user("get nodes/metrics")
    assert gate.get("/metrics", scraper).status == 200
    with lasting(0.35):
        api.stop()
    assert_no_verdict(gate.get("/metrics", scraper))


def test_a_stale_allow_ends_with_its_token(lenient, api):
    scraper = api.user("get nodes/metrics", lifetime=3)
    assert lenient.get("/metrics", scraper).status == 200
    with lasting(scraper.expires - time.time()):
        api.stop()
    assert lenient.get("/metrics", scraper).status in (401, 503)
