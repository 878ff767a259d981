{{- /* The files that the gate reads from values. */}}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- if or .Values.policy .Values.audit.policy $s.recordingKey }}
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" (dict "root" .) }}
data:
  {{- with .Values.policy }}
  policy.yaml: | {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $s.recordingKey }}
  recording-key.pem: {{ quote . }}
  {{- end }}
  {{- with .Values.audit.policy }}
  audit.yaml: | {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
