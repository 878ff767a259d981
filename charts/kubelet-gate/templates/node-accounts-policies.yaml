{{- /*
The two admission policies that make node accounts safe, and then the bindings of the rights that they confine.

Helm would create role bindings before any admission policy. It keeps the order within a List, and handles a List after
all the kinds that it knows. So these rights come last, and on the way out their roles have gone before the policies do.

Both programs know a policy's refusal by how its message starts (src/gate/kube/account_policies.c).
*/}}
{{- include "kubelet-gate.load" . }}
{{- if $.Gate.accountsNamespace }}
{{- $namespace := $.Gate.accountsNamespace }}
{{- $gate := printf "system:serviceaccount:%s:%s" .Release.Namespace $.Gate.serviceAccount }}
{{- $controller := printf "system:serviceaccount:%s:%s-enroll" .Release.Namespace $.Gate.name }}
{{- $prefix := printf "kubelet-gate:node-account:%s:" $namespace }}
{{- $labels := dict "kubelet-gate/node-accounts" $namespace }}
{{- /* Argo CD has an order of its own. */}}
{{- $early := dict "argocd.argoproj.io/sync-wave" "-1" }}
{{- $tokens := include "kubelet-gate.metadata" (dict "root" . "suffix" "-tokens" "namespace" "" "labels" $labels "annotations" $early) }}
{{- $enroll := include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "namespace" "" "labels" $labels "annotations" $early) }}
{{- /* The dry run by which each program sees the other's policy. */}}
{{- $isProbe := "request.?dryRun.orValue(false) && object != null && dyn(object).metadata.?labels[?'kubelet-gate/probe'].hasValue()" }}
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
        {{- with .Values.upstream.nodeAccounts.audiences }}
        - expression: {{ printf "!variables.isToken || variables.spec.?audiences.orValue([]).all(audience, audience in %s)" (toJson .) | quote }}
          reason: Forbidden
          message: "node account tokens: a token may have only the audiences in upstream.nodeAccounts.audiences"
        {{- end }}
        {{- /* Either would get an account's token without a TokenRequest from the gate. */}}
        - expression: >-
            variables.resource != 'pods' &&
            (variables.resource != 'secrets' || dyn(object).?type.orValue('') != 'kubernetes.io/service-account-token')
          reason: Forbidden
          message: "node account tokens: this namespace may hold no pod, and no Secret with a token"
        {{- /* A node writes its own address, and the API server would follow it to another kubelet with full rights. */}}
        - expression: variables.resource != 'nodes'
          reason: Forbidden
          message: "node account tokens: they are for the kubelet itself, and not for the API server's proxy"
        - expression: >-
            variables.resource != 'serviceaccounts' || variables.isToken || !({{ $isProbe }})
          reason: Forbidden
          message: "node account tokens: the policy is in force"

  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    {{- $enroll | nindent 4 }}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: [rbac.authorization.k8s.io]
            apiVersions: [v1]
            operations: [CREATE, UPDATE, DELETE]
            resources: [clusterroles, clusterrolebindings, roles, rolebindings]
          - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [serviceaccounts, serviceaccounts/token]}
      matchConditions:
        {{- /* The controller's own probe of the token policy is left for that policy to answer. */}}
        - name: the-controller-or-a-gates-probe
          expression: >-
            request.userInfo.username == '{{ $controller }}'
              ? !(request.resource.resource == 'serviceaccounts' && request.?subResource.orValue('') == '' && {{ $isProbe }})
              : request.userInfo.username == '{{ $gate }}' && request.?subResource.orValue('') == 'token' && {{ $isProbe }}
      variables:
        - name: resource
          expression: "request.?subResource.orValue('') == '' ? request.resource.resource : ''"
        - name: deletes
          expression: request.operation == 'DELETE'
        - name: it
          expression: "variables.deletes ? dyn(oldObject) : dyn(object)"
        - name: metadata
          expression: variables.it.metadata
        - name: node
          expression: >-
            variables.resource == 'serviceaccounts'
              ? (request.namespace == '{{ $namespace }}' ? string(variables.metadata.name) : '')
              : variables.resource in ['clusterroles', 'clusterrolebindings'] && variables.metadata.name.startsWith('{{ $prefix }}')
                ? string(variables.metadata.name).substring({{ len $prefix }}) : ''
      validations:
        {{- /* An empty resourceName, or "@own-node", would stand for more than one node. */}}
        - expression: >-
            size(variables.node) <= 253 && variables.node.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$') &&
            (variables.resource != 'serviceaccounts' || !variables.deletes ||
             variables.metadata.?labels[?'kubelet-gate/node-accounts'].hasValue())
          reason: Forbidden
          message: "node account enrollment: the controller may write only the account, role and binding of a node"
        {{- /* A label can aggregate a role into others, and an annotation can give an account a cloud identity. */}}
        - expression: >-
            variables.deletes ||
            variables.metadata.?labels.orValue({}) == {'app.kubernetes.io/name': 'kubelet-gate', 'kubelet-gate/node-accounts': '{{ $namespace }}'} &&
            size(variables.metadata.?annotations.orValue({})) == 0 && size(variables.metadata.?finalizers.orValue([])) == 0
          reason: Forbidden
          message: "node account enrollment: an object must have exactly its two labels, and no annotation or finalizer"
        - expression: >-
            variables.deletes ||
            size(variables.metadata.?ownerReferences.orValue([])) == (variables.resource == 'serviceaccounts' ? 0 : 1) &&
            variables.metadata.?ownerReferences.orValue([]).all(owner,
              owner.apiVersion == 'v1' && owner.kind == 'Namespace' && owner.name == '{{ $namespace }}' &&
              !has(owner.controller) && !has(owner.blockOwnerDeletion))
          reason: Forbidden
          message: "node account enrollment: a role or a binding must be owned by the accounts' namespace alone, and an account by nothing"
        - expression: >-
            variables.deletes || variables.resource != 'serviceaccounts' ||
            !variables.it.?automountServiceAccountToken.orValue(true) && !has(variables.it.secrets) && !has(variables.it.imagePullSecrets)
          reason: Forbidden
          message: "node account enrollment: an account may name no Secret, and may not have its token mounted"
        - expression: >-
            variables.deletes || variables.resource != 'clusterroles' ||
            !has(variables.it.aggregationRule) && has(variables.it.rules) && variables.it.rules != null &&
            variables.it.rules.all(rule,
              rule.?apiGroups.orValue([]) == [''] && rule.?resourceNames.orValue([]) == [variables.node] &&
              size(rule.verbs) == 1 && size(rule.?resources.orValue([])) == 1 && !has(rule.nonResourceURLs)) &&
            variables.it.rules.map(rule, rule.verbs[0] + ' ' + rule.resources[0]) ==
              {{ include "kubelet-gate.accountRights" . | splitList "," | toJson }}
          reason: Forbidden
          message: "node account enrollment: a role must have exactly the gate's rights, on its own node alone"
        - expression: >-
            variables.deletes || variables.resource != 'clusterrolebindings' ||
            variables.it.roleRef.kind == 'ClusterRole' && variables.it.roleRef.name == variables.metadata.name &&
            size(variables.it.?subjects.orValue([])) == 1 && variables.it.subjects.all(subject,
              subject.kind == 'ServiceAccount' && subject.namespace == '{{ $namespace }}' && subject.name == variables.node)
          reason: Forbidden
          message: "node account enrollment: a binding must give the role of its own name to its node's account alone"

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
