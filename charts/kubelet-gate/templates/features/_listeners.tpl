{{/* The gate's two ports. */}}
{{- define "kubelet-gate.feature.listeners" }}
{{- $v := .Values }}
{{- $inline := eq $v.shape "inline" }}
{{- if eq .Gate.port (toString $v.adminPort) }}
  {{- fail "adminPort must differ from the port that the gate serves" }}
{{- else if and (not $inline) .Gate.holdsHostPort (eq .Gate.port (toString $v.kubelet.port)) }}
  {{- fail "port: to take the kubelet's port on the node, use shape=inline" }}
{{- end }}
args:
  - --secure-listen-address=:{{ .Gate.port }}
  - --admin-listen-address={{ if .Gate.hostNetwork }}[$(NODE_IP)]{{ end }}:{{ $v.adminPort }}
  {{- if not $inline }}
  - --shutdown-delay-duration=3s # lets Services and scrapers move to the next pod
  {{- end }}
{{- end }}
