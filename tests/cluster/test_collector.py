"""The collector on a cluster of two nodes. The tests share one release, and run in this order.

Nothing here reads the API server's audit log. With KUBELET_GATE_AUDIT_LOG=off, the cluster has none.
"""
import concurrent.futures
import contextlib
import json
import re
import subprocess
import time
import uuid

import pytest

from calls import Caller, Server, wait_for
from chart import CHART, NAME, is_ready
from evidence import API, API_SERVICE, COLLECTOR, CollectingRelease, in_cluster, other_webhook
from gates import BINARY
from guarding import API_SERVER_USER
from kube import BUSYBOX, NODE, unique
from pages import blocks, follow
from streams import STDOUT, Spdy

WEB = "web", "--container=main"
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, bufsize=1)


@pytest.fixture(scope="module")
def keys(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("laptop")
    cluster.run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out",
                folder / "private.pem")
    cluster.run("openssl", "pkey", "-in", folder / "private.pem", "-pubout", "-out", folder / "public.pem")
    return folder


@pytest.fixture(scope="module")
def second_node(cluster):
    with cluster.added_nodes() as (node,):
        yield node


@pytest.fixture(scope="module")
def release(cluster, tenants, second_node, keys):
    with CollectingRelease(cluster, keys / "public.pem") as release:
        yield release


def played(cluster, keys, session):
    """What a session printed, as the tools fetch it from the cluster."""
    return cluster.run(BINARY, "session", "export", "--cluster", "--text", "--key", keys / "private.pem",
                       "--id", session["metadata"]["name"], check=False)


def answers(shell, line):
    shell.stdin.write(f"echo {line}\n")
    return shell.stdout.readline() == f"{line}\n"


def namings(rows):
    """Checks that no name is wrong, by the exit code that each person chose."""
    for row in rows:
        truth = f"person-{row['status']['exitCode']}"
        assert row["spec"].get("person", truth) == truth and truth in row["spec"].get("candidates", truth).split(", ")
    return [row["spec"]["naming"] for row in rows]


def test_without_a_volume_the_install_fails_and_leaves_no_api_service(cluster, release):
    def install(*options):
        return release.helm("install", NAME, CHART, "--set=shape=inline", *options, "--values=-",
                            input=json.dumps(release.values), check=False)
    assert "this cluster has no default StorageClass" in install().stderr and release.leftovers() == []

    # A class whose provisioner is missing cannot be told from a slow one.
    classes, name = "/apis/storage.k8s.io/v1/storageclasses", unique("broken")
    cluster.api("POST", classes, {"metadata": {"name": name}, "provisioner": "example.com/absent"})
    try:
        failed = install(f"--set=collector.storage.className={name},inline.nodeLabel=none", "--wait", "--timeout=8s")
        assert failed.returncode != 0 and COLLECTOR in failed.stderr
        assert cluster.api_server.get(API_SERVICE, cluster.admin).status == 404
    finally:
        cluster.api("DELETE", f"{classes}/{name}")
        release.helm("uninstall", NAME, "--wait")
        cluster.kubectl("delete", "pvc", COLLECTOR, "--namespace", release.namespace)


def test_each_kind_of_session_has_its_person(cluster, release, second_node, keys):
    release.provide_volume()
    release.let_people_in()
    release.install(**release.values)
    far = cluster.start_pod("team-a", second_node.name)["metadata"]["name"]
    release.cleanup.callback(cluster.kubectl, "delete", "pod", "--namespace=team-a", far, "--ignore-not-found")

    assert cluster.run(*release.kubectl_of("alice"), "exec", "-i", far, "--", "sh", input="echo hello; exit 3\n",
                       check=False).returncode == 3
    cluster.run(*release.kubectl_of("bob"), "cp", "--container=main", "web:/tmp/index.html", keys / "copy",
                env={"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false"})
    with cluster.background(*release.kubectl_of("carol"), "attach", "-i", "web", "--container=echo", **PIPES) as shell:
        shell.stdin.write("attached\n")
        assert "attached" in shell.stdout.readline()
    cluster.run(*release.kubectl_of("dave"), "debug", "-i", far, f"--image={BUSYBOX}", "--image-pull-policy=Never",
                "--profile=general", "--", "sh", input="exit\n")
    with cluster.background(*release.kubectl_of("erin"), "port-forward", "web", ":8080", **PIPES) as forward:
        page = Server("http://" + re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]).get("/")
        assert page.text == "hello-team-a\n"

    rows = {row["spec"].get("person"): row for row in release.wait_for_sessions(5, selector="recording!=unfinished")}
    assert {person: (row["spec"]["type"], row["spec"]["node"], row["status"]["recording"])
            for person, row in rows.items()} == {
        "alice": ("exec", second_node.name, "whole"), "bob": ("exec", NODE, "whole"),
        "carol": ("attach", NODE, "whole"), "dave": ("attach", second_node.name, "whole"),
        "erin": ("portforward", NODE, "none")}
    assert rows["erin"]["status"]["bytesSent"] > len(page.text) and rows["erin"]["status"]["bytesReceived"] > 0
    for person, row in rows.items():
        name = row["metadata"]["name"]
        events = [event for event in release.events(row["spec"]["node"]) if event["auditID"] == name]
        assert events and {event["annotations"]["kubelet-gate/person"] for event in events} == {person}
        if person != "erin":
            recording = cluster.kubectl("get", "--raw", f"{API}/namespaces/team-a/sessions/{name}/recording").stdout
            assert json.loads(recording.split("\n")[0])["person"] == person and "sealedKey" in recording

    table = cluster.kubectl("get", "sessions", "--all-namespaces").stdout.splitlines()
    assert table[0].split() == ["NAMESPACE", "NAME", "PERSON", "POD", "CONTAINER", "NODE", "TTY", "STARTED",
                                "DURATION", "EXIT", "RECORDING", "COMMAND"]
    assert re.fullmatch(rf"team-a +\S+ +alice +{far} +main +{second_node.name} +false +\S+Z +\d+s +3 +whole +sh",
                        table[1])
    wait_for("the schema", lambda: "Who opened it" in cluster.kubectl("explain", "sessions.spec", check=False).stdout)


def test_the_auditors_three_commands(cluster, release, keys):
    name = release.sessions(selector="person=alice")[0]["metadata"]["name"]
    steps = blocks("sessions.md", "sh", "Find a session and play it")[0]
    shown = follow(cluster, keys, steps.replace("45d38b68", name[:8]).replace(" --until today", ""))
    assert shown.count(name[:8]) >= 2 and "hello" in shown
    pod = release.collector_pod()["metadata"]["name"]
    log = cluster.kubectl("logs", "--namespace", release.namespace, pod).stdout
    assert any('"username":"admin"' in line and f"{name}/recording" in line for line in log.splitlines())


def test_a_tenant_sees_only_its_namespace(cluster, release):
    cluster.kubectl("exec", "--namespace=team-b", "vault", "--", "true")
    release.wait_for_sessions(1, selector="metadata.namespace=team-b")
    tenant = cluster.account("list sessions.evidence.kubelet-gate", namespace="team-b")
    listed = cluster.api_server.get(f"{API}/namespaces/team-b/sessions", tenant).json()["items"]
    assert {row["spec"]["pod"] for row in listed} == {"vault"}
    for path in "/sessions", "/namespaces/team-a/sessions", \
                f"/namespaces/team-b/sessions/{listed[0]['metadata']['name']}/recording":
        assert cluster.api_server.get(API + path, tenant).status == 403
    for role in cluster.api("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles")["items"]:
        assert "evidence.kubelet-gate" not in json.dumps([rule.get("apiGroups") for rule in role.get("rules") or []]) \
            or role["metadata"]["name"] == f"{NAME}-session-reader"


def test_twenty_people_who_run_one_command_get_no_wrong_name(cluster, release):
    def judge(user, command):
        kind = command[-1].split(".")[0]
        time.sleep({"slow": 6, "uneven": 6 if user[-1] in "02468" else 0}.get(kind, 0))
        return (user, kind) != ("person-4", "denied")

    def is_naming():
        word = unique("word")
        cluster.run(*release.kubectl_of("person-0"), "exec", *WEB, "--", "true", word)
        return release.wait_for_sessions(1, word)[0]["spec"]["naming"] == "named"

    def crowd(kind, count, pause, expected):
        """A busy machine misses the deadlines of naming, which costs names and is tried again. None may be wrong."""
        for attempt in range(4):
            word = unique(f"{kind}.{attempt}")
            release.run_crowd(word, count, pause)
            found = set(namings(release.wait_for_sessions(count - (kind in ("refused", "denied")), word)))
            if found <= expected:
                return word
            wait_for("the witness", is_naming)
        pytest.fail(f"{kind}: {found}")

    policy = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": unique("refuse")}}
    objects = [{**policy, "kind": "ValidatingAdmissionPolicy", "spec": {
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CONNECT"], "resources": ["pods/exec"]}]},
        "validations": [{"expression": "request.userInfo.username != 'person-4' || "
                                       "!object.command.exists(word, word.startsWith('refused.'))"}]}},
        {**policy, "kind": "ValidatingAdmissionPolicyBinding",
         "spec": {"policyName": policy["metadata"]["name"], "validationActions": ["Deny"]}}]
    cluster.apply(*objects)
    with contextlib.ExitStack() as stack:
        for each in objects:
            stack.callback(cluster.kubectl, "delete", each["kind"], each["metadata"]["name"])
        either = {"named", "ambiguous"}
        crowd("together", 20, 0, either)
        stack.enter_context(other_webhook(cluster, judge))
        with concurrent.futures.ThreadPoolExecutor() as pool:
            others = pool.submit(lambda: [crowd(kind, 8, 1, either) for kind in ("denied", "uneven", "slow")])
            refused = pool.submit(crowd, "refused", 20, 1, {"named"})
            crowd("apart", 20, 1, {"named"})
        assert refused.result()

        # Given longer than the other webhook takes, the witness lets them through one by one.
        release.install(**release.values, collector={"witnessTimeoutSeconds": 10})
        crowd("slow", 20, 1, {"named"})
    release.install(**release.values)
    denied = release.wait_for_sessions(1, others.result()[0], "recording=unrecorded")
    assert {row["spec"].get("person") for row in denied} <= {"person-4", None}


def test_a_call_that_nobody_asked_for_is_flagged_and_cannot_be_given_a_name(cluster, release):
    collector = release.collector_listener()
    review = {"request": {"uid": "1", "operation": "CONNECT", "subResource": "exec", "namespace": "team-a",
                          "name": "web", "userInfo": {"username": "alice"},
                          "object": {"stdout": True, "container": "main", "command": ["echo", "stolen"]}}}
    for path in "/witness", "/witness/" + "a" * 40:
        assert collector.request("POST", path, None, {}, json.dumps(review)).status == 401

    stolen = Caller(API_SERVER_USER, certificate=(cluster.pki / "apiserver-kubelet-client.crt",
                                                  cluster.pki / "apiserver-kubelet-client.key"))
    with Spdy.to_command(cluster.node().kubelet, stolen, "/exec/team-a/web/main?command=echo&command=stolen&output=1",
                         [STDOUT]) as tunnel:
        tunnel.read_until(STDOUT, b"stolen")
        assert 'collector_namings_total{naming="unasked"} 1\n' in release.collector_admin().get("/metrics").text
    row, = release.wait_for_sessions(1, "stolen")
    assert row["spec"]["naming"] == "unasked" and "person" not in row["spec"]


def test_a_gates_token_opens_nothing_but_its_own_nodes_evidence(cluster, release, second_node):
    collector = release.collector_listener()
    bound = "Pod", release.pod_on(second_node.name)["metadata"]["name"]
    to_collector = Caller("gate", cluster.token(release.namespace, NAME, ["kubelet-gate-collector"], bound))
    to_api_server = Caller("gate", cluster.token(release.namespace, NAME, bound_to=bound))
    row = release.sessions(selector=f"person=bob,node={NODE}")[0]
    name, day = row["metadata"]["name"], row["spec"]["started"][:10]
    path = f"{API}/namespaces/team-a/sessions/{name}/recording"
    recording = cluster.kubectl("get", "--raw", path).stdout
    event = next(event for event in release.events() if event["auditID"] == name)

    assert collector.get(path, to_collector).status == cluster.api_server.get(path, to_api_server).status == 403
    for secret in (f"/api/v1/namespaces/{release.namespace}/secrets/{COLLECTOR}",
                   f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{COLLECTOR}"):
        assert cluster.api_server.get(secret, to_api_server).status == 403
    for target, body in [(f"recordings/{day}/{name}/0", recording),
                         (f"events/{day}/{uuid.uuid4()}/0", json.dumps(event) + "\n")]:
        assert collector.request("POST", f"/gate/v1/{target}", to_collector, {}, body).status == 400
    assert cluster.kubectl("get", "--raw", path).stdout == recording


def test_losing_the_right_ends_that_persons_shell_alone(cluster, release):
    revoke = cluster.grant("frank", "get pods", "* pods/exec", namespace="team-a")
    with cluster.background("kubectl", "--as=frank", "--namespace=team-a", "exec", "-i", *WEB, "--", "sh",
                            **PIPES) as franks:
        assert answers(franks, "one")
        with cluster.background(*release.kubectl_of("grace"), "exec", "-i", *WEB, "--", "sh", **PIPES) as graces:
            assert answers(graces, "two")
            revoke()
            assert franks.wait(40) != 0 and "frank" in franks.stderr.read()
            assert answers(graces, "three")
    assert release.wait_for_sessions(1, selector="person=frank,recording=whole")[0]["status"]["outcome"] == "revoked"


def test_a_stopped_or_full_collector_fails_no_command_and_loses_nothing(cluster, release, keys):
    def run(word):
        assert cluster.run(*release.kubectl_of("heidi"), "exec", *WEB, "--", "echo", word).stdout == f"{word}\n"

    release.signal_collector("SIGSTOP")
    run("frozen")
    release.signal_collector("SIGKILL")
    run("killed")
    release.wait_for_collector()
    in_cluster(cluster, "sh", "-c", f"cat /dev/zero >{release.volume}/filler", check=False)
    run("full")
    wait_for("a refusal",
             lambda: "collector_store_failures_total 0" not in release.collector_admin().get("/metrics").text)
    assert release.sessions("full") == [] and release.sessions(selector="person=alice")
    in_cluster(cluster, "rm", f"{release.volume}/filler")
    for word in "frozen", "killed", "full":
        row, = release.wait_for_sessions(1, word)
        assert word in played(cluster, keys, row).stdout
        assert row["spec"].get("person") == "heidi" or word != "full" and row["spec"]["naming"] == "unknown"


def test_a_session_outlives_its_node(cluster, release, second_node, keys):
    wait_for("the node's gate", lambda: is_ready(release.pod_on(second_node.name)))
    pod = cluster.start_pod("team-a", second_node.name)["metadata"]["name"]
    script = "i=0; while sleep 0.5; do echo tick-$((i += 1)); done"
    with cluster.background(*release.kubectl_of("ivan"), "exec", pod, "--", "sh", "-c", script, **PIPES) as shell:
        while shell.stdout.readline() != "tick-14\n":
            assert shell.poll() is None
        cluster.remove_node(second_node.name)
    row, = release.sessions(selector="person=ivan")
    shown = played(cluster, keys, row)
    assert row["status"] == {"recording": "unfinished"} and "tick-4" in shown.stdout
    assert re.search("unfinished|no end|incomplete", shown.stdout + shown.stderr)


def test_an_uninstall_removes_the_api_service_and_keeps_the_evidence(cluster, release):
    release.uninstall()
    wait_for("the APIService to go", lambda: cluster.api_server.get(API_SERVICE, cluster.admin).status == 404)
    assert release.get("pvc", COLLECTOR)["status"]["phase"] == "Bound"
