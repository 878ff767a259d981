"""One real cluster serves each pytest process, and the tests run inside its network namespace.

$KUBELET_GATE names the binary. If $KUBELET_GATE_CLUSTER names a running cluster, that one is used and left up.
"""
import contextlib
import os
import signal

import pytest

from gates import BINARY, DISCOVERY_RIGHTS, PROXY_RIGHTS, READ_RIGHTS, REVIEW_RIGHTS, Gate
from kube import running_cluster, why_unusable


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows beside a failure what the gates last logged, since their files go with the cluster."""
    report = (yield).get_result()
    if report.failed and "cluster" in item.funcargs:
        logs = sorted(item.funcargs["cluster"].state.glob("log/gate-*.log"), key=os.path.getmtime)
        report.sections += [(log.name, log.read_text()[-2000:]) for log in logs[-2:]]


@pytest.fixture(scope="session")
def real_cluster_possible():
    reason = why_unusable()
    if reason and os.environ.get("CI") == "true":
        pytest.fail(f"with CI=true the cluster tests must run, but {reason}", pytrace=False)
    if reason:
        pytest.skip(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a run that is cut short still cleans up


@pytest.fixture(scope="session")
def cluster(real_cluster_possible):
    with running_cluster() as running:
        yield running


@pytest.fixture(scope="session")
def tenants(cluster):
    """The pods of workloads.yaml, ready: team-a/web and team-b/vault."""
    cluster.start_tenants()


@pytest.fixture(scope="module")
def node_at_rest(cluster, tenants):
    """For tests of answers about the whole node, which change while the pods of an earlier file are ending."""
    cluster.wait_until_node_is_at_rest()


@pytest.fixture
def add_node(cluster):
    """Adds real nodes that last for one test: add_node(labels={"pool": "b"}). See kube.Node."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(cluster.added_nodes(**options))[0]


@pytest.fixture(scope="session")
def gate_identity(cluster):
    """An account with all that a gate needs to serve every route."""
    assert BINARY.is_file(), f"build {BINARY} first, or set $KUBELET_GATE"
    return cluster.account(*REVIEW_RIGHTS, *READ_RIGHTS, *PROXY_RIGHTS, *DISCOVERY_RIGHTS)


@pytest.fixture(scope="session")
def gate(cluster, gate_identity):
    """A gate with the default policy and flags, shared by all tests. Use new callers with it: it caches verdicts."""
    with Gate(cluster, gate_identity) as running:
        yield running


@pytest.fixture
def start_gate(cluster, gate_identity):
    """Starts gates that last for one test: start_gate(routes="healthz", legacy_nodes_proxy=True)."""
    with contextlib.ExitStack() as stack:
        yield lambda identity=gate_identity, **flags: stack.enter_context(Gate(cluster, identity, **flags))
