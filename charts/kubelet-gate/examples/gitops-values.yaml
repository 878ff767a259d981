# Values for `helm template`, Argo CD and other tools that render the chart without reading the cluster.
# With these, the same values always give the same manifests. See docs/install.md.
tls:
  source: secret # a generated certificate would be a new one each time
  secretName: kubelet-gate-serving
tests:
  create: false # the pods of `helm test` would be applied like any others, and a pod cannot be changed afterwards
