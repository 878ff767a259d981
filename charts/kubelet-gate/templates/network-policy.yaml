{{- /* Limits who can reach the gate's pods, and which ports they can reach. */}}
{{- include "kubelet-gate.load" . }}
{{- if .Values.networkPolicy.create }}
{{- $v := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "kubelet-gate.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: {{ .Values.port }}}]
      {{- with $v.callers }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels: {{- include "kubelet-gate.selector" (dict "root" $ "component" "test") | nindent 14 }}
      {{- end }}
    - ports: [{protocol: TCP, port: {{ .Values.adminPort }}}]
      {{- with $v.scrapers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        {{- $ports := concat (list 53 .Values.kubelet.port) $v.egressPorts }}
        {{- if .Values.apiServer.host }}{{ $ports = append $ports .Values.apiServer.port }}{{ end }}
        {{- range toStrings $ports | uniq }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
{{- end }}
