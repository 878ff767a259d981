# docs/install.md shows the usual installs. Where a value is null, shapeDefaults, at the end, has the default for the shape.

# node: a DaemonSet beside each kubelet. inline: a DaemonSet on the kubelet's own port; read docs/install.md first.
# gateway: a Deployment that serves /api/v1/nodes/NODE/proxy/... for every node.
shape: node

image:
  repository: localhost/kubelet-gate # as scripts/image names it
  tag: "" # the chart's appVersion
  digest: "" # replaces the tag
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

fullnameOverride: ""

# The complete list of routes that are on, in place of the shape's defaults. The gate's own role is derived from it.
routes: null
# Routes to turn on besides those, such as [node-logs].
extraRoutes: []
# A policy of your own, in the format of policy/kubelet.yaml. All its routes are on unless `routes` is set.
policy: {}
# Honour callers' nodes/proxy while they move to narrower rights.
legacyNodesProxy: false
# Allow what the kubelet would allow, and record what the gate would refuse. See docs/migration.md.
# The gate then forwards every kind of call, so it gets the permissions of all routes.
observeOnly: false
# Refuse the calls that the API server relays for a holder of nodes/proxy, on every route.
refuseRelayedCalls: false
# Callers' tokens must be for one of these audiences. Empty: the API server's.
tokenAudiences: []
# More flags of `kubelet-gate serve`, such as --caller-qps=50. They come last, so they replace the chart's.
extraArgs: []

rbac:
  create: true
  # The kubelet serves container-logs, exec, attach, port-forward, run, pprof and log-level only to nodes/proxy.
  # Without node accounts, this gives the gate that right on all nodes, so whoever takes over one gate can run commands
  # in every pod of the cluster.
  acceptRootInEveryPod: false
  # Likewise for nodes/pods, which pods, running-pods, devices and their tenant routes need. Whoever takes over one gate
  # can then read every pod of the cluster, with its env. The value above includes this one.
  acceptReadingEveryPod: false

serviceAccount:
  create: true
  name: ""
  annotations: {}

callerRoles:
  # Unbound ClusterRoles for agents and tenants.
  create: false
  # Whoever has view, edit or admin in a namespace may read its metrics, stats and devices through the gate.
  aggregateTenantRights: false

# The certificate that the gate serves.
tls:
  source: null # generated, secret, cert-manager, or (inline) kubelet
  extraNames: [] # DNS names or IP addresses, besides the Service's
  clusterDomain: cluster.local
  # Other namespaces that get the ConfigMap with the CA. They must exist.
  publishTo: []
  # The CA to publish. Empty: the generated one, or else the ca.crt of the Secret if that exists already.
  caBundle: ""
  generated:
    days: 1095 # an upgrade renews it once two thirds have passed
  secretName: "" # for `secret`: holds tls.crt and tls.key
  certManager:
    issuerRef: {} # empty: a CA of the release's own
    duration: 2160h

# The CA whose client certificates identify callers. Set at most one.
clientCA:
  configMap: "" # with the key ca.crt. Inline, with neither, the kubelet's own is found
  hostPath: "" # a file on the node

kubelet:
  port: 10250 # a gateway reads it from each Node instead
  certFile: /var/lib/kubelet/pki/kubelet.crt # its certificate, for the node shape's upstream.trust=kubelet-certificate
  keyFile: /var/lib/kubelet/pki/kubelet.key # an inline gate looks for its key in this file's folder, and the usual ones
  rotatesCertificate: false # true rules that trust out. An inline gate follows a rotation by itself
  # Whether it knows nodes/pods, nodes/healthz and nodes/configz. null: from Kubernetes 1.33.
  fineGrainedAuthorization: null

upstream:
  # How the kubelet is verified: cluster-ca, kubelet-certificate (for a self-signed one, as kubeadm leaves it),
  # config-map, or insecure-skip-verify.
  trust: null
  caConfigMap: "" # for config-map, with the key ca.crt
  # Give each node a service account that has rights at that node's kubelet alone. See docs/install.md.
  nodeAccounts:
    # null: wherever they can work. In the node shape, true also adds container-logs, exec, attach and port-forward to
    # the default routes.
    enabled: null
    namespace: "" # the chart creates it, and it holds only these accounts. Empty: the gate's name and "-nodes"
    audiences: [] # others than the API server's own that these accounts' tokens may have
    controller:
      resources: {requests: {cpu: 10m, memory: 24Mi}, limits: {memory: 128Mi}}
      nodeSelector: {}
      tolerations: [] # empty: those of the control plane and of CriticalAddonsOnly
  # Show the kubelet a client certificate instead of the service account's token.
  clientCertificate:
    # A folder on each node with tls.crt and tls.key, for the user USER:NODE.
    hostPath: ""
    nodes: [] # each gets a role that is limited to itself
    # Or one Secret with tls.crt and tls.key for all pods, for the user USER.
    secretName: ""
    user: kubelet-gate

# Reach the API server here instead of through the Service `kubernetes`.
apiServer:
  host: ""
  port: 6443

audit:
  # Events go to the pod's standard output, or else to audit.log in this folder of each node, which survives upgrades.
  # Those of allowed sensitive requests then also go to sensitive.log there. It must not be under /var/log.
  hostPath: "" # such as /var/lib/kubelet-gate/audit
  skipAllowedScrapes: false # use policy/audit.yaml
  policy: {} # or an audit.k8s.io/v1 Policy of your own
  webhookSecret: "" # also post them as this Secret's key `kubeconfig` says

# Record every exec and attach that passes the gate. Recordings hold whatever was typed or shown, secrets included.
sessionRecording:
  enabled: false
  hostPath: /var/lib/kubelet-gate/recordings # a folder on each node, for nothing else. It must not be under /var/log
  publicKey: "" # in PEM. With it, only the holder of the private key can read a recording
  unsealed: false # true records without a key, so that root on a node can read that node's recordings
  maxSize: 1024 # MiB for one recording; its output is kept up to here
  maxTotal: 10240 # MiB for the folder
  maxAge: 720h # older recordings are removed; "0" keeps them
  minAge: 24h # younger ones count toward their caller's share, and do not make room

# Names each session as it opens, and keeps recordings and sensitive events off the nodes. See docs/sessions.md.
collector:
  enabled: null # null: whenever sessionRecording is
  storage:
    size: 10Gi
    className: "" # empty: the default StorageClass
    volume: {} # in place of a claim: any volume source, such as a bucket's CSI driver
  retention: 365d # "0" keeps everything
  witnessTimeoutSeconds: 1 # the longest that a hung collector can delay an exec
  # Both are generated unless they are given. With helm template, give them, or each render makes new ones.
  witnessSecret: "" # 24 to 63 lower-case letters and digits
  tls:
    secretName: "" # with tls.crt and tls.key, for RELEASE-collector.NAMESPACE.svc
    caBundle: "" # in PEM
  resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
  nodeSelector: {}
  tolerations: []
  extraArgs: []

port: 10270 # inline, kubelet.port leads here, and a second gate on the node takes the port two above each of these
adminPort: 10271 # probes and the gate's own metrics, in plain HTTP

node:
  # Either one opens `port` on the node's address, and leaves the restricted Pod Security level.
  hostPort: false
  hostNetwork: false
  # Local never leaves the caller's node. PreferSameNode (Kubernetes 1.34) falls back to a gate on another node, which
  # answers for that node.
  trafficPolicy: Local

inline:
  # For a staged rollout: the gate runs only on nodes where this label is "true". Empty: on all nodes.
  nodeLabel: ""
  # How long a node's port stays closed without a gate, before the kubelet gets it back. "0": for ever.
  lease: 10m
  # How long a gate that was replaced may finish its sessions.
  drain: 1h
  # A gate finds out the API server's user by itself. If your API servers have different names, list them all.
  # Each listed user gets exec, attach and port-forward in every pod.
  apiServerUsers: []
  steer:
    resources: {requests: {cpu: 5m, memory: 12Mi}, limits: {memory: 128Mi}}

gateway:
  replicas: 2
  podDisruptionBudget: false
  # Register the gateway with the API server, for `kubectl get devices`. This brings the disruption budget, and a right
  # to read all pods. While no gateway answers, no namespace in the cluster can be deleted: read docs/shapes.md.
  apiService:
    create: false

service:
  annotations: {}

# How many nodes a rolling update takes at once: a number or a percentage.
updateBatch: null
resources: null # the memory limit is also passed to the gate, as --memory-limit
priorityClassName: null # "" for none
tolerations: null
nodeSelector: {}
affinity: {}
podLabels: {}
podAnnotations: {}
# false runs the pods in a user namespace. It cannot be combined with the host's network or files.
hostUsers: true
# Merged over the chart's own, for example {seLinuxOptions: {type: spc_t}} to read the node's files under SELinux.
podSecurityContext: {}
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  create: false
  callers: [] # NetworkPolicy peers that may reach `port`. Empty: anyone
  scrapers: [] # likewise for adminPort
  egressPorts: [443, 6443] # the API server's and an audit webhook's; DNS and kubelet.port are always open

# These two need the Prometheus operator.
podMonitor:
  create: false
  labels: {}
  interval: 30s
  # Paths to scrape through the gate as well, such as /metrics/devices, with the key `token` of tokenSecret.
  paths: []
  tokenSecret: ""
prometheusRule:
  create: false
  labels: {}

# The pods of `helm test`. Turn them off where the output of `helm template` is applied.
tests:
  create: true

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  create: false
  labels: {grafana_dashboard: "1"}

# What a null above means for each shape. Set the value above, and leave these as they are.
# The requests follow docs/performance.md.
shapeDefaults:
  node:
    # Not node-logs, because nodes/log reads every container's log and the node's own.
    routes: [healthz, metrics-kubelet, metrics-cadvisor, metrics-resource, metrics-probes, stats, pods, running-pods,
             configz, statusz, devices, tenant-pods, tenant-metrics, tenant-stats, tenant-devices]
    # On too with upstream.nodeAccounts.enabled=true.
    nodeAccountRoutes: [container-logs, exec, attach, port-forward]
    tlsSource: generated
    trust: cluster-ca
    updateBatch: 10%
    priorityClassName: system-node-critical
    tolerations: [{operator: Exists}]
    resources: {requests: {cpu: 10m, memory: 24Mi}, limits: {memory: 256Mi}}
  inline:
    routes: [healthz, metrics-kubelet, metrics-cadvisor, metrics-resource, metrics-probes, stats, pods, running-pods,
             configz, statusz, devices, tenant-pods, tenant-metrics, tenant-stats, tenant-devices,
             allocated-pods, node-logs, container-logs, exec, attach, port-forward]
    tlsSource: kubelet
    trust: kubelet-certificate
    updateBatch: 1
    priorityClassName: system-node-critical
    tolerations: [{operator: Exists}]
    resources: {requests: {cpu: 25m, memory: 48Mi}, limits: {memory: 512Mi}}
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
