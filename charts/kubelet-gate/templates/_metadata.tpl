{{/* Names and labels. */}}

{{- define "kubelet-gate.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-kubelet-gate" .Release.Name) (contains "kubelet-gate" .Release.Name) -}}
{{- /* Leaves room for the suffixes of pod names, which become host names. */ -}}
{{- default $name .Values.fullnameOverride | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* The labels that select one kind of pod. Takes root, and a component unless it is the gate. */}}
{{- define "kubelet-gate.selector" -}}
app.kubernetes.io/name: kubelet-gate
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ default .root.Values.shape .component }}
{{- end }}

{{/* Takes the same. */}}
{{- define "kubelet-gate.labels" -}}
{{ include "kubelet-gate.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/*
An object's metadata. Takes root, and perhaps: a suffix for the release's name or else a whole name, namespace ("" for
none), component, labels and annotations.
*/}}
{{- define "kubelet-gate.metadata" -}}
metadata:
  name: {{ default (print .root.Gate.name (default "" .suffix)) .name | quote }}
  {{- with dig "namespace" .root.Release.Namespace . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- merge (dict) (default (dict) .labels) (include "kubelet-gate.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/*
The start of a ClusterRole, which its rules must follow, after its binding. Takes what the metadata does, and an
account of the release's namespace or a list of users.
*/}}
{{- define "kubelet-gate.boundRole" -}}
{{- $metadata := include "kubelet-gate.metadata" (set (omit .) "namespace" "") -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ ($metadata | fromYaml).metadata.name | quote }}}
subjects:
  {{- range .users }}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ quote . }}}
  {{- end }}
  {{- with .account }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.root.Release.Namespace }}}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $metadata }}
{{- end }}

{{/* The same for a Role and an account, both in the release's namespace. */}}
{{- define "kubelet-gate.boundLocalRole" -}}
{{- $metadata := include "kubelet-gate.metadata" . -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ ($metadata | fromYaml).metadata.name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .root.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata }}
{{- end }}

{{/* For the metadata of an upgrade's hook, which Helm does not uninstall: Kubernetes deletes it with the gate's role. */}}
{{- define "kubelet-gate.endsWithRelease" -}}
{{- with (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .Gate.name).metadata -}}
ownerReferences:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: {{ quote .name }}, uid: {{ quote .uid }}}
{{- end }}
{{- end }}
