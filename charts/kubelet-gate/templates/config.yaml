{{- /* The files that the gate reads from values. */}}
{{- include "kubelet-gate.load" . }}
{{- with .Gate.config }}
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" (dict "root" $) }}
data:
  {{- range $name, $text := . }}
  {{ $name }}: {{ toJson $text }}
  {{- end }}
{{- end }}
