{{- /* The further rights that a gateway needs as an aggregated API server. */}}
{{- include "kubelet-gate.load" . }}
{{- if and .Values.gateway.apiService.create .Values.rbac.create }}
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-pod-reader" "account" .Gate.serviceAccount) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
# The ConfigMap with the front proxy's CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-authentication-reader" "namespace" "kube-system") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ quote $.Gate.serviceAccount }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
