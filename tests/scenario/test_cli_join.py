"""The join that names people, on generated logs in which it is known who made each call."""
import collections
import json
import random
import uuid

import pytest

from audit_events import base_event, gate_event, lines
from harness import run
from test_cli_people import API_SERVER, PERIOD, at

SCENES = 60


class Scene:
    """One pod, in which everybody runs the same command. Its node's clock is `offset` seconds ahead."""

    def __init__(self, pod, offset=0):
        self.pod, self.offset, self.events, self.truth = pod, offset, [], {}

    def ask(self, user, arrived, stages, **status):
        event = base_event(user, f"/api/v1/namespaces/team/pods/{self.pod}/exec?command=sh", "", 101, "allow",
                           at(arrived)) | ({"responseStatus": status} if status else {})
        self.events += [event | {"stage": stage, "stageTimestamp": at(time)} for stage, time in stages.items() if time]

    def reach_gate(self, user, arrived, answered, closed):
        event = gate_event(API_SERVER, f"/exec/team/{self.pod}/main?command=sh", "exec", status=101,
                           time=at(arrived + self.offset))
        event |= {"auditID": str(uuid.uuid4()), "objectRef": {"namespace": "team", "name": self.pod}}
        self.truth[event["auditID"]] = user
        self.events += [event | {"stage": stage, "stageTimestamp": at(time + self.offset)}
                        for stage, time in [("ResponseStarted", answered), ("ResponseComplete", closed)] if time]

    def session(self, user, opened, admission=0, lag=0.01, lasts=0.1, closing_lag=0, reaches_gate=True):
        """The API server answers `lag` before the gate is called, or with a negative one after the gate answered."""
        self.ask(user, opened - admission - abs(lag), {"ResponseStarted": opened,
                                                       "ResponseComplete": lasts and opened + abs(lag) + lasts})
        if reaches_gate:
            self.reach_gate(user, opened + lag - 0.005, opened + lag, lasts and opened + abs(lag) + lasts + closing_lag)

    def refusal(self, user, time, code=422, admission=0):
        self.ask(user, time - admission, {"ResponseStarted": time, "ResponseComplete": time}, code=code,
                 message="denied")


def sessions_of(*scenes, shuffle=list):
    """Each listed session, with the person who really opened it."""
    events = shuffle([*PERIOD, *(event for scene in scenes for event in scene.events)])
    result = run("session", "list", "-ojson", input=lines(*events))
    assert result.returncode == 0, result.stderr
    truth = collections.ChainMap(*(scene.truth for scene in scenes))
    found = [(each, truth.get(each["id"], "nobody")) for each in json.loads(result.stdout)["sessions"]
             if each["pod"] != "other"]
    assert {each["id"] for each, _ in found} >= set(truth)
    return found


def test_a_slow_webhook_gives_no_session_to_the_next_person():
    scene = Scene("web")
    scene.session("alice", 106, admission=6, lasts=30)
    scene.session("bob", 109, admission=6, lasts=None)
    assert [each["person"] for each, _ in sessions_of(scene)] == ["alice", "bob"]


@pytest.mark.parametrize("code", [400, 403, 422, 500])
def test_a_request_that_admission_refused_names_no_call(code):
    scene = Scene("web")
    scene.refusal("bob", 100, code)
    scene.reach_gate(None, 100.01, 100.02, 101)
    assert [each["attribution"] for each, _ in sessions_of(scene)] == ["missing"]


def test_a_thief_at_the_head_of_a_series_gets_nobodys_name():
    scene = Scene("web")
    scene.reach_gate(None, 96, 96, None)
    for number in range(4):
        scene.session(f"user-{number}", 100 + 4 * number, lasts=None)
    assert {each["attribution"] for each, _ in sessions_of(scene)} == {"ambiguous"}


def generate(rng, pod, gaps, lag, mishap=None):
    scene, time = Scene(pod, rng.choice([0, rng.uniform(-4.5, 4.5), rng.randint(-4, 4)])), 40
    lasts = rng.choice([lambda: 0.1, lambda: None, lambda: rng.choice([None, rng.uniform(0.05, 40)])])
    admission = rng.choice([lambda: 0, lambda: 6, lambda: rng.uniform(0, 25)])
    for _ in range(rng.randint(2, 20)):
        time += rng.choice(gaps)
        scene.session(f"user-{rng.randrange(8)}", time, admission(), rng.uniform(-lag, lag), lasts(),
                      rng.uniform(-lag, lag) / 4, reaches_gate=mishap != "lost" or rng.random() > 0.2)
        if rng.random() < 0.3:
            scene.refusal("refused", time + rng.uniform(-2, 2), rng.choice([400, 403, 422, 500]), admission())
        if mishap == "thief" and rng.random() < 0.2:
            start = time + rng.uniform(-6, 6)
            scene.reach_gate(None, start, start + 0.005, start + 0.1)
    return scene


def shuffled(rng):
    return lambda events: rng.sample(events, len(events))


@pytest.mark.parametrize("seed", range(2))
def test_sessions_a_second_apart_are_all_named(seed):
    rng = random.Random(seed)
    scenes = [generate(rng, f"pod-{number}", rng.choice([[1], [1, 1.2, 3.5, 7]]), 0.05) for number in range(SCENES)]
    assert [(each["pod"], each["person"], person) for each, person in sessions_of(*scenes, shuffle=shuffled(rng))
            if each["person"] != person] == []


@pytest.mark.parametrize("mishap", [None, "thief", "lost"])
def test_a_name_is_never_wrong(mishap):
    rng = random.Random(mishap or "")
    scenes = [generate(rng, f"pod-{number}", rng.choice([[0, 0.01, 0.3, 0.8], [1], [0.1, 1, 4, 7]]), 0.35, mishap)
              for number in range(SCENES)]
    found = sessions_of(*scenes, shuffle=shuffled(rng))
    for each, person in found:
        if person != "nobody":
            assert each["person"] == person or each["attribution"] != "named", each
            assert person is None or person in each["person"], each
    assert {each["attribution"] for each, _ in found} >= {"named", "ambiguous"}
    opened = sum(event["stage"] == "ResponseStarted" and event["responseStatus"]["code"] == 101
                 and event["requestURI"].startswith("/api") for scene in scenes for event in scene.events)
    assert mishap == "thief" or len(found) == opened
