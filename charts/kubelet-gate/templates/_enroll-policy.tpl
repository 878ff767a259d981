{{/* The dry run by which each of the two programs sees the other's policy, in CEL. */}}
{{- define "kubelet-gate.isProbe" -}}
request.?dryRun.orValue(false) && object != null && dyn(object).metadata.?labels[?'kubelet-gate/probe'].hasValue()
{{- end }}

{{/* The spec of the admission policy that confines the controller of the node accounts. */}}
{{- define "kubelet-gate.enrollPolicy" -}}
{{- $namespace := .Gate.accountsNamespace -}}
{{- $gate := printf "system:serviceaccount:%s:%s" .Release.Namespace .Gate.serviceAccount -}}
{{- $controller := printf "system:serviceaccount:%s:%s-enroll" .Release.Namespace .Gate.name -}}
{{- $prefix := printf "kubelet-gate:node-account:%s:" $namespace -}}
{{- $isProbe := include "kubelet-gate.isProbe" . -}}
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
  - name: not-the-end-of-the-old-role
    expression: >-
      !(request.operation == 'DELETE' && request.name == '{{ .Gate.name }}-retiring' &&
        request.resource.resource in ['clusterroles', 'clusterrolebindings'])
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
{{- end }}
