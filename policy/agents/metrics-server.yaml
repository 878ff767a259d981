# For metrics-server. See docs/agents.md.
# Set --kubelet-port, and remove --kubelet-use-node-status-port. It verifies the gate's certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:metrics-server
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/metrics-resource
    verbs: [get]
