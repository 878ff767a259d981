{{/* Which events are kept, and where they go. */}}
{{- define "kubelet-gate.feature.audit" }}
{{- $audit := .Values.audit }}
{{- if and $audit.policy $audit.skipAllowedScrapes }}
  {{- fail "audit: set policy or skipAllowedScrapes, not both" }}
{{- end }}
{{- with $audit.hostPath }}
  {{- include "kubelet-gate.checkHostFolder" (dict "root" $ "value" "audit.hostPath" "folder" (clean .) "example" "/var/lib/kubelet-gate/audit") }}
runsAsRoot: true # a folder that the kubelet creates belongs to root
writesToHost: true
{{- end }}
args:
  {{- if $audit.policy }}
  - --audit-policy-file=/etc/kubelet-gate/config/audit.yaml
  {{- else if $audit.skipAllowedScrapes }}
  - --audit-policy-file=/usr/share/kubelet-gate/policy/audit.yaml
  {{- end }}
  {{- if $audit.hostPath }}
  - --audit-log-path=/var/lib/kubelet-gate/audit/audit.log
  - --audit-sensitive-log-path=/var/lib/kubelet-gate/audit/sensitive.log
  {{- end }}
  {{- if $audit.webhookSecret }}
  - --audit-webhook-config-file=/etc/kubelet-gate/audit-webhook/kubeconfig
  {{- end }}
volumes:
  {{- with $audit.hostPath }}
  - {name: audit, hostPath: {path: {{ clean . | quote }}, type: DirectoryOrCreate}}
  {{- end }}
  {{- with $audit.webhookSecret }}
  - {name: audit-webhook, secret: {secretName: {{ quote . }}}}
  {{- end }}
volumeMounts:
  {{- if $audit.hostPath }}
  - {name: audit, mountPath: /var/lib/kubelet-gate/audit}
  {{- end }}
  {{- if $audit.webhookSecret }}
  - {name: audit-webhook, mountPath: /etc/kubelet-gate/audit-webhook, readOnly: true}
  {{- end }}
{{- with $audit.policy }}
config:
  audit.yaml: {{ print (toYaml .) "\n" | toJson }}
{{- end }}
{{- end }}
