"""The last commit, as a clone and as a release tarball: each builds, installs and serves with its sources gone."""
import configparser
import os
import re
import shlex
import shutil
import tarfile

import pytest

from shipping import ROOT, harness, run, start_gate, tool

UNIT = "lib/systemd/system/kubelet-gate.service"


def install(source, prefix):
    # Unoptimized, which is several times quicker. Every other test uses a release build.
    run(tool("meson"), "setup", "build", f"--prefix={prefix}", "-Doptimization=0", cwd=source)
    run(tool("ninja"), "-C", "build", f"-j{os.cpu_count()}", "install", cwd=source)


@pytest.fixture(scope="module")
def prefixes(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    work = tmp_path_factory.mktemp("install")
    run(tool("git"), "clone", "--depth=1", ROOT.as_uri(), work / "clone")
    install(work / "clone", work / "from-clone")
    run(tool("meson"), "dist", "-C", "build", "--no-tests", "--formats=gztar", cwd=work / "clone")
    with tarfile.open(*(work / "clone/build/meson-dist").glob("*.tar.gz")) as tarball:
        tarball.extractall(work / "tarball")
    shutil.rmtree(work / "clone")
    install(*(work / "tarball").iterdir(), work / "from-tarball")
    shutil.rmtree(work / "tarball")
    return {"clone": work / "from-clone", "tarball": work / "from-tarball"}


@pytest.fixture
def prefix(prefixes):
    return prefixes["tarball"]


def commands_and_flags(prefix):
    binary = prefix / "bin/kubelet-gate"
    listed = run(binary, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [re.split(r"  +", line.strip())[0] for line in listed.splitlines()]
    assert {"serve", "check", "version"} <= set(commands)
    return {command: re.findall(r"^  (?:-\w, )?(--[\w-]+)", run(binary, *command.split(), "--help-all").stdout,
                                re.M)
            for command in commands}


@pytest.mark.parametrize("origin", ["clone", "tarball"])
def test_it_serves_with_the_installed_policies(prefixes, origin, monkeypatch):
    policies = prefixes[origin] / "share/kubelet-gate/policy"
    with harness.Lab() as lab:
        gate = start_gate(lab, prefixes[origin] / "bin/kubelet-gate", monkeypatch,
                          policy_file=policies / "kubelet.yaml", audit_policy_file=policies / "audit.yaml")
        caller = lab.api.user("get nodes.kubelet-gate/metrics-cadvisor")
        assert "machine_cpu_cores" in gate.get("/metrics/cadvisor", caller).text
        assert gate.outcome(gate.get("/pods", caller)) == "forbidden"


def test_the_man_page_has_every_command_and_flag(prefix):
    page = run(tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/kubelet-gate.1")
    assert page.stderr == ""
    for command, flags in commands_and_flags(prefix).items():
        section = re.search(rf"^{command.upper()}\n(.*?)^\S", page.stdout, re.M | re.S)[1]
        assert all(re.search(rf"^ +(-\w, )?{flag}( |$)", section, re.M) for flag in flags), command


def test_the_tools_are_installed_with_their_man_page(prefix):
    tools = run(prefix / "bin/kubelet-gate-tools", "explain", "GET", "/pods").stdout
    assert "nodes.kubelet-gate/pods" in tools
    assert run(prefix / "bin/kubelet-gate", "explain", "GET", "/pods").stdout == tools
    assert r"kubelet\-gate\-tools" in (prefix / "share/man/man1/kubelet-gate-tools.1").read_text()


def test_completion(prefix, tmp_path):
    def offers(*words):
        script = ('source "$0"; COMP_WORDS=(kubelet-gate "$@") COMP_CWORD=$#; _kubelet_gate; '
                  'for each in "${COMPREPLY[@]}"; do echo "$each"; done')
        completion = prefix / "share/bash-completion/completions/kubelet-gate"
        return set(run("bash", "-c", script, completion, *words, cwd=tmp_path).stdout.splitlines())

    (tmp_path / "my policy.yaml").touch()
    commands = commands_and_flags(prefix)
    assert offers("") == {command.split()[0] for command in commands}
    for command, flags in commands.items():
        *group, last = command.split()
        assert last in offers(*group, last[:2])
        assert offers(*command.split(), "--") == {*flags, "--help", "--help-all"}
    assert offers("serve", "--policy-file", "my") == offers("serve", "--policy-file", "=") == {"my policy.yaml"}
    assert offers("audit", "report", "my") == {"my policy.yaml"}
    assert offers("serve", "--node-name", "") == offers("nonsense", "") == set()


def test_systemd_accepts_the_unit_and_rates_it_as_confined(prefix):
    verdict = run(tool("systemd-analyze"), "verify", "--man=no", prefix / UNIT)
    assert "kubelet-gate" not in verdict.stderr
    run(tool("systemd-analyze"), "security", "--offline=true", "--threshold=15", prefix / UNIT)
    unit = configparser.RawConfigParser(strict=False)
    unit.read(prefix / UNIT)
    assert (prefix / "lib/sysusers.d/kubelet-gate.conf").read_text().startswith(f"u {unit['Service']['User']} ")


def system_calls(*names):
    def expand(name):
        listing = run(tool("systemd-analyze"), "syscall-filter", name).stdout
        return system_calls(*re.findall(r"^ +([@\w-]+)$", listing, re.M))
    return {call for name in names for call in (expand(name) if name.startswith("@") else [name])}


def test_the_example_settings_serve_within_the_units_limits(prefix, tmp_path, monkeypatch):
    """No systemd runs here, so this traces the gate and compares what it does with what the unit forbids."""
    unit = (prefix / UNIT).read_text()
    allowed, removed = re.findall(r"^SystemCallFilter=~?(.*)", unit, re.M)
    families = re.search(r"^RestrictAddressFamilies=(.*)", unit, re.M)[1].split()
    settings = dict(each.split("=", 1) for each in
                    shlex.split((prefix / "share/kubelet-gate/kubelet-gate.env").read_text().replace("\\\n", ""), True))
    example = {name[2:].replace("-", "_"): value
               for name, value in (flag.split("=") for flag in settings["KUBELET_GATE_FLAGS"].split())}
    with harness.Lab() as lab:
        client = lab.ca.client("gate")
        files = lab.flags(upstream_client_cert_file=client.cert, upstream_client_key_file=client.key)
        flags = {name: files[name] if value.startswith("/etc/") else value for name, value in example.items()}
        gate = start_gate(lab, prefix / "bin/kubelet-gate", monkeypatch, **flags, audit_log_path=tmp_path / "audit.log",
                          prefix=[tool("strace"), "-D", "-f", "-o", tmp_path / "trace"])
        assert gate.outcome(gate.get("/pods", lab.api.user("get nodes.kubelet-gate/pods-redacted"))) == "ok"
        assert gate.admin("/readyz").status == 200
    trace = harness.wait_for(lambda: re.fullmatch(r".*exit_group.*", (tmp_path / "trace").read_text(), re.S))[0]

    used = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
    assert "seccomp" in used
    assert used - (system_calls(*allowed.split()) - system_calls(*removed.split())) == set()
    assert set(re.findall(r"socket\((AF_\w+)", trace)) <= set(families)
    assert not re.search(r'open.*"/proc/(?!self)', trace)
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", trace)
