"""Real programs run in tmux, and the transcript of their bytes must have what tmux showed."""
import json
import re
import shutil
import subprocess
import time

import pytest

from harness import run, wait_for
from recordings import RESIZE, STDIN, STDOUT, Recording, WebSocket, transcript_lines

V5 = WebSocket("v5.channel.k8s.io")
SIZES = [(80, 24), (33, 9), (181, 50)]


class Pane:
    """A shell in a tmux of its own. `script` stands between the two, and notes the bytes of both sides."""

    def __init__(self, folder, shell, columns, rows):
        self.folder, self.size, self.looks = folder, (columns, rows), []
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", folder, "script", "-qf", "-B", "bytes", "-T",
                  "times", "-c", f"PS1='$ ' TERM=xterm exec {shell}")

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self.folder / "socket", *map(str, arguments)],
                              env=self.env, check=True, capture_output=True, text=True).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line, then):
        self.press("-l", line)
        self.press("Enter")
        return self.look(then)

    def leave(self, key):
        self.press(key)
        self.look(r"\n\$$")

    def look(self, pattern):
        """The rows, once they match and stand still. In the recording, they then stand for two seconds."""
        def state():
            return (self.folder / "bytes").stat().st_size, self.tmux("capture-pane", "-p").rstrip()

        def still():
            if not (self.folder / "bytes").exists() or not re.search(pattern, (before := state())[1], re.DOTALL):
                return None
            time.sleep(0.2)
            return state() == before and before
        size, screen = wait_for(still, pattern)
        self.looks.append(size)
        return screen.split("\n")

    def history(self):
        return [line.rstrip() for line in self.tmux("capture-pane", "-p", "-J", "-S", "-").rstrip().split("\n")]

    def transcript(self):
        data = (self.folder / "bytes").read_bytes()
        at = data.index(b"\n") + 1
        steps = [("input", V5.frame(RESIZE, json.dumps(dict(zip(["Width", "Height"], self.size))).encode()))]
        for side, size in re.findall(r"^([IO]) \S+ (\d+)$", (self.folder / "times").read_text(), re.MULTILINE):
            piece, at = data[at:at + int(size)], at + int(size)
            steps.append(("input", V5.frame(STDIN, piece)) if side == "I" else ("output", V5.frame(STDOUT, piece)))
            steps += [("wait", 2_000_000)] * (at in self.looks)
        result = run("session", "export", "--text", "--input", input=Recording(V5, steps).text)
        assert result.returncode == 0, result.stderr
        return transcript_lines(result.stdout)


def marked(lines, start):
    return [line[len(start) + 1:] for line in lines if line.startswith(start)]


def screens(lines):
    return [marked(re.match("(out :.*\n)*", part)[0].splitlines(), "out :")
            for part in "\n".join([*lines, ""]).split("out + screen\n")[1:]]


@pytest.fixture
def start(tmp_path_factory, cannot_run):
    for program in "tmux", "script", "busybox", "vim", "top", "watch", "less":
        if not shutil.which(program):
            cannot_run(f"{program} is not installed")
    panes = []

    def start_pane(shell, size):
        panes.append(Pane(tmp_path_factory.mktemp("t"), shell, *size))
        panes[-1].look(r"(^|\n)\$$")
        return panes[-1]
    yield start_pane
    for pane in panes:
        pane.tmux("kill-server")


DRAWINGS = r"""
printf 'balance 10\033[8b\n'
printf 'status: FAILED\033[2K\033[9GOK\n'
printf 'status: FAILED\033[6D\033[6XOK\n'
printf 'status: \0337FAILED\0338\033[KOK\n'
printf '$ echo 日本語\b\b\033[K\b\b\033[Kab\n'
printf 'e\314\201 and a tab\there\n\n'
printf 'abcdef\r\033[2P\033[2C\033[1@-\n'
for done in 10 55 100; do printf '\rprogress %s%%' $done; done; echo
printf '日本語%.0s' $(seq 40); echo
seq -s , 400
seq 60
echo finished
"""


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("shell", ["bash --norc", "busybox sh"])
def test_a_shells_lines_are_those_of_tmux(start, shell, size):
    pane = start(shell, size)
    (pane.folder / "draw").write_text(DRAWINGS)
    pane.press("echo hostnx", "BSpace", "ame wold", "Left", "Left", "r", "End", "Enter")
    pane.look(r"\nhostname world\n\$$")
    pane.enter("echo " + "long " * 45 + "line", r"l\n?i\n?n\n?e\n\$$")
    pane.enter("bash draw", r"finished\n\$$")
    shown = pane.history()
    pane.enter("echo secret; clear", r"^\$$")

    lines = pane.transcript()
    assert marked(lines, "out |")[shown.index("$ echo hostname world") - len(shown) - 2:] == [
        *shown[shown.index("$ echo hostname world"):-1], "$ echo secret; clear", "secret", "$"]
    assert {"balance 1000000000", "status: OK", "$ echo 日ab", "progress 100%"} <= set(shown)
    assert {"status: FAILED", "progress 10%", "progress 55%", "$ echo 日本語"} <= set(marked(lines, "out ~"))
    assert not any("OKI" in line or "1000%" in line for line in lines)
    assert marked(lines, "in  |") == ["echo hostname world", "echo " + "long " * 45 + "line", "bash draw",
                                      "echo secret; clear"]


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_full_screen_programs_are_shown_as_tmuxs_screens(start, size):
    pane = start("bash --norc", size)
    (pane.folder / "text").write_text("".join(f"line {number} 日本語\n" for number in range(1, 200)))
    (pane.folder / "sum").write_text("balance 1000000000\n")
    seen = []
    for editor in "vim -u DEFAULTS -n", "busybox vi":
        seen.append(pane.enter(f"{editor} sum", "balance.*~"))
        pane.press("o", *"typed slowly")
        seen.append(pane.look("typed slowly"))
        pane.press("Escape")
        pane.look(r"\A(?!.*(INSERT|\nI sum))")
        pane.enter(":q!", r"\n\$$")
    seen.append(pane.enter("less text", "line 1 .*text$"))
    pane.press("G")
    seen.append(pane.look(r"line 199 .*\(END\)$"))
    pane.leave("q")
    seen.append(pane.enter("watch -n 999 cat sum", "balance 1000000000$"))
    pane.leave("C-c")
    first = pane.enter("top -d 999", r"PID USER.*\d")
    pane.press("l")
    seen.append(pane.look(r"^Tasks.*PID USER.*\d"))
    pane.leave("q")
    pane.enter("echo back", r"\nback\n\$$")

    lines = pane.transcript()
    for screen in seen:
        assert screen in screens(lines)
    assert set(first) <= {line[6:] for line in lines} and marked(lines, "out |")[-2:] == ["back", "$"]
    assert sum("typed" in line for line in lines) <= 12 and len(screens(lines)) <= 20
