"""The tour of scripts/demo. Each step prints a request and its answer, and stops the tour if they do not match."""
import argparse
import contextlib
import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("cluster", "scenario")]
import stages  # noqa: E402
from calls import Caller  # noqa: E402
from guarding import API_SERVER_USER  # noqa: E402
from streams import Refused, WebSocket, execute  # noqa: E402


class Surprise(Exception):
    pass


def heading(text):
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def show(caller, target, request, status, text):
    print(f"  {caller.user.rpartition(':')[2]} -> {target}: {request}\n      {status}  {text.strip()}")


def expect(condition, description):
    if not condition:
        raise Surprise(f"expected {description}")


def get(stage, caller, path, status, containing, summary=None):
    """Shows a request to the gate, with the first line of its answer that holds `containing`."""
    response = stage.gate.get(path, caller)
    lines = [line for line in response.text.splitlines() if containing in line and not line.startswith("#")]
    as_described = response.status == status and lines
    text = (summary(response) if summary else lines[0]) if as_described else response.text[:400]
    show(caller, "gate", f"GET {path}", response.status, text)
    expect(as_described, f"{status} with {containing!r}")
    return response


def pod_names(response):
    names = sorted("{namespace}/{name}".format(**pod["metadata"]) for pod in response.json()["items"])
    return "a PodList of " + ", ".join(names)


def run_command(caller, target, server):
    """The output of a command in team-b's pod, or the status of the refusal."""
    request = "WebSocket exec of 'echo $DB_PASSWORD' in team-b/vault"
    try:
        output = execute(WebSocket, server, caller, "team-b/vault/main", "echo $DB_PASSWORD")[0].decode()
    except Refused as refusal:
        show(caller, target, request, refusal.response.status, refusal.response.text)
        return refusal.response.status
    show(caller, target, request, 101, output)
    return output


def show_audit(stage, decisions):
    for caller, uri, decision in decisions:
        event = stage.gate.wait_for_event(caller, uri)
        recorded = event["annotations"]["authorization.k8s.io/decision"]
        print(f"  {recorded:6} {event['responseStatus']['code']} {event['user']['username']} {event['verb']} {uri}")
        expect(recorded == decision, f"the decision {decision!r}")
    print(f"\n  The last one in full:\n  {json.dumps(event, separators=(',', ':'))}")


def kubectl(stage, caller, command, until):
    """Shows a command once its output is as until() wants it, since a kubelet takes a moment to report."""
    deadline = time.monotonic() + 60
    while True:
        result = stage.kubectl(caller, *command.split())
        output = result.stdout + result.stderr
        if until(output) or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    print(f"  {caller.user.rpartition(':')[2]} $ kubectl {command}")
    for line in output.splitlines():
        print(f"      {line[:200]}{' ...' * (len(line) > 200)}")
    expect(until(output), "other output")
    return output


def tour_with_kubectl(stage):
    heading("3. kubectl works as before. Its calls now pass the gate, and are audited at the node.")
    if not stage.kubectl:
        print("  This step needs a real API server, so it is left out.")
        return
    member = stage.account("get pods", "get pods/exec", "create pods/exec", namespace="team-a", name="developer-a")
    kubectl(stage, member, "exec -n team-a web -c main -- hostname", lambda text: text == "web\n")
    event = stage.gate.wait_for_event(Caller(API_SERVER_USER), "/exec/team-a/web/main")
    print(f"\n  The gate's audit event: {event['user']['username']} {event['verb']} {event['requestURI']}")


def tour_with_gateway(stage):
    heading("8. With a gateway behind the API server, a team sees its devices and usage on every node with kubectl.")
    if not stage.aggregated:
        print("  This step needs a real API server, so it is left out.")
        return
    aggregated = stage.aggregated()
    member = stage.account("list devices.kubelet-gate", "get pods.kubelet-gate/stats", namespace="team-a",
                           name="member-a")
    listing, stats = "get devices -n team-a", "/apis/kubelet-gate/v1/namespaces/team-a/pods/train-0/stats"
    seen = kubectl(stage, member, listing, lambda text: "node-b" in text and " Healthy" in text)
    print("\n  The device plugin on the second node now reports a fault.\n")
    aggregated.break_device()
    seen += kubectl(stage, member, listing, lambda text: "Unhealthy" in text)
    seen += kubectl(stage, member, f"get --raw {stats}", lambda text: '"podRef"' in text)
    expect("team-b" not in seen and "render-0" not in seen, "no trace of team-b, whose pod runs on the same node")
    kubectl(stage, member, "get devices -n team-b", lambda text: "Forbidden" in text)
    print(f"\n  The gateway's audit log names {aggregated.gateway.wait_for_event(member, stats)['user']['username']}.")


def tour(stage):
    scraper = stage.account("get nodes.kubelet-gate/metrics-resource", name="scraper")
    tenant = stage.account("get pods/log", "list pods", namespace="team-a", name="tenant-a")
    agent = stage.account("get nodes/proxy", name="old-agent")

    heading("1. An agent holds `get nodes/proxy`. On the bare kubelet, that runs any command in any pod.")
    expect(run_command(agent, "kubelet", stage.kubelet) == "secret-password-team-b\n", "team-b's password")

    heading("2. One command guards every node, and changes no kubelet. The same request is now refused.")
    print(f"  $ {stages.INSTALL}")
    print("      " + (re.search("STATUS: .*", stage.install())[0] if stage.install else
                      "This needs a real cluster, so here the gate runs as a process."))
    expect(run_command(agent, "gate", stage.gate) == 403, "403")
    tour_with_kubectl(stage)

    heading("4. A scraper holds `get nodes.kubelet-gate/metrics-resource`: it gets those metrics, and no pods.")
    get(stage, scraper, "/metrics/resource", 200, "node_memory_working_set_bytes")
    get(stage, scraper, "/pods", 403, "nodes.kubelet-gate/pods")

    heading("5. A tenant holds `get pods/log` in team-a: it reads its own logs, and not its neighbour's.")
    get(stage, tenant, "/containerLogs/team-a/web/main", 200, "hello-team-a")
    get(stage, tenant, "/containerLogs/team-b/vault/main", 403, "pods/log")

    heading("6. With `list pods` in team-a, it gets a view of the node that holds its own pods alone.")
    view = get(stage, tenant, "/namespaces/team-a/pods", 200, "team-a", pod_names)
    expect("team-b" not in view.text, "no trace of team-b")
    get(stage, tenant, "/namespaces/team-b/pods", 403, "list pods")

    heading("7. The kubelet keeps no audit log. The gate wrote an audit.k8s.io/v1 event for each request.")
    show_audit(stage, [(scraper, "/metrics/resource", "allow"), (scraper, "/pods", "forbid"),
                       (tenant, "/containerLogs/team-a/web/main", "allow"),
                       (tenant, "/containerLogs/team-b/vault/main", "forbid"),
                       (tenant, "/namespaces/team-a/pods", "allow"), (tenant, "/namespaces/team-b/pods", "forbid"),
                       (agent, "/exec/team-b/vault/main", "forbid")])
    tour_with_gateway(stage)
    return scraper, tenant, agent


def print_commands(stage, callers, folder):
    heading("It is still running. Try:")
    for line in stage.commands:
        print(f"  {line}")
    for caller, path in zip(callers, ["/metrics/resource", "/namespaces/team-a/pods", "/pods"]):
        header = folder / f"{caller.user.rpartition(':')[2]}.header"
        header.write_text(f"Authorization: Bearer {caller.token}\n")
        print("  " + shlex.join([*stage.curl, "--cacert", str(stage.gate.ca), "--header",
                                 f"@{os.path.relpath(header)}", stage.gate.url + path]))
    print(f"  {stages.script('demo')} --down")


def fork_for_keeping():
    """Returns in a child, with a function that makes the parent exit 0. Until then, the parent waits for the child."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the child too
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        sys.exit(0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def detach():
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        os.write(writer, b"!")
    return detach


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--stand-ins", metavar="REASON")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    detach = options.keep and fork_for_keeping()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    if options.stand_ins:
        print(f"No real cluster is used ({options.stand_ins}).\n"
              "The gate is real, but the API server and the kubelet are stand-ins with scripted answers.")
    else:
        print("Starting a real Kubernetes cluster in private namespaces, with two tenants' pods.")
    with (stages.stand_ins if options.stand_ins else stages.real_cluster)() as stage:
        callers = tour(stage)
        print("\nEvery request went as described" + (", against stand-ins." if options.stand_ins else "."))
        if options.keep:
            options.keep.mkdir(mode=0o700, parents=True)
            (options.keep / "pid").write_text(f"{os.getpid()}\n")
            print_commands(stage, callers, options.keep)
            with contextlib.suppress(KeyboardInterrupt):
                detach()
                signal.pause()


if __name__ == "__main__":
    try:
        main()
    except Surprise as surprise:
        sys.exit(f"demo: the last request did not go as described: {surprise}")
    except KeyboardInterrupt:
        sys.exit("demo: interrupted")
