# For Prometheus and kube-prometheus-stack. See docs/agents.md.
# Relabel __address__ to the gate's port.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:prometheus
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/metrics-kubelet
      - nodes/metrics-cadvisor
      - nodes/metrics-probes
      - nodes/metrics-resource
    verbs: [get]
