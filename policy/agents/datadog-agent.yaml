# For the Datadog Agent. See docs/agents.md.
# Set kubernetes_https_kubelet_port. Autodiscovery reads annotations and env, so this gives the whole of /pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-gate:agent:datadog-agent
rules:
  - apiGroups: [kubelet-gate]
    resources:
      - nodes/healthz
      - nodes/configz
      - nodes/pods
      - nodes/stats
      - nodes/metrics-kubelet
      - nodes/metrics-cadvisor
      - nodes/metrics-probes
    resourceNames: ["@own-node"]
    verbs: [get]
