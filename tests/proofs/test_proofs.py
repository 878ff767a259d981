"""Runs the proofs with CBMC, which $CBMC names, and checks that each of them notices a planted bug."""
import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1] / "src"
CBMC = os.environ.get("CBMC") or HERE.parents[1] / "build/debian13/cbmc"
PATH_SOURCES = ["lib/policy/path.c", "lib/policy/match.c", "lib/policy/pattern.c", "lib/base/percent.c",
                "lib/base/span.c"]


def path_proof(size, *flags, longest=None):
    """CBMC fails a proof in which a loop could run longer than its bound."""
    longest = longest or size
    bounds = f"path_parse.0:{size // 2 + 2},percent_decode.0:{longest // 3 + 2}"
    return ["path.c", PATH_SOURCES, f"-DPATH_SIZE={size}", f"--unwind={longest + 1}", f"--unwindset={bounds}", *flags]


def round_trip_proof(size):
    return path_proof(size, "-DROUND_TRIP", longest=3 * size - 2)


FRAMES = ["frames.c", ["gate/relay/frames.c"], "--unwind=16"]
PROOFS = {"frames": FRAMES, **{f"path of {size}": path_proof(size) for size in range(5, 7)},
          **{f"round trip of {size}": round_trip_proof(size) for size in range(1, 4)}}


def failures(harness, sources, *flags):
    options = [word for flag in flags for word in (flag.split("=", 1) if flag.startswith("--") else [flag])]
    result = subprocess.run([CBMC, f"-I{SOURCE}", "-D_GNU_SOURCE", "-D__NO_CTYPE", "--drop-unused-functions",
                             "--no-standard-checks", "--bounds-check", "--pointer-check", "--unwinding-assertions",
                             *options, HERE / harness, *(SOURCE / each for each in sources)],
                            capture_output=True, text=True, timeout=900)
    failed = [line for line in result.stdout.splitlines() if line.endswith(": FAILURE")]
    assert result.returncode == (10 if failed else 0), result.stdout[-2000:] + result.stderr
    return failed


@pytest.mark.parametrize("name", PROOFS)
def test_it_holds(name):
    assert failures(*PROOFS[name]) == []


@pytest.mark.parametrize("proof, file, right, wrong, complaint", [
    (FRAMES, "gate/relay/frames.c", "frames->head_len < 12", "frames->head_len < 16", "is_sound"),
    (path_proof(3), "lib/base/percent.c", "text.len < 2", "text.len < 1", "outside object bounds"),
    (round_trip_proof(2), "lib/base/percent.c", "digits[c & 15]", "digits[c & 7]", "span_equal"),
], ids=["a head that is too long", "a read past the path", "a wrong digit"])
def test_a_planted_bug_fails_it(tmp_path, proof, file, right, wrong, complaint):
    harness, sources, *flags = proof
    text = (SOURCE / file).read_text()
    assert text.count(right) == 1
    (tmp_path / "planted.c").write_text(text.replace(right, wrong))
    failed = failures(harness, [tmp_path / "planted.c" if each == file else each for each in sources], *flags)
    assert any(complaint in line for line in failed), failed
