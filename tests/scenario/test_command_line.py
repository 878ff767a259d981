"""Help, version, and start-up errors: 2 for wrong usage, 1 for a failure, and always the flag or file by name."""
import re
import shutil
import subprocess

import pytest

from harness import run
from harness.gate import BINARY, as_arguments

pytestmark = pytest.mark.shared_gate

PROMISED_FLAGS = """node-name kubeconfig secure-listen-address tls-cert-file tls-private-key-file tls-min-version
    tls-cipher-suites client-ca-file http2-disable upstream upstream-ca-file upstream-server-name
    upstream-insecure-skip-verify upstream-token-file upstream-client-cert-file upstream-client-key-file policy-file
    routes legacy-nodes-proxy auth-token-audiences authentication-token-webhook-cache-ttl
    authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl stale-allow-ttl
    local-listen-address local-user local-groups gateway audit-log-path audit-log-maxsize audit-log-maxbackup
    audit-policy-file audit-webhook-config-file admin-listen-address shutdown-timeout""".split()


def test_version():
    result = run("version")

    assert result.returncode == 0 and re.fullmatch(r"kubelet-gate \d+\.\d+\.\d+\S*\n", result.stdout)


@pytest.mark.parametrize("command", [[], ["serve"], ["check"], ["version"]], ids=str)
def test_help_goes_to_standard_output(command):
    result = run(*command, "--help")

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(" ".join(["Usage: kubelet-gate", *command]))


def flags_in(option):
    return set(re.findall(r"^  --(\S+)", run("serve", option).stdout, re.MULTILINE))


def test_help_lists_the_flags_that_manifests_rely_on():
    assert set(PROMISED_FLAGS) <= flags_in("--help-all")


def test_the_short_help_leaves_out_tuning_and_says_so():
    usual, every = flags_in("--help"), flags_in("--help-all")

    assert {"kubeconfig", "audit-log-path", "memory-limit"} <= usual and "idle-timeout" in every - usual
    assert len(usual) < len(every) / 2
    assert f"--help-all shows {len(every - usual)} more flags" in run("serve", "--help").stdout


@pytest.mark.parametrize("arguments, wanted", [
    ([], "Usage"), (["proxy"], "proxy"), (["version", "extra"], "extra"), (["version", "--short"], "--short"),
])
def test_a_wrong_command_is_wrong_usage(arguments, wanted):
    result = run(*arguments)

    assert (result.returncode, result.stdout) == (2, "") and wanted in result.stderr


def test_a_value_may_follow_its_flag_after_a_space(lab):
    words = [word for flag in as_arguments(lab.flags(sandbox=None)) for word in flag.split("=", 1)]

    assert run("check", *words, "--shutdown-timeout", "1h2m3.5s").returncode == 0
    assert run("check", *words, "--shutdown-timeout").returncode == 2


@pytest.mark.parametrize("flags", [
    {"no_such_flag": "1"}, {"shutdown_timeout": "20"}, {"stale_allow_ttl": "-1s"}, {"legacy_nodes_proxy": "yes"},
    {"max_connections": "0"}, {"routes": ""}, {"node_name": "Node 1"}, {"tls_min_version": ""},
    {"secure_listen_address": "10270"}, {"secure_listen_address": "127.0.0.1:65536"}, {"admin_listen_address": "::1:0"},
    {"tls_private_key_file": None}, {"upstream_client_key_file": "a.key"}, {"tls_min_version": "VersionTLS10"},
    {"tls_cipher_suites": "RC4"}, {"tls_curves": "ffdhe8192"}, {"tls_curves": "P-256,P-256"},
    {"upstream": "127.0.0.1:1"}, {"upstream": "https://127.0.0.1:1/prefix"},
], ids=str)
def test_wrong_usage_names_the_flag(lab, flags):
    result = run("serve", **lab.flags(**flags))

    assert (result.returncode, result.stdout) == (2, "")
    assert f"--{next(iter(flags)).replace('_', '-')}" in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("flags", [{"routes": "helthz"}, {"node_name": None}], ids=str)
def test_a_value_that_does_not_fit_the_policy_names_the_flag(lab, flags):
    result = run("serve", **lab.flags(**flags))

    assert result.returncode == 1 and f"--{next(iter(flags)).replace('_', '-')}" in result.stderr


@pytest.mark.parametrize("content", [None, "two words\n"], ids=["missing", "nonsense"])
@pytest.mark.parametrize("flag", ["kubeconfig", "policy_file", "tls_cert_file", "tls_private_key_file",
                                  "client_ca_file", "upstream_ca_file", "upstream_token_file"])
def test_a_bad_file_is_named_with_its_flag(lab, flag, content):
    path = lab.write("nonsense", content) if content else lab.directory / "missing"

    result = run("serve", **lab.flags(**{flag: path}))

    assert result.returncode == 1
    assert f"--{flag.replace('_', '-')}" in result.stderr and str(path) in result.stderr


def test_a_key_that_is_not_the_certificates_stops_the_start(lab):
    result = run("serve", **lab.flags(tls_private_key_file=lab.ca.server().key))

    assert result.returncode == 1 and "--tls-private-key-file" in result.stderr


def test_a_mistake_in_a_policy_is_named_with_its_line(lab):
    policy = lab.write("typo.yaml", "apiVersion: kubelet-gate/v1\nkind: Policy\nroutes:\n- name: a\n  path: [/a]\n")

    result = run("serve", **lab.flags(policy_file=policy))

    assert result.returncode == 1
    assert all(wanted in result.stderr for wanted in [str(policy), "line 5", "path"])


@pytest.mark.parametrize("flag", ["secure_listen_address", "admin_listen_address"])
def test_an_address_in_use_is_named_with_its_flag(lab, kubelet, flag):
    result = run("serve", **lab.flags(**{flag: f"127.0.0.1:{kubelet.port}"}))

    assert result.returncode == 1 and f"--{flag.replace('_', '-')} 127.0.0.1:{kubelet.port}" in result.stderr


def test_the_gates_token_never_goes_over_plain_http(lab, kubelet):
    result = run("serve", **lab.flags(upstream=f"http://127.0.0.1:{kubelet.port}",
                                      upstream_token_file=lab.upstream_token_file))

    assert result.returncode != 0 and "plain HTTP" in result.stderr


def test_a_command_of_the_tools_says_when_they_are_absent(tmp_path):
    shutil.copy(BINARY, tmp_path)
    result = subprocess.run([tmp_path / BINARY.name, "session", "list"], capture_output=True, text=True)
    assert result.returncode == 1
    assert f"{tmp_path}/kubelet-gate-tools cannot be run (No such file or directory); install it" in result.stderr


def test_the_tools_are_found_beside_the_program_that_a_link_leads_to(tmp_path):
    (tmp_path / "gate").symlink_to(BINARY)
    result = subprocess.run(["gate", "explain", "GET", "/pods"], env={"PATH": str(tmp_path)}, capture_output=True)
    assert b"nodes.kubelet-gate/pods" in result.stdout
