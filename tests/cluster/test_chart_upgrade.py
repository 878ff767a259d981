"""Changing what is installed: from the released chart to this one, and by kubectl apply as docs/gitops.md has it."""
import yaml

from chart import CHART, NAME, RELEASED, Release, served_certificate
from pages import blocks, follow


def test_a_release_of_chart_0_1_0_upgrades_and_rolls_back(cluster):
    """The old chart runs today's image, so this also shows that the gate still takes the released chart's flags."""
    current = yaml.safe_load((CHART / "Chart.yaml").read_text())
    caller = cluster.account("get nodes.kubelet-gate/stats", "get nodes.kubelet-gate/node-logs")
    with Release(cluster) as release:
        def state():
            gate = release.at(release.wait()["status"]["podIP"])
            return served_certificate(gate), [gate.get(path, caller).status for path in ("/stats/summary", "/logs/")]

        release.install(chart=RELEASED["0.1.0"], image={"tag": current["appVersion"]}, routes=["stats"])
        certificate, statuses = state()
        assert statuses == [200, 403]

        release.helm("upgrade", NAME, CHART, "--reuse-values")  # the new chart's own values are absent
        assert release.get("daemonset")["metadata"]["labels"]["helm.sh/chart"] == f"{NAME}-{current['version']}"
        assert state() == (certificate, [200, 403])
        passed, logs = release.test()
        assert passed and "the gate may get nodes/stats" in logs, logs

        release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values", "--set", "extraRoutes={node-logs}")
        assert state() == (certificate, [200, 200])
        release.helm("rollback", NAME, "1")
        assert state() == (certificate, [200, 403])


def test_the_output_of_helm_template_can_be_applied_again_and_with_other_routes(cluster, tmp_path):
    caller = cluster.account("get nodes.kubelet-gate/stats", "get nodes.kubelet-gate/node-logs")
    with Release(cluster) as release:
        prepare, apply = (step.replace(f"--namespace {NAME}", f"--namespace {release.namespace}")
                          .replace(f"{NAME}.{NAME}.svc", release.server_name) for step in blocks("gitops.md", "sh"))
        release.cleanup.callback(follow, cluster, tmp_path, apply.replace("apply", "delete --ignore-not-found"))
        follow(cluster, tmp_path, prepare.replace(f"kubectl create namespace {NAME}\n", ""), apply)
        first = release.wait()
        certificate = served_certificate(release.at(first["status"]["podIP"]))

        follow(cluster, tmp_path, apply)
        assert release.get("daemonset")["metadata"]["generation"] == 1

        follow(cluster, tmp_path, apply.replace("|", "--set 'routes={node-logs}' --set 'tls.publishTo={default}' |"))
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
