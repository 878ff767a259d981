{{- /* The address that callers use. An inline gate has none, since it takes the kubelet's. */}}
{{- include "kubelet-gate.load" . }}
{{- if ne .Values.shape "inline" }}
apiVersion: v1
kind: Service
{{ include "kubelet-gate.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  selector: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.port }}, targetPort: https}
  {{- if eq .Values.shape "gateway" }}
  internalTrafficPolicy: Cluster
  {{- else if eq .Values.node.trafficPolicy "Local" }}
  internalTrafficPolicy: Local
  {{- else }}
  internalTrafficPolicy: Cluster
  trafficDistribution: PreferSameNode
  {{- end }}
{{- end }}
