"""With a flag as its first argument, the gate takes kube-rbac-proxy's command line, and allows nothing more than it."""
import re

import pytest

from harness import run
from harness.gate import SANDBOX, Gate
from harness.network import reserved_port

ATTRIBUTES = dict(namespace="monitoring", apiGroup="", apiVersion="v1", resource="services", subresource="proxy",
                  name="exporter")


@pytest.fixture
def exporter(lab):
    return lab.start_kubelet()


def flags(lab, exporter, path="/"):
    return dict(secure_listen_address="[127.0.0.1]:0", upstream=exporter.url + path, kubeconfig=lab.kubeconfig,
                sandbox=None if SANDBOX else False)


def start(lab, exporter, *arguments, path="/", **changes):
    lab.gates.append(Gate(lab.directory, flags(lab, exporter, path) | changes, {"NODE_NAME": "node-1"},
                          command=arguments or ["--v=0"]))
    return lab.gates[-1]


def test_the_arguments_of_kube_prometheus(lab, api, exporter):
    gate = start(lab, exporter, "--logtostderr", "-v", "10", "--log_dir=/x", "--kube-api-qps=5", "--tls-cipher-suites="
                 "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256")
    statuses = [gate.get("/metrics", user).status for user in (api.user("get /metrics"), api.user("get /other"), None)]

    assert statuses == [200, 403, 401] and [request.target for request in exporter.requests] == ["/metrics"]
    assert "--logtostderr --v --log_dir --kube-api-qps" in gate.wait_for_log("do nothing")
    assert re.findall(r"(\w+) listener", gate.log) == ["secure"]


def test_the_very_path_is_reviewed_with_the_verb_of_its_method(lab, api, exporter):
    gate, admin = start(lab, exporter), api.admin()
    cases = [("GET", "/", "get"), ("POST", "/a/", "create"), ("PUT", "/a b", "update"), ("PATCH", "/a", "patch"),
             ("DELETE", "/a", "delete"), ("OPTIONS", "/a", "*"), ("GET", "/api/v1/nodes/node-1/proxy/metrics", "get")]
    for method, path, verb in cases:
        target = path.replace(" ", "%20") + "?q=1"
        assert gate.request(method, target, admin).status == 200

        assert api.access_reviews()[-1]["nonResourceAttributes"] == {"verb": verb, "path": path}
        assert (exporter.requests[-1].method, exporter.requests[-1].target) == (method, target)
    assert gate.request("HEAD", "/metrics", api.user("get /metrics")).status == 403
    assert gate.get("/metrics/", api.user("get /metrics")).status == 403


@pytest.mark.parametrize("key", ["resourceAttributes", "ResourceAttributes"])
def test_resource_attributes(lab, api, exporter, key):
    config = lab.write("config.yaml", f"authorization: {{{key}: {ATTRIBUTES}, static: [], unknown: 1}}")
    gate = start(lab, exporter, "--config-file", str(config))

    assert gate.get("/metrics", api.user("get /metrics")).status == 403
    assert gate.get("/any", api.user("get services/proxy", namespace="monitoring", names=["exporter"])).status == 200


def test_allowed_paths_are_globs_of_one_segment(lab, api, exporter):
    gate, admin = start(lab, exporter, "--allow-paths=/metrics,/api/v?/*", "--allow-paths", "/x*"), api.admin()
    for path, status in [("/metrics", 200), ("/api/v1/a", 200), ("/xy", 200), ("/metrics/", 404), ("/api/v1/a/b", 404),
                         ("/other", 404)]:
        assert gate.get(path, admin).status == status, path
    assert gate.get("/metrics").status == 401


def test_ignored_paths_need_no_credential(lab, exporter):
    gate = start(lab, exporter, "--ignore-paths=/healthz,/public/*,/two/??")
    for path, status in [("/healthz", 200), ("/public/a", 200), ("/healthz/", 401), ("/public/a/b", 401),
                         ("/two/ab", 200), ("/two/%C3%A9", 401),
                         ("/public/../metrics", 400), ("/api/v1/nodes/node-1/proxy/healthz", 401)]:
        assert gate.get(path).status == status, path


def test_the_upstreams_path_comes_first_and_its_refusals_pass(lab, api, exporter):
    exporter.answer("/base/secret", "no", 403)
    assert start(lab, exporter, path="/base/").get("/secret", api.admin()).text == "no"


def test_the_port_for_probes(lab, exporter):
    with reserved_port() as port:
        gate, address = start(lab, exporter, f"--proxy-endpoints-port={port}"), ("127.0.0.1", port)

    assert gate.connect(address=address).get("/healthz").text == "ok"
    assert gate.connect("h2", address=address).get("/metrics").status == 404
    assert exporter.requests == []


@pytest.mark.parametrize("argument, advice", [
    ("--insecure-listen-address=:8080", "--secure-listen-address"), ("--oidc-issuer=https://a.example", "API server"),
    ("--max-request-body-size=1Gi", "--memory-limit"), ("--upstream-force-h2c=true", "HTTP/1.1"),
    ("--ignore-paths=/[!a]", "pattern"), ("--upstream=https://127.0.0.1:1", "--upstream-ca-file"),
    ("--upstream=http://127.0.0.1:1/?a", "plain path"), ("--policy-file=a", "serve"), ("--absent", "unknown flag")])
def test_what_has_no_safe_counterpart_stops_the_start(lab, exporter, argument, advice):
    result = run("--secure-listen-address=127.0.0.1:0", f"--upstream={exporter.url}", argument)
    assert result.returncode == 2 and argument.partition("=")[0] in result.stderr and advice in result.stderr


@pytest.mark.parametrize("config, word", [
    ("authorization: {static: [{verb: get}]}", "resourceRequest"), ("[", "line"),
    ("authorization: {rewrites: {byQueryParameter: {name: a}}}", "rewrites"),
    ("authorization: {rewrites: {}, resourceAttributes: {}}", "name"), ("authorization: {endpoints: []}", "policy"),
    ("authorization: {rewrites: {byHttpHeader: {name: Accept}}, resourceAttributes: {}}", "of its own"),
    ("authorization: {rewrites: {byHttpHeader: {name: a}}, resourceAttributes: {name: '{{ .Name }}'}}", "template"),
    ("authorization: {resourceAttributes: {name: '{{ .Value }}'}}", "rewrites")])
def test_so_does_such_a_configuration(lab, exporter, config, word):
    result = run(f"--config-file={lab.write('config.yaml', config)}", **flags(lab, exporter))
    assert result.returncode == 1 and "--config-file" in result.stderr and word in result.stderr
