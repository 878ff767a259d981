# For the OpenTelemetry Collector's kubeletstats receiver, as a DaemonSet. See docs/agents.md.
# Set its endpoint. It reads /pods only for extra labels and utilization ratios.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:opentelemetry-collector
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/stats
      - nodes/pods-redacted
    resourceNames: ["@own-node"]
    verbs: [get]
