{{- /*
The gate sees a call through nodes/proxy under the API server's name, and admission sees who really made it. So for
an enforcing inline release, this policy asks of that caller the right that the path needs at the gate.

Admission gets the path uncleaned, as in /metrics/../pods, so only whole paths match, and no segment starts with a dot.
Sensitive routes are not listed, since the gate could not name the caller, nor are grants that allow only a view.
*/}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- if and (eq $v.shape "inline") (not $v.observeOnly) (not $v.legacyNodesProxy) }}
{{- $segment := "[-_a-zA-Z0-9][-_.:@+a-zA-Z0-9]*" }}
{{- /* An expression may ask the authorizer only twice, so each check is a variable. These are their names. */}}
{{- $checks := dict }}
{{- $allowed := list }}
{{- range $route := (default (.Files.Get "files/routes.yaml" | fromYaml) $v.policy).routes }}
{{- range $entry := ternary (list) $route.paths (default false $route.sensitive) }}
  {{- $path := $entry }}
  {{- if kindIs "map" $entry }}{{ $path = $entry.path }}{{ end }}
  {{- $pattern := list }}{{ $positions := dict }}
  {{- range $position, $part := splitList "/" $path }}
    {{- $_ := set $positions $part $position }}
    {{- if hasSuffix "...}" $part }}{{ $pattern = append $pattern (printf "%s(/%s)*/?" $segment $segment) }}
    {{- else if hasPrefix "{" $part }}{{ $pattern = append $pattern $segment }}
    {{- else }}{{ $pattern = append $pattern (regexQuoteMeta $part) }}{{ end }}
  {{- end }}
  {{- $grants := list }}
  {{- range $grant := $route.grants }}
  {{- if and $grant.require (not $grant.legacy) (not $grant.view) }}
    {{- $all := list }}
    {{- range $grant.require }}
      {{- $check := include "kubelet-gate.authorizerCheck" (dict "right" . "positions" $positions) }}
      {{- $_ := set $checks $check (get $checks $check | default (print "check" (len $checks))) }}
      {{- $all = append $all (print "variables." (get $checks $check)) }}
    {{- end }}
    {{- $grants = append $grants (join " && " $all) }}
  {{- end }}
  {{- end }}
  {{- with $grants }}
    {{- $allowed = append $allowed (printf "variables.path.matches(%s) && (%s)" (printf "^%s$" (join "/" $pattern) | quote) (join " || " .)) }}
  {{- end }}
{{- end }}
{{- end }}
{{- $metadata := include "kubelet-gate.metadata" (dict "root" . "suffix" "-relayed-calls" "namespace" "") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [nodes/proxy]}
  variables:
    - name: path
      expression: dyn(object).?path.orValue('')
    - name: anything
      expression: authorizer.group('kubelet-gate').resource('nodes').subresource('*').name(request.name).check('*').allowed()
    {{- range $check, $name := $checks }}
    - name: {{ $name }}
      expression: {{ quote $check }}
    {{- end }}
  validations:
    {{- /* The probe is how a gate sees that the API server comes through. No kubelet has that path. */}}
    - expression: >-
        variables.path == '/kubelet-gate/probe' ||
        {{- range $allowed }}
        {{ . }} ||
        {{- end }}
        variables.anything
      reason: Forbidden
      message: >-
        nodes/proxy is not enough: a call through the API server also needs the right that its path needs at
        kubelet-gate, such as get nodes/metrics. Sensitive and unknown paths need * on nodes/* in the API group kubelet-gate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec: {policyName: {{ .Gate.name }}-relayed-calls, validationActions: [Deny]}
{{- end }}

{{/*
A right on nodes or pods, such as "get pods/log", in CEL. Takes right, and positions: where each segment is in the path.
Any other kind of right is false.
*/}}
{{- define "kubelet-gate.authorizerCheck" -}}
{{- if regexMatch "^[a-z]+ (nodes|pods)(\\.[-.a-z0-9]+)?(/[-a-z0-9]+)?$" (toString .right) -}}
{{- $words := splitList " " .right -}}
{{- $target := splitn "/" 2 (last $words) -}}
{{- $kind := splitn "." 2 $target._0 -}}
authorizer.group('{{ index $kind "_1" }}').resource('{{ $kind._0 }}').subresource('{{ index $target "_1" }}')
{{- if eq $kind._0 "nodes" }}.name(request.name){{ else }}
  {{- with get .positions "{namespace}" }}.namespace(variables.path.split('/')[{{ . }}]){{ end }}
  {{- with get .positions "{pod}" }}.name(variables.path.split('/')[{{ . }}]){{ end }}
{{- end }}.check('{{ first $words }}').allowed()
{{- else -}}
false
{{- end -}}
{{- end }}
