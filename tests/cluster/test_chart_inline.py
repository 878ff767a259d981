"""The chart's inline shape, on kubelets as they come. The first tests share one release, and run in this order."""
import datetime
import http.client
import json
import os
import random
import re
import subprocess
import time

import pytest

from calls import Server, wait_for
from chart import CHART, NAME, RELEASED, Agent, Release, is_ready, load_image, namespace, served_certificate, \
    wait_until_namespace_is_gone
from gates import BINARY
from guarding import API_SERVER_USER, InlineRelease, has_rules, hostname_by_exec, never_failing, on_node, \
    slow_download, status_from
from kube import NODE, NODE_IP, running_cluster, unique
from pages import blocks, follow

WEB = "--namespace=team-a", "web"
WEB_LOG = "/api/v1/namespaces/team-a/pods/web/log?container=main"


def reason_of(event):
    return event["annotations"].get("kubelet-gate/reason")


def seconds(timestamp):
    return datetime.datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def in_node_a(cluster, *command):
    """Runs a command among the first node's files."""
    return cluster.run("nsenter", "--target", (cluster.state / "pid").read_text().strip(), "--mount", *command).stdout


def metrics_of(node):
    return Server(f"http://{node.address}:10271").get("/metrics").text


@pytest.fixture(scope="module")
def holder(cluster):
    return cluster.account("get nodes/proxy")


class TestOneRelease:
    @pytest.fixture(scope="class")
    def older_connection(self, cluster, tenants, holder):
        connection = http.client.HTTPConnection("localhost")
        with cluster.node().kubelet.connect() as connection.sock:
            def status():
                connection.request("GET", "/pods", headers={"Authorization": f"Bearer {holder.token}"})
                with connection.getresponse() as response:
                    return response.read() and response.status
            assert status() == 200
            assert cluster.api_server.get(WEB_LOG, cluster.admin).status == 200  # the API server keeps this one
            yield status

    @pytest.fixture(scope="class")
    def release(self, cluster, older_connection, tmp_path_factory):
        release = InlineRelease(cluster, NAME)
        load_image(cluster)
        for name in (NAME, f"{NAME}-nodes"):
            wait_until_namespace_is_gone(cluster, name)
        try:
            follow(cluster, tmp_path_factory.mktemp("clone"), blocks("install.md", "sh", "Guard every node")[0])
            yield release
        finally:
            release.helm("uninstall", NAME, "--ignore-not-found")
            cluster.api("DELETE", f"/api/v1/namespaces/{NAME}")
            wait_for("the port to be given back", lambda: not has_rules(cluster))

    @pytest.fixture(scope="class")
    def joined(self, cluster, release, holder):
        with cluster.added_nodes(certificate="rotating") as (node,):
            wait_for("its gate", lambda: status_from(cluster, NODE, node.address, holder) == 403, timeout=30)
            wait_for("its pod", lambda: is_ready(release.pod_on(node.name)))
            yield node

    def test_kubectl_works_from_the_first_call_and_is_audited(self, cluster, release, tmp_path):
        assert cluster.kubectl("logs", *WEB, "--container=main").stdout == "hello-team-a\n"
        assert hostname_by_exec(cluster) == "web"
        cluster.kubectl("cp", "--container=main", "team-a/web:/tmp/index.html", tmp_path / "copy")
        assert (tmp_path / "copy").read_text() == "hello-team-a\n"
        with cluster.background("kubectl", "port-forward", *WEB, ":8080", stdout=subprocess.PIPE, text=True) as forward:
            page = Server("http://" + re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]).get("/")
            assert page.text == "hello-team-a\n"
        with cluster.background("kubectl", "attach", "-i", *WEB, "--container=echo", stdin=subprocess.PIPE,
                                stderr=subprocess.DEVNULL) as attached:
            line = unique("typed")
            wait_for("the typed line", lambda: os.write(attached.stdin.fileno(), f"{line}\n".encode())
                     and line in cluster.kubectl("logs", *WEB, "--container=echo").stdout)
        allowed = [event["requestURI"] for event in release.events() if event["user"].get("username") == API_SERVER_USER
                   and event["annotations"]["authorization.k8s.io/decision"] == "allow"]
        for start in ("/containerLogs/team-a/web/main", "/exec/team-a/web/main?command=hostname",
                      "/exec/team-a/web/main?command=tar", "/portForward/team-a/web", "/attach/team-a/web/echo"):
            assert any(uri.startswith(start) for uri in allowed), start
        reasons = [reason_of(event) for event in release.events() if reason_of(event)]
        assert reasons in (["node_started"], ["given_back"])

    def test_nodes_proxy_opens_nothing_from_anywhere(self, cluster, release, joined, holder, older_connection):
        with pytest.raises(OSError):
            older_connection()
        ways = [(NODE, host) for host in (NODE_IP, "127.0.0.1", "127.0.0.2", "[::1]", f"[{joined.address6}]")]
        for node, host in [*ways, (joined.name, NODE_IP)]:
            assert status_from(cluster, node, host, holder) == 403, (node, host)
        for path in ("/pods", "/containerLogs/team-a/web/main", "/logs/"):
            assert cluster.api_server.get(f"/api/v1/nodes/{NODE}/proxy{path}", holder).status == 403
        assert cluster.kubectl("get", "--raw", f"/api/v1/nodes/{NODE}/proxy/healthz").stdout == "ok"

        with namespace(cluster, unique("agents")) as agents:
            agent = Agent(cluster, agents, ca=False)
            agent.spec["nodeName"] = NODE
            revoke = cluster.grant(agent.user, "get nodes/proxy", "get nodes.kubelet-gate/metrics-resource @own-node")
            verified = "--cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
            assert agent.start().curl(f"{NODE_IP}:10250", "/metrics/resource", verified).status == 200
            assert agent.curl(f"{NODE_IP}:10250", "/pods", verified).status == 403
            assert any(event.get("sourceIPs") == [agent.address] for event in release.events())
            revoke()

    def test_serve_has_no_capability_and_no_key_but_the_serving_one(self, cluster, release):
        pod = release.pod_on()
        gate, _ = pod["spec"]["containers"]
        from_the_node = {volume["name"] for volume in pod["spec"]["volumes"] if "hostPath" in volume}
        assert gate["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert not from_the_node & {mount["name"] for mount in gate["volumeMounts"]}
        given = in_node_a(cluster, "sh", "-c",
                          f"cat /var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/*empty-dir/steer-notes/*")
        assert given.count("BEGIN PRIVATE KEY") == 1 and (cluster.pki / "kubelet-serving.key").read_text() in given

    def test_a_gate_may_change_no_pod_that_is_in_use(self, cluster, release, joined):
        own, other = (release.pod_on(node)["metadata"]["name"] for node in (NODE, joined.name))
        token = cluster.token(NAME, NAME, bound_to=("Pod", own))
        for pod in (own, other):
            answer = cluster.api_server.request(
                "PATCH", f"/api/v1/namespaces/{NAME}/pods/{pod}/status", None,
                {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"},
                json.dumps({"metadata": {"labels": {"app.kubernetes.io/component": "draining"}}}))
            assert "only its own pod, and only while that is being deleted" in answer.text, answer

    def test_the_gate_follows_a_real_rotation(self, cluster, release, joined, holder):
        pod = cluster.start_pod("default", joined.name)["metadata"]["name"]
        first = served_certificate(joined.kubelet)
        request, = (each["metadata"]["name"]
                    for each in cluster.api("GET", "/apis/certificates.k8s.io/v1/certificatesigningrequests")["items"]
                    if each["spec"]["username"] == f"system:node:{joined.name}")
        with never_failing(lambda: cluster.api_server.get(f"/api/v1/namespaces/default/pods/{pod}/log", cluster.admin)):
            cluster.kubectl("certificate", "approve", request)
            wait_for("the new certificate", lambda: served_certificate(joined.kubelet) != first)
        assert joined.kubelet.get("/pods", holder).status == 403
        assert cluster.kubectl("exec", pod, "--", "hostname").stdout == f"{pod}\n"

    def test_after_a_reboot_the_node_is_guarded_again_and_the_trail_says_that_it_was_open(
            self, cluster, release, joined, holder):
        before = time.time()
        cluster.script("reboot-node", joined.name)
        gap = wait_for("the gap", lambda: [event for event in release.events(joined.name) if reason_of(event)
                                           and seconds(event["stageTimestamp"]) > before], timeout=120)[0]
        assert reason_of(gap) == "node_started" and joined.kubelet.get("/pods", holder).status == 403

    def test_the_node_is_guarded_again_after_every_kind_of_blow(self, cluster, release, holder):
        def status():
            return status_from(cluster, NODE, NODE_IP, holder)

        def container(name):
            return next(each for each in release.pod_on()["status"]["containerStatuses"] if each["name"] == name)

        def gaps():
            return [event for event in release.events() if reason_of(event)][1:]

        for name in ("gate", "steer"):
            in_node_a(cluster, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL",
                      container(name)["containerID"].partition("://")[2])
            seen = set()
            wait_for(f"{name} to be back", lambda: seen.add(status()) or container(name)["restartCount"] == 1
                     and container(name)["ready"] and status() == 403)
            assert 200 not in seen and hostname_by_exec(cluster) == "web"
        cluster.script("kubelet")
        wait_for("the kubelet", lambda: cluster.api_server.get(WEB_LOG, cluster.admin).status == 200)
        assert status() == 403 and gaps() == []

        before = time.time()
        on_node(cluster, NODE, "nft", "flush", "ruleset")
        after = time.time()
        gap, = wait_for("the gap", gaps)
        assert reason_of(gap) == "rules_removed" and status() == 403
        assert before - 5 < seconds(gap["requestReceivedTimestamp"]) < after and before < seconds(gap["stageTimestamp"])
        assert 'kubelet_gate_unguarded_periods_total{reason="rules_removed"} 1' in metrics_of(cluster.node())
        restore_kube_proxys_rules(cluster)

    def test_helm_test_passes_and_names_a_node_that_was_taken_out(self, cluster, release, joined, holder):
        wait_for("the pods", lambda: all(map(is_ready, release.pods())))
        passed, said = release.test()
        assert passed and all(line in said for line in ["2 of 2 nodes are guarded", "kubectl exec: the API"]), said

        for node in (NODE, joined.name):
            cluster.kubectl("label", "node", node, "--overwrite", "kubelet-gate/inline=true")
        release.helm("upgrade", NAME, CHART, "--reuse-values", "--set=inline.nodeLabel=kubelet-gate/inline", "--wait")
        cluster.kubectl("label", "node", joined.name, "kubelet-gate/inline-")
        wait_for("its rules to go", lambda: not has_rules(cluster, joined.name), timeout=30)
        assert joined.kubelet.get("/pods", holder).status == 200
        passed, said = release.test()
        assert passed and f"{joined.name} is not guarded: it lacks the label kubelet-gate/inline=true" in said, said

    def test_uninstall_gives_the_port_back_and_leaves_nothing(self, cluster, release, holder):
        release.uninstall()
        wait_for("the rules to go", lambda: not has_rules(cluster), timeout=20)
        cluster.kubectl("label", "node", NODE, "kubelet-gate/inline-")
        assert status_from(cluster, NODE, NODE_IP, holder) == 200
        wait_for("kubectl logs", lambda: cluster.api_server.get(WEB_LOG, cluster.admin).status == 200, timeout=5)
        assert hostname_by_exec(cluster) == "web" and release.leftovers() == []


def restore_kube_proxys_rules(cluster):
    """It would notice by itself, but only after half a minute."""
    name = unique("nudge")

    def restored():
        cluster.kubectl("create", "service", "clusterip", name, "--tcp=80")
        cluster.kubectl("delete", "service", name)
        return "default/kubernetes" in on_node(cluster, NODE, "iptables", "--table=nat", "--list-rules").stdout
    wait_for("kube-proxy's rules", restored)


def test_upgrade_and_rollback_fail_no_request_and_end_no_session(cluster, tenants, tmp_path):
    folder, data = f"/var/lib/{unique('evidence')}", random.Random(1).randbytes(1 << 20)
    values = dict(audit={"hostPath": f"{folder}/audit"},
                  collector={"enabled": False},
                  sessionRecording={"enabled": True, "unsealed": True, "hostPath": f"{folder}/recordings"})
    scraper = cluster.account("get nodes/metrics")

    def kubectl(*arguments):
        return cluster.background("timeout", "400", "kubectl", *arguments, stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, bufsize=0)

    def answers(shell, line):
        shell.stdin.write(f"echo {line}\n".encode())
        return shell.stdout.readline() == f"{line}\n".encode()

    def draining():
        return cluster.api("GET", f"/api/v1/namespaces/{release.namespace}/pods"
                                  "?labelSelector=app.kubernetes.io/component%3Ddraining")["items"]

    with InlineRelease(cluster) as release:
        release.install(**values)
        with kubectl("exec", "-i", *WEB, "-c", "main", "--", "sh") as shell, \
                kubectl("exec", "-i", *WEB, "-c", "main", "--", "wc", "-c") as copy, \
                kubectl("logs", "--follow", *WEB, "-c", "echo") as log, slow_download(cluster, tmp_path / "pipe"):
            assert answers(shell, "before")
            copy.stdin.write(data)
            with never_failing(lambda: cluster.api_server.get(WEB_LOG, cluster.admin),
                               lambda: cluster.node().kubelet.get("/metrics/probes", scraper)):
                release.install(**values, legacyNodesProxy=True)
                assert "--legacy-nodes-proxy" in release.wait()["spec"]["containers"][0]["args"]
                assert hostname_by_exec(cluster) == "web"
                release.helm("rollback", NAME, "1", "--wait", "--timeout=150s")
                cluster.kubectl("delete", "pod", "--namespace", release.namespace, release.wait()["metadata"]["name"])
                release.wait()
            assert f'kubelet_gate_node_guarded{{node="{NODE}"}} 1' in metrics_of(cluster.node())
            wait_for("the first gate alone to be left over", lambda: len(draining()) == 1)

            line = unique("line")
            cluster.kubectl("exec", *WEB, "-c", "echo", "--", "sh", "-c", f"echo {line} >/proc/1/fd/1")
            assert f"{line}\n".encode() in log.stdout
            assert answers(shell, "after")
            shell.stdin.write(b"exit 5\n")
            assert shell.wait(30) == 5
            assert int(copy.communicate(data, 30)[0]) == 2 * len(data) and copy.returncode == 0
        wait_for("that gate to end", lambda: not draining())

    kept = cluster.node().path(folder)
    events = [json.loads(line) for line in (kept / "audit/audit.log").read_text().splitlines()]
    ends = [event["annotations"] for event in events
            if event["requestURI"].startswith("/exec/") and event["stage"] == "ResponseComplete"]
    assert [(end["kubelet-gate/outcome"], end["kubelet-gate/recording-state"]) for end in ends] == [("ok", "whole")] * 7
    assert all((kept / "recordings" / end["kubelet-gate/recording"]).is_file() for end in ends)
    assert len([event for event in events if reason_of(event)]) == 2  # before the install, and after the uninstall


def test_a_host_firewall_fails_the_install_and_leaves_the_kubelet_its_port(cluster, tenants, holder):
    with InlineRelease(cluster) as release:
        release.cleanup.callback(on_node, cluster, NODE, "nft", "delete table inet host")
        on_node(cluster, NODE, "nft", "table inet host { chain input { type filter hook input priority 0; "
                                      "tcp dport 10270 drop; }; }")
        with pytest.raises(AssertionError, match="not ready|deadline exceeded"):
            release.install("--timeout=20s")
        said = wait_for("the cause", lambda: re.search("went back from port 10270 to the kubelet.*", cluster.kubectl(
            "describe", "pods", "--namespace", release.namespace).stdout))[0]
        assert "firewall" in said and "value port" in said
        wait_for("the kubelet to answer", lambda: status_from(cluster, NODE, NODE_IP, holder) == 200)
        passed, said = release.test()
        assert not passed and f"FAILED  {NODE} is not guarded" in said, said


def test_pod_security_that_forbids_the_gate_is_named_before_anything_is_installed(cluster):
    with Release(cluster, "baseline") as release:
        with pytest.raises(AssertionError, match="Pod Security level baseline.*enforce=privileged.*shape=node"):
            release.install(shape="inline")
        assert release.leftovers() == []


def test_a_release_of_0_2_0_upgrades_with_its_kubelet_on_loopback(cluster, tenants, holder):
    """The old chart runs today's image, whose gate then works as that version's did. The kubelet signs for itself."""
    with cluster.kubelet_restarted("127.0.0.1", self_signed=True), InlineRelease(cluster) as release:
        cluster.kubectl("label", "node", NODE, "kubelet-gate/inline=true")
        release.cleanup.callback(cluster.kubectl, "label", "node", NODE, "kubelet-gate/inline-")
        version = cluster.run(BINARY, "version").stdout.split()[1]
        release.install(chart=RELEASED["0.2.0"], apiServer={"host": "localhost"}, image={"tag": version},
                        rbac={"acceptRootInEveryPod": True})
        old = release.wait()["metadata"]["name"]
        assert hostname_by_exec(cluster) == "web" and status_from(cluster, NODE, "127.0.0.1", holder) == 200

        def would_bind_the_api_server():
            return API_SERVER_USER in release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values",
                                                   "--dry-run=server").stdout

        assert would_bind_the_api_server()  # which the old gate needs
        release.install("--reuse-values")
        assert release.wait()["metadata"]["name"] != old and not would_bind_the_api_server()
        assert hostname_by_exec(cluster) == "web"
        assert cluster.kubectl("logs", *WEB, "--container=main").stdout == "hello-team-a\n"
        assert {status_from(cluster, NODE, host, holder) for host in (NODE_IP, "127.0.0.1")} == {403}


def test_the_same_command_guards_a_cluster_that_is_like_k3s(real_cluster_possible, tmp_path):
    with running_cluster("--like-k3s", borrow=False) as k3s:
        load_image(k3s)
        k3s.start_tenants()
        follow(k3s, tmp_path, blocks("install.md", "sh", "Guard every node")[0])
        assert hostname_by_exec(k3s) == "web"
        assert k3s.kubectl("logs", *WEB, "--container=main").stdout == "hello-team-a\n"
        assert status_from(k3s, NODE, "127.0.0.1", k3s.account("get nodes/proxy")) == 403
        event = next(each for each in InlineRelease(k3s, NAME).events() if each["requestURI"].startswith("/exec/"))
        assert (event["user"]["username"], event["sourceIPs"]) == ("system:apiserver", ["127.0.0.1"])


def test_check_inline_fails_where_the_api_server_goes_around_the_gate(cluster, tenants, start_gate):
    """The kubelet keeps its port here, so logs and exec work."""
    result = cluster.run(BINARY, "check-inline", "--namespace=team-b", "--pod=vault", "--admin-url",
                         start_gate().admin.url, "--kubeconfig", cluster.env["KUBECONFIG"], check=False)
    assert result.returncode == 1 and result.stdout.count("it works, but the gate never saw the call") == 2, result
