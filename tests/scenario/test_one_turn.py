"""Events that reach the gate in one turn of its loop. The gate is stopped while they gather."""
import itertools
import queue
import time

import pytest

from harness import PATIENCE, Broken, wait_for
from recordings import EXIT_7, STATUS
from test_cut_sessions import PROTOCOLS, begin, both_framings, closing_frame
from trouble import stopped


def rest(gate):
    """For tests that need events to be handled at once and in the order of their arrival. A party that has just
    had more than its share of the loop would be put off, until time and rounds of the loop have passed."""
    for _ in range(10):
        gate.metric("requests_total")
        time.sleep(0.05)


def ask(client, kubelet, user, headers=()):
    """Returns the response, and the kubelet's side, on which the test itself answers."""
    kubelet.on("/metrics", lambda request: kubelet.stopped.wait())
    count = len(kubelet.seen("/metrics"))
    response = client.send("GET", "/metrics", user, headers)
    return response, kubelet.wait_for_request("/metrics", count + 1)


def outcomes(gate, user, count):
    wait_for(lambda: len(gate.events(user)) >= count, f"{count} audit events")
    return [event["annotations"]["kubelet-gate/outcome"] for event in gate.events(user)]


def test_every_caller_gets_its_own_answer(gate, kubelet, scraper, protocol):
    calls = [ask(gate.connect(protocol), kubelet, scraper) for _ in range(60)]
    with stopped(gate):
        for number, (_, upstream) in enumerate(calls):
            upstream.reply(f"answer {number}")

    assert [response.text for response, _ in calls] == [f"answer {number}" for number in range(60)]
    assert outcomes(gate, scraper, 60) == ["ok"] * 60


def test_answers_for_one_http2_connection_share_a_record(gate, kubelet, scraper):
    client = gate.connect("h2")
    calls = [ask(client, kubelet, scraper) for _ in range(4)]
    client.get("/nowhere", scraper)  # so that the gate has read the kubelet's session tickets
    rest(gate)
    with stopped(gate):
        for number, (_, upstream) in enumerate(calls):
            upstream.reply(f"answer {number}")

    assert client.wire.receive().count(b"answer") == 4


KUBELET_ACTS = [lambda upstream: upstream.reply("ok"),
                lambda upstream: (upstream.start(), upstream.chunk("some")),
                lambda upstream: upstream.reply("no", 403),
                lambda upstream: upstream.wire.send(b"nonsense\r\n\r\n"),
                lambda upstream: upstream.close()]
CALLER_ACTS = [lambda client, response: response.cancel(),
               lambda client, response: client.wire.reset()]


@pytest.mark.parametrize("caller_first", [False, True], ids=["kubelet-first", "caller-first"])
def test_a_caller_that_leaves_as_the_kubelet_acts_has_one_event(gate, api, kubelet, scraper, protocol, caller_first):
    cases = list(itertools.product(KUBELET_ACTS, CALLER_ACTS))
    for count, (kubelet_act, caller_act) in enumerate(cases, 1):
        client = gate.connect(protocol)
        response, upstream = ask(client, kubelet, scraper)
        acts = [lambda: kubelet_act(upstream), lambda: caller_act(client, response)]
        with stopped(gate):
            for act in reversed(acts) if caller_first else acts:
                act()
        assert len(outcomes(gate, scraper, count)) == count
        kubelet.drop_connections()  # its side of a kept one is still waiting

    assert gate.get("/healthz", api.admin()).status == 200
    assert len({event["auditID"] for event in gate.events(scraper)}) == len(gate.events(scraper)) == len(cases)


def test_an_answer_for_an_http2_connection_that_has_just_failed_is_no_success(gate, kubelet, scraper):
    client = gate.connect("h2")
    _, upstream = ask(client, kubelet, scraper)
    client.get("/nowhere")  # so that the gate has read the kubelet's session tickets
    open_header_block, continuation = bytes.fromhex("000000 01 01 00000005"), bytes.fromhex("000000 09 00 00000005")
    rest(gate)
    with stopped(gate):
        client.wire.send(open_header_block + continuation * 9)
        upstream.reply("ok")

    assert gate.outcome(scraper) == "caller_left"


@pytest.mark.parametrize("saw_status, outcome", [(True, "ok"), (False, "caller_left")])
@both_framings
def test_a_caller_that_leaves_as_its_session_closes(gate, api, kubelet, name, saw_status, outcome):
    protocol, handed_over = PROTOCOLS[name](), queue.Queue()  # two threads may not write to one TLS connection
    response, wire = begin(gate, kubelet, api.admin(), protocol,
                           lambda request: (handed_over.put(request), kubelet.stopped.wait()))
    upstream, status = handed_over.get(timeout=PATIENCE), protocol.frame(STATUS, EXIT_7)
    if saw_status:
        upstream.wire.send(status)
        assert wire.receive_exactly(len(status)) == status
    rest(gate)
    with stopped(gate):
        upstream.wire.send(status * (not saw_status) + closing_frame(protocol))
        wire.reset()

    assert gate.outcome(response) == outcome


def test_a_last_answer_leaves_before_unread_bytes_reset_its_connection(gate, kubelet, scraper):
    client = gate.connect()
    response, upstream = ask(client, kubelet, scraper, {"Connection": "close"})
    with stopped(gate):
        upstream.reply("the last answer")
        client.wire.send(b"x" * 30000)

    assert response.text == "the last answer"
    with pytest.raises((Broken, OSError)):
        client.get("/metrics", scraper)
