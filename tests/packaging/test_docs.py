"""The manual against the product."""
import re
import subprocess
import sys

import pytest

from shipping import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("certs/*.md")])


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_flags_page_is_current(binary):
    made = subprocess.run([sys.executable, ROOT / "packaging/flags_page.py", binary], capture_output=True, text=True)
    assert made.stdout == (ROOT / "docs/flags.md").read_text(), made.stderr


def source_of(*patterns):
    return "".join(file.read_text() for pattern in patterns for file in ROOT.glob(f"src/{pattern}"))


def test_the_formats_page_has_every_annotation():
    written = set(re.findall(r'ANNOTATION_PREFIX "([\w-]+)', source_of("lib/formats/event.c")))
    listed = set(re.findall(r"`(?:kubelet-gate)?/([\w-]+)`", (ROOT / "docs/formats.md").read_text()))
    assert written and written <= listed


def test_the_metrics_page_has_every_metric():
    written = set(re.findall(r'metrics_write_(?:single|family)\(\s*[^,]+,\s*"(\w+)"', source_of("gate/*/*.c")))
    assert written and written <= set(re.findall(r"`kubelet_gate_(\w+)`", (ROOT / "docs/metrics.md").read_text()))


def test_the_architecture_page_names_only_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]+\.[ch])`", (ROOT / "docs/architecture.md").read_text())
    assert named and [name for name in named
                      if not (ROOT / ("src" if name.startswith("lib/") else "src/gate") / name).exists()] == []


def test_each_promise_names_a_test_that_exists():
    rows = (ROOT / "SECURITY.md").read_text().split("| Promise | Tests |\n|---|---|\n")[1].split("\n\n")[0].splitlines()
    for row in rows:
        named = re.findall(r"`(?:(\w+)/)?(\w+\.(?:py|c))(?:::(\w+))?`", row.rsplit(" | ", 1)[1])
        assert named, row
        for folder, file, test in named:
            source = (ROOT / "tests" / (folder or "scenario") / file).read_text()
            assert not test or f"def {test}(" in source, test
