# For vmagent. See docs/agents.md.
# Relabel __address__ to the gate's port.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:vmagent
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/metrics-kubelet
      - nodes/metrics-cadvisor
      - nodes/metrics-probes
      - nodes/metrics-resource
    verbs: [get]
---
# To find the gate's pods. Bind it with a RoleBinding in the gate's namespace, or it shows every pod in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:discovery
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
