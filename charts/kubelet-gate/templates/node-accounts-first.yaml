{{- /*
With a post-renderer, Helm 4 unwraps the List of node-accounts-policies.yaml and binds the controller's rights before
their policy exists. A hook comes earlier under any renderer. So until the policy is there, one hook makes a copy of
it, and a second of the same name removes that once Helm has succeeded, or at the uninstall.

`helm template` sees no cluster and runs no hook, so it gets neither.
*/}}
{{- include "kubelet-gate.load" . }}
{{- $group := "admissionregistration.k8s.io/v1" }}
{{- $name := print .Gate.name "-enroll" }}
{{- $copy := print $name "-first" }}
{{- if and .Gate.accountsNamespace (lookup "v1" "Namespace" "" "kube-system") }}
{{- $inForce := and (lookup $group "ValidatingAdmissionPolicy" "" $name) (lookup $group "ValidatingAdmissionPolicyBinding" "" $name) }}
{{- if or (not $inForce) (lookup $group "ValidatingAdmissionPolicy" "" $copy) }}
{{- /* The API server ignores the second one's namespace. It is for Kustomize, which refuses two objects of one name. */}}
{{- range list (dict "when" "pre-install,pre-upgrade" "delete" "before-hook-creation" "namespace" "")
               (dict "when" "post-install,post-upgrade,post-delete" "delete" "before-hook-creation,hook-succeeded" "namespace" $.Release.Namespace) }}
{{- $annotations := dict "helm.sh/hook" .when "helm.sh/hook-delete-policy" .delete }}
{{- $metadata := include "kubelet-gate.metadata" (dict "root" $ "name" $copy "namespace" .namespace "annotations" $annotations) }}
---
apiVersion: {{ $group }}
kind: ValidatingAdmissionPolicy
{{ $metadata }}
  {{- if not .namespace }}{{ include "kubelet-gate.endsWithRelease" $ | nindent 2 }}{{ end }}
spec: {{- include "kubelet-gate.enrollPolicy" $ | nindent 2 }}
---
apiVersion: {{ $group }}
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
  {{- if not .namespace }}{{ include "kubelet-gate.endsWithRelease" $ | nindent 2 }}{{ end }}
spec: {policyName: {{ quote $copy }}, validationActions: [Deny]}
{{- end }}
{{- end }}
{{- end }}
