"""The gate's commands read a kubeconfig as kubectl does: both send the same token, or neither sends anything."""
import base64
import json
import ssl

import pytest

from certificates import presenting
from chain_cases import authority, leaf
from listener import Listener

CONTEXT = "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
ANCHORS = "anchors: [&a {token: a}, &b {token: b}, &again {<<: *b}]\n"
EXEC_V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!/bin/sh
printf %s "$KUBERNETES_EXEC_INFO" >"$(dirname "$0")/info"
echo '{json.dumps({"kind": "ExecCredential", "apiVersion": EXEC_V1, "status": {"token": "plugin"}})}'
"""


def clusters(fields="certificate-authority: ca.crt", server="$URL"):
    return f"clusters: [{{name: k, cluster: {{server: '{server}', {fields}}}}}]\n"


def users(user="{token: a}"):
    return f"users: [{{name: u, user: {user}}}]\n"


def config(user="{token: a}", **cluster):
    return ANCHORS + CONTEXT + clusters(**cluster) + users(user)


def plugin(fields=""):
    return f"{{exec: {{apiVersion: {EXEC_V1}, command: ./plugin, interactiveMode: Never, {fields}}}}}"


# The text of the file, or of each file, and the token that must be sent.
CASES = {
    "plain": (config(), "a"),
    "an alias": (config("*b"), "b"),
    "a merge key": (config("{<<: *b}"), "b"),
    "a merge key with a tag, as yq writes it": (config("{!!merge <<: *b}"), "b"),
    "a merge of a merge": (config("{<<: *again}"), "b"),
    "a key after a merge": (config("{<<: *a, token: own}"), "own"),
    "a key before a merge": (config("{token: own, <<: *a}"), "a"),
    "a merge of a list": (config("{<<: [*b, *a]}"), "b"),
    "two merges": (config("{<<: *a, <<: *b}"), "b"),
    "a quoted merge key": (config("{token: own, '<<': *a}"), "own"),
    "a merge of a string": (config("{token: a, <<: text}"), None),
    "a merge at the top": ("base: &base\n  " + users() + "<<: *base\n" + CONTEXT + clusters(), "a"),
    "a repeated key": (config("{token: a, token: b}"), "b"),
    "a repeated list": (config() + users("*b"), "b"),
    "a repeated key in JSON": ('{"current-context": "d", "current-context": "c",\n\t"contexts": [{"name": "c", '
                               '"context": {"cluster": "k", "user": "u"}}], "clusters": [{"name": "k", "cluster": '
                               '{"server": "$URL", "certificate-authority": "ca.crt"}}], '
                               '"users": [{"name": "u", "user": {"token": "a"}}]}', "a"),
    "a second document": (config() + "---\n" + config("*b"), "a"),
    "a second document that is not valid": (config() + "---\n]", "a"),
    "markers around the document": ("%YAML 1.1\n---\n" + config() + "...\n", "a"),
    "unknown keys": (config("{token: a, colour: red}") + "preferences: {colors: true}\nextra: [1]\n", "a"),
    "yes for true": (config(fields="insecure-skip-tls-verify: yes"), "a"),
    "off for false": (config(fields="insecure-skip-tls-verify: off, certificate-authority: ca.crt"), "a"),
    "no for false, with no CA": (config(fields="insecure-skip-tls-verify: no"), None),
    "empty fields": (config("{token: a, exec: null, as: '', as-groups: [], as-user-extra: {}, client-key-data: ''}",
                            fields="certificate-authority: ca.crt, proxy-url: '', extensions: null"), "a"),
    "a binary value": (config("{token: !!binary Yg==}"), "b"),
    "a slash after the server": (config(server="$URL/"), "a"),
    "a token file": (config("{tokenFile: token}"), "file"),
    "a token and a token file": (config("{token: a, tokenFile: token}"), "file"),
    "a plugin": (config(plugin("args: null, env: null")), "plugin"),
    "a token and a plugin": (config(f"{{<<: {plugin()}, token: a}}"), "a"),
    "60 files": ([*(config().replace(": c", f": c{n}", 2).replace("name: u", f"name: u{n}") if n else config()
                    for n in range(60))], "a"),
    "a part in each file": ([users("{token: b}"), clusters(), CONTEXT, config()], "b"),
    "all but empty files": (["# none yet\n", "\n", "---\n", "{}", "current-context: ''\nusers:\n", config()], "a"),
}


@pytest.fixture
def listener(cluster, tmp_path):
    root = authority()
    (tmp_path / "ca.crt").write_text(root.pem)
    (tmp_path / "token").write_text("file\n")
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o755)
    with Listener(cluster) as running:
        running.context = presenting([leaf(root, names=["IP:127.0.0.1"])], tmp_path, ssl.PROTOCOL_TLS_SERVER)
        yield running


def write(folder, listener, texts, **options):
    texts = [texts] if isinstance(texts, str) else texts
    paths = [folder / f"config-{n}" for n in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text.replace("$URL", listener.url), **options)
    return paths


@pytest.mark.parametrize("name", CASES)
def test_the_same_token_is_sent(listener, tmp_path, name):
    texts, token = CASES[name]
    paths = write(tmp_path, listener, texts)
    assert listener.hear_kubectl(*paths) == (token and f"Bearer {token}"), listener.complaint
    assert listener.hear_gate(*paths) == (token and f"Bearer {token}"), listener.complaint


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_on_windows(listener, tmp_path, encoding):
    paths = write(tmp_path, listener, config(), encoding=encoding, newline="\r\n")
    assert listener.hear_kubectl(*paths) == listener.hear_gate(*paths) == "Bearer a"


def test_a_plugin_is_told_the_same_about_the_cluster(listener, tmp_path):
    settings = ("{<<: *a, audience: 'x \"y\"', port: 8443, quoted: '1', version: 1.2.3, ratio: 0.1, mode: 0644, "
                "tagged: !!str 1, enabled: yes, word: 'yes', nothing: ~, list: [1, -2e3, {a: false}, []], nan: nan}")
    extensions = f"[{{name: other, extension: 1}}, {{name: client.authentication.k8s.io/exec, extension: {settings}}}]"
    paths = write(tmp_path, listener, config(
        plugin("provideClusterInfo: yes"), server="$URL/",
        fields=f"certificate-authority: ca.crt, disable-compression: true, extensions: {extensions}"))
    told = []
    for hear in listener.hear_kubectl, listener.hear_gate:
        assert hear(*paths) == "Bearer plugin", listener.complaint
        told.append(json.loads((tmp_path / "info").read_text()))
        (tmp_path / "info").unlink()
    assert told[0] == told[1]
    assert told[1]["spec"]["cluster"]["config"]["port"] == 8443
    assert base64.b64decode(told[1]["spec"]["cluster"]["certificate-authority-data"]).startswith(b"-----BEGIN")
