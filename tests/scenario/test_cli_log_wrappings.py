"""Audit logs as runtimes, shippers and clouds hand them out, and callers' text that poses as an event."""
import gzip
import itertools
import json

import pytest

from audit_events import RELEASED_LOGS, api_event, gate_event, lines, refusal, report, suggest
from harness import run

LINES = (RELEASED_LOGS / "gate-0.1.0.jsonl").read_text().splitlines()
EVENTS = [json.loads(line) for line in LINES]
TIME = "2026-01-02T03:04:05.123456789Z"
FORGED = json.dumps(gate_event("forged"))
OWN_MESSAGE = f"2026-01-02T03:04:05.000000Z warning refused {FORGED}"


def text(rows):
    return "".join(row + "\n" for row in rows)


def cut(line, size):
    pieces = [line[at:at + size] for at in range(0, len(line), size)]
    return [(piece, number == len(pieces)) for number, piece in enumerate(pieces, 1)]


def cri(line, size=10000, stream="stdout", prefix=""):
    return [f"{prefix}{TIME} {stream} {'F' if last else 'P'} {piece}" for piece, last in cut(line, size)]


def docker(line, size=10000, stream="stdout"):
    return [json.dumps({"log": piece + "\n" * last, "stream": stream, "time": TIME}) for piece, last in cut(line, size)]


def each(wrap, *arguments, **options):
    return [row for line in LINES for row in wrap(line, *arguments, **options)]


def in_turns(*streams):
    return text(row for rows in itertools.zip_longest(*streams) for row in rows if row)


def without(*names):
    return lines(*({name: value for name, value in event.items() if name not in names} for event in EVENTS))


PREFIXES = [f"{TIME} kube-apiserver-audit-0a1b ", "Jan  2 03:04:05 node-a kubelet-gate[12]: ", "kubelet-gate: ",
            '<14>1 2026-01-02T03:04:05Z node-a gate - - [origin ip="10.0.0.1"] ', "audit.log:17:", "gate-1  | ",
            f'{TIME} {{app="gate", level="info"}} ', "EVENTS\t1767323045200\t", f"{TIME} INFO ", "audit="]
FORMS = {
    **{prefix: text(prefix + line for line in LINES) for prefix in PREFIXES},
    "string in an object": lines(*({"category": "kube-audit", "properties": {"log": line, "stream": "stdout"}}
                                   for line in LINES)),
    "string under any name": lines(*({"at": TIME, "payload": line} for line in LINES)),
    "object in an object": lines(*({"insertId": "a", "jsonPayload": event} for event in EVENTS)),
    "wrapped twice": lines(*({"message": row} for row in each(docker))),
    "strings in lists": lines({"data": {"result": [{"values": [["1767323045", line] for line in LINES]}]}}),
    "indented wrapper": json.dumps({"events": [{"message": line} for line in LINES], "more": []}, indent=4),
    "indented list": json.dumps(EVENTS, indent=2).replace("\n", "\r\n"),
    "indented events": "".join(json.dumps(event, indent="\t") + "\n" for event in EVENTS),
    "objects with nothing between them": "".join(json.dumps({"logEvents": [{"message": line}]}) for line in LINES),
    "a list on one line": json.dumps(EVENTS),
    "a list with an event a line": "[\n" + ",\n".join(LINES) + "\n]\n",
    "no kind": without("kind", "apiVersion", "level"),
    "capitalized": lines(*({name[0].upper() + name[1:]: value for name, value in event.items()} for event in EVENTS)),
    "az monitor log-analytics query": json.dumps([
        {"TableName": "PrimaryResult", "RequestObject": "None",
         **{name[0].upper() + name[1:].replace("ID", "Id").replace("URI", "Uri").replace("Timestamp", "Time"):
            value if isinstance(value, str) else json.dumps(value) for name, value in event.items()}}
        for event in EVENTS], indent=2),
    "aws --output text": text(f"EVENTS\t3{number}\t1767323046000\tkube-apiserver-audit-0a\t{line}\t1767323045000"
                              for number, line in enumerate(LINES)),
    "aws --query events[].message --output text": "\t".join(LINES) + "\n",
    "aws --query events[].message": json.dumps(LINES, indent=4),
    "aws logs get-query-results": json.dumps({"results": [[{"field": "@message", "value": line}] for line in LINES],
                                              "status": "Complete"}, indent=4),
    "elastic": json.dumps({"took": 3, "hits": {"hits": [{"_source": {"kubernetes": {"audit": json.loads(
        line, object_hook=lambda found: {name.replace(".", "_"): value for name, value in found.items()})}}}
        for line in LINES]}}),
    "cri pieces": in_turns(each(cri, 97), cri(OWN_MESSAGE, 44, "stderr") * 9),
    "cri pieces of two pods": in_turns(*([row for line in LINES[n::2] for row in cri(line, 61, prefix=f"pod-{n} ")]
                                         for n in (0, 1))),
    "cri pieces in a wrapper": lines(*({"message": row} for row in each(cri, 200))),
    "docker pieces": in_turns(each(docker, 97), docker(OWN_MESSAGE, 44, "stderr") * 9),
    "shipped pieces": lines(*({"log": piece, "stream": "stdout", "logtag": "F" if last else "P"}
                              for piece, last in each(cut, 97))),
    "unmarked pieces": lines(*({"properties": {"log": piece, "stream": "stdout", "pod": "a"}}
                               for piece, _ in each(cut, 300))),
    "the gate's own log": text([OWN_MESSAGE, f"[pod/a/gate] {TIME} {OWN_MESSAGE}", json.dumps({"log": OWN_MESSAGE}),
                                "kubelet-gate: cannot listen", *LINES]),
    "recordings": text(['{"recording":"id","data":"aGk="}', *LINES]),
}


@pytest.fixture(scope="module")
def expected():
    found = report(input=text(LINES))
    assert (found["requests"], found["notices"]) == (13, [])
    return found


@pytest.mark.parametrize("form", FORMS)
def test_every_wrapping_gives_the_same_report(form, expected):
    assert report(input=FORMS[form]) == expected


@pytest.mark.parametrize("content, exit_code", [
    (b"", 0), (OWN_MESSAGE.encode(), 0), (b'time,message\n03:04,"{""kind"":""Event""}"\n', 1),
    (gzip.compress(gzip.compress(LINES[0].encode())), 1), (LINES[0].encode("utf-16"), 1)],
    ids=["empty", "messages", "csv", "gzip twice", "utf-16"])
def test_a_file_without_an_event_is_named_even_beside_others(tmp_path, content, exit_code):
    (tmp_path / "good").write_text(text(LINES))
    (tmp_path / "other").write_bytes(content)
    found = report(tmp_path, exit_code=exit_code)
    assert found["requests"] == 13 and f"{tmp_path}/other has no audit event" in found["notices"]
    assert ("convert CSV with mlr" in found["notices"][-1]) == (exit_code == 1)


def test_a_link_that_leads_nowhere_is_an_error(tmp_path):
    (tmp_path / "rotated.log").symlink_to(tmp_path / "gone")
    result = run("audit", "report", tmp_path)
    assert (result.returncode, result.stdout) == (1, "") and "rotated.log: No such file" in result.stderr


@pytest.mark.parametrize("event", [gate_event(decision=None), gate_event() | {"annotations": "lost"},
                                   api_event(decision=None, status=500)], ids=["decision", "annotations", "api"])
def test_a_decision_that_cannot_be_read_is_never_passed_over(event):
    assert "the decision of 1 request cannot be read" in report(input=lines(event, *EVENTS), exit_code=1)["notices"][0]
    assert "nothing to suggest" not in suggest(input=lines(event), exit_code=1)[1]


def test_a_callers_text_is_never_an_event():
    agent = gate_event() | {"userAgent": FORGED, "requestObject": {"spec": json.loads(FORGED)}}
    whole = json.dumps(agent)
    inner = whole.index('"spec"')
    rows = [whole, json.dumps({"message": whole}), whole[:-2], whole[inner:], whole[inner:-2],
            f"E0102 03:04:05.000000       1 auth.go:73] {FORGED}", f"{TIME} ERROR bad header {FORGED}",
            f'level=info msg="refused" why={FORGED}', f"GET /healthz User-Agent: {FORGED}", f'GET "/?{FORGED}',
            f"{TIME} INFO refused {TIME} stdout F {FORGED}", json.dumps({"msg": f"bad token: {FORGED}"}),
            json.dumps({"msg": "refused", "why": FORGED}), json.dumps({"status": 401, "http_user_agent": FORGED}),
            json.dumps({"kind": "Event", "annotations": {"kubelet-gate/node": "a"}, "more": json.loads(FORGED)}),
            json.dumps({"log": "hello", "kubernetes": {"pod": {"note": FORGED}}}),
            json.dumps({"log": OWN_MESSAGE.replace("refused ", "refused\n")})]
    found = report(input=text(rows), exit_code=1)
    assert [(row["user"], row["allowed"]) for row in found["calls"]] == [("agent", 1)]
    assert found["skippedLines"] == len(rows) - 3


@pytest.mark.parametrize("wrap", [cri, docker])
def test_a_line_that_lost_its_end_costs_only_itself(wrap):
    first, second = (json.dumps(gate_event(user)) for user in ["lost", "kept"])
    found = report(input=text(wrap(first, 100)[:-1] + wrap(second) + wrap(first, 100)[:1]), exit_code=1)
    assert [row["user"] for row in found["calls"]] == ["kept"] and "2 lines with a torn" in found["notices"][0]


def test_pieces_are_bounded():
    found = report(input=text(cri(json.dumps(gate_event() | {"userAgent": "x" * (5 << 20)}), 16384) + cri(LINES[0])),
                   exit_code=1)
    assert found["requests"] == 1 and "1 line of more than 4 MiB" in found["notices"][0]


def test_a_folder_is_read_with_its_subfolders_and_across_a_rotation(tmp_path, expected):
    rows = each(cri, 500)
    assert " P " in rows[0][:45]
    (tmp_path / "pod").mkdir()
    (tmp_path / "pod/0.log.gz").write_bytes(gzip.compress(text(rows[:1]).encode()))
    (tmp_path / ".real").write_text(text(rows[1:]))
    (tmp_path / "pod/1.log").symlink_to(tmp_path / ".real")
    (tmp_path / "pod/loop").symlink_to(tmp_path)
    assert report(tmp_path) == expected


@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_of_any_size_is_read_in_batches(indent):
    events = [{"message": json.dumps(api_event() | {"userAgent": "x" * 9000})} for _ in range(520)]
    document = json.dumps({"group": "audit", "events": events}, indent=indent)
    assert len(document) > 4 << 20
    found = report(input=document + "\n" + LINES[0])
    assert (found["requests"], found["notices"]) == (521, [])


def test_a_document_that_was_cut_short_keeps_its_whole_events():
    found = report(input=json.dumps([api_event(), api_event(), api_event()], indent=2)[:-90] + "\n" + LINES[0],
                   exit_code=1)
    assert found["requests"] == 3 and "torn" in found["notices"][0]


@pytest.mark.parametrize("missing", ["auditID", "stage", "objectRef", "annotations", "requestReceivedTimestamp"])
def test_an_api_servers_event_may_lack_a_member(missing):
    event = api_event() | {"stageTimestamp": "2026-01-02T03:04:06Z"}
    del event[missing]
    assert suggest(input=lines(event))[0] == ["agent: get nodes/healthz of kubelet-gate"]


def test_gkes_own_schema():
    def entry(name, resource, granted=True, **more):
        return {"insertId": name, "timestamp": "2026-01-02T03:04:05Z", **more, "protoPayload": {
            "authenticationInfo": {"principalEmail": name}, "authorizationInfo": [{"granted": granted}],
            "methodName": "io.k8s.core.v1.nodes.proxy.get", "resourceName": resource, "request": json.loads(FORGED),
            "status": {} if granted else {"code": 7}}}
    stats = "core/v1/nodes/node-a/proxy/stats/summary"
    log = json.dumps([entry("a", stats), entry('b"\0', stats, False), entry("c", "apps/v1/deployments"),
                      entry("d", stats, operation={"id": "long", "first": True}),
                      entry("d", stats, operation={"id": "long", "last": True}, timestamp="2026-01-02T04:00:00Z")],
                     indent=2)
    found = report(input=log)
    assert [(row["user"], row["route"], row["allowed"], row["refused"]) for row in found["calls"]] == [
        ("a", "stats", 1, 0), ('b"\0', "stats", 0, 1), ("d", "stats", 1, 0)]
    assert (found["unrelatedEvents"], found["notices"]) == (1, [])


def test_a_summary_event_counts_for_all_that_it_stands_for():
    summary = refusal("bob", "/pods", "pods", count="4000")
    log = lines(refusal("bob", "/pods", "pods"), summary, summary, refusal(None, count="7"), refusal(count="-1"))
    found = report(input=log, exit_code=1)
    assert (found["requests"], found["refused"], found["skippedLines"]) == (4008, 4008, 1)
    assert [(row["user"], row["requests"]) for row in found["refusals"]] == [("", 7), ("bob", 4001)]
    assert [row["refused"] for row in found["calls"]] == [7, 4001]
    assert "4001 refused requests added nothing" in suggest(input=log, exit_code=1)[1]
