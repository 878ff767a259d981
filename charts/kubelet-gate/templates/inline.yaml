{{- /* The rights that only the inline shape needs. */}}
{{- include "kubelet-gate.load" . }}
{{- if and (eq .Values.shape "inline") .Values.rbac.create }}
# What the API server's own calls need at a gate, beyond system:kubelet-api-admin.
{{ include "kubelet-gate.boundRole" (dict "root" . "suffix" "-api-server" "users" .Values.inline.apiServerUsers) }}
rules:
  - apiGroups: [kubelet-gate]
    resources: [nodes/container-logs, nodes/healthz, nodes/pods, nodes/running-pods, nodes/configz, nodes/statusz, nodes/pprof]
    verbs: [get]
  - {apiGroups: [kubelet-gate], resources: [nodes/exec, nodes/attach, nodes/port-forward], verbs: [create]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [create]}

{{- $hasPolicies := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if $hasPolicies }}
{{- $metadata := include "kubelet-gate.metadata" (dict "root" . "suffix" "-steer" "namespace" "") }}
---
# A gate that was replaced leaves its DaemonSet by changing one label. This confines its account to just that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ .Gate.name }}-steer
  validationActions: [Deny]
{{- end }}
{{ include "kubelet-gate.boundLocalRole" (dict "root" . "suffix" "-steer" "account" .Gate.serviceAccount) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]} # to tell an upgrade from an uninstall
  {{- if $hasPolicies }}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
{{- end }}
