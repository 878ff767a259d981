# For Elastic Agent and Metricbeat, as a DaemonSet. See docs/agents.md.
# Set its hosts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:elastic-agent
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/stats
    resourceNames: ["@own-node"]
    verbs: [get]
