# For Fluent Bit with Use_Kubelet. See docs/agents.md.
# Set Kubelet_Host and Kubelet_Port.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:fluent-bit
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/pods-redacted
    resourceNames: ["@own-node"]
    verbs: [get]
