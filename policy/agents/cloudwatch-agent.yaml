# For the CloudWatch agent. See docs/agents.md.
# Its port is fixed, so it needs an inline gate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:cloudwatch-agent
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/pods-redacted
      - nodes/stats
      - nodes/metrics-cadvisor
    resourceNames: ["@own-node"]
    verbs: [get]
