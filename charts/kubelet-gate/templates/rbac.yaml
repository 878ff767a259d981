{{- /* The gate's account, and its roles at the API server and at the kubelets. */}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- $client := $v.upstream.clientCertificate }}

{{- if $v.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" (dict "root" . "name" .Gate.serviceAccount "annotations" $v.serviceAccount.annotations) }}
automountServiceAccountToken: false
{{- end }}

{{- if $v.rbac.create }}
{{ include "kubelet-gate.boundRole" (dict "root" . "account" .Gate.serviceAccount) }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if eq $v.shape "gateway" }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- end }}

{{- if has .Gate.credential (list "pod-token" "gateway-account") }}
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-upstream" "account" .Gate.serviceAccount) }}
{{ include "kubelet-gate.upstreamRules" (dict "root" .) }}
{{- else if eq .Gate.credential "shared-certificate" }}
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-upstream" "users" (list $client.user)) }}
{{ include "kubelet-gate.upstreamRules" (dict "root" .) }}
{{- end }}
{{- range $client.nodes }}
{{ include "kubelet-gate.boundRole" (dict "root" $ "suffix" (print "-upstream:" .) "users" (list (print $client.user ":" .))) }}
{{ include "kubelet-gate.upstreamRules" (dict "root" $ "node" .) }}
{{- end }}
{{- end }}

{{- if eq .Gate.credential "gateway-account" }}
{{- $upstream := print .Gate.name "-upstream" }}
---
# Every node sees the token that a gateway shows it. So that is a short one of this account, which has rights at the
# kubelets alone. The pods' own account shares the role, which it could borrow anyway, for pods of an earlier chart.
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" (dict "root" . "name" $upstream) }}
automountServiceAccountToken: false
{{- if $v.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-upstream-account" "namespace" "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $upstream }}}
subjects:
  - {kind: ServiceAccount, name: {{ $upstream }}, namespace: {{ quote .Release.Namespace }}}
{{ include "kubelet-gate.boundLocalRole" (dict "root" . "name" $upstream "account" .Gate.serviceAccount) }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [{{ $upstream }}], verbs: [create]}
{{- end }}
{{- end }}
