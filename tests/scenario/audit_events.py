"""Audit events of the gate and of the API server, and the commands that read them."""
import itertools
import json
import pathlib

import yaml

from harness import run

RELEASED_LOGS = pathlib.Path(__file__).with_name("audit_logs")
_numbers = itertools.count()


def base_event(user, uri, stage, status, decision, time, bound_to=None, groups=()):
    extra = {"authentication.kubernetes.io/node-name": [bound_to]} if bound_to else {}
    return {"kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": f"id-{next(_numbers)}", "stage": stage,
            "requestURI": uri, "user": {"username": user, "groups": list(groups), "extra": extra} if user else {},
            "requestReceivedTimestamp": time, **({"responseStatus": {"code": status}} if status else {}),
            "annotations": {"authorization.k8s.io/decision": decision} if decision else {}}


def gate_event(user="agent", uri="/healthz", route="healthz", *, stage="ResponseComplete", status=200,
               decision="allow", time="2026-01-02T03:04:05.000000Z", bound_to=None, groups=(), **annotations):
    event = base_event(user, uri, stage, status, decision, time, bound_to, groups)
    annotations = {"node": "node-a", "method": "GET", "outcome": "ok", "route": route, **annotations}
    event["annotations"] |= {f"kubelet-gate/{name}": value for name, value in annotations.items() if value}
    return event


def refusal(*arguments, **options):
    return gate_event(*arguments, **{"status": 403, "decision": "forbid", "outcome": "forbidden", **options})


def api_event(user="agent", path="/healthz", *, name="node-a", verb="get", stage="ResponseComplete", status=200,
              decision="allow", **options):
    event = base_event(user, f"/api/v1/nodes/{name}/proxy{path}", stage, status, decision,
                       "2026-01-02T03:04:05.000000Z", **options)
    return event | {"verb": verb, "objectRef": {"resource": "nodes", "subresource": "proxy", "name": name}}


def stages(event):
    """The three events of a stream. At the API server, the first has no decision yet."""
    first = {name: value for name, value in event.items() if name != "responseStatus"} | {"stage": "RequestReceived"}
    return [first | ({"annotations": {}} if "objectRef" in event else {}), event | {"stage": "ResponseStarted"}, event]


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def report(*arguments, exit_code=0, **options):
    result = run("audit", "report", "-o", "json", *arguments, **options)
    found = json.loads(result.stdout)
    assert result.returncode == exit_code and not (exit_code and found["complete"]), result.stderr
    return found


def rights_in(objects):
    """Each right that the objects give, as "USER: VERB RESOURCE[ of GROUP][ for NAMES][ in NAMESPACE]"."""
    rights = []
    for role, binding in zip(objects[::2], objects[1::2]):
        assert binding["metadata"] == role["metadata"] and binding["kind"] == role["kind"] + "Binding"
        assert (binding["roleRef"]["kind"], binding["roleRef"]["name"]) == (role["kind"], role["metadata"]["name"])
        [subject] = binding["subjects"]
        user = subject["name"] if subject["kind"] == "User" else f"{subject['namespace']}/{subject['name']}"
        for rule in role["rules"]:
            [verb], [target] = rule["verbs"], rule.get("resources") or rule["nonResourceURLs"]
            [group] = rule.get("apiGroups", [""])
            details = {"of": group, "for": ",".join(rule.get("resourceNames", [])),
                       "in": role["metadata"].get("namespace")}
            rights.append(f"{user}: {verb} {target}" + "".join(f" {k} {v}" for k, v in details.items() if v))
    names = [(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in objects]
    assert len(set(names)) == len(names)
    return rights


def suggest(*arguments, exit_code=0, **options):
    """The rights, and standard error. The YAML and the JSON form must agree."""
    result = run("rbac", "suggest", *arguments, **options)
    assert result.returncode == exit_code, result.stderr
    objects = list(filter(None, yaml.safe_load_all(result.stdout)))
    assert json.loads(run("rbac", "suggest", "-ojson", *arguments, **options).stdout)["items"] == objects
    return rights_in(objects), result.stderr
