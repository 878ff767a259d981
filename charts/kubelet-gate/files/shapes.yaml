# What a null in values.yaml means for each shape.
# Requests follow docs/performance.md. The gate is told its memory limit, and stays under it.
node:
  # Not node-logs, because nodes/log reads every container's log and the node's own.
  routes: [healthz, metrics-kubelet, metrics-cadvisor, metrics-resource, metrics-probes, stats, pods, running-pods,
           configz, statusz, devices, tenant-pods, tenant-metrics, tenant-stats, tenant-devices]
  # With node accounts these are on too, since the nodes/proxy that they need is then good on one node only.
  nodeAccountRoutes: [container-logs, exec, attach, port-forward]
  tlsSource: generated
  trust: cluster-ca
  updateBatch: 10%
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists}]
  resources: {requests: {cpu: 10m, memory: 24Mi}, limits: {memory: 256Mi}}
  # The delay lets Services and scrapers move to the next pod.
  args: [--shutdown-delay-duration=3s]

inline:
  routes: [healthz, metrics-kubelet, metrics-cadvisor, metrics-resource, metrics-probes, stats, pods, running-pods,
           configz, statusz, devices, tenant-pods, tenant-metrics, tenant-stats, tenant-devices,
           node-logs, container-logs, exec, attach, port-forward]
  tlsSource: kubelet
  trust: kubelet-certificate
  updateBatch: 1
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists}]
  resources: {requests: {cpu: 25m, memory: 48Mi}, limits: {memory: 512Mi}}
  # The API server is one caller for all users' streams. The port is closed while the gate drains, so that is brief.
  args: [--max-requests-per-caller=1024, --max-connections-per-address=2048, --shutdown-timeout=3s]

gateway:
  # Nothing that needs nodes/pods: every node sees the gateway's token.
  routes: [healthz, metrics-kubelet, metrics-cadvisor, metrics-resource, metrics-probes, stats, tenant-metrics,
           tenant-stats]
  tlsSource: generated
  trust: cluster-ca
  updateBatch: 1
  priorityClassName: system-cluster-critical
  tolerations: []
  resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 256Mi}}
  args: [--shutdown-delay-duration=3s]
