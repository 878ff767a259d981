# For New Relic's kubelet integration. See docs/agents.md.
# Set kubelet.port. Without healthz it falls back to the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:new-relic
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/healthz
      - nodes/pods-redacted
      - nodes/stats
      - nodes/metrics-cadvisor
    resourceNames: ["@own-node"]
    verbs: [get]
