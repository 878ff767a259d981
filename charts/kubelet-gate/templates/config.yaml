{{- /* The files that the gate reads from values. */}}
{{- if or .Values.policy .Values.audit.policy }}
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" (dict "root" .) }}
data:
  {{- with .Values.policy }}
  policy.yaml: | {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.audit.policy }}
  audit.yaml: | {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
