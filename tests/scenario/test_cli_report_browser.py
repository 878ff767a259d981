"""The page of audit report in Chromium. With $KUBELET_GATE_SCREENSHOTS, pictures of it are left in that folder."""
import base64
import contextlib
import json
import os
import pathlib
import shutil
import subprocess

import pytest
import websocket

from audit_events import RELEASED_LOGS, lines
from harness import PATIENCE, run, wait_for
from recordings import EXIT_7, STATUS, STDIN, STDOUT, Recording, WebSocket, conversation
from test_cli_session_states import asked

V5 = WebSocket("v5.channel.k8s.io")
MARKUP = "</pre><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


class Browser:
    """One tab, driven by the DevTools protocol."""

    def __init__(self, socket):
        self.socket, self.requested = socket, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.call("Network.enable")

    def call(self, method, **params):
        session = {"sessionId": self.session} if hasattr(self, "session") else {}
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params, **session}))
        while "id" not in (message := json.loads(self.socket.recv())):
            if message["method"] == "Network.requestWillBeSent":
                self.requested.append(message["params"]["request"]["url"])
        return message["result"]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def visible(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility())"
                          ".map(e => e.innerText)")

    def click(self, selector, index):
        x, y = self.value(f"{{const e = document.querySelectorAll('{selector}')[{index}]; e.scrollIntoView();"
                          "const box = e.getBoundingClientRect(); [box.x + 9, box.y + 9]}")
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory, cannot_run):
    if not shutil.which("chromium"):
        cannot_run("chromium is not installed")
    profile = tmp_path_factory.mktemp("chromium")
    with subprocess.Popen(["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                           "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                           "--no-proxy-server", "--remote-debugging-port=0", f"--user-data-dir={profile}"],
                          stderr=subprocess.DEVNULL, env={"PATH": os.environ["PATH"], "HOME": profile}) as process:
        try:
            address = profile / "DevToolsActivePort"
            port, path = wait_for(lambda: address.exists() and address.read_text().split(), "Chromium", 6 * PATIENCE)
            with contextlib.closing(websocket.create_connection(
                    f"ws://127.0.0.1:{port}{path}", 6 * PATIENCE, suppress_origin=True, http_no_proxy=["*"])) as socket:
                yield Browser(socket)
        finally:
            process.terminate()


def shell(user, day, *messages, steps=(), **options):
    return Recording(V5, [*conversation(V5, (STDOUT, b"/ # "), *messages), *steps], user=user, pause=900_000,
                     time=f"2026-12-{day}T{'09' if user == 'alice' else 10}:30:00.000000Z", **options)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    typed = [(STDIN, b"cat /etc/hostnx\x7fame\r"), (STDOUT, b"cat /etc/hostnx\b \bame\r\nweb\r\n"), (STATUS, EXIT_7)]
    shells = [shell("bob", 26, (STDOUT, MARKUP.encode() + b"x" * 300), outcome="revoked"), shell("alice", 26, *typed),
              shell("alice", 25, steps=[("limit", b"it reached its size"), ("omitted", b"900 " + b"0" * 64)]),
              shell("bob", 25)]
    log = "".join(each.text for each in shells[:3]) + "".join(each.event for each in shells)
    path = tmp_path_factory.mktemp("page") / "report.html"
    run("audit", "report", "-", RELEASED_LOGS / "gate-0.1.0.jsonl", html=path, since="2026-12-01",
        input=log + lines(asked("carol", "db", "2026-12-26T11:00:00Z")) + '{"torn')
    return path


@pytest.mark.parametrize("width, scheme", [(1400, "light"), (390, "dark")])
def test_the_page_in_a_browser(browser, page, width, scheme):
    browser.requested.clear()
    browser.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
    browser.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
    url = f"{page.as_uri()}?{width}"
    browser.call("Page.navigate", url=url)
    wait_for(lambda: browser.value("document.readyState + location.href") == "complete" + url, "the page")

    assert browser.visible("h2")[0] == "Sessions that are unrecorded, incomplete or cut"
    assert browser.visible(".flaw")[0] == "This report is incomplete."
    assert browser.visible("#incompleteSessions + div td[data-label=Recording]") == [
        "partial", "missing", "verified, cut", "unrecorded"]
    assert browser.visible("h3, h4") == ["alice", "2026-12-25", "2026-12-26", "bob", "2026-12-25", "2026-12-26",
                                         "carol", "2026-12-26"]
    assert browser.visible("pre") == []
    for index in 1, 3:
        browser.click("summary", index)
    alices, bobs = browser.visible("pre")
    assert "in  | cat /etc/hostname\n" in alices and MARKUP in bobs
    assert browser.value("[document.title, document.images.length, document.scripts.length]") == [
        "kubelet-gate audit report", 0, 0]
    assert browser.value("document.documentElement.scrollWidth") <= width
    assert browser.requested == [url]

    if folder := os.environ.get("KUBELET_GATE_SCREENSHOTS"):
        height = browser.value("document.documentElement.scrollHeight")
        picture = browser.call("Page.captureScreenshot", captureBeyondViewport=True,
                               clip=dict(x=0, y=0, width=width, height=height, scale=1))["data"]
        pathlib.Path(folder, f"report-{width}-{scheme}.png").write_bytes(base64.b64decode(picture))
