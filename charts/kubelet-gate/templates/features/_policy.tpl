{{/* What the gate serves, and to whom. */}}
{{- define "kubelet-gate.feature.policy" }}
{{- $v := .Values }}
args:
  - {{ print "--routes=" (join "," .Gate.routes) | quote }}
  {{- if $v.legacyNodesProxy }}
  - --legacy-nodes-proxy
  {{- end }}
  {{- if $v.observeOnly }}
  - --observe-only
  {{- end }}
  {{- if $v.refuseRelayedCalls }}
  - --refuse-relayed-calls
  {{- end }}
  {{- with $v.tokenAudiences }}
  - {{ print "--auth-token-audiences=" (join "," .) | quote }}
  {{- end }}
{{- with $v.policy }}
  - --policy-file=/etc/kubelet-gate/config/policy.yaml
config:
  policy.yaml: {{ print (toYaml .) "\n" | toJson }}
{{- end }}
{{- end }}
