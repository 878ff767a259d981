"""The chart's schema, its refusals, and the objects that values lead to."""
import base64
import functools
import json
import re
import shutil

import pytest
import yaml
from cryptography import x509

from shipping import CHART, INLINE, ROOT, SHAPES, Rendered, helm, run, template

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
SCHEMA = json.loads((CHART / "values.schema.json").read_text())
CURRENT = "/var/lib/kubelet/pki/kubelet-server-current.pem"
ROTATING = {"certFile": CURRENT, "keyFile": CURRENT, "rotatesCertificate": True}
ENABLED = {"enabled": True}
SHARED = {"nodeAccounts": {"enabled": False}}
EVERYTHING = dict(
    legacyNodesProxy=True, tokenAudiences=["gate"], hostUsers=False, callerRoles={"create": True},
    tls={"source": "cert-manager"}, clientCA={"configMap": "callers"}, networkPolicy={"create": True},
    upstream={"trust": "config-map", "caConfigMap": "kubelets", "clientCertificate": {"secretName": "client"}},
    audit={"webhookSecret": "webhook", "policy": {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}},
    podMonitor={"create": True, "paths": ["/metrics/devices"], "tokenSecret": "token"},
    prometheusRule={"create": True}, dashboard={"create": True})
VARIANTS = SHAPES | {"everything": EVERYTHING, "rotating": INLINE | {"kubelet": ROTATING},
                     "kubeadm": {"upstream": {"trust": "kubelet-certificate"}, "clientCA": {"hostPath": "/ca.crt"}},
                     "evidence": {"audit": {"hostPath": "/var/lib/audit"},
                                  "sessionRecording": ENABLED | {"publicKey": "-----BEGIN PUBLIC KEY-----"}},
                     "observing": INLINE | {"observeOnly": True, "refuseRelayedCalls": True},
                     "unverified": {"upstream": {"trust": "insecure-skip-verify"}}}


@pytest.mark.parametrize("variant", VARIANTS)
def test_lint_is_clean(variant):
    said = helm("lint", "--strict", "--kube-version=1.34.3", CHART, values=VARIANTS[variant])
    assert "0 chart(s) failed" in said.stdout and "fail:" not in (said.stdout + said.stderr).lower()


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_flag_exists_and_every_file_is_mounted(binary, variant):
    chart = Rendered(**VARIANTS[variant])
    for pod in [chart.pod, *(each["spec"] for each in chart.all("Pod"))]:
        assert {mount["name"] for container in pod["containers"] for mount in container.get("volumeMounts", [])} == {
            volume["name"] for volume in pod.get("volumes", [])}
        for container in pod["containers"]:
            known = re.findall(r"^  (--[\w-]+)", run(binary, container["args"][0], "--help-all").stdout, re.MULTILINE)
            places = (*(mount["mountPath"] for mount in container.get("volumeMounts", [])),
                      "/var/run/secrets/kubernetes.io/", "/usr/share/kubelet-gate/policy/")
            for flag, _, value in (each.partition("=") for each in container["args"][1:]):
                assert flag in known
                if flag == "--steer-dir":
                    assert {f"{value}/steer", f"{value}/serve"} <= set(places)
                elif flag.endswith(("-file", "-files", "-path", "-dir", "-dirs", "sessions-key")):
                    assert value.startswith(places)


def test_versions_agree(binary):
    version = run(binary, "version").stdout.split()[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert Rendered().container["image"] == f"localhost/kubelet-gate:{version}"
    assert f"image: localhost/kubelet-gate:{version}\n" in (CHART / "examples/sidecar.yaml").read_text()


def test_the_schema_is_closed_and_has_the_keys_of_the_values():
    def compare(values, schema, extra=frozenset()):
        assert schema["additionalProperties"] is False
        assert values.keys() | extra == schema["properties"].keys()
        for key, value in values.items():
            if isinstance(value, dict) and value and key not in ("labels", "resources", "shapeDefaults"):
                compare(value, schema["properties"][key])
    compare(DEFAULTS, SCHEMA, {"global", "enabled"})


def test_the_templates_defaults_are_those_of_the_values():
    assert json.loads((CHART / "files/defaults.json").read_text()) == DEFAULTS, "run packaging/chart_defaults.py"


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_values_that_a_released_chart_lacks_get_their_defaults(tmp_path, version):
    """helm upgrade --reuse-values renders the new templates with the old chart's values.yaml."""
    released = helm("show", "values", ROOT / f"tests/cluster/released/kubelet-gate-{version}.tgz").stdout
    reusing = shutil.copytree(CHART, tmp_path / "chart")
    (reusing / "values.yaml").write_text(released)
    collector = {"witnessSecret": "s" * 48, "tls": {"secretName": "own", "caBundle": "-----BEGIN CERTIFICATE-----"}}
    for values in VARIANTS.values():  # with nothing that is generated anew each time
        inline = {"nodeLabel": "guard", "apiServerUsers": ["apiserver"]}  # these two keep their old defaults
        values = {"tls": {"source": "cert-manager"}, "inline": inline, "collector": collector} | values
        assert len({helm("template", chart, values=values).stdout for chart in (CHART, reusing)}) == 1


def test_messages_name_values_that_exist_for_flags_that_exist(binary):
    names = yaml.safe_load((CHART / "files/flag-names.yaml").read_text())
    flags = (ROOT / "docs/flags.md").read_text()
    for flag, name in names.items():
        assert re.search(f"`{flag}[ `]", flags), flag
        functools.reduce(dict.__getitem__, name.split("."), DEFAULTS | DEFAULTS["shapeDefaults"]["node"])
    env = {each["name"]: each.get("value", "") for each in Rendered().container["env"]}
    said = run(binary, "serve", "--memory-limit=x", env=env, check=False).stderr
    assert "resources.limits.memory: give a size" in said and "--memory-limit" not in said


def test_docs_name_only_values_that_exist():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    named = re.findall(r"--set(?:-file|-json)? '?([\w.]+)=", text)
    named += [name for name in re.findall(r"`(\w+(?:\.\w+)+)[=`]", text)
              if name.split(".")[0] in DEFAULTS and not name.endswith((".crt", ".key", ".log"))]
    assert len(named) > 20
    for name in named:
        level = DEFAULTS
        for key in name.split("."):
            assert key in level, name
            level = level[key]


@pytest.mark.parametrize("values, complaint", [
    ({"shap": "node"}, "shap"),
    ({"tls": {"generated": {"day": 3}}}, "day"),
    ({"shape": "sidecar"}, "shape"),
    ({"routes": []}, "routes"),
    ({"routes": ["metrics"]}, 'no route "metrics"'),
    ({"audit": {"hostPath": "/var/log"}}, "audit.hostPath: the kubelet serves all of /var/log"),
    ({"audit": {"hostPath": "/var/lib/../log//gate/"}}, "the kubelet serves all of /var/log"),
    ({"audit": {"hostPath": "/var/lib/audit"}, "shape": "gateway"}, "cannot keep files"),
    ({"audit": {"hostPath": "/var/lib/audit"}, "hostUsers": False}, "hostUsers=false cannot"),
    ({"observeOnly": True, "upstream": SHARED}, "forwards every kind of call"),
    ({"observeOnly": True, "shape": "gateway"}, "not for a gateway"),
    ({"sessionRecording": ENABLED | {"hostPath": "/var/log/pods"}}, "sessionRecording.hostPath: the kubelet serves"),
    ({"sessionRecording": ENABLED | {"hostPath": "/a"}, "audit": {"hostPath": "/a/"}}, "for recordings alone"),
    ({"sessionRecording": {"publicKey": "-----BEGIN PRIVATE KEY-----"}}, "publicKey"),
    ({"sessionRecording": ENABLED}, "or set sessionRecording.unsealed=true"),
    ({"sessionRecording": {"maxAge": 30}}, "maxAge"),
    ({"extraRoutes": ["logs"]}, 'no route "logs"'),
    ({"extraRoutes": ["exec"], "upstream": SHARED}, "for exec the gate needs nodes/proxy"),
    ({"tls": {"source": "secret", "secretName": "own", "publishTo": ["agents"]}}, "no CA to publish"),
    ({"tls": {"source": "cert-manager", "publishTo": ["agents"]}}, "no CA to publish"),
    (INLINE | {"tls": {"publishTo": ["agents"]}}, "no CA to publish"),
    ({"extraArgs": ["--routes=exec"]}, "extraArgs"),
    ({"updateBatch": 0}, "updateBatch"),
    ({"port": 443}, "port"),
    ({"adminPort": 10270}, "adminPort must differ"),
    ({"port": 10250, "node": {"hostPort": True}}, "use shape=inline"),
    ({"tls": {"caBundle": "-----BEGIN CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----"}}, "caBundle"),
    ({"tls": {"source": "secret"}}, "go together"),
    ({"tls": {"secretName": "own"}}, "go together"),
    ({"tls": {"source": "kubelet"}}, "is for shape=inline"),
    ({"upstream": {"caConfigMap": "ca"}}, "go together"),
    ({"upstream": {"clientCertificate": {"hostPath": "/pki"}}}, "list the nodes"),
    ({"shape": "gateway", "upstream": {"nodeAccounts": ENABLED}}, "one node's account"),
    ({"upstream": {"nodeAccounts": ENABLED, "clientCertificate": {"secretName": "own"}}}, "not both"),
    ({"upstream": {"nodeAccounts": ENABLED}, "rbac": {"create": False}}, "needs rbac.create=true"),
    ({"upstream": {"nodeAccounts": ENABLED | {"namespace": "guard"}}}, "cannot be the release's own"),
    ({"policy": {"apiVersion": "kubelet-gate/v1", "kind": "Policy", "routes": [{"name": "x"}]}}, "an upstreamRight"),
    ({"serviceAccount": {"create": False}}, "name the account"),
    ({"podMonitor": {"paths": ["/metrics"]}}, "needs podMonitor.tokenSecret"),
    ({"shape": "gateway", "routes": ["checkpoint"]}, "no sensitive route"),
    ({"shape": "gateway", "upstream": {"trust": "kubelet-certificate"}}, "one node's files"),
    (INLINE | {"rbac": {}, "upstream": SHARED}, "acceptRootInEveryPod"),
    (INLINE | {"port": 10248}, "the port two above"),
    (INLINE | {"routes": ["stats"]}, "needs container-logs"),
    (INLINE | {"apiServer": {"host": "https://192.0.2.1:6443"}}, "host"),
    ({"kubelet": ROTATING | {"rotatesCertificate": False}, "upstream": {"trust": "kubelet-certificate"}},
     "one that the kubelet replaces"),
    (INLINE | {"hostUsers": False}, "hostUsers=false cannot"),
    (INLINE | {"networkPolicy": {"create": True}}, "does not apply"),
], ids=lambda each: each if isinstance(each, str) else "")
def test_bad_values_are_refused(values, complaint):
    result = template(values, check=False)
    assert result.returncode != 0 and complaint in result.stderr


def test_the_generated_certificate_names_the_service_and_its_ca_key_is_in_no_pod():
    chart = Rendered(tls={"extraNames": ["gate.example.com", "192.0.2.7", "2001:db8::7"], "publishTo": ["a", "guard"]})
    serving, authority = chart.one("Secret", "-tls"), chart.one("Secret", "-ca")
    certificate = x509.load_pem_x509_certificate(base64.b64decode(serving["data"]["tls.crt"]))
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {"gate-kubelet-gate.guard.svc", "gate.example.com"} <= set(names.get_values_for_type(x509.DNSName))
    assert [str(each) for each in names.get_values_for_type(x509.IPAddress)] == ["192.0.2.7", "2001:db8::7"]
    published = {each["metadata"]["namespace"]: each["data"] for each in chart.all("ConfigMap")}
    bundle = {"ca.crt": base64.b64decode(authority["data"]["tls.crt"]).decode()}
    assert published == {"a": bundle, "guard": bundle}
    assert json.dumps(chart.objects).count(authority["data"]["tls.key"]) == 1
    pods = json.dumps([chart.pod, chart.all("Pod")])
    assert re.findall(r'"secret(?:Name": |": \{"name": )"([\w-]+)', pods) == [serving["metadata"]["name"]] * 2


def test_cert_manager_issues_what_the_pods_mount():
    chart = Rendered(tls={"source": "cert-manager"})
    request = chart.one("Certificate")["spec"]
    assert chart.all("Secret") == []
    assert [volume["secret"]["secretName"] for volume in chart.pod["volumes"]] == [request["secretName"]]
    assert request["issuerRef"]["name"] == chart.one("Issuer", "-issuer")["metadata"]["name"]
    assert chart.one("Issuer", "-issuer")["spec"]["ca"]["secretName"] == \
        chart.one("Certificate", "-issuer")["spec"]["secretName"] != request["secretName"]

    issuer = {"name": "company", "kind": "ClusterIssuer"}
    chart = Rendered(tls={"source": "cert-manager", "certManager": {"issuerRef": issuer}})
    assert chart.all("Issuer") == [] and chart.one("Certificate")["spec"]["issuerRef"] == issuer


def test_inline_needs_no_value_and_only_steer_sees_the_nodes_files():
    chart = Rendered(shape="inline")
    gate, steer = chart.pod["containers"]
    assert (chart.all("Service"), chart.pod["dnsPolicy"]) == ([], "Default")
    assert chart.pod["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert [mount["name"] for mount in gate["volumeMounts"]] == ["steer-notes", "serve-notes"]
    assert [each["securityContext"]["capabilities"] for each in (gate, steer)] == [
        {"drop": ["ALL"]}, {"drop": ["ALL"], "add": ["NET_ADMIN"]}]
    assert {mount["name"] for mount in steer["volumeMounts"] if not mount.get("readOnly")} == {
        "steer-notes", "node-claim", "node-disk"}


def test_inline_still_takes_what_it_would_find_as_values():
    chart = Rendered(**INLINE, clientCA={"hostPath": "/ca.crt"}, kubelet={"keyFile": "/opt/pki/tls.key"},
                     inline={"nodeLabel": "guard", "drain": "1h30m"})
    steer = chart.pod["containers"][1]
    assert {"name": "KUBERNETES_SERVICE_HOST", "value": "192.0.2.1"} in chart.container["env"]
    assert "--key-dirs=/host/opt/pki" in steer["args"] and "--client-ca-files" not in str(steer["args"])
    assert {"name": "node-key", "mountPath": "/host/opt/pki", "readOnly": True} in steer["volumeMounts"]
    assert (chart.pod["nodeSelector"]["guard"], chart.pod["terminationGracePeriodSeconds"]) == ("true", 5460)


@pytest.mark.parametrize("values, surges", [
    ({}, True), ({"node": {"hostPort": True}}, False), ({"node": {"hostNetwork": True}}, False), (INLINE, True)])
def test_an_update_surges_only_without_a_host_port(values, surges):
    chart = Rendered(**values)
    update = chart.workload["spec"]["updateStrategy"]["rollingUpdate"]
    assert (update["maxSurge"] != 0, update["maxUnavailable"] == 0) == (surges, surges)
    assert ("hostPort" in str(chart.pod["containers"])) != surges


def test_an_update_never_has_two_gates_write_the_same_files():
    update = Rendered(**VARIANTS["evidence"]).workload["spec"]["updateStrategy"]["rollingUpdate"]
    assert update["maxSurge"] == 0


def test_the_service_keeps_traffic_on_the_node():
    assert Rendered().one("Service")["spec"]["internalTrafficPolicy"] == "Local"
    assert Rendered(shape="gateway").one("Service")["spec"]["internalTrafficPolicy"] == "Cluster"


def test_empty_values_replace_the_shapes_defaults():
    assert {"priorityClassName", "tolerations"} <= Rendered().pod.keys()
    chart = Rendered(priorityClassName="", tolerations=[], resources={"limits": {"memory": "1Gi"}})
    assert not {"priorityClassName", "tolerations"} & chart.pod.keys()
    assert chart.container["resources"] == {"limits": {"memory": "1Gi"}}


@pytest.mark.parametrize("values, limit", [
    ({}, "256Mi"), (INLINE, "512Mi"), ({"resources": {"limits": {"memory": "1.5G"}}}, "1.5G"),
    ({"resources": {"limits": {"memory": 268435456}}}, "268435456"), ({"resources": {"requests": {"cpu": 1}}}, None)])
def test_the_gate_is_told_its_containers_memory_limit(values, limit):
    assert Rendered(**values).flags.get("--memory-limit") == limit


def test_an_inline_gate_is_told_who_the_api_server_is():
    assert Rendered(**INLINE, inline={"apiServerUsers": ["a", "b"]}).flags["--api-server-users"] == "a,b"


def test_the_platform_can_choose_the_user():
    chart = Rendered(podSecurityContext={"runAsUser": None, "runAsGroup": None, "fsGroup": None})
    assert chart.pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def test_the_longest_release_name_gives_distinct_and_valid_names():
    chart = Rendered(release="r" * 53, **EVERYTHING)
    names = [(each["kind"], each["metadata"]["name"]) for each in chart.objects]
    assert len(set(names)) == len(names)
    assert all(len(name) <= 63 for kind, name in names if kind in ("Service", "Pod", "DaemonSet"))
