"""Changing what is installed: from the released charts to this one, and by kubectl apply as the manual has it."""
import concurrent.futures
import contextlib
import threading

import pytest
import yaml

from calls import wait_for
from chart import CHART, NAME, RELEASED, Release, served_certificate
from kube import NODE, RBAC
from node_accounts import POLICIES
from pages import blocks, follow

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
# The old charts run today's image, which also shows that the gate still takes their flags.
OLD_VALUES = dict(image={"tag": VERSION}, extraArgs=["--shutdown-delay-duration=3s"])
NO_PODS = dict(nodeSelector={"no": "node"}, upstream={"nodeAccounts": {"controller": {"nodeSelector": {"no": "node"}}}})


def objects(cluster, kinds):
    return set(cluster.kubectl("get", kinds, "-oname", f"--selector=app.kubernetes.io/instance={NAME}").stdout.split())


def shared_roles(cluster):
    return {each for each in objects(cluster, "clusterroles,clusterrolebindings")
            if each.endswith(("-upstream", "-retiring"))}


@contextlib.contextmanager
def no_failed_request(release, path, caller):
    service, done = release.at(release.get("service")["spec"]["clusterIP"]), threading.Event()
    wait_for("the Service", lambda: service.get(path, caller).status == 200)

    def ask():
        statuses = set()
        while not done.wait(0.1):
            statuses.add(service.get(path, caller).status)
        return statuses

    with concurrent.futures.ThreadPoolExecutor() as pool:
        statuses = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
    assert statuses.result() == {200}


@pytest.mark.parametrize("version", RELEASED)
def test_a_released_chart_upgrades_to_node_accounts_and_rolls_back(cluster, version):
    caller = cluster.account("get nodes.kubelet-gate/stats", "get nodes.kubelet-gate/node-logs")
    with Release(cluster) as release:
        def state():
            gate = release.at(release.wait()["status"]["podIP"])
            return served_certificate(gate), [gate.get(path, caller).status for path in ("/stats/summary", "/logs/")]

        release.install(chart=RELEASED[version], **OLD_VALUES)
        before, old_roles = state(), shared_roles(cluster)
        assert before[1] == [200, 403] and len(old_roles) == 2

        # With --reuse-values, the new chart's own values are absent, and the old defaults look like choices.
        for option in "--reuse-values", "--reset-then-reuse-values":
            accounts = f"{release.namespace}-nodes" if option == "--reuse-values" else f"{release.namespace}-again"
            with no_failed_request(release, "/stats/summary", caller):
                release.helm("upgrade", NAME, CHART, option, "--wait",
                             f"--set=upstream.nodeAccounts.namespace={accounts}")
                assert state() == before
                wait_for("the old role to go", lambda: not shared_roles(cluster))
            assert release.get("daemonset")["metadata"]["labels"]["helm.sh/chart"] == f"{NAME}-{VERSION}"
            assert f"using the node account {accounts}/{NODE}" in release.log()
            assert not cluster.review(f"system:serviceaccount:{release.namespace}:{NAME}", "get nodes/stats")["allowed"]

            release.helm("rollback", NAME, "1")
            assert state() == before and shared_roles(cluster) == old_roles
            assert not objects(cluster, "validatingadmissionpolicies,deployments")


def test_old_gates_keep_their_role_while_the_move_to_node_accounts_is_stuck(cluster):
    caller = cluster.account("get nodes.kubelet-gate/metrics-cadvisor")
    with Release(cluster) as release:
        release.install(chart=RELEASED["0.2.0"], **OLD_VALUES)
        old = release.at(release.wait()["status"]["podIP"])
        release.install(extraArgs=["--upstream-ready-check=/logs/"])  # for which it has no right
        wait_for("the new pod's complaint", lambda: "answered 403" in release.readiness())
        assert "keeping the ClusterRole" in cluster.kubectl(
            "logs", "--namespace", release.namespace, f"deployment/{NAME}-enroll").stdout
        assert old.get("/metrics/cadvisor", caller).status == 200  # the kubelet has no verdict on that in its cache

        release.helm("uninstall", NAME)
        wait_for("the copy of the role to go with the release", lambda: not shared_roles(cluster))


def test_a_released_gateway_upgrades_and_loses_its_lasting_token(cluster):
    path, caller = f"/api/v1/nodes/{NODE}/proxy/stats/summary", cluster.account("get nodes.kubelet-gate/stats")
    with Release(cluster) as release:
        release.install(chart=RELEASED["0.2.0"], shape="gateway", gateway={"apiService": {"create": True}},
                        image={"tag": VERSION})
        release.wait("deployment")
        assert release.get("secret", f"{NAME}-pod-reader")
        release.helm("upgrade", NAME, CHART, "--reuse-values", "--wait")
        assert release.at(release.wait("deployment")["status"]["podIP"]).get(path, caller).status == 200
        wait_for("the list of devices", lambda: cluster.api_server.get(
            "/apis/kubelet-gate/v1/devices", cluster.admin).status == 200)
        assert f"secret/{NAME}-pod-reader" not in release.leftovers()


@pytest.mark.parametrize("shape, other", [("inline", "node"), ("gateway", "inline")])
def test_a_change_of_shape_is_refused_before_anything_changes(cluster, shape, other):
    with Release(cluster, "privileged") as release:
        release.install(chart=RELEASED["0.2.0"], shape=shape, nodeSelector={"no": "node"}, routes=["stats"],
                        apiServer={"host": "localhost"}, rbac={"acceptRootInEveryPod": True})
        before = release.leftovers()
        result = release.helm("upgrade", NAME, CHART, f"--set=shape={other}", check=False)
        assert result.returncode and f"this release has shape={shape}" in result.stderr, result
        assert release.leftovers() == before and "deployed" in release.helm("status", NAME).stdout


def kustomize_as_post_renderer(cluster, folder):
    """Helm's options and environment for it. That is what Flux runs."""
    (folder / "kustomization.yaml").write_text("resources: [all.yaml]\nsortOptions: {order: fifo}\n")
    script = folder / "render"
    script.write_text(f"#!/bin/sh\ncat >{folder}/all.yaml && kubectl kustomize {folder}\n")
    script.chmod(0o755)
    if cluster.run("helm", "version", "--short").stdout.startswith("v3"):
        return f"--post-renderer={script}", {}
    (folder / "plugin").mkdir()
    (folder / "plugin/plugin.yaml").write_text(yaml.safe_dump({
        "apiVersion": "v1", "type": "postrenderer/v1", "name": "kustomize", "version": "1.0.0", "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": str(script)}]}}))
    return "--post-renderer=kustomize", {"HELM_PLUGINS": str(folder)}


@pytest.mark.parametrize("ending", ["upgrade", "uninstall"])
def test_with_a_post_renderer_a_policy_still_comes_before_the_controllers_rights(cluster, tmp_path, ending):
    def age(path):
        return int(cluster.api("GET", path)["metadata"]["resourceVersion"])

    option, env = kustomize_as_post_renderer(cluster, tmp_path)
    with Release(cluster) as release:
        command = ["upgrade", "--install", NAME, CHART, option, "--values=-",
                   f"--set=upstream.nodeAccounts.namespace={release.namespace}-nodes"]
        # It cannot succeed, so the first policy stays to be seen.
        result = release.helm(*command, "--wait", "--timeout=3s", input=yaml.safe_dump(NO_PODS), env=env, check=False)
        assert result.returncode
        rights = age(f"{RBAC}/clusterrolebindings/{NAME}-enroll")
        for kind in "validatingadmissionpolicies", "validatingadmissionpolicybindings":
            assert age(f"{POLICIES}/{kind}/{NAME}-enroll-first") < rights
        assert cluster.api("GET", f"{POLICIES}/validatingadmissionpolicies/{NAME}-enroll-first")["spec"] == \
            cluster.api("GET", f"{POLICIES}/validatingadmissionpolicies/{NAME}-enroll")["spec"]

        release.helm(*(command if ending == "upgrade" else ["uninstall", NAME]), input=yaml.safe_dump(NO_PODS), env=env)
        left = objects(cluster, "validatingadmissionpolicies,validatingadmissionpolicybindings")
        assert len(left) == (4 if ending == "upgrade" else 0), left


def test_the_output_of_helm_template_can_be_applied_again_and_with_other_routes(cluster, tmp_path):
    caller = cluster.account("get nodes.kubelet-gate/stats", "get nodes.kubelet-gate/node-logs")
    with cluster.kubelet_restarted(self_signed=True), Release(cluster, "privileged") as release:
        prepare, apply = (step.replace(f"--namespace {NAME}", f"--namespace {release.namespace}")
                          .replace(f"{NAME}.{NAME}.svc", release.server_name)
                          for step in blocks("install.md", "sh", "GitOps"))
        release.cleanup.callback(follow, cluster, tmp_path, apply.replace("apply", "delete --ignore-not-found"))
        follow(cluster, tmp_path, prepare.replace(f"kubectl create namespace {NAME}\n", ""), apply)
        first = release.wait()
        certificate = served_certificate(release.at(first["status"]["podIP"]))

        follow(cluster, tmp_path, apply)
        assert release.get("daemonset")["metadata"]["generation"] == 1

        other_values = "--set 'routes={healthz,node-logs}' --set 'tls.publishTo={default}' "
        follow(cluster, tmp_path, apply.replace("|", other_values + "|"))
        release.cleanup.callback(cluster.api, "DELETE", f"/api/v1/namespaces/default/configmaps/{NAME}-ca")
        gate = release.at(release.wait()["status"]["podIP"])
        assert served_certificate(gate) == certificate
        assert [gate.get(path, caller).status for path in ("/stats/summary", "/logs/")] == [403, 200]
        published = cluster.api("GET", f"/api/v1/namespaces/default/configmaps/{NAME}-ca")["data"]["ca.crt"]
        assert published == (tmp_path / "pki/ca.crt").read_text()


def test_helm_warns_while_it_has_no_ca_to_publish(cluster):
    values = dict(nodeSelector={"no": "node"}, tls={"source": "secret", "secretName": "own", "publishTo": ["default"]})
    with Release(cluster) as release:
        assert "nothing was published to tls.publishTo" in release.install(**values)
        cluster.kubectl("create", "secret", "generic", "own", "--namespace", release.namespace,
                        f"--from-file=ca.crt={cluster.ca}")
        assert "nothing was published" not in release.install(**values)
        published = cluster.api("GET", f"/api/v1/namespaces/default/configmaps/{NAME}-ca")["data"]["ca.crt"]
        assert published == cluster.ca.read_text()
