{{/* The pod's account, network and memory. */}}
{{- define "kubelet-gate.feature.pod" }}
{{- $v := .Values }}
{{- if and (not $v.serviceAccount.create) (not $v.serviceAccount.name) }}
  {{- fail "serviceAccount.name: name the account to use, or set serviceAccount.create=true" }}
{{- else if and .Gate.hostNetwork (not $v.hostUsers) }}
  {{- fail "hostUsers=false cannot be combined with the host's network or files" }}
{{- else if and .Gate.hostNetwork $v.networkPolicy.create }}
  {{- fail "networkPolicy.create: a NetworkPolicy does not apply to pods on the host's network" }}
{{- end }}
{{- with dig "limits" "memory" "" .Gate.resources }}
{{- /* Helm reads a plain number as a float, and would print a large one with an exponent. */}}
args: [--memory-limit={{ ternary . (int64 .) (kindIs "string" .) }}]
{{- end }}
{{- end }}
