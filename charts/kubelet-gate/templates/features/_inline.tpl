{{/* A gate on the kubelet's own port. */}}
{{- define "kubelet-gate.feature.inline" }}
{{- if eq .Values.shape "inline" }}
{{- if not .Values.apiServer.host }}
  {{- fail "apiServer.host: an inline gate must start without Services; give the host of the server in the kubelet's own kubeconfig" }}
{{- end }}
args:
  - {{ print "--api-server-users=" (join "," .Values.inline.apiServerUsers) | quote }}
  # The API server is one caller for all users' streams.
  - --max-requests-per-caller=1024
  - --max-connections-per-address=2048
  - --shutdown-timeout=3s # brief, since the port is closed while the gate drains
{{- end }}
{{- end }}
