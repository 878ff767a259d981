{{- /*
As a user of kubectl: do logs and exec work through the API server, and does the gate see them? The pod calls itself,
with an account that has rights on this one pod and nothing else.
*/}}
{{- $v := .Values }}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- $routes := list }}
{{- range list "container-logs" "exec" }}{{ if has . $s.routes }}{{ $routes = append $routes . }}{{ end }}{{ end }}
{{- if and $v.tests.create (eq $v.shape "inline") $routes }}
{{- $name := print $s.name "-test-inline" }}
{{- $metadata := dict "root" . "suffix" "-test-inline" "labels" (include "kubelet-gate.testLabels" . | fromYaml) }}
{{- $_ := set $s "runsAsRoot" false }}
{{- if $v.serviceAccount.create }}
{{- $_ := set $s "serviceAccount" $name }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" $metadata }}
automountServiceAccountToken: false
{{- end }}
{{- if $v.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kubelet-gate.metadata" $metadata }}
rules:
  - {apiGroups: [""], resources: [pods/log], resourceNames: [{{ quote $name }}], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec], resourceNames: [{{ quote $name }}], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubelet-gate.metadata" $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $s.serviceAccount }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
---
{{- $context := dict "root" . "settings" $s }}
apiVersion: v1
kind: Pod
{{ include "kubelet-gate.metadata" (set $metadata "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-weight" "1")) }}
spec:
  {{- include "kubelet-gate.podBasics" $context | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kubelet-gate.containerBasics" $context | nindent 6 }}
      args:
        - check-inline
        - --namespace={{ .Release.Namespace }}
        - --pod={{ $name }}
        - --admin-url=http://[$(NODE_IP)]:{{ $v.adminPort }}
        - --routes={{ join "," $routes }}
{{- end }}
