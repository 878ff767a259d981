"""The archive of scripts/image. tests/cluster runs it in a real cluster."""
import gzip
import hashlib
import io
import json
import platform
import re
import tarfile
from pathlib import Path

import pytest

from shipping import ROOT, harness, run, start_gate, tool

MIB = 1 << 20
PROCESSOR_OF = {"amd64": "x86_64", "arm64": "aarch64"}
ELF_MACHINE_OF = {"amd64": 62, "arm64": 183}


class Archive:
    def __init__(self, path):
        self.path, self.archive = path, tarfile.open(fileobj=io.BytesIO(path.read_bytes()))
        self.entry, = json.load(self.archive.extractfile("index.json"))["manifests"]
        entries = json.loads(self.blob(self.entry)).get("manifests", [self.entry])
        self.images = {entry["platform"]["architecture"]: Image(self, entry) for entry in entries}

    def blob(self, descriptor):
        data = self.archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
        assert (digest(data), len(data)) == (descriptor["digest"], descriptor["size"])
        return data


class Image:
    def __init__(self, archive, entry):
        self.archive, self.architecture = archive, entry["platform"]["architecture"]
        manifest = json.loads(archive.blob(entry))
        self.config = json.loads(archive.blob(manifest["config"]))
        self.layer, = (gzip.decompress(archive.blob(layer)) for layer in manifest["layers"])
        self.files = tarfile.open(fileobj=io.BytesIO(self.layer))

    def unpack(self, folder):
        """Returns the command that runs a program with only the image's libraries, under qemu where it has to."""
        self.files.extractall(folder)
        loader, = folder.glob("**/ld-*.so*")
        folders = ":".join({str(library.parent) for library in folder.glob("**/lib*.so*")})
        processor = PROCESSOR_OF[self.architecture]
        emulator = [] if processor == platform.machine() else [tool(f"qemu-{processor}")]
        return [*emulator, loader, "--inhibit-cache", "--library-path", folders]

    def text(self, name):
        return self.files.extractfile(name).read().decode()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def build(path, *arguments, **options):
    tool("dpkg-query")
    return run(ROOT / "scripts/image", f"--output={path}", *arguments, **options)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "image.tar"
    build(path, timeout=1800)
    return Archive(path)


@pytest.fixture(scope="module", params=[*PROCESSOR_OF, "this machine's binary"])
def image(request, binary, tmp_path_factory):
    if request.param in PROCESSOR_OF:
        return request.getfixturevalue("archive").images[request.param]
    path = tmp_path_factory.mktemp("image") / "image.tar"
    build(path, "--binary", binary)
    only, = Archive(path).images.values()
    return only


def test_one_name_stands_for_debian_13_on_both_architectures(archive):
    assert archive.entry["mediaType"] == "application/vnd.oci.image.index.v1+json"
    assert set(archive.images) == {"amd64", "arm64"}
    for architecture, image in archive.images.items():
        assert 'VERSION_ID="13"' in image.text("etc/os-release")
        contents = [image.files.extractfile(each).read() for each in image.files if each.isfile()]
        machines = {content[18] for content in contents if content.startswith(b"\x7fELF")}
        assert (image.config["architecture"], machines) == (architecture, {ELF_MACHINE_OF[architecture]})


def test_it_is_a_small_oci_image_that_does_not_run_as_root(image):
    assert json.load(image.archive.archive.extractfile("oci-layout")) == {"imageLayoutVersion": "1.0.0"}
    assert image.config["rootfs"]["diff_ids"] == [digest(image.layer)]
    assert image.config["config"]["User"] == "65532:65532"
    for_steering_and_tools = sum(each.size for each in image.files.getmembers()
                                 if re.search(r"/(libnft|libmnl|libxtables|libvterm|kubelet-gate-tools)", each.name))
    assert for_steering_and_tools < 2.5 * MIB and len(image.layer) - for_steering_and_tools < 20 * MIB


def test_it_holds_its_two_programs_and_nothing_that_its_user_can_write(image):
    files = image.files.getmembers()
    programs = [each.name for each in files if each.isfile() and each.mode & 0o111 and ".so" not in each.name]
    entrypoint, = image.config["config"]["Entrypoint"]
    assert ["/" + name for name in programs] == [entrypoint, f"{entrypoint}-tools"]
    links = {each.name: each.linkname for each in files if each.issym()}
    assert links == {"usr/bin/kube-rbac-proxy": "kubelet-gate",
                     "usr/local/bin/kube-rbac-proxy": "../../bin/kubelet-gate"}
    assert all((each.isfile() or each.isdir()) and each.uid == 0 and each.mode in (0o644, 0o755)
               for each in files if each.name not in links)


@pytest.mark.parametrize("program", ["usr/bin/kubelet-gate", "usr/bin/kubelet-gate-tools"])
def test_the_binary_needs_no_library_from_outside(image, program, tmp_path):
    start = image.unpack(tmp_path)
    libraries = re.findall(r"=> (\S+)", run(*start, "--list", tmp_path / program).stdout)
    assert libraries and all(Path(library).is_relative_to(tmp_path) for library in libraries)
    assert run(*start, tmp_path / program, "version").stdout.startswith("kubelet-gate ")


def test_it_serves_a_request(image, tmp_path, monkeypatch):
    start = image.unpack(tmp_path)
    with harness.Lab() as lab:
        gate = start_gate(lab, tmp_path / "usr/bin/kubelet-gate", monkeypatch, prefix=start)
        caller = lab.api.user("get nodes.kubelet-gate/metrics-cadvisor")
        for protocol in "http/1.1", "h2":
            assert "machine_cpu_cores" in gate.get("/metrics/cadvisor", caller, protocol=protocol).text
        assert gate.outcome(gate.get("/pods", caller)) == "forbidden"
        assert gate.admin("/readyz").status == 200


def test_it_lists_its_packages_for_people_and_for_scanners(image):
    listing = image.text("usr/share/kubelet-gate/packages.txt")
    assert set(Path(f"{image.archive.path}.packages.txt").read_text().splitlines()) == {
        line for each in image.archive.images.values()
        for line in each.text("usr/share/kubelet-gate/packages.txt").splitlines()}
    versions = dict(line.split() for line in listing.splitlines())
    assert image.archive.entry["annotations"]["io.containerd.image.name"] == \
        f"localhost/kubelet-gate:{versions.pop('kubelet-gate')}"
    for part in "libc6", "libssl", "libuv", "libnghttp2", "llhttp", "libyaml", "libseccomp":
        assert any(part in package for package in versions), part
    for package, version in versions.items():
        assert f"Version: {version}\n" in image.text(f"var/lib/dpkg/status.d/{package}")
    licence = gzip.decompress(image.files.extractfile("usr/share/doc/libc6/copyright.gz").read())
    assert b"GNU Lesser General Public" in licence


def test_it_comes_out_the_same_under_another_umask_and_folder(archive, tmp_path):
    build("new folder/again.tar", umask=0o077, cwd=tmp_path)
    assert digest((tmp_path / "new folder/again.tar").read_bytes()) == digest(archive.path.read_bytes())


def test_it_takes_a_name_and_one_architecture(archive, tmp_path):
    build(tmp_path / "named.tar", "--name", "localhost:5000/team/gate:dev", "--arch=arm64")
    named = Archive(tmp_path / "named.tar")
    assert set(named.entry["annotations"].values()) == {"localhost:5000/team/gate:dev"}
    assert [each.layer for each in named.images.values()] == [archive.images["arm64"].layer]


@pytest.mark.parametrize("arguments, code, complaint", [
    (["--name", 'localhost/a"b'], 2, "not an image name"), (["--name=gate"], 2, "start the name with a registry"),
    (["--name"], 2, "needs a value"), (["--push"], 2, "no option"), (["--binary=/bin/true"], 1, "not a kubelet-gate"),
    (["--arch=s390x"], 2, "takes amd64, arm64"), (["--arch=arm64", "--binary=/bin/true"], 2, "leave out --arch")])
def test_a_mistake_leaves_the_old_archive(tmp_path, arguments, code, complaint):
    (tmp_path / "old.tar").write_text("old")
    result = build(tmp_path / "old.tar", *arguments, check=False)
    assert result.returncode == code and complaint in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_dockerfile_describes_the_same_image(image):
    last_stage = (ROOT / "Dockerfile").read_text().split("FROM scratch\n")[1]
    steps = dict(line.split(" ", 1) for line in last_stage.splitlines())
    config = image.config["config"]
    assert "FROM debian:13 " in (ROOT / "Dockerfile").read_text()
    assert (steps["USER"], [steps["ENV"]], json.loads(steps["ENTRYPOINT"]), json.loads(steps["CMD"])) == (
        config["User"], config["Env"], config["Entrypoint"], config["Cmd"])
