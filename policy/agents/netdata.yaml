# For Netdata's child agents. See docs/agents.md.
# Set the job's url, and child.podsMetadata.kubeletUrl. It reads /pods only with useKubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:netdata
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/metrics-kubelet
      - nodes/pods-redacted
    resourceNames: ["@own-node"]
    verbs: [get]
