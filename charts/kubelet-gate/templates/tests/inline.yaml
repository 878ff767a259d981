{{- /*
Is every node guarded? And as a user of kubectl: do logs and exec work through the API server, and does the gate see
them? The pod calls itself, with an account that may call no other.
*/}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- $routes := list }}
{{- range list "container-logs" "exec" }}{{ if has . $.Gate.routes }}{{ $routes = append $routes . }}{{ end }}{{ end }}
{{- if and $v.tests.create (eq $v.shape "inline") }}
{{- $name := print $.Gate.name "-test-inline" }}
{{- $metadata := dict "root" . "suffix" "-test-inline" "component" "test" }}
{{- $account := ternary $name .Gate.serviceAccount $v.serviceAccount.create }}
{{- if $v.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" $metadata }}
automountServiceAccountToken: false
{{- end }}
{{- if $v.rbac.create }}
{{ include "kubelet-gate.boundRole" (merge (dict "account" $account) $metadata) }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
{{ include "kubelet-gate.boundLocalRole" (merge (dict "account" $account) $metadata) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], resourceNames: [{{ quote $name }}], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec], resourceNames: [{{ quote $name }}], verbs: [create]}
{{- end }}
---
apiVersion: v1
kind: Pod
{{ include "kubelet-gate.metadata" (set $metadata "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-weight" "1")) }}
spec:
  {{- include "kubelet-gate.gatePod" (dict "root" . "serviceAccount" $account "runsAsRoot" false) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kubelet-gate.container" (dict "root" .) | nindent 6 }}
      args:
        - check-inline
        - --namespace={{ .Release.Namespace }}
        - --pod={{ $name }}
        - --admin-url=http://[$(NODE_IP)]:{{ $v.adminPort }}
        - --routes={{ join "," $routes }}
        - --selector={{ include "kubelet-gate.gateSelector" . }}
        {{- range $key, $value := .Gate.nodeSelector }}
        - {{ print "--gate-node-labels=" $key "=" $value | quote }}
        {{- end }}
{{- end }}
