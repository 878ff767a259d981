# For Kepler. See docs/agents.md.
# It takes the port from the Node, so it needs an inline gate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:kepler
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/pods-redacted
    resourceNames: ["@own-node"]
    verbs: [get]
