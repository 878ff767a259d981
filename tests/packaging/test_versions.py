"""meson refuses a library that cannot work, instead of leaving that to the compiler."""
import os

import pytest

from shipping import ROOT, run, tool


@pytest.mark.parametrize("library, version, wanted", [("libjwt", "3.2.0", "< 3"), ("libuv", "1.39.0", ">= 1.40")])
def test_the_refusal_names_the_library_and_the_version_it_needs(tmp_path, library, version, wanted):
    (tmp_path / f"{library}.pc").write_text(f"Name: {library}\nDescription: a stand-in\nVersion: {version}\n")

    result = run(tool("meson"), "setup", tmp_path / "build", ROOT, check=False,
                 env=os.environ | {"PKG_CONFIG_PATH": str(tmp_path)})

    complaint = result.stdout[result.stdout.rfind("ERROR"):]
    assert result.returncode == 1 and all(part in complaint for part in (library, version, wanted)), result.stdout
