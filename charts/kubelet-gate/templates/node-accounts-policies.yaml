{{- /*
The two admission policies that make node accounts safe, and then the bindings of the rights that they confine.

Helm would create role bindings before any admission policy. It keeps the order within a List, and handles a List after
all the kinds that it knows. So these rights come last, and on the way out their roles have gone before the policies do.
node-accounts-first.yaml covers a post-renderer, which undoes that order.

Both programs know a policy's refusal by how its message starts (src/gate/kube/account_policies.c).
*/}}
{{- include "kubelet-gate.load" . }}
{{- if $.Gate.accountsNamespace }}
{{- $namespace := $.Gate.accountsNamespace }}
{{- $gate := printf "system:serviceaccount:%s:%s" .Release.Namespace $.Gate.serviceAccount }}
{{- $labels := dict "kubelet-gate/node-accounts" $namespace }}
{{- /* Argo CD has an order of its own. */}}
{{- $early := dict "argocd.argoproj.io/sync-wave" "-1" }}
{{- $tokens := include "kubelet-gate.metadata" (dict "root" . "suffix" "-tokens" "namespace" "" "labels" $labels "annotations" $early) }}
{{- $enroll := include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "namespace" "" "labels" $labels "annotations" $early) }}
{{- $isProbe := include "kubelet-gate.isProbe" . }}
apiVersion: v1
kind: List
metadata: {name: {{ print $.Gate.name "-node-accounts" | quote }}} {{- /* for helm lint */}}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    {{- $tokens | nindent 4 }}
    spec:
      failurePolicy: Fail
      matchConstraints:
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token, serviceaccounts, pods, secrets]}
          - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [nodes/proxy]}
      matchConditions:
        - name: concerns-node-accounts
          expression: >-
            request.resource.resource != 'nodes' || 'system:serviceaccounts:{{ $namespace }}' in request.userInfo.groups
      variables:
        - name: resource
          expression: request.resource.resource
        - name: isToken
          expression: request.?subResource.orValue('') == 'token'
        - name: spec
          expression: dyn(object).spec
      validations:
        - expression: >-
            !variables.isToken || request.userInfo.username == '{{ $gate }}' &&
            request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
          reason: Forbidden
          message: "node account tokens: only the gate's pod on a node may ask for the token of that node's account"
        {{- /* So that a stolen token soon ends, and with its node at the latest. */}}
        - expression: >-
            !variables.isToken || variables.spec.?expirationSeconds.orValue(3600) <= 600 &&
            variables.spec.?boundObjectRef.?kind.orValue('') == 'Node' &&
            variables.spec.?boundObjectRef.?name.orValue('') == request.name
          reason: Forbidden
          message: "node account tokens: a token must be bound to the account's Node, and last no more than 600 seconds"
        {{- /*
        A request that names no audience has been given the API server's by now. Only its managedFields, which a client
        cannot write here, tell it from one that named some.
        */}}
        - expression: >-
            !variables.isToken ||
            dyn(object).metadata.?managedFields.orValue([]).exists_one(entry, 'f:spec' in entry.fieldsV1) &&
            !dyn(object).metadata.managedFields.exists(entry, entry.fieldsV1[?'f:spec'][?'f:audiences'].hasValue())
            {{- with .Values.upstream.nodeAccounts.audiences }} ||
            variables.spec.audiences.all(audience, audience in {{ toJson . }})
            {{- end }}
          reason: Forbidden
          message: "node account tokens: a request may name no audience but those in upstream.nodeAccounts.audiences"
        {{- /* Either would get an account's token without a TokenRequest from the gate. */}}
        - expression: >-
            variables.resource != 'pods' &&
            (variables.resource != 'secrets' || dyn(object).?type.orValue('') != 'kubernetes.io/service-account-token')
          reason: Forbidden
          message: "node account tokens: this namespace may hold no pod, and no Secret with a token"
        {{- /* A node writes its own address, and the API server would follow it to another kubelet with full rights. */}}
        {{- /* The one exception is how an inline gate sees that the API server comes through. No kubelet has that path. */}}
        - expression: variables.resource != 'nodes' || dyn(object).?path.orValue('') == '/kubelet-gate/probe'
          reason: Forbidden
          message: "node account tokens: they are for the kubelet itself, and not for the API server's proxy"
        - expression: >-
            variables.resource != 'serviceaccounts' || variables.isToken || !({{ $isProbe }})
          reason: Forbidden
          message: "node account tokens: the policy is in force"

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    {{- $enroll | nindent 4 }}
    spec: {{- include "kubelet-gate.enrollPolicy" . | nindent 6 }}

  {{- range $suffix, $metadata := dict "-tokens" $tokens "-enroll" $enroll }}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    {{- $metadata | nindent 4 }}
    spec:
      policyName: {{ print $.Gate.name $suffix | quote }}
      validationActions: [Deny]
  {{- end }}

  {{- $controllerAccount := print $.Gate.name "-enroll" }}
  {{- range list (dict "kind" "Role" "suffix" "-tokens" "namespace" $namespace "account" $.Gate.serviceAccount)
                 (dict "kind" "Role" "suffix" "-enroll" "namespace" $namespace "account" $controllerAccount)
                 (dict "kind" "ClusterRole" "suffix" "-enroll" "namespace" "" "account" $controllerAccount) }}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: {{ .kind }}Binding
    {{- include "kubelet-gate.metadata" (set . "root" $) | nindent 4 }}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ print $.Gate.name .suffix | quote }}}
    subjects:
      - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}
