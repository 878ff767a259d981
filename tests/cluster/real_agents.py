"""Real agents and clients through an enforcing gate, with the roles of policy/agents and docs/agents.md's settings.

`scripts/test agents` runs this file. $KUBELET_GATE_PEERS names the folder that scripts/peers prints.
"""
import json
import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from calls import Server, free_port, wait_for
from chart import NAME, Agent, Release, namespace
from gates import BINARY, REVIEW_RIGHTS
from kube import NODE, NODE_IP, RBAC, ROOT, unique
from pages import blocks

HOST = f"{NAME}.{NAME}.svc"


def peer(name):
    path = Path(os.environ.get("KUBELET_GATE_PEERS", "/nonexistent")) / name
    if not path.is_file():
        pytest.skip(f"scripts/peers has not built {name}")
    return path


@pytest.fixture(scope="module")
def agents(cluster):
    with namespace(cluster, unique("agents")) as name:
        yield name


@pytest.fixture(scope="module")
def release(cluster, tenants, agents):
    """Under the names that the manual uses."""
    with Release(cluster, "privileged", NAME) as release:
        release.install(node={"hostPort": True}, tls={"publishTo": [agents], "extraNames": [NODE_IP]})
        release.wait()
        yield release


def bind(release, agent, role, namespace=None):
    path = f"{RBAC}/namespaces/{namespace}/rolebindings" if namespace else f"{RBAC}/clusterrolebindings"
    name = unique(agent.name)
    release.cluster.api("POST", path, {"metadata": {"name": name}, "subjects": [{"kind": "User", "name": agent.user}],
                                       "roleRef": {"kind": "ClusterRole", "name": role}})
    release.cleanup.callback(release.cluster.api, "DELETE", f"{path}/{name}")


def agent_with_role(release, agents, role, program, script, **environment):
    """A pod, not yet started, that has the program at /opt/peer. The cluster has no DNS, hence the alias."""
    agent = Agent(release.cluster, agents, script)
    agent.spec["volumes"].append({"name": "peer", "hostPath": {"path": str(program)}})
    container, = agent.spec["containers"]
    container["volumeMounts"].append({"name": "peer", "mountPath": "/opt/peer", "readOnly": True})
    container["env"] = [{"name": name, "value": value} for name, value in environment.items()]
    agent.spec["hostAliases"] = [{"ip": release.get("service")["spec"]["clusterIP"], "hostnames": [HOST]}]
    release.cluster.kubectl("apply", "-f", ROOT / f"policy/agents/{role}.yaml")
    bind(release, agent, f"kubelet-gate:agent:{role}")
    return agent


def log_of(agent):
    return agent.cluster.kubectl("logs", "--namespace", agent.namespace, agent.name).stdout


def calls_of(release, agent):
    """The path, status and view of each of its requests."""
    events = [json.loads(line) for line in release.log().splitlines() if line.startswith("{")]
    return {(event["requestURI"], event["responseStatus"]["code"], event["annotations"].get("kubelet-gate/view"))
            for event in events if event["user"].get("username") == agent.user}


def test_metrics_server_answers_kubectl_top(cluster, release, agents):
    flags = "--kubelet-port=10270 --kubelet-certificate-authority=/etc/kubelet-gate/ca.crt"
    agent = agent_with_role(release, agents, "metrics-server", peer("metrics-server"),
                            f"exec /opt/peer {flags} --cert-dir=/tmp --secure-port=4443 --metric-resolution=10s "
                            "--kubelet-request-timeout=5s --kubelet-preferred-address-types=InternalIP")
    # What its own manifest gives it, but for nodes/metrics.
    bind(release, agent, "system:auth-delegator")
    cluster.grant(agent.user, *(f"{verb} {kind}" for verb in ("get", "list", "watch") for kind in ("pods", "nodes")))
    cluster.grant(agent.user, "get configmaps", "list configmaps", "watch configmaps", namespace="kube-system")
    agent.start()
    cluster.api("PATCH", f"/api/v1/namespaces/{agents}/pods/{agent.name}", {"metadata": {"labels": {"app": "metrics"}}})
    service = {"name": "metrics-server", "namespace": agents}
    cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": service,
                   "spec": {"selector": {"app": "metrics"}, "ports": [{"port": 443, "targetPort": 4443}]}},
                  {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                   "metadata": {"name": "v1beta1.metrics.k8s.io"},
                   "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "service": service, "versionPriority": 100,
                            "groupPriorityMinimum": 100, "insecureSkipTLSVerify": True}})
    try:
        for arguments, row in [(["nodes"], NODE), (["pods", "--namespace=team-a"], "web")]:
            wait_for(f"kubectl top {arguments[0]}", timeout=120, condition=lambda: re.search(
                rf"^{row} +\d+m .*\d+Mi", cluster.kubectl("top", *arguments, check=False).stdout, re.M))
    finally:
        cluster.kubectl("delete", "apiservice", "v1beta1.metrics.k8s.io")
    assert calls_of(release, agent) == {("/metrics/resource", 200, None)}


def test_the_collector_takes_its_extra_metadata_from_the_redacted_pods(cluster, release, agents):
    receiver = {"auth_type": "serviceAccount", "endpoint": "https://kubelet-gate.kubelet-gate.svc:10270",
                "ca_file": "/etc/kubelet-gate/ca.crt",
                "collection_interval": "2s", "extra_metadata_labels": ["container.id"],
                "metrics": {"k8s.container.memory_limit_utilization": {"enabled": True}}}
    config = {"receivers": {"kubeletstats": receiver}, "exporters": {"debug": {"verbosity": "detailed"}},
              "service": {"pipelines": {"metrics": {"receivers": ["kubeletstats"], "exporters": ["debug"]}}}}
    agent = agent_with_role(release, agents, "opentelemetry-collector", peer("collector"),
                            "exec /opt/peer --config=env:CONFIG", CONFIG=json.dumps(config))
    agent.spec["containers"][0]["resources"] = {"limits": {"memory": "1Gi"}}
    agent.start()
    container = cluster.pod("team-a", "web")["status"]["containerStatuses"][0]["containerID"].partition("://")[2]

    wanted = f"container.id: Str({container})", "Name: k8s.container.memory_limit_utilization"
    wait_for("the extra label and the ratio", lambda: all(map(log_of(agent).__contains__, wanted)), timeout=90)
    assert calls_of(release, agent) == {("/stats/summary", 200, None), ("/pods", 200, "redacted-pods")}


def test_vmagent_finds_the_gate_and_scrapes_it(cluster, release, agents):
    job = blocks("agents.md", "yaml", "Jobs for your own configuration")[0]
    config = json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": yaml.safe_load(job)})
    agent = agent_with_role(release, agents, "vmagent", peer("vmagent"),
                            'cd /tmp; echo "$CONFIG" >config; exec /opt/peer -promscrape.config=config '
                            "-remoteWrite.url=http://127.0.0.1:1/write", CONFIG=config)
    bind(release, agent, "kubelet-gate:agent:discovery", release.namespace)
    agent.start()

    def targets():
        found = Server(f"http://{agent.address}:8429").get("/api/v1/targets").json()["data"]["activeTargets"]
        return [target for target in found if target["health"] == "up"]
    target, = wait_for("a scrape", targets, timeout=90)
    assert target["labels"]["node"] == NODE and target["lastSamplesScraped"] > 100
    assert wait_for("its event", lambda: calls_of(release, agent)) == {("/metrics/cadvisor", 200, None)}


def test_prometheus_writes_large_batches_through_a_sidecar(cluster, tmp_path):
    series, writer = 20000, cluster.account("create /api/v1/write")
    exporter, sender, sidecar, receiver = (f"127.0.0.1:{free_port()}" for _ in range(4))
    (tmp_path / "many.prom").write_text("".join(f'many{{id="{uuid.uuid4()}"}} 1\n' for _ in range(series)))
    remote = {"url": f"https://{sidecar}/api/v1/write", "authorization": {"credentials": writer.token},
              "tls_config": {"ca_file": str(cluster.ca)},
              "queue_config": {"max_samples_per_send": 2000, "capacity": 10000}}  # as in today's releases
    job = {"job_name": "many", "scrape_interval": "5s", "static_configs": [{"targets": [exporter]}]}

    def prometheus(address, config, *flags):
        (tmp_path / f"{address}.yml").write_text(json.dumps(config))
        return cluster.background("prometheus", f"--config.file={tmp_path}/{address}.yml", "--log.level=warn",
                                  f"--storage.tsdb.path={tmp_path}/{address}", f"--web.listen-address={address}",
                                  *flags)

    def received():
        answer = Server(f"http://{receiver}").get("/api/v1/query?query=count(many)")
        return answer.status == 200 and [int(each["value"][1]) for each in answer.json()["data"]["result"]]

    with cluster.background("prometheus-node-exporter", f"--web.listen-address={exporter}", "--log.level=warn",
                            "--collector.disable-defaults", "--collector.textfile",
                            f"--collector.textfile.directory={tmp_path}"), \
            prometheus(receiver, {}, "--web.enable-remote-write-receiver"), \
            (tmp_path / "audit").open("w") as audit, \
            cluster.background(BINARY, f"--secure-listen-address={sidecar}", f"--upstream=http://{receiver}/",
                               f"--kubeconfig={cluster.kubeconfig(cluster.account(*REVIEW_RIGHTS))}",
                               f"--tls-cert-file={cluster.pki}/gate.crt",
                               f"--tls-private-key-file={cluster.pki}/gate.key", stdout=audit):
        wait_for("the receiver", lambda: received() == [])
        with prometheus(sender, {"scrape_configs": [job], "remote_write": [remote]}):
            wait_for("every series", lambda: received() == [series])
            metrics = Server(f"http://{sender}").get("/metrics").text
    assert re.findall(r"^prometheus_remote_storage_samples_failed_total\S* (.*)", metrics, re.M) == ["0"]
    assert max(map(int, re.findall(r'bytes-received":"(\d+)"', (tmp_path / "audit").read_text()))) > 64 << 10


# client-go

ROUTES = {"exec": "exec", "attach": "attach", "port-forward": "portforward"}


@pytest.fixture(params=["spdy", "websocket"])
def client_go(request, cluster, tenants, start_gate, tmp_path):
    """Makes the command line for a path of a recording gate.

    No kubelet before 1.36 speaks WebSocket v5. So on an older cluster the gate stands before the API server, which
    turns v5 into SPDY with the code that those kubelets use.
    """
    program, flags, streams = peer("sessions"), {}, "input=1&output=1&error=1"
    if request.param == "websocket" and cluster.version < (1, 36):
        policy = yaml.safe_load((ROOT / "policy/kubelet.yaml").read_text())
        policy["routes"] = [route for route in policy["routes"] if route["name"] in ROUTES]
        for route in policy["routes"]:
            upstream = "/api/v1/namespaces/{namespace}/pods/{pod}/" + ROUTES[route["name"]]
            route["paths"] = [{"path": route["paths"][0], "upstream": upstream}]
        (tmp_path / "policy.yaml").write_text(json.dumps(policy))
        rights = [f"{verb} pods/{each}" for verb in ("get", "create") for each in ROUTES.values()]
        flags = dict(policy_file=tmp_path / "policy.yaml", upstream=cluster.api_server.url, upstream_ca_file=cluster.ca,
                     upstream_token_file=cluster.token_file(cluster.account(*rights)))
        streams += "&stdin=true&stdout=true&stderr=true"  # the API server's names for them
    (tmp_path / "recordings").mkdir()
    gate = start_gate(record_sessions_dir=tmp_path / "recordings", **flags)
    caller = cluster.account(*(f"create nodes.kubelet-gate/{each}" for each in ROUTES),
                             *(f"create pods/{each}" for each in ROUTES.values()))

    def command(kind, path):
        return [program, cluster.kubeconfig(caller), kind, request.param, gate.url + path.format(streams=streams)]
    command.ended = lambda path: gate.wait_for_event(caller, path)
    return command


def test_client_go_runs_a_command_and_the_recording_shows_it(cluster, client_go, tmp_path):
    path = "/exec/team-a/web/main?container=main&{streams}&command=sh&command=-c&command=tr+a-z+A-Z%3Bexit+7"
    result = cluster.run(*client_go("stream", path), input="until the input ends\n", check=False)

    assert (result.stdout, result.returncode) == ("UNTIL THE INPUT ENDS\n", 7), result.stderr
    assert client_go.ended("/exec/")["annotations"]["kubelet-gate/outcome"] == "ok"
    assert "UNTIL THE INPUT" in cluster.run(BINARY, "session", "export", "--text", tmp_path / "recordings").stdout


def test_client_go_attaches(cluster, client_go):
    with cluster.background("timeout", "60", *client_go("stream", "/attach/team-a/web/echo?container=echo&{streams}"),
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as attached:
        line = unique("typed").encode() + b"\n"
        os.set_blocking(attached.stdout.fileno(), False)
        wait_for("an echo", lambda: attached.stdin.write(line) and line in (attached.stdout.read() or b""))


def test_client_go_forwards_a_port(cluster, client_go):
    with cluster.background("timeout", "60", *client_go("forward", "/portForward/team-a/web"),
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forward:
        pod = Server("http://" + re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0])
        assert [pod.get("/").text for _ in range(3)] == ["hello-team-a\n"] * 3


# h2spec follows RFC 7540 and wants an error for these. nghttp2 discards such frames, as RFC 9113, section 5.1, allows.
FRAMES_ON_CLOSED_STREAMS = {
    "closed: Sends a DATA frame", "closed: Sends a DATA frame after sending RST_STREAM frame",
    "closed: Sends a HEADERS frame", "closed: Sends a HEADERS frame after sending RST_STREAM frame",
    "Sends stream identifier that is numerically smaller than previous"}


def test_h2spec(cluster, start_gate, tmp_path):
    """It sends no credential, and wants an answer with a body to GET and POST."""
    program, address = peer("h2spec"), f"127.0.0.1:{free_port()}"
    (tmp_path / "policy.yaml").write_text(json.dumps({"apiVersion": "kubelet-gate/v1", "kind": "Policy", "routes": [
        {"name": "open", "methods": ["GET", "HEAD", "POST"], "paths": ["/page"], "anonymous": True, "body": True}]}))
    with cluster.background("prometheus-node-exporter", f"--web.listen-address={address}", "--log.level=warn"):
        wait_for("the upstream", lambda: Server(f"http://{address}").get("/page").status == 200)
        gate = start_gate(policy_file=tmp_path / "policy.yaml", upstream=f"http://{address}", upstream_token_file=None)
        host, port = gate.flags["secure_listen_address"].split(":")
        result = cluster.run(program, "--tls", "--insecure", "-h", host, "-p", port, "-P", "/page", check=False)
    failed = set(re.findall(r"× \d+: (.*)", result.stdout))
    assert "145 tests" in result.stdout and failed <= FRAMES_ON_CLOSED_STREAMS, result.stdout.partition("Failures:")[2]
