{{/* A gateway as an aggregated API server. api-service.yaml has its objects. */}}
{{- define "kubelet-gate.feature.api-service" }}
{{- if .Values.gateway.apiService.create }}
{{- if ne .Values.shape "gateway" }}
  {{- fail "gateway.apiService.create needs shape=gateway" }}
{{- else if lt (int .Values.gateway.replicas) 2 }}
  {{- fail "gateway.replicas: an APIService needs at least 2, since the whole cluster's discovery and namespace deletion suffer while it is down" }}
{{- end }}
args: [--api-service]
{{- end }}
{{- end }}

{{/* The APIService. Takes root and caBundle. certificates.yaml includes it, since only that knows a newly generated CA. */}}
{{- define "kubelet-gate.apiService" }}
{{- $injected := and (eq .root.Gate.tlsSource "cert-manager") (not .root.Values.tls.caBundle) }}
{{- if not (or .caBundle $injected) }}
  {{- fail "gateway.apiService: the API server must verify the gateway, and the chart has no CA for it. Give it with --set-file tls.caBundle=ca.crt" }}
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
{{- $annotations := dict "cert-manager.io/inject-ca-from" (print .root.Release.Namespace "/" .root.Gate.name) }}
{{ include "kubelet-gate.metadata" (dict "root" .root "name" "v1.kubelet-gate" "namespace" "" "annotations" (and $injected $annotations)) }}
spec:
  group: kubelet-gate
  version: v1
  {{- /* Below custom resources, so that `kubectl get devices` keeps its meaning where it already has one. */}}
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ quote .root.Release.Namespace }}, name: {{ quote .root.Gate.name }}, port: {{ .root.Gate.port }}}
  {{- if not $injected }}
  caBundle: {{ b64enc .caBundle }}
  {{- end }}
{{- end }}
