"""Each test gets a lab of its own, unless a mark says otherwise.

$KUBELET_GATE names the binary. With KUBELET_GATE_SANDBOX=1 it runs in its sandbox, which a sanitizer build cannot.
"""
import contextlib
import os

import pytest

pytest.register_assert_rewrite("harness")
from harness import BINARY, Lab  # noqa: E402
from harness.network import private_network  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "shared_gate: uses one lab and gate with other tests, so must use new users")
    config.addinivalue_line("markers", "own_gate: an exception to its module's shared_gate")
    config.addinivalue_line("markers", "private_network(*addresses): the lab is in a network namespace of its own")


def pytest_collection_modifyitems(items):
    """The tests of steer wait for minutes in all. At the end they would keep one worker busy and the others idle."""
    items.sort(key=lambda item: item.path.name != "test_steer.py")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows beside a failure what the gates last logged."""
    report = (yield).get_result()
    if report.failed and report.when == "call" and "lab" in item.funcargs:
        report.sections += [("the gate's log", gate.log[-6000:]) for gate in item.funcargs["lab"].gates]


@pytest.fixture(scope="session")
def cannot_run():
    """cannot_run(reason) skips a test, or with CI=true fails it."""
    return lambda reason: (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def binary():
    assert BINARY.is_file(), f"build {BINARY} first, or set $KUBELET_GATE"


@pytest.fixture(scope="session")
def shared_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(request, cannot_run):
    with contextlib.ExitStack() as stack:
        if mark := request.node.get_closest_marker("private_network"):
            try:
                stack.enter_context(private_network(*mark.args))
            except OSError as error:
                cannot_run(f"cannot make a network namespace: {error}")
        elif request.node.get_closest_marker("shared_gate") and not request.node.get_closest_marker("own_gate"):
            shared = request.getfixturevalue("shared_lab")
            yield shared
            shared.reset()
            return
        yield stack.enter_context(Lab())


@pytest.fixture
def api(lab):
    return lab.api


@pytest.fixture
def scraper(api):
    return api.user("get nodes/metrics")


@pytest.fixture
def admin(api):
    return api.admin()


@pytest.fixture
def folder(tmp_path):
    """For a gate's recordings."""
    (tmp_path / "sessions").mkdir()
    return tmp_path / "sessions"


@pytest.fixture
def kubelet(lab):
    return lab.kubelet


@pytest.fixture
def gate(lab):
    """A gate with the usual flags. For others: lab.start_gate(routes="healthz", legacy_nodes_proxy=True)."""
    return lab.gate


@pytest.fixture(params=["http/1.1", "h2"], ids=["http1", "http2"])
def protocol(request):
    return request.param


@pytest.fixture
def client(gate, protocol):
    """A connection to `gate`. The test runs once for each version of HTTP."""
    connected = gate.connect(protocol)
    assert connected.wire.socket.selected_alpn_protocol() == protocol
    return connected
