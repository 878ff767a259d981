# Puts RBAC in front of a monitoring tool's own endpoints. See docs/policy.md.
apiVersion: kubelet-gate/v1
kind: Policy

routes:
  # Granted by: {nonResourceURLs: [/metrics], verbs: [get]}
  #
  # To ask for a right on a resource instead, which a Role can grant, write the check as:
  #   {verb: get, resource: services, subresource: metrics, namespace: monitoring, name: node-exporter}
  - name: metrics
    methods: [GET, HEAD]
    paths: [/metrics]
    grants:
      - require: [get /metrics]

  # The kubelet sends no credential with a probe. List only what the tool answers without revealing anything:
  # some, node_exporter among them, answer every unknown path with their landing page, and others with their metrics.
  - name: probes
    methods: [GET, HEAD]
    paths: [/healthz, /livez, /readyz]
    anonymous: true
    query: false
    body: false
    timeout: 5s
