{{/* Which routes are on, and the rights that the kubelet asks of the gate for them. */}}
{{- define "kubelet-gate.routes" }}
{{- $v := .Values }}
{{- $fineGrained := $v.kubelet.fineGrainedAuthorization }}
{{- if kindIs "invalid" $fineGrained }}
  {{- $fineGrained = semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version }}
{{- end }}
{{- /* What an older kubelet serves only to nodes/proxy. */}}
{{- $coarse := ternary (list) (list "nodes/pods" "nodes/healthz" "nodes/configz" "nodes/statusz") $fineGrained }}
{{- /* A default route is left off unless the user has taken the risk of its right, or the right is for one node. */}}
{{- $risky := list }}
{{- if not $v.rbac.acceptRootInEveryPod }}
  {{- if not .Gate.confinedToNode }}
    {{- $risky = ternary $coarse (append $coarse "nodes/pods") $v.rbac.acceptReadingEveryPod }}
  {{- else if and .Gate.accountsNamespace (not $v.upstream.nodeAccounts.enabled) (eq $v.shape "node") }}
    {{- /* Accounts that nobody asked for do not get nodes/proxy for a default's sake. */}}
    {{- $risky = $coarse }}
  {{- end }}
{{- end }}

{{- $builtIn := .Files.Get "files/routes.yaml" | fromYaml }}
{{- $known := dict }}
{{- range (default $builtIn $v.policy).routes }}{{ $_ := set $known .name . }}{{ end }}
{{- $shape := get $v.shapeDefaults $v.shape }}
{{- $defaults := concat $shape.routes (and $v.upstream.nodeAccounts.enabled $shape.nodeAccountRoutes | default (list)) }}
{{- $chosen := $v.routes | default (and $v.policy (keys $known | sortAlpha)) | default (list) }}

{{- $on := list }}{{ $leftOff := list }}{{ $forwarded := list }}
{{- range $name := concat (default $defaults $chosen) $v.extraRoutes | uniq }}
  {{- $route := get $known $name }}
  {{- if not $route }}
    {{- fail (printf "routes: there is no route %q; the policy has %s" $name (keys $known | sortAlpha | join ", ")) }}
  {{- else if and $route.sensitive (eq $v.shape "gateway") }}
    {{- fail (printf "routes: a gateway serves no sensitive route; leave out %s" $name) }}
  {{- else if not (regexMatch "^[a-z]+ nodes/[a-z]+$" (toString $route.upstreamRight)) }}
    {{- fail (printf "policy: give the route %s an upstreamRight such as \"get nodes/metrics\"; the gate's role is made from it" $name) }}
  {{- else if and (has (splitList " " $route.upstreamRight | last) $risky) (not $chosen) (not (has $name $v.extraRoutes)) }}
    {{- $leftOff = append $leftOff $name }}
  {{- else }}
    {{- $on = append $on $name }}
    {{- $forwarded = append $forwarded $route }}
  {{- end }}
{{- end }}
{{- /* A gate that only observes also forwards the kubelet's routes that are off. */}}
{{- if $v.observeOnly }}{{ $forwarded = concat $forwarded $builtIn.routes | uniq }}{{ end }}

{{- $proxyRoutes := list }}{{ $podRoutes := list }}{{ $rights := dict }}
{{- range $route := $forwarded }}
  {{- $right := splitList " " $route.upstreamRight }}
  {{- $resource := ternary "nodes/proxy" (last $right) (has (last $right) $coarse) }}
  {{- if eq $resource "nodes/proxy" }}{{ $proxyRoutes = append $proxyRoutes $route.name }}{{ end }}
  {{- if eq $resource "nodes/pods" }}{{ $podRoutes = append $podRoutes $route.name }}{{ end }}
  {{- /* The kubelet takes its verb from the method, so an exec over WebSocket needs get. */}}
  {{- range compact (list $route.upstreamMethod) | default $route.methods | default (list "GET") }}
    {{- $verb := ternary "get" (first $right) (eq . "GET") }}
    {{- $_ := set $rights $resource (append (default (list) (get $rights $resource)) $verb | uniq | sortAlpha) }}
  {{- end }}
{{- end }}
routes: {{ toJson $on }}
rights: {{ toJson $rights }} # verbs by resource
proxyRoutes: {{ toJson $proxyRoutes }} # those that need nodes/proxy
podRoutes: {{ toJson $podRoutes }} # those that need nodes/pods
leftOff: {{ toJson $leftOff }}
fineGrained: {{ $fineGrained }}
{{- end }}

{{/* Those rights as a role's rules. Takes root, and perhaps the one node that they are for. */}}
{{- define "kubelet-gate.upstreamRules" -}}
rules:
  {{- range $resource, $verbs := .root.Gate.rights }}
  - apiGroups: [""]
    resources: [{{ $resource }}]
    verbs: {{ toJson $verbs }}
    {{- with $.node }}
    resourceNames: [{{ quote . }}]
    {{- end }}
  {{- end }}
{{- end }}

{{/* The same as "VERB RESOURCE,...", which is how the controller takes them and its policy expects them. */}}
{{- define "kubelet-gate.accountRights" -}}
{{- $rights := list -}}
{{- range $resource, $verbs := .Gate.rights }}{{ range $verbs }}{{ $rights = append $rights (print . " " $resource) }}{{ end }}{{ end -}}
{{- join "," $rights -}}
{{- end }}
