"""The collector's store on a bucket: SeaweedFS's S3, mounted by rclone in a namespace of the test's own."""
import contextlib
import datetime
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from collecting import Collector, Session, lines, now
from harness import wait_for

TOOLS = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache") / "kubelet-gate/tools/bin"
S3 = dict(RCLONE_CONFIG="/dev/null", RCLONE_S3_PROVIDER="SeaweedFS", RCLONE_S3_ENDPOINT="http://127.0.0.1:8333",
          RCLONE_S3_ACCESS_KEY_ID="key", RCLONE_S3_SECRET_ACCESS_KEY="secret", AWS_ACCESS_KEY_ID="key",
          AWS_SECRET_ACCESS_KEY="secret", PATH=f"{os.environ['PATH']}:{TOOLS}")
# SeaweedFS leaves sockets and logs in /tmp, so it gets one of its own.
WEED = ('mount --bind "$0" /tmp && '
        'exec weed server -s3 -ip=127.0.0.1 -dir=/tmp -master.volumeSizeLimitMB=16 -volume.max=30')


@contextlib.contextmanager
def running(log, *command):
    with log.open("ab") as output, subprocess.Popen(command, env=S3, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.kill()


def rclone(*arguments):
    return subprocess.run(["rclone", "--retries=1", "--low-level-retries=1", *arguments], env=S3, capture_output=True)


@contextlib.contextmanager
def collector_on_bucket(lab, **flags):
    """Without a cache, this mount can only write a new file from start to end, as the clouds' own drivers do."""
    store = lab.directory / "store"
    store.mkdir(exist_ok=True)
    with running(lab.directory / "mount.log", "unshare", "--mount", "rclone", "mount", ":s3:evidence", store,
                 "--vfs-cache-mode=off", "-vv") as mount:
        wait_for(lambda: "fuse.rclone" in pathlib.Path(f"/proc/{mount.pid}/mounts").read_text(), "the mount", 60)
        collector = Collector(lab, prefix=["nsenter", f"--target={mount.pid}", "--mount"], **flags)
        try:
            yield collector
        finally:
            collector.stop()


@pytest.mark.private_network()
def test_the_store_works_on_a_bucket(lab, cannot_run):
    if not all(shutil.which(name, path=S3["PATH"]) for name in ("weed", "rclone", "fusermount3")) \
            or not os.access("/dev/fuse", os.W_OK):
        cannot_run("this needs SeaweedFS, rclone and FUSE; run scripts/setup test")
    old, shell = Session(started=now() - datetime.timedelta(days=3)), Session(output=["A" * 20000] * 40)
    (lab.directory / "weed").mkdir()
    with running(lab.directory / "weed.log", "unshare", "--mount", "sh", "-c", WEED, lab.directory / "weed"):
        # SeaweedFS takes one write at once, and holds the next until it has run for 15 s.
        for name in ":s3:evidence/first", ":s3:evidence/second":
            wait_for(lambda name=name: rclone("copyto", __file__, name).returncode == 0, "the bucket", 120)
            assert rclone("deletefile", name).returncode == 0
        with collector_on_bucket(lab) as collector:
            collector.keep(old)
            collector.send_events(shell.first)
            for start in range(0, 30, 10):
                assert collector.send_recording(shell, start, start + 10).status == 200
        # A new mount knows only what is in the bucket.
        with collector_on_bucket(lab, retention="2d") as collector:
            assert collector.send_recording(shell).json() == {"stored": len(lines(shell.recording[:30]))}
            collector.send_recording(shell, 30)
            collector.send_events(shell.last())
            collector.wait_for_log(f"removed the evidence of {old.day}")
            assert [row["status"]["recording"] for row in collector.sessions()] == ["whole"]
            assert collector.recording(shell).body == lines(shell.recording)
        objects = sorted(rclone("lsf", "--recursive", "--files-only", ":s3:evidence").stdout.decode().split())
        assert {name[:10] for name in objects} == {shell.day}
        assert b"".join(rclone("cat", f":s3:evidence/{name}").stdout for name in objects
                        if "/recordings/" in name) == lines(shell.recording)

    calls = (lab.directory / "mount.log").read_text()
    created = re.findall(r'DEBUG : (\S+): Create: name="(.*?)"', calls)
    assert len(created) == len(set(created)) > 10, "each file is made once"
    assert "Open: flags=OpenReadOnly" in calls and not re.search("Open: flags=Open(WriteOnly|ReadWrite)", calls)
    assert not re.search("Rename|Truncate|can't seek|ERROR", calls, re.IGNORECASE)
    writes = re.findall(r"DEBUG : &\{(\S+) \(w\)\}: Write: len=(\d+), offset=(\d+)", calls)
    ends = {}
    for name, length, offset in writes:
        assert int(offset) == ends.get(name, 0), name
        ends[name] = int(offset) + int(length)
    assert len(ends) == len(created)
