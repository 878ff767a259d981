{{- /* Ready-made ClusterRoles for agents and tenants. The chart binds none of them. */}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values.callerRoles }}
{{- if $v.create }}
{{- range $name, $resources := .Files.Get "files/caller-roles.yaml" | fromYaml }}
{{- range $scope := list "" "-own-node" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" (dict "root" $ "suffix" (print "-" $name $scope) "namespace" "") }}
rules:
  - apiGroups: [kubelet-gate]
    resources: {{ toJson $resources }}
    verbs: [get]
    {{- if $scope }}
    resourceNames: ["@own-node"]
    {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if or $v.create $v.aggregateTenantRights }}
{{- $labels := dict }}
{{- if $v.aggregateTenantRights }}
{{- range list "view" "edit" "admin" }}{{ $_ := set $labels (print "rbac.authorization.k8s.io/aggregate-to-" .) "true" }}{{ end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-tenant" "namespace" "" "labels" $labels) }}
rules:
  - apiGroups: [kubelet-gate]
    resources: [pods/metrics, pods/stats, pods/devices, metrics]
    verbs: [get]
  - apiGroups: [kubelet-gate]
    resources: [devices]
    verbs: [get, list, watch]
{{- end }}
