{{- /* Objects for the Prometheus operator and for Grafana. */}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- if and $v.podMonitor.paths (or (eq $v.shape "gateway") (eq .Gate.tlsSource "kubelet") (not $v.podMonitor.tokenSecret)) }}
  {{- fail "podMonitor.paths needs podMonitor.tokenSecret, a gate on each node, and a tls.source other than kubelet" }}
{{- end }}

{{- if $v.podMonitor.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "kubelet-gate.metadata" (dict "root" . "labels" $v.podMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      interval: {{ $v.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: kubelet-gate}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
    {{- range $v.podMonitor.paths }}
    - port: https
      path: {{ quote . }}
      scheme: https
      interval: {{ $v.podMonitor.interval }}
      honorLabels: true
      authorization:
        credentials: {name: {{ quote $v.podMonitor.tokenSecret }}, key: token}
      tlsConfig:
        serverName: {{ $.Gate.serverName }}
        ca: {{- include "kubelet-gate.caReference" $ | nindent 10 }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: kubelet}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: metrics_path, sourceLabels: [__metrics_path__]}
        {{- /* Or series of the whole node would seem to be the gate's own pod's. */}}
        - {action: labeldrop, regex: namespace|pod|container}
    {{- end }}
{{- end }}

{{- if $v.prometheusRule.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "kubelet-gate.metadata" (dict "root" . "labels" $v.prometheusRule.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if $v.dashboard.create }}
---
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-dashboard" "labels" $v.dashboard.labels) }}
data:
  kubelet-gate.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
