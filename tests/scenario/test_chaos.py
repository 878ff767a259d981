"""Callers of every kind at once, while files are reloaded and both peers fail. Afterwards everything must add up.

The seed fixes what each thread does, though not how the threads interleave. $KUBELET_GATE_CHAOS_SEED names another.
"""
import collections
import concurrent.futures
import contextlib
import functools
import gzip
import itertools
import json
import os
import random
import re
import signal
import threading
import time

import pytest
from h2.exceptions import StreamClosedError
from h2.settings import SettingCodes

from harness import WEBSOCKET, Broken, wait_for
from harness.gate import ROOT
from harness.kubelet import METRICS_TYPE, echo_tunnel, pod_list
from trouble import EXEC_RIGHTS, requests_in, times

SEEDS = [int(os.environ.get("KUBELET_GATE_CHAOS_SEED", 1))]
CALLERS, ACTIONS_EACH = 6, 50
MAX_AGE = 0.3  # seconds; short, so that many shared answers come and go
TEAMS = ["team-a", "team-b", "team-c"]
PODS = [(team, f"pod-{number}") for number in range(20) for team in TEAMS]
PADDING = "x" * 2000  # so that a view is too large to be sent in one piece
GAUGES = ["open_requests", "open_streams", "open_connections", "pending_reviews", "audit_pending_events",
          "upstream_idle_connections"]
CACHE_ENTRY_SIZE = 512  # bytes, at most, for the names in this test
JSON_TYPE = {"Content-Type": "application/json"}


@functools.cache
def templates(team):
    """The metrics and the pod list of one team, or with None of all. FETCH stands for the number of the fetch."""
    names = [(namespace, name) for namespace, name in PODS if team in (None, namespace)]
    samples = "".join(f'fetch{{namespace="{namespace}",pod="{name}",id="{PADDING}"}} FETCH\n'
                      for namespace, name in names)
    pods = pod_list(names)
    for pod in pods["items"]:
        pod["metadata"].update(resourceVersion="FETCH", annotations={"note": PADDING})
    return "# TYPE fetch gauge\n" + samples, json.dumps(pods, separators=(",", ":")) + "\n"


def metrics_text(fetch, team=None):
    return templates(team)[0].replace("FETCH", str(fetch))


def pods_text(fetch, team=None):
    return templates(team)[1].replace("FETCH", str(fetch))


class Upstream:
    """The kubelet's answers. Each carries the number of its fetch, and some fail or end early."""

    def __init__(self, kubelet, seed):
        self.random, self.numbers = random.Random(seed), itertools.count(1)
        self.calm = False
        self.started = {}  # when, by the number of the fetch
        self.sent_whole = set()
        kubelet.on("/pods", lambda request: self.answer(request, JSON_TYPE, pods_text))
        kubelet.on("/metrics/cadvisor", lambda request: self.answer(request, METRICS_TYPE, metrics_text))
        kubelet.on("*", self.stream)

    def answer(self, request, headers, text_of):
        fetch, fault = next(self.numbers), None if self.calm else self.random.choice(["500", "cut", *[None] * 12])
        self.started[fetch] = time.monotonic()
        text = text_of(fetch)
        middle = text.find("\n", len(text) // 2) + 1 or len(text) // 2  # between lines, only framing shows a cut
        request.start(500 if fault == "500" else 200, headers)
        request.chunk(text[:middle])
        if fault == "cut":
            request.close()
            return
        if not fault:
            self.sent_whole.add(fetch)
        request.chunk(text[middle:])
        request.end()

    @staticmethod
    def stream(request):
        if request.headers.get("Upgrade"):
            echo_tunnel(request)
        else:
            request.start()
            request.chunk(request.path + "\n")
            request.hang()


class Caller:
    """One thread. It picks an identity and a target at random, so that many of its requests must be refused."""

    def __init__(self, chaos, seed):
        self.chaos, self.seed = chaos, seed
        self.sent = 0
        self.answered = []  # the status and Audit-Id of each answer
        self.stalled = []
        self.served = collections.Counter()
        self.fetches_seen = []

    def act(self, number):
        self.random = random.Random(f"{self.seed}/{number}")  # so that one action's outcome cannot change the next
        action = self.random.choice([self.read_metrics] * 4 + [self.read_pods] * 2 + [
            self.read_everything, self.follow_log, self.use_tunnel, self.leave_early, self.stall, self.flood])
        self.team, protocol = self.random.choice(TEAMS), self.random.choice(["http/1.1", "h2"])
        self.user = self.random.choice([self.chaos.members[self.team]] * 8 + self.chaos.everyone)
        self.is_allowed = self.user in (self.chaos.members[self.team], self.chaos.admin)
        with self.chaos.gate.connect("http/1.1" if action == self.use_tunnel else protocol) as self.client:
            with contextlib.suppress(Broken, ConnectionError):
                self.served[action.__name__] += bool(action())

    def send(self, target, headers=(), client=None):
        self.sent += 1
        verdict = "allow" if self.is_allowed else "refuse"
        return (client or self.client).send("GET", target, self.user, [*headers, ("User-Agent", verdict)])

    def succeeds(self, response):
        self.answered.append((response.status, response.headers.get("Audit-Id")))
        # No outage may turn into a refusal, and nothing into an allow.
        assert response.status in ((101, 200, 429, 502, 503) if self.is_allowed else (401, 403, 429, 503)), response
        return response.status < 300

    def read(self, target):
        """The whole body, or None."""
        response = self.send(target, [("Accept-Encoding", self.random.choice(["gzip", "identity"]))])
        if not self.succeeds(response):
            return None
        return (gzip.decompress(response.body) if response.headers.get("Content-Encoding") else response.body).decode()

    def read_metrics(self):
        query = self.random.choice(["", "", f"?nonce={self.random.random()}"])
        if text := self.read(f"/namespaces/{self.team}/metrics/cadvisor{query}"):
            fetch = int(text.split()[-1])
            assert text == metrics_text(fetch, self.team) and fetch in self.chaos.upstream.sent_whole
            self.fetches_seen.append(fetch)
        return text

    def read_pods(self):
        asked = time.monotonic()
        if text := self.read(f"/namespaces/{self.team}/pods"):
            fetch = int(re.search(r'"resourceVersion":"(\d+)"', text)[1])
            assert text == pods_text(fetch, self.team) and fetch in self.chaos.upstream.sent_whole
            assert self.chaos.upstream.started[fetch] > asked, "a pod list was older than its request"
        return text

    def read_everything(self):
        self.user = self.random.choice([self.chaos.admin, self.user])
        self.is_allowed = self.user is self.chaos.admin
        response = self.send("/metrics/cadvisor")
        if self.is_allowed and response.status == 500:
            return False  # the kubelet's own answer
        if self.succeeds(response):
            assert response.text == metrics_text(int(response.text.split()[-1]))
            return True

    def follow_log(self):
        path = f"/containerLogs/{self.team}/web/app"
        if self.succeeds(response := self.send(f"{path}?follow=true")):
            assert response.read_line() == path + "\n"
            return True

    def use_tunnel(self):
        if self.succeeds(self.send(f"/exec/{self.team}/web/app?command=id&output=1", WEBSOCKET)):
            data = self.random.randbytes(self.random.randrange(1, 30_000))
            self.client.wire.send(data)
            assert self.client.wire.receive_exactly(len(data)) == data
            return True

    def leave_early(self):
        response = self.send(f"/namespaces/{self.team}/{self.random.choice(['pods', 'metrics/cadvisor'])}")
        if self.random.random() < 0.5:
            self.succeeds(response)
        with contextlib.suppress(StreamClosedError):
            self.random.choice([response.cancel, self.client.wire.reset])()
        return True

    def stall(self):
        """It reads none of the answer, and stays until the end."""
        self.stalled.append(client := self.chaos.gate.connect("h2"))
        client.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 0})
        return self.send(f"/namespaces/{self.team}/metrics/cadvisor", client=client)

    def flood(self):
        self.user, self.is_allowed = None, False
        for response in [self.send("/pods") for _ in range(40)]:
            assert not self.succeeds(response) and response.body
        return True


class Chaos:
    def __init__(self, lab, seed):
        self.lab, self.random, api = lab, random.Random(seed), lab.api
        rights = ("list pods", "get pods.kubelet-gate/metrics", "get pods/log", "create pods/exec")
        self.members = {team: api.user(*rights, namespace=team).grant(EXEC_RIGHTS[0]) for team in TEAMS}
        self.admin, deleted = api.admin(), api.admin()
        deleted.delete()
        self.everyone = [*self.members.values(), self.admin, deleted, api.user(), "junk", None]
        self.upstream = Upstream(lab.kubelet, seed)
        self.policy = re.sub(r"maxAge: [1-9]\w*", f"maxAge: {MAX_AGE}s", (ROOT / "policy/kubelet.yaml").read_text())
        self.gate = lab.start_gate(policy_file=lab.write("policy.yaml", self.policy), **times("500ms"))
        self.callers = [Caller(self, f"{seed}/{number}") for number in range(CALLERS)]

    def reload(self, policy):
        self.lab.write("policy.yaml", policy)
        self.gate.process.send_signal(signal.SIGHUP)

    def disturb(self, done):
        api, kubelet = self.lab.api, self.lab.kubelet
        reviews = [api.TOKEN_REVIEWS, api.ACCESS_REVIEWS]
        troubles = [  # how each starts, and how it ends
            (api.stop, api.start), (kubelet.stop, kubelet.start), (api.drop_connections, kubelet.drop_connections),
            (lambda: api.answer(self.random.choice(reviews), "etcd is down", 500), api.handlers.clear),
            (lambda: api.delay(self.random.choice(reviews), 0.1), api.handlers.clear),
            (lambda: self.reload("routes: ["), lambda: self.reload(f"{self.policy}# {self.random.random()}\n"))]
        while not done.is_set():
            for start, end in self.random.sample(troubles, len(troubles)):
                start()
                time.sleep(self.random.uniform(0.01, 0.08))
                end()
                done.wait(self.random.uniform(0.05, 0.3))

    def run(self):
        done = threading.Event()
        with concurrent.futures.ThreadPoolExecutor(CALLERS + 1) as pool:
            disturbance = pool.submit(self.disturb, done)
            try:
                list(pool.map(lambda caller: [caller.act(number) for number in range(ACTIONS_EACH)], self.callers))
            finally:
                done.set()
            disturbance.result()


@pytest.mark.parametrize("seed", SEEDS)
def test_everything_adds_up_after_chaos(lab, seed):
    chaos = Chaos(lab, seed)
    gate, callers = chaos.gate, chaos.callers

    chaos.run()

    assert [request for request in lab.kubelet.requests if request.headers.get("User-Agent") == "refuse"] == []
    served = sum((caller.served for caller in callers), collections.Counter())
    assert len(served) == 8, f"some action never succeeded: {served}"

    # It serves as usual again, although the stalled readers are still there.
    chaos.upstream.calm, late = True, callers[0]
    for late.team, late.user in chaos.members.items():
        late.is_allowed, late.client = True, gate.connect("h2")
        wait_for(late.read_metrics, "a tenant to be served")

    gate.close_clients()
    lab.kubelet.stop()
    for gauge in GAUGES:
        gate.wait_for_metric(gauge, 0)
    lab.api.stop()
    wait_for(lambda: gate.metric("memory_held_bytes") <= gate.metric("cache_entries") * CACHE_ENTRY_SIZE,
             "all but the caches to be given back to the memory budget")
    requests = gate.metric("requests_total")
    assert gate.metric("audit_events_total", result="dropped") == 0
    gate.stop()  # which writes the last summaries, and fails if LeakSanitizer found anything

    answered = [answer for caller in callers for answer in caller.answered]
    assert len(answered) <= requests <= sum(caller.sent for caller in callers)
    endings = [event for event in gate.events() if "kubelet-gate/outcome" in event["annotations"]]
    assert requests_in(endings) == requests
    recorded = {event["auditID"]: event for event in endings}
    assert all(recorded[audit_id]["userAgent"] == "allow" for status, audit_id in answered if status < 300)
