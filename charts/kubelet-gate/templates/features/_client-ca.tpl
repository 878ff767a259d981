{{/* The CA whose client certificates identify callers. */}}
{{- define "kubelet-gate.feature.client-ca" }}
{{- $ca := .Values.clientCA }}
{{- if and $ca.configMap $ca.hostPath }}
  {{- fail "clientCA: set configMap or hostPath, not both" }}
{{- end }}

{{- if $ca.hostPath }}
args: [--client-ca-file=/etc/kubelet-gate/client-ca/ca.crt]
volumes: # a single file, because its folder may hold the CA's key
  - {name: client-ca, hostPath: {path: {{ quote $ca.hostPath }}, type: File}}
volumeMounts:
  - {name: client-ca, mountPath: /etc/kubelet-gate/client-ca/ca.crt, readOnly: true}

{{- else if $ca.configMap }}
args: [--client-ca-file=/etc/kubelet-gate/client-ca/ca.crt]
volumes:
  - name: client-ca
    configMap: {name: {{ quote $ca.configMap }}, items: [{key: ca.crt, path: ca.crt}]}
volumeMounts:
  - {name: client-ca, mountPath: /etc/kubelet-gate/client-ca, readOnly: true}

{{- else if eq .Values.shape "inline" }}
args: [--client-ca-file=/run/kubelet-gate/pod/steer/client-ca.crt]
{{- end }}
{{- end }}
