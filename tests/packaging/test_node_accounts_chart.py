"""What the chart renders for node accounts. tests/cluster/test_node_accounts.py shows what it does."""
from shipping import Rendered

ON = {"nodeAccounts": {"enabled": True}}


def test_nothing_is_rendered_when_they_are_off():
    kinds = {each["kind"] for each in Rendered(upstream={"nodeAccounts": {"enabled": False}}).objects}
    assert not {"Namespace", "Deployment", "ValidatingAdmissionPolicy"} & kinds


def test_neither_program_holds_a_right_at_a_kubelet():
    chart = Rendered(upstream=ON)
    for account in "gate-kubelet-gate", "gate-kubelet-gate-enroll":
        rights = chart.rights_of(account)
        assert rights and not [right for right in rights if " nodes/" in right]


def test_an_inline_gates_controller_takes_nothing_from_the_host():
    chart = Rendered(upstream=ON, shape="inline", apiServer={"host": "localhost"}, podMonitor={"create": True},
                     inline={"nodeLabel": "kubelet-gate/inline"})
    template = chart.one("Deployment", "-enroll")["spec"]["template"]
    pod, (container,) = template["spec"], template["spec"]["containers"]
    assert pod["securityContext"]["runAsNonRoot"] and not {"hostNetwork", "volumes"} & pod.keys()
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert "KUBERNETES_SERVICE_HOST" not in (each["name"] for each in container["env"])
    assert "--gate-node-labels=kubelet-gate/inline=true,kubernetes.io/os=linux" in container["args"]
    assert chart.one("PodMonitor", "-enroll")["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    assert {"name": "KUBERNETES_SERVICE_HOST", "value": "localhost"} in chart.container["env"]
