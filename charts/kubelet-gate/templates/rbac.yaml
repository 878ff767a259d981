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

{{- if eq .Gate.credential "pod-token" }}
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
