# The defaults of the values that chart 0.1.0 did not have. `helm upgrade --reuse-values` puts the old release's values
# in place of values.yaml, so templates/_values.tpl fills the gaps from here. A test keeps the two files alike.
extraRoutes: []
tests: {create: true}
upstream:
  nodeAccounts:
    enabled: false
    namespace: ""
    audiences: []
    controller:
      resources: {requests: {cpu: 10m, memory: 24Mi}, limits: {memory: 128Mi}}
      nodeSelector: {}
      tolerations: []
audit: {hostPath: ""}
gateway: {apiService: {create: false}}
observeOnly: false
refuseRelayedCalls: false
sessionRecording:
  enabled: false
  hostPath: /var/lib/kubelet-gate/recordings
  publicKey: ""
  maxSize: 1024
  maxTotal: 10240
  maxAge: 720h
  minAge: 24h
