"""Real monitoring tools: Prometheus through the gateway and the sidecar, and node-exporter behind the gate."""
import contextlib
from urllib.parse import quote

import pytest
import yaml

from calls import Caller, Server, free_port, wait_for
from gates import DISCOVERY_RIGHTS
from kube import NODE, ROOT, unique

pytestmark = pytest.mark.usefixtures("node_at_rest")

KUBELET_PATHS = {"kubelet": "metrics", "cadvisor": "metrics/cadvisor", "resource": "metrics/resource",
                 "probes": "metrics/probes"}


def credentials(cluster, caller):
    return {"tls_config": {"ca_file": str(cluster.ca)},
            "authorization": {"credentials_file": str(cluster.token_file(caller))}}


def node_proxy_jobs(cluster, discoverer, address, prefix="", **scrape_options):
    """The scrape configuration that goes through the API server's node proxy, with `address` in its place."""
    return [{"job_name": prefix + job, **scrape_options,
             "kubernetes_sd_configs": [{"role": "node", "api_server": cluster.api_server.url,
                                        **credentials(cluster, discoverer)}],
             "relabel_configs": [{"action": "labelmap", "regex": "__meta_kubernetes_node_label_(.+)"},
                                 {"target_label": "__address__", "replacement": address},
                                 {"source_labels": ["__meta_kubernetes_node_name"], "regex": "(.+)",
                                  "target_label": "__metrics_path__", "replacement": "/api/v1/nodes/$1/proxy/" + path}]}
            for job, path in KUBELET_PATHS.items()]


@contextlib.contextmanager
def prometheus(cluster, folder, jobs):
    """Yields the server, once it has scraped every job, and each job's error ("" if it is up)."""
    assert (cluster.state / "bin/prometheus").exists(), "needs conda-forge's Prometheus; run scripts/setup cluster"
    config = folder / "prometheus.yaml"
    config.write_text(yaml.safe_dump({"global": {"scrape_interval": "3s"}, "scrape_configs": jobs}))
    address = f"127.0.0.1:{free_port()}"
    server = Server(f"http://{address}")

    def scraped():
        response = server.get("/api/v1/targets")
        targets = response.json()["data"]["activeTargets"] if response.status == 200 else []
        errors = {each["scrapePool"]: each["lastError"] for each in targets if each["health"] != "unknown"}
        return len(errors) == len(jobs) and errors

    with cluster.background("prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder}/data",
                            f"--web.listen-address={address}", "--log.level=warn"):
        yield server, wait_for("Prometheus to scrape every job", scraped)


def namespaces_in(server, selector):
    def query():
        result = server.get("/api/v1/query?query=" + quote(selector)).json()["data"]["result"]
        return {series["metric"].get("namespace") for series in result}
    return wait_for(f"samples of {selector}", query, timeout=15)


def test_prometheus_scrapes_through_the_gateway_without_nodes_proxy(cluster, tenants, start_gate, tmp_path):
    gateway = start_gate(gateway=True, node_name=None)
    scraper = cluster.account(*DISCOVERY_RIGHTS, "get nodes/metrics")
    options = {"scheme": "https", **credentials(cluster, scraper)}
    jobs = (node_proxy_jobs(cluster, scraper, gateway.flags["secure_listen_address"], **options)
            + node_proxy_jobs(cluster, scraper, "127.0.0.1:6443", "api-server-", **options))
    with prometheus(cluster, tmp_path, jobs) as (server, errors):
        assert {job: errors[job] for job in KUBELET_PATHS} == dict.fromkeys(KUBELET_PATHS, "")
        assert all("403" in errors[f"api-server-{job}"] for job in KUBELET_PATHS), errors
        assert {"team-a", "team-b"} <= namespaces_in(server, 'container_cpu_usage_seconds_total{job="cadvisor"}')


def test_prometheus_holds_no_kubelet_credential_behind_a_sidecar_gateway(cluster, tenants, start_gate, tmp_path):
    local, address = Caller(unique("prometheus")), f"127.0.0.1:{free_port()}"
    cluster.grant(local.user, "get nodes/metrics")
    sidecar = start_gate(gateway=True, node_name=None, secure_listen_address=None, tls_cert_file=None,
                         tls_private_key_file=None, client_ca_file=None,
                         local_listen_address=address, local_user=local.user)
    discoverer = cluster.account(*DISCOVERY_RIGHTS)
    assert cluster.kubelet.get("/metrics", discoverer).status == 403
    with prometheus(cluster, tmp_path, node_proxy_jobs(cluster, discoverer, address)) as (server, errors):
        assert errors == dict.fromkeys(KUBELET_PATHS, "")
        assert {"team-a", "team-b"} <= namespaces_in(server, 'container_cpu_usage_seconds_total{job="cadvisor"}')
    assert sidecar.wait_for_event(local, f"/api/v1/nodes/{NODE}/proxy/metrics")["responseStatus"]["code"] == 200
    assert sidecar.get(f"/api/v1/nodes/{NODE}/proxy/pods").status == 403


def test_a_sidecar_on_a_unix_socket_has_the_rights_of_its_group_but_no_sensitive_route(cluster, tenants, start_gate):
    group = unique("agents")
    cluster.grant(group, "get nodes/stats", "create nodes.kubelet-gate/run", "create pods/exec", kind="Group")
    sidecar = start_gate(local_listen_address=f"unix:{cluster.state}/{group}.sock", local_user="agent",
                         local_groups=group).local
    assert sidecar.get("/stats/summary").json()["node"]["nodeName"] == NODE
    assert sidecar.get("/pods").status == 403
    assert sidecar.request("POST", "/run/team-a/web/main?cmd=hostname").status == 403


@pytest.fixture
def node_exporter(cluster):
    address = f"127.0.0.1:{free_port()}"
    with cluster.background("prometheus-node-exporter", f"--web.listen-address={address}", "--log.level=warn",
                            "--collector.disable-defaults", "--collector.loadavg"):
        exporter = Server(f"http://{address}")
        wait_for("node-exporter", lambda: exporter.get("/metrics").status == 200)
        yield exporter


def test_the_exporter_policy_guards_node_exporter(cluster, node_exporter, start_gate):
    guard = start_gate(policy_file=ROOT / "policy/exporter.yaml", upstream=node_exporter.url, upstream_token_file=None)
    scraper = cluster.account("get /metrics")
    assert "\nnode_load1 " in guard.get("/metrics", scraper).text
    assert guard.get("/metrics").status == 401
    assert guard.get("/metrics", cluster.account("get nodes/metrics")).status == 403
    assert node_exporter.get("/debug/pprof/cmdline").status == 200
    assert guard.get("/debug/pprof/cmdline", scraper).status == 404
    assert guard.get("/healthz").status == 200
