{{- /* The further rights that a gateway needs as an aggregated API server. */}}
{{- include "kubelet-gate.load" . }}
{{- if .Values.gateway.apiService.create }}
{{- $reader := print $.Gate.name "-pod-reader" }}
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
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-pod-reader" "account" $reader) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
---
# The ConfigMap with the front proxy's CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-authentication-reader" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.Gate.serviceAccount }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
