"""In place of kube-rbac-proxy: static rules, rewrites, headers that name the caller, and large bodies."""
import json
import random

import pytest

from harness import wait_for
from harness.network import reserved_port
from test_rbac_proxy import exporter, start  # noqa: F401

KIB, MIB = 1 << 10, 1 << 20
BOTH = pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
POD_METRICS = dict(apiGroup="metrics.k8s.io", resource="pods", namespace="{{ .Value }}", verb="get")


@pytest.fixture
def configured(lab, exporter):  # noqa: F811
    def configured(*arguments, **authorization):
        config = lab.write("config.yaml", json.dumps({"authorization": authorization}))
        return start(lab, exporter, f"--config-file={config}", *arguments)
    return configured


@pytest.fixture
def tenant(api):
    user = api.user()
    for namespace in ("team-a", "team-c"):
        user.grant("get pods.metrics.k8s.io", "create pods.metrics.k8s.io", namespace=namespace)
    return user


def test_a_static_rule_needs_no_review_and_gives_no_more_than_it_says(lab, api, configured):
    gate = configured(f"--client-ca-file={lab.ca.cert}", static=[
        dict(path="/metrics", verb="get", resourceRequest=False, user={"name": "scraper"}),
        dict(path="/team", user={"groups": ["team"]}), dict(resourceRequest=True)])
    scraper = lab.ca.client("scraper")

    allowed = gate.get("/metrics", certificate=scraper)
    assert allowed.status == 200 and api.access_reviews() == []
    assert "static rule" in gate.last_event(allowed)["annotations"]["authorization.k8s.io/reason"]
    assert gate.request("POST", "/metrics", certificate=scraper).status == 403
    assert gate.get("/metrics/", certificate=scraper).status == 403
    others = api.user(), api.user("get /metrics"), None
    assert [gate.get("/metrics", user).status for user in others] == [403, 200, 401]
    assert [gate.get("/team", api.user(groups=groups)).status for groups in (["team"], ["other"])] == [200, 403]


def test_a_static_rule_covers_only_the_value_that_it_names(api, configured):
    gate = configured(rewrites={"byQueryParameter": {"name": "namespace"}}, resourceAttributes=POD_METRICS,
                      static=[dict(resourceRequest=True, namespace="public", resource="pods")])
    queries = ["namespace=public", "namespace=public&namespace=team-b", "namespace=team-b&namespace=public"]
    assert [gate.get(f"/q?{query}", api.user()).status for query in queries] == [200, 403, 403]


def test_every_value_that_the_upstream_could_read_is_authorized(configured, exporter, tenant):  # noqa: F811
    gate = configured(rewrites={"byQueryParameter": {"name": "namespace"}}, resourceAttributes=POD_METRICS)
    own = "namespace=team-a"
    for query, headers, body, status in [
            (own, {}, b"", 200), (f"{own}&namespace=team%2dc&query=a+%3B&{own}", {}, b"", 200),
            (own, FORM, b"query=up&namespace=team-c", 200), (own, {"Content-Type": "text/plain"}, b"namespace=b", 200),
            ("namespace=team-b", {}, b"", 403), (f"{own}&namespace=team-b", {}, b"", 403),
            (f"{own}&%6eamespace=team-b", {}, b"", 403), (f"{own}&namespace", {}, b"", 403),
            (f"{own},team-b", {}, b"", 403), (f"{own}+", {}, b"", 403), (own, FORM, b"namespace=team-b", 403),
            (own, {"Content-Type": "Application/X-WWW-Form-Urlencoded; charset=x"}, b"namespace=team-b", 403),
            (own, [("Content-Type", "text/plain"), *FORM.items()], b"namespace=team-b", 403),
            ("", {}, b"", 400), ("query=up", FORM, own.encode(), 400), (f"{own}&a=b;namespace=team-b", {}, b"", 400),
            (f"{own}&names%pace=b", {}, b"", 400), (f"{own}%00", {}, b"", 400), ("namespace=%7Bnode%7D", {}, b"", 400),
            ("&".join(f"namespace={n}" for n in range(65)), {}, b"", 400),
            (own, {"Content-Type": "multipart/form-data; boundary=a"}, b"--a--", 400),
            (own, {**FORM, "Content-Encoding": "gzip"}, b"a", 400), (own, FORM, b"a" * 70_000, 413)]:
        exporter.requests.clear()
        response = gate.request("POST", f"/q?{query}", tenant, headers, body)

        assert response.status == status, (query, headers)
        assert [(each.target, each.body) for each in exporter.requests] == [(f"/q?{query}", body)] * (status == 200)


@BOTH
@pytest.mark.parametrize("name", ["X-Namespace", "tenant"])
def test_each_value_of_a_header_is_authorized(configured, exporter, tenant, protocol, name):  # noqa: F811
    client = configured(rewrites={"byHttpHeader": {"name": name}}, resourceAttributes=POD_METRICS).connect(protocol)
    for values, status in [(["team-a", "team-c"], 200), (["team-a", "team-b"], 403), (["team-a,b"], 403), ([], 400)]:
        assert client.get("/q", tenant, [(name.upper(), value) for value in values]).status == status
    assert [request.headers.all(name) for request in exporter.requests] == [["team-a", "team-c"]]


def test_a_value_can_be_part_of_any_attribute(api, configured):
    gate = configured(rewrites={"byQueryParameter": {"name": "id"}},
                      resourceAttributes=dict(resource="services", name="a-{{.Value}}-{{ .Value }}"))
    assert gate.get("/?id=b", api.user("get services", names=["a-b-b"])).status == 200
    assert gate.get("/?id=c", api.user("get services", names=["a-b-b"])).status == 403


@BOTH
def test_the_upstream_learns_who_called_and_the_caller_cannot_say(lab, api, exporter, protocol):  # noqa: F811
    client = start(lab, exporter, "--auth-header-fields-enabled", "--ignore-paths=/open").connect(protocol)
    forged = {"X-Remote-User": "root", "X-Remote-Groups": "system:masters", "X_Remote_User": "root"}
    user = api.user("get /metrics", groups=["a", "b|system:masters"])

    assert [client.get(path, user, forged).status for path in ("/metrics", "/open")] == [200, 200]
    assert client.get("/metrics", api.user("get /metrics", name="root "), forged).status == 403

    named, anonymous = exporter.requests
    assert named.headers.all("X-Remote-User") == [user.name]
    assert named.headers.all("X-Remote-Groups") == ["a|system:authenticated"]
    assert b"root" not in named.raw + anonymous.raw and b"remote" not in anonymous.raw.lower()


def test_those_headers_can_have_other_names(lab, api, exporter):  # noqa: F811
    gate = start(lab, exporter, "--auth-header-fields-enabled=true", "--auth-header-user-field-name=User",
                 "--auth-header-groups-field-name", "Groups", "--auth-header-groups-field-separator=,")
    assert gate.get("/", api.user("get /", name="alice", groups=["a"]), {"User": "root"}).status == 200
    headers = exporter.requests[0].headers
    assert (headers.all("User"), headers.all("Groups")) == (["alice"], ["a,system:authenticated"])


@BOTH
def test_large_bodies_arrive_whole_one_after_the_other(lab, api, exporter, protocol):  # noqa: F811
    client, sender = start(lab, exporter).connect(protocol), api.user("create /write")
    for size in (64 * KIB + 1, 4 * MIB, 10, 300 * KIB):
        body = random.Random(size).randbytes(size)
        assert client.request("POST", "/write", sender, {}, body).status == 200
        assert exporter.requests[-1].body == body


def test_so_does_a_chunked_one_with_a_request_behind_it(lab, api, exporter):  # noqa: F811
    client, sender = start(lab, exporter).connect(), api.user("create /write")
    head = f"POST /write HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {sender.token}\r\n".encode()
    chunks = b"Transfer-Encoding: chunked\r\n\r\n" + (b"8000\r\n" + b"x" * 0x8000 + b"\r\n") * 32 + b"0\r\n\r\n"
    first = client.send_raw(head + chunks + head + b"Content-Length: 1\r\n\r\ny")

    assert (first.status, first.body is not None, client.next_response().status) == (200, True, 200)
    assert [request.body for request in exporter.requests] == [b"x" * MIB, b"y"]


def test_remote_write_keeps_its_headers(lab, api, exporter):  # noqa: F811
    """Receivers may ask for the version, and a sender of version 2 takes an answer without counts for a loss."""
    version = {"X-Prometheus-Remote-Write-Version": "2.0.0"}
    counts = {f"X-Prometheus-Remote-Write-{kind}-Written": "7" for kind in ("Samples", "Histograms", "Exemplars")}
    exporter.answer("/write", b"", 200, counts)

    response = start(lab, exporter).request("POST", "/write", api.user("create /write"), version, b"batch")

    assert {name: exporter.requests[0].headers.get(name) for name in version} == version
    assert {name: response.headers.get(name) for name in counts} == counts


def announce(gate, protocol, path, user, size):
    """Sends a head and nothing of its body."""
    client, token = gate.connect(protocol), f"Bearer {user.token}"
    if protocol == "h2":
        return client.send_fields([(":method", "POST"), (":scheme", "https"), (":path", path), (":authority", "a"),
                                   ("authorization", token), ("content-length", str(size))], end=False)
    return client.send_raw(f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: {token}\r\n"
                           f"Content-Length: {size}\r\n\r\n".encode())


@BOTH
def test_a_large_body_is_read_only_for_an_authorized_caller(lab, api, exporter, protocol):  # noqa: F811
    gate = start(lab, exporter, "--ignore-paths=/open", "--request-read-timeout=1s")
    sender, stranger = api.user("create /write"), api.user()
    cases = [("/write", stranger, MIB), ("/open", sender, MIB), ("/write", sender, 4 * MIB + 1),
             ("/write", sender, MIB)]

    assert [announce(gate, protocol, *case).status for case in cases] == [403, 413, 413, 408]
    announce(gate, protocol, "/write", sender, MIB)
    wait_for(lambda: len(api.access_reviews()) >= 2, "the reviews")
    gate.close_clients()
    wait_for(lambda: len(gate.events()) == 5, "the event of the caller who left")
    assert exporter.requests == []


def test_a_flag_allows_more(lab, api, exporter):  # noqa: F811
    gate = start(lab, exporter, "--max-request-body-size=8Mi", "--memory-limit=48Mi")
    assert gate.request("POST", "/write", api.admin(), {}, bytes(8 * MIB)).status == 200


def test_the_address_0_0_0_0_takes_ipv6_too(lab, api, exporter):  # noqa: F811
    with reserved_port() as port:
        gate = start(lab, exporter, "--v=0", secure_listen_address=f"0.0.0.0:{port}")
    assert [gate.connect(address=(ip, port)).get("/", api.admin()).status for ip in ("::1", "127.0.0.1")] == [200, 200]
