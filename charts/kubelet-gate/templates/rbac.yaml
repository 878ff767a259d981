{{- /* The gate's account and its roles, and inline the API server's role at the gate. */}}

{{- /* A ClusterRole and its binding. Takes root, suffix, rules and subjects. */}}
{{- define "kubelet-gate.boundRole" }}
{{- $metadata := include "kubelet-gate.metadata" (dict "root" .root "suffix" .suffix "namespace" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $metadata }}
rules: {{- toYaml .rules | nindent 2 }}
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
{{- end }}

{{- $v := .Values }}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- $client := $v.upstream.clientCertificate }}

{{- if $v.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $s.serviceAccount }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "kubelet-gate.labels" . | nindent 4 }}
  {{- with $v.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}

{{- if $v.rbac.create }}
  {{- $own := list (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create"))
                   (dict "apiGroups" (list "authorization.k8s.io") "resources" (list "subjectaccessreviews") "verbs" (list "create")) }}
  {{- if eq $v.shape "gateway" }}
    {{- $own = append $own (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list" "watch")) }}
  {{- end }}
  {{- include "kubelet-gate.boundRole" (dict "root" . "rules" $own "account" $s.serviceAccount) }}

  {{- $upstream := list }}
  {{- range $resource, $verbs := $s.rights }}
    {{- $upstream = append $upstream (dict "apiGroups" (list "") "resources" (list $resource) "verbs" $verbs) }}
  {{- end }}
  {{- if $s.usesToken }}
    {{- include "kubelet-gate.boundRole" (dict "root" . "suffix" "-upstream" "rules" $upstream "account" $s.serviceAccount) }}
  {{- else if $client.secretName }}
    {{- include "kubelet-gate.boundRole" (dict "root" . "suffix" "-upstream" "rules" $upstream "users" (list $client.user)) }}
  {{- end }}
  {{- range $node := $client.nodes }}
    {{- $rules := list }}
    {{- range $upstream }}{{ $rules = append $rules (merge (dict "resourceNames" (list $node)) .) }}{{ end }}
    {{- include "kubelet-gate.boundRole" (dict "root" $ "suffix" (print "-upstream:" $node) "rules" $rules "users" (list (print $client.user ":" $node))) }}
  {{- end }}

  {{- /* What the API server's own calls need beyond system:kubelet-api-admin. Helm creates it before the DaemonSet. */}}
  {{- if eq $v.shape "inline" }}
    {{- $rules := list
          (dict "apiGroups" (list "kubelet-gate") "verbs" (list "get") "resources" (list "nodes/container-logs" "nodes/healthz" "nodes/pods" "nodes/running-pods" "nodes/configz" "nodes/statusz" "nodes/pprof"))
          (dict "apiGroups" (list "kubelet-gate") "verbs" (list "create") "resources" (list "nodes/exec" "nodes/attach" "nodes/port-forward"))
          (dict "apiGroups" (list "") "verbs" (list "create") "resources" (list "pods/exec" "pods/attach" "pods/portforward")) }}
    {{- include "kubelet-gate.boundRole" (dict "root" . "suffix" "-api-server" "rules" $rules "users" $v.inline.apiServerUsers) }}
  {{- end }}
{{- end }}
