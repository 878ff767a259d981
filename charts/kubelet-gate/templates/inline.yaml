{{- /* What the API server's own calls need at an inline gate, beyond system:kubelet-api-admin. */}}
{{- include "kubelet-gate.load" . }}
{{- if and (eq .Values.shape "inline") .Values.rbac.create }}
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-api-server" "users" .Values.inline.apiServerUsers) }}
rules:
  - apiGroups: [kubelet-gate]
    resources: [nodes/container-logs, nodes/healthz, nodes/pods, nodes/running-pods, nodes/configz, nodes/statusz, nodes/pprof]
    verbs: [get]
  - {apiGroups: [kubelet-gate], resources: [nodes/exec, nodes/attach, nodes/port-forward], verbs: [create]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [create]}
{{- end }}
