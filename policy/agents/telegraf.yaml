# For Telegraf's kubernetes input, as a DaemonSet. See docs/agents.md.
# Set its url.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:telegraf
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/stats
      - nodes/pods-redacted
    resourceNames: ["@own-node"]
    verbs: [get]
