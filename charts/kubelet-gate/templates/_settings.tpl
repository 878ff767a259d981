{{/* Names, labels, and the settings that follow from the values. */}}

{{- define "kubelet-gate.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-kubelet-gate" .Release.Name) (contains "kubelet-gate" .Release.Name) -}}
{{- /* Leaves room for the suffixes of pod names, which become host names. */ -}}
{{- default $name .Values.fullnameOverride | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "kubelet-gate.selector" -}}
app.kubernetes.io/name: kubelet-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ .Values.shape }}
{{- end }}

{{- define "kubelet-gate.labels" -}}
{{ include "kubelet-gate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* An object's metadata. Takes root, and perhaps suffix, namespace ("" for none), labels and annotations. */}}
{{- define "kubelet-gate.metadata" -}}
metadata:
  name: {{ print (include "kubelet-gate.fullname" .root) (default "" .suffix) | quote }}
  {{- with ternary .namespace .root.Release.Namespace (hasKey . "namespace") }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- merge (dict) (default (dict) .labels) (include "kubelet-gate.labels" .root | fromYaml) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* As JSON: the shape's defaults under the values that were given, and all that follows from them. */}}
{{- define "kubelet-gate.settings" -}}
{{- include "kubelet-gate.completeValues" . -}}
{{- $v := .Values -}}
{{- $inline := eq $v.shape "inline" -}}
{{- $name := include "kubelet-gate.fullname" . -}}
{{- $s := get (.Files.Get "files/shapes.yaml" | fromYaml) $v.shape -}}
{{- if $v.kubelet.rotatesCertificate }}{{ $_ := set $s "trust" "cluster-ca" }}{{ end -}}
{{- $given := pick $v "updateBatch" "priorityClassName" "tolerations" "resources" -}}
{{- range $key, $value := merge (dict "tlsSource" $v.tls.source "trust" $v.upstream.trust) $given -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $s $key $value }}{{ end -}}
{{- end -}}

{{- $_ := set $s "name" $name -}}
{{- $_ := set $s "serverName" (printf "%s.%s.svc" $name .Release.Namespace) -}}
{{- $_ := set $s "serviceAccount" (default $name $v.serviceAccount.name) -}}
{{- $_ := set $s "servingSecret" (ternary $v.tls.secretName (print $name (ternary "-tls" "-serving" (eq $s.tlsSource "generated"))) (eq $s.tlsSource "secret")) -}}
{{- $_ := set $s "port" (ternary $v.kubelet.port $v.port $inline | toString) -}}
{{- $_ := set $s "hostNetwork" (or $inline (and (eq $v.shape "node") $v.node.hostNetwork)) -}}
{{- $_ := set $s "holdsHostPort" (or $s.hostNetwork (and (eq $v.shape "node") $v.node.hostPort)) -}}
{{- $_ := set $s "nodeSelector" (merge (dict) $v.nodeSelector (dict "kubernetes.io/os" "linux")) -}}
{{- if and $inline $v.inline.nodeLabel }}{{ $_ := set $s.nodeSelector $v.inline.nodeLabel "true" }}{{ end -}}

{{- /* The gate's credential at the kubelet is its node's account, a client certificate, or else its pod's token. */ -}}
{{- $accounts := $v.upstream.nodeAccounts -}}
{{- $client := $v.upstream.clientCertificate -}}
{{- $_ := set $s "accountsNamespace" (ternary (default (print $name "-nodes") $accounts.namespace) "" $accounts.enabled) -}}
{{- $_ := set $s "usesToken" (not (or $accounts.enabled $client.hostPath $client.secretName)) -}}
{{- $_ := set $s "confinedToNode" (or $accounts.enabled (not (empty $client.hostPath))) -}}
{{- if $accounts.enabled }}{{ $_ := set $s "routes" (concat $s.routes (default (list) $s.nodeAccountRoutes)) }}{{ end -}}

{{- /* The node's folders that the gate writes to, by the name of their volume. */ -}}
{{- $_ := set $s "hostFolders" (dict) -}}
{{- with $v.audit.hostPath }}{{ $_ := set $s.hostFolders "audit" (clean .) }}{{ end -}}
{{- if $v.sessionRecording.enabled }}{{ $_ := set $s.hostFolders "recordings" (clean $v.sessionRecording.hostPath) }}{{ end -}}
{{- $_ := set $s "recordingKey" (ternary $v.sessionRecording.publicKey "" $v.sessionRecording.enabled) -}}
{{- /* Keys on a node belong to root, and so does a folder that the kubelet creates. */ -}}
{{- $_ := set $s "runsAsRoot" (or (eq $s.tlsSource "kubelet") (not (empty $client.hostPath)) (not (empty $s.hostFolders))) -}}
{{- $_ := set $s "readsHost" (or $s.runsAsRoot (eq $s.trust "kubelet-certificate") (not (empty $v.clientCA.hostPath))) -}}
{{- $_ := include "kubelet-gate.deriveRights" (dict "root" . "settings" $s) -}}
{{- toJson $s -}}
{{- end }}

{{/*
Sets, in the settings: routes (those that are on), rights (verbs by resource, which the kubelet asks of the gate),
proxyRoutes (those that need nodes/proxy) and leftOff (defaults that would have needed it on an older kubelet).
*/}}
{{- define "kubelet-gate.deriveRights" -}}
{{- $v := .root.Values -}}
{{- $s := .settings -}}
{{- $fineGrained := $v.kubelet.fineGrainedAuthorization -}}
{{- if kindIs "invalid" $fineGrained -}}
  {{- $fineGrained = semverCompare ">=1.33.0-0" .root.Capabilities.KubeVersion.Version -}}
{{- end -}}
{{- $mayProxy := or $v.rbac.acceptRootInEveryPod $s.confinedToNode -}}

{{- $builtIn := .root.Files.Get "files/routes.yaml" | fromYaml -}}
{{- $known := dict -}}
{{- range (default $builtIn $v.policy).routes }}{{ $_ := set $known .name . }}{{ end -}}
{{- $wanted := default (ternary $s.routes (keys $known | sortAlpha) (empty $v.policy)) $v.routes -}}
{{- $wanted = concat $wanted $v.extraRoutes | uniq -}}

{{- $fineGrainedOnly := list "nodes/pods" "nodes/healthz" "nodes/configz" "nodes/statusz" -}}
{{- $on := list }}{{ $leftOff := list }}{{ $forwarded := list -}}
{{- range $name := $wanted -}}
  {{- $route := get $known $name -}}
  {{- if not $route -}}
    {{- fail (printf "routes: there is no route %q; the policy has %s" $name (keys $known | sortAlpha | join ", ")) -}}
  {{- end -}}
  {{- if and $route.sensitive (eq $v.shape "gateway") -}}
    {{- fail (printf "routes: a gateway serves no sensitive route; leave out %s" $name) -}}
  {{- end -}}
  {{- if not (regexMatch "^[a-z]+ nodes/[a-z]+$" (toString $route.upstreamRight)) -}}
    {{- fail (printf "policy: give the route %s an upstreamRight such as \"get nodes/metrics\"; the gate's role is made from it" $name) -}}
  {{- end -}}
  {{- $coarse := and (not $fineGrained) (has (splitList " " $route.upstreamRight | last) $fineGrainedOnly) -}}
  {{- if and $coarse (not $mayProxy) (not $v.routes) (not $v.policy) (not (has $name $v.extraRoutes)) -}}
    {{- $leftOff = append $leftOff $name -}}
  {{- else -}}
    {{- $on = append $on $name -}}
    {{- $forwarded = append $forwarded $route -}}
  {{- end -}}
{{- end -}}
{{- /* A gate that only observes also forwards the kubelet's routes that are off. */ -}}
{{- if $v.observeOnly }}{{ $forwarded = concat $forwarded $builtIn.routes | uniq }}{{ end -}}

{{- $proxyRoutes := list }}{{ $rights := dict -}}
{{- range $route := $forwarded -}}
  {{- $right := splitList " " $route.upstreamRight -}}
  {{- $resource := ternary "nodes/proxy" (last $right) (and (not $fineGrained) (has (last $right) $fineGrainedOnly)) -}}
  {{- if eq $resource "nodes/proxy" }}{{ $proxyRoutes = append $proxyRoutes $route.name }}{{ end -}}
  {{- /* The kubelet takes its verb from the method, so an exec over WebSocket needs get. */ -}}
  {{- range compact (list $route.upstreamMethod) | default $route.methods | default (list "GET") -}}
    {{- $verb := ternary "get" (first $right) (eq . "GET") -}}
    {{- $_ := set $rights $resource (append (default (list) (get $rights $resource)) $verb | uniq | sortAlpha) -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $s "routes" $on -}}
{{- $_ := set $s "rights" $rights -}}
{{- $_ := set $s "proxyRoutes" $proxyRoutes -}}
{{- $_ := set $s "leftOff" $leftOff -}}
{{- end }}

{{- define "kubelet-gate.testLabels" -}}
app.kubernetes.io/name: kubelet-gate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: test
{{- end }}

{{/*
The CA to publish, when the chart does not generate it: the one that was given, or else the one in the serving Secret
as the cluster has it now. Empty if there is neither. Takes root and settings.
*/}}
{{- define "kubelet-gate.knownCA" -}}
{{- if .root.Values.tls.caBundle -}}
  {{- .root.Values.tls.caBundle -}}
{{- else if ne .settings.tlsSource "kubelet" -}}
  {{- lookup "v1" "Secret" .root.Release.Namespace .settings.servingSecret | default (dict) | dig "data" "ca.crt" "" | b64dec -}}
{{- end -}}
{{- end }}

{{/* "true" if tls.publishTo asks for a CA that the chart does not have. Takes root and settings. */}}
{{- define "kubelet-gate.cannotPublish" -}}
{{- if and .root.Values.tls.publishTo (ne .settings.tlsSource "generated") (not (include "kubelet-gate.knownCA" .)) }}true{{ end -}}
{{- end }}

{{/* As JSON: the configMap or secret that holds the serving certificate's CA. Takes root and settings. */}}
{{- define "kubelet-gate.caReference" -}}
{{- if or (eq .settings.tlsSource "generated") .root.Values.tls.caBundle -}}
{{- dict "configMap" (dict "name" (print .settings.name "-ca") "key" "ca.crt") | toJson -}}
{{- else -}}
{{- dict "secret" (dict "name" .settings.servingSecret "key" "ca.crt") | toJson -}}
{{- end -}}
{{- end }}
