# The default policy, which is compiled in. docs/policy.md describes the format, docs/rights.md the rights.
apiVersion: kubelet-gate/v1
kind: Policy

routes:
  # The kubelet takes its verb from the method. So that the gate needs only get, every read is sent as a GET.
  - name: healthz
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/healthz, "/healthz/{check}"]
    upstreamRight: get nodes/healthz
    grants:
      - require: [get nodes/healthz]
      - require: [get nodes.kubelet-gate/healthz]
      - {require: [get nodes/proxy], legacy: true}

  - name: metrics-kubelet
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/metrics, /metrics/slis]
    upstreamRight: get nodes/metrics
    grants:
      - require: [get nodes/metrics]
      - require: [get nodes.kubelet-gate/metrics-kubelet]

  - name: metrics-cadvisor
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/metrics/cadvisor]
    upstreamRight: get nodes/metrics
    grants:
      - require: [get nodes/metrics]
      - require: [get nodes.kubelet-gate/metrics-cadvisor]

  - name: metrics-resource
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/metrics/resource]
    upstreamRight: get nodes/metrics
    grants:
      - require: [get nodes/metrics]
      - require: [get nodes.kubelet-gate/metrics-resource]

  - name: metrics-probes
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/metrics/probes]
    upstreamRight: get nodes/metrics
    grants:
      - require: [get nodes/metrics]
      - require: [get nodes.kubelet-gate/metrics-probes]

  - name: stats
    methods: [GET, POST]
    upstreamMethod: GET
    paths: [/stats/summary]
    upstreamRight: get nodes/stats
    grants:
      - require: [get nodes/stats]
      - require: [get nodes.kubelet-gate/stats]

  - name: pods
    paths: [/pods]
    upstreamRight: get nodes/pods
    grants:
      - require: [get nodes/pods]
      - require: [get nodes.kubelet-gate/pods]
      - {require: [get nodes.kubelet-gate/pods-redacted], view: redacted-pods}
      - {require: [get nodes/proxy], legacy: true}

  - name: running-pods
    paths: [/runningpods/]
    upstreamRight: get nodes/pods
    grants:
      - require: [get nodes/pods]
      - require: [get nodes.kubelet-gate/running-pods]
      - {require: [get nodes/proxy], legacy: true}

  - name: allocated-pods # alpha in 1.37. The API server reads it for pods/allocated
    paths:
      - /allocatedPods
      - /allocatedPods/{uid}
      - /allocatedPods/{namespace}/{pod}
      - /allocatedPods/{namespace}/{pod}/{uid}
    upstreamRight: get nodes/pods
    grants:
      - require: [get nodes/pods]
      - require: [get nodes.kubelet-gate/allocated-pods]
      - {require: [get nodes/proxy], legacy: true}

  - name: configz
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths:
      - /configz
      - {path: /flagz, legacy: false} # the kubelet does not serve it to nodes/proxy
    upstreamRight: get nodes/configz
    grants:
      - require: [get nodes/configz]
      - require: [get nodes.kubelet-gate/configz]
      - {require: [get nodes/proxy], legacy: true}

  - name: statusz
    methods: [GET, HEAD]
    upstreamMethod: GET
    paths: [/statusz]
    upstreamRight: get nodes/statusz
    grants:
      - require: [get nodes/statusz]
      - require: [get nodes.kubelet-gate/statusz]

  - name: node-logs
    paths: [/logs/, "/logs/{path...}"]
    upstreamRight: get nodes/log
    grants:
      - require: [get nodes/log]
      - require: [get nodes.kubelet-gate/node-logs]

  - name: container-logs
    paths: ["/containerLogs/{namespace}/{pod}/{container}"]
    stream: true
    podSubresource: log
    upstreamRight: get nodes/proxy
    grants:
      - require: [get pods/log]
      - require: [get nodes.kubelet-gate/container-logs]
      - {require: [get nodes/proxy], legacy: true}

  # A direct call skips the API server's admission control, so each of the next four also needs the gate's own right.
  - name: exec
    methods: [GET, POST]
    paths: ["/exec/{namespace}/{pod}/{container}", "/exec/{namespace}/{pod}/{uid}/{container}"]
    upgrade: true
    sensitive: true
    podSubresource: exec
    upstreamRight: create nodes/proxy
    grants:
      - require: [create nodes.kubelet-gate/exec, create pods/exec]
      - {require: [create nodes/proxy], legacy: true}

  - name: attach
    methods: [GET, POST]
    paths: ["/attach/{namespace}/{pod}/{container}", "/attach/{namespace}/{pod}/{uid}/{container}"]
    upgrade: true
    sensitive: true
    podSubresource: attach
    upstreamRight: create nodes/proxy
    grants:
      - require: [create nodes.kubelet-gate/attach, create pods/attach]
      - {require: [create nodes/proxy], legacy: true}

  - name: port-forward
    methods: [GET, POST]
    paths: ["/portForward/{namespace}/{pod}", "/portForward/{namespace}/{pod}/{uid}"]
    upgrade: true
    sensitive: true
    podSubresource: portforward
    upstreamRight: create nodes/proxy
    grants:
      - require: [create nodes.kubelet-gate/port-forward, create pods/portforward]
      - {require: [create nodes/proxy], legacy: true}

  - name: run
    methods: [POST]
    paths: ["/run/{namespace}/{pod}/{container}", "/run/{namespace}/{pod}/{uid}/{container}"]
    sensitive: true
    stream: true # so that its audit events have the shape of an exec
    timeout: 4h  # the kubelet answers once the command has ended
    podSubresource: exec
    upstreamRight: create nodes/proxy
    grants:
      - require: [create nodes.kubelet-gate/run, create pods/exec]
      - {require: [create nodes/proxy], legacy: true}

  - name: checkpoint
    methods: [POST]
    paths: ["/checkpoint/{namespace}/{pod}/{container}"]
    sensitive: true
    timeout: 10m
    maxConcurrent: 2 # each writes a container's memory to the node's disk
    upstreamRight: create nodes/checkpoint
    grants:
      - require: [create nodes/checkpoint]
      - require: [create nodes.kubelet-gate/checkpoint]

  - name: pprof
    paths: ["/debug/pprof/{name}"]
    timeout: 10m # a profile runs for as many seconds as the query says
    upstreamRight: get nodes/proxy
    grants:
      - require: [get nodes.kubelet-gate/pprof]
      - {require: [get nodes/proxy], legacy: true}

  - name: log-level
    methods: [PUT]
    paths: [/debug/flags/v]
    sensitive: true
    body: true
    upstreamRight: update nodes/proxy
    grants:
      - require: [update nodes.kubelet-gate/log-level]
      - {require: [update nodes/proxy], legacy: true}

  - name: devices
    paths:
      - {path: /devices, upstream: /pods, view: devices}
      - {path: /metrics/devices, upstream: /pods, view: device-metrics}
    upstreamRight: get nodes/pods
    grants:
      - require: [get nodes.kubelet-gate/devices]

  - name: tenant-pods
    paths:
      - {path: "/namespaces/{namespace}/pods", upstream: /pods, view: tenant-pods}
    upstreamRight: get nodes/pods
    grants:
      - require: [list pods]

  # The kubelet measures containers every 10 s, so tenants may share those figures for that long. Its own
  # counters and those of probes are live.
  - name: tenant-metrics
    paths:
      - {path: "/namespaces/{namespace}/metrics", upstream: /metrics, view: tenant-metrics}
      - {path: "/namespaces/{namespace}/metrics/cadvisor", upstream: /metrics/cadvisor, view: tenant-metrics, maxAge: 10s}
      - {path: "/namespaces/{namespace}/metrics/resource", upstream: /metrics/resource, view: tenant-metrics, maxAge: 10s}
      - {path: "/namespaces/{namespace}/metrics/probes", upstream: /metrics/probes, view: tenant-metrics}
    upstreamRight: get nodes/metrics
    grants:
      - require: [get pods.kubelet-gate/metrics]

  - name: tenant-stats
    paths:
      - {path: "/namespaces/{namespace}/stats/summary", upstream: /stats/summary, view: tenant-stats, maxAge: 10s}
    upstreamRight: get nodes/stats
    grants:
      - require: [get pods.kubelet-gate/stats]

  - name: tenant-devices
    paths:
      - {path: "/namespaces/{namespace}/devices", upstream: /pods, view: devices}
      - {path: "/namespaces/{namespace}/metrics/devices", upstream: /pods, view: device-metrics}
    upstreamRight: get nodes/pods
    grants:
      - require: [get pods.kubelet-gate/devices]

views:
  redactedPods:
    annotationPrefixes:
      - kubernetes.io/config.          # source, seen, hash, mirror: how agents match static pods
      - prometheus.io/scrape
      - prometheus.io/scheme
      - prometheus.io/port
      - prometheus.io/path             # not all of prometheus.io/: param_* can hold tokens
      - fluentbit.io/
      - vector.dev/exclude             # also exclude-containers
      - splunk.com/exclude
      - splunk.com/include
      - splunk.com/index
      - splunk.com/sourcetype
      - co.elastic.logs/
      - co.elastic.logs.               # the per-container form
      - ad.datadoghq.com/exclude
      - ad.datadoghq.com/logs_exclude
      - ad.datadoghq.com/metrics_exclude
      - ad.datadoghq.com/tags
      - netdata.cloud/                 # per-container settings, such as ignore
