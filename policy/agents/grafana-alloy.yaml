# For Grafana Alloy. See docs/agents.md.
# Relabel __address__, and set the url of discovery.kubelet, which is what reads /pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:grafana-alloy
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/metrics-kubelet
      - nodes/metrics-cadvisor
      - nodes/metrics-probes
      - nodes/metrics-resource
      - nodes/pods-redacted
    verbs: [get]
