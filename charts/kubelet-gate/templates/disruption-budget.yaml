{{- /* Lets a drain evict only one gateway at a time. */}}
{{- include "kubelet-gate.load" . }}
{{- if and (eq .Values.shape "gateway") (or .Values.gateway.podDisruptionBudget .Values.gateway.apiService.create) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "kubelet-gate.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 6 }}
{{- end }}
