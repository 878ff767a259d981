{{- /*
An upgrade to node accounts removes the gates' role at once, and replaces their pods a few at a time. This copy of the
role keeps the old pods working, and the controller deletes it when the last has gone. It is a hook so that it is
there before the role goes, and so that `--wait` does not miss it later.
*/}}
{{- include "kubelet-gate.load" . }}
{{- if .Gate.accountsNamespace }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print .Gate.name "-upstream") }}
{{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" (print .Gate.name "-upstream") }}
{{- if and $role $binding }}
{{- $metadata := dict "root" . "suffix" "-retiring" "namespace" "" "annotations" (dict "helm.sh/hook" "pre-upgrade") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" $metadata }}
  {{- include "kubelet-gate.endsWithRelease" . | nindent 2 }}
rules: {{- toYaml $role.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "kubelet-gate.metadata" $metadata }}
  {{- include "kubelet-gate.endsWithRelease" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Gate.name }}-retiring}
subjects: {{- toYaml $binding.subjects | nindent 2 }}
{{- end }}
{{- end }}
