{{- /* The rights that only the inline shape needs. */}}
{{- include "kubelet-gate.load" . }}
{{- if and (eq .Values.shape "inline") .Values.rbac.create }}
{{- /* Gates of chart 0.2.0 do not find out the API server's user, so while one is left, the users keep their role. */}}
{{- $users := .Values.inline.apiServerUsers }}
{{- range and .Release.IsUpgrade (not $users) (lookup "v1" "Pod" .Release.Namespace "").items | default (list) }}
  {{- if and (eq (dig "labels" "app.kubernetes.io/component" "" .metadata) "inline") (not (contains "--steer-dir" (toJson .spec.containers))) (not $users) }}
    {{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" (print $.Gate.name "-api-server")).subjects }}
      {{- $users = append $users .name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $users }}
# What the API server's own calls need at a gate, beyond system:kubelet-api-admin.
{{ include "kubelet-gate.boundRole" (dict "root" $ "suffix" "-api-server" "users" .) }}
rules:
  - apiGroups: [kubelet-gate]
    resources: [nodes/container-logs, nodes/healthz, nodes/pods, nodes/running-pods, nodes/allocated-pods,
                nodes/configz, nodes/statusz, nodes/pprof]
    verbs: [get]
  - {apiGroups: [kubelet-gate], resources: [nodes/exec, nodes/attach, nodes/port-forward], verbs: [create]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [create]}
{{- end }}

{{ include "kubelet-gate.boundLocalRole" (dict "root" . "suffix" "-steer" "account" .Gate.serviceAccount) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]} # to tell an upgrade from an uninstall

{{- /*
A gate that was replaced leaves its DaemonSet by changing one label, and the policy confines its account to just that.
The List makes Helm create the policy before it binds the right.
*/}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $metadata := include "kubelet-gate.metadata" (dict "root" . "suffix" "-steer" "namespace" "") }}
{{- $draining := include "kubelet-gate.metadata" (dict "root" . "suffix" "-draining") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $draining }}
rules:
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
apiVersion: v1
kind: List
metadata: {name: {{ print .Gate.name "-steer" | quote }}} {{- /* for helm lint */}}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    {{- $metadata | nindent 4 }}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
      matchConditions:
        - name: is-a-gate
          expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ .Gate.serviceAccount }}"
      validations:
        - message: a gate may change only its own pod, and only while that is being deleted
          expression: >-
            request.userInfo.?extra[?"authentication.kubernetes.io/pod-uid"].orValue([]) == [oldObject.metadata.uid]
            && has(oldObject.metadata.deletionTimestamp)
        - message: a gate may only mark its pod as draining
          expression: >-
            object.status == oldObject.status
            && object.metadata.?annotations == oldObject.metadata.?annotations
            && object.metadata.?finalizers == oldObject.metadata.?finalizers
            && object.metadata.labels[?"app.kubernetes.io/component"].orValue("") == "draining"
            && object.metadata.labels.all(key, key == "app.kubernetes.io/component"
                 || oldObject.metadata.labels[?key] == object.metadata.labels[?key])
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    {{- $metadata | nindent 4 }}
    spec:
      policyName: {{ .Gate.name }}-steer
      validationActions: [Deny]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    {{- $draining | nindent 4 }}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Gate.name }}-draining}
    subjects:
      - {kind: ServiceAccount, name: {{ quote .Gate.serviceAccount }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- end }}
