# All that a Prometheus needs to scrape every kubelet through the gate. See docs/agents.md.
# It assumes that Prometheus runs as the service account `prometheus` in the namespace `monitoring`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus-kubelet-gate}
rules:
  - apiGroups: [kubelet-gate]
    resources: [nodes/metrics-kubelet, nodes/metrics-cadvisor, nodes/metrics-resource, nodes/metrics-probes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus-kubelet-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus-kubelet-gate}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: monitoring}]
---
# Prometheus finds the gate's pods by itself, and for that it may see the pods of this one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: prometheus-discovery, namespace: kubelet-gate}
rules: [{apiGroups: [""], resources: [pods], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: prometheus-discovery, namespace: kubelet-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: prometheus-discovery}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: monitoring}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kubelet-gate-scrape, namespace: monitoring}
data:
  scrape.yaml: |
    scrape_configs:
      - &kubelet
        job_name: kubelet
        metrics_path: /metrics
        scrape_interval: 15s
        scheme: https
        authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
        tls_config: {ca_file: /etc/kubelet-gate/ca.crt, server_name: kubelet-gate.kubelet-gate.svc}
        kubernetes_sd_configs:
          - role: pod
            namespaces: {names: [kubelet-gate]}
            selectors: [{role: pod, label: "app.kubernetes.io/name=kubelet-gate,app.kubernetes.io/component=node"}]
        relabel_configs:
          - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: https}
          - {action: keep, source_labels: [__meta_kubernetes_pod_phase], regex: Running}
          - {target_label: job, replacement: kubelet}
          - {target_label: metrics_path, source_labels: [__metrics_path__]}
          - {target_label: node, source_labels: [__meta_kubernetes_pod_node_name]}
          - {target_label: instance, source_labels: [__meta_kubernetes_pod_node_name]}
      - {<<: *kubelet, job_name: kubelet-cadvisor, metrics_path: /metrics/cadvisor}
      - {<<: *kubelet, job_name: kubelet-resource, metrics_path: /metrics/resource}
      - {<<: *kubelet, job_name: kubelet-probes, metrics_path: /metrics/probes}
