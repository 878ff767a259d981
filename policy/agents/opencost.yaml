# For OpenCost's collector. See docs/agents.md.
# It calls through the API server, so it needs a gateway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:opencost
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/stats
      - nodes/metrics-cadvisor
    verbs: [get]
