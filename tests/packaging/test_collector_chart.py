"""The collector's objects, as rendered."""
from shipping import Rendered, template

RECORDING = {"enabled": True, "unsealed": True}
ON = {"enabled": True}
CA = "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n"


def collector_pod(chart):
    return chart.one("Deployment", "-collector")["spec"]["template"]["spec"]


def test_the_witness_never_refuses_and_the_collector_has_few_rights():
    chart = Rendered(shape="inline", sessionRecording=RECORDING)
    witness, = chart.one("ValidatingWebhookConfiguration", "-collector")["webhooks"]
    assert (witness["failurePolicy"], witness["timeoutSeconds"]) == ("Ignore", 1)
    assert chart.all("APIService") == [] and collector_pod(chart)["securityContext"]["runAsNonRoot"]
    assert {right for right in chart.rights_of("gate-kubelet-gate-collector") if "reviews." not in right} == {
        "get pods", "get clusterroles.rbac.authorization.k8s.io gate-kubelet-gate-collector",
        *(f"{verb} validatingwebhookconfigurations.admissionregistration.k8s.io" for verb in ("list", "watch")),
        *(f"{verb} apiservices.apiregistration.k8s.io v1.evidence.kubelet-gate" for verb in ("create", "patch"))}
    assert chart.pod["enableServiceLinks"] and "_COLLECTOR_SERVICE_HOST" in chart.flags["--collector"]


def test_only_an_inline_release_has_a_witness_and_only_recording_a_collector():
    assert Rendered(shape="node", sessionRecording=RECORDING, collector=ON).all("ValidatingWebhookConfiguration") == []
    assert "--collector" not in Rendered(shape="inline").flags
    assert "--collector" not in Rendered(shape="inline", sessionRecording=RECORDING, collector={"enabled": False}).flags
    assert "sessionRecording.enabled" in template({"shape": "inline", "collector": ON}, check=False).stderr


def test_given_its_secrets_and_a_volume_it_renders_the_same_each_time():
    bucket = {"csi": {"driver": "bucket.example.com"}}
    values = dict(shape="inline", sessionRecording=RECORDING, collector=ON | {
        "witnessSecret": "a" * 24, "tls": {"secretName": "own", "caBundle": CA}, "storage": {"volume": bucket}})
    chart = Rendered(**values)
    assert chart.objects == Rendered(**values).objects and chart.all("PersistentVolumeClaim") == []
    assert {"name": "evidence", **bucket} in collector_pod(chart)["volumes"]
