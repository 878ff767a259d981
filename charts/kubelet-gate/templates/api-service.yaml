{{- /* A gateway as an aggregated API server: its APIService, and the further rights that it needs. */}}

{{- /* Takes root, settings and caBundle. certificates.yaml includes it, since only that knows a newly generated CA. */}}
{{- define "kubelet-gate.apiService" }}
{{- $s := .settings }}
{{- $injected := and (eq $s.tlsSource "cert-manager") (not .root.Values.tls.caBundle) }}
{{- if not (or .caBundle $injected) }}
  {{- fail "gateway.apiService: the API server must verify the gateway, and the chart has no CA for it. Give it with --set-file tls.caBundle=ca.crt" }}
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.kubelet-gate
  labels: {{- include "kubelet-gate.labels" .root | nindent 4 }}
  {{- if $injected }}
  annotations: {cert-manager.io/inject-ca-from: {{ print .root.Release.Namespace "/" $s.name | quote }}}
  {{- end }}
spec:
  group: kubelet-gate
  version: v1
  {{- /* Below custom resources, so that `kubectl get devices` keeps its meaning where it already has one. */}}
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ quote .root.Release.Namespace }}, name: {{ quote $s.name }}, port: {{ $s.port }}}
  {{- if not $injected }}
  caBundle: {{ b64enc .caBundle }}
  {{- end }}
{{- end }}

{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- if .Values.gateway.apiService.create }}
{{- $reader := print $s.name "-pod-reader" }}
# Every node sees the token of the gateway's own account, so pods are read as this one.
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-pod-reader") }}
automountServiceAccountToken: false
---
# A pod can have a projected token of its own account only, and a right to request this one would pass to the nodes too.
apiVersion: v1
kind: Secret
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-pod-reader" "annotations" (dict "kubernetes.io/service-account.name" $reader)) }}
type: kubernetes.io/service-account-token

{{- if .Values.rbac.create }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get" "list")) }}
{{- include "kubelet-gate.boundRole" (dict "root" . "suffix" "-pod-reader" "rules" $rules "account" $reader) }}
---
# The ConfigMap with the front proxy's CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-authentication-reader" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ quote $s.serviceAccount }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
