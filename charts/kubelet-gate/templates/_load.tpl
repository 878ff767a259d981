{{/*
Every template starts with this. The first to do so completes .Values and works out .Gate, which all of them share:
the settings below, what _routes.tpl derives, and what the features add.
*/}}
{{- define "kubelet-gate.load" }}
{{- if not .Gate }}
  {{- $_ := set . "Gate" (dict "reusesOldValues" (not (hasKey .Values "shapeDefaults"))) }}
  {{- include "kubelet-gate.forgetOldDefaults" . }}
  {{- include "kubelet-gate.fillGaps" (dict "values" .Values "defaults" (.Files.Get "files/defaults.json" | fromJson)) }}
  {{- range list "settings" "routes" "features" }}
    {{- $_ := include "kubelet-gate.parse" (list (print "kubelet-gate." .) $) | fromJson | mergeOverwrite $.Gate }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A template's YAML, as JSON. Takes a list of its name and the root. fromYaml alone would hide a mistake in it. */}}
{{- define "kubelet-gate.parse" }}
{{- $parsed := include (first .) (last .) | fromYaml }}
{{- with $parsed.Error }}{{ fail (print (first $) ": " .) }}{{ end }}
{{- toJson $parsed }}
{{- end }}

{{/*
`helm upgrade --reuse-values` puts the old release's values in place of values.yaml, which a template cannot read.
So newer keys come from files/defaults.json, which is generated from it. Helm's merge would also replace a false, a 0
or a "" that the user gave. Labels and resources are taken whole or not at all, since a user may have removed one.
*/}}
{{- define "kubelet-gate.fillGaps" }}
{{- range $key, $default := .defaults }}
  {{- if not (hasKey $.values $key) }}
    {{- $_ := set $.values $key $default }}
  {{- else if and (kindIs "map" $default) (kindIs "map" (get $.values $key)) (not (has $key (list "labels" "resources"))) }}
    {{- include "kubelet-gate.fillGaps" (dict "values" (get $.values $key) "defaults" $default) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
With --reuse-values, the defaults of chart 0.2.0 look like the user's choices. It had node accounts off, so that counts
as a choice only together with an answer to what it now costs.
*/}}
{{- define "kubelet-gate.forgetOldDefaults" }}
{{- $accounts := default (dict) .Values.upstream.nodeAccounts }}
{{- if and .Gate.reusesOldValues (not $accounts.enabled) (not (hasKey .Values.rbac "acceptReadingEveryPod")) }}
  {{- $_ := unset $accounts "enabled" }}
{{- end }}
{{- end }}

{{/* The first of a list of two that is not null, as JSON. Unlike `default`, it keeps "", [] and false. */}}
{{- define "kubelet-gate.unlessNull" }}
{{- ternary (last .) (first .) (kindIs "invalid" (first .)) | toJson }}
{{- end }}

{{/* What follows from the values, and more than one template needs. */}}
{{- define "kubelet-gate.settings" }}
{{- $v := .Values }}
{{- $shape := get $v.shapeDefaults $v.shape }}
{{- $inline := eq $v.shape "inline" }}
{{- $name := include "kubelet-gate.fullname" . }}
{{- $tlsSource := default $shape.tlsSource $v.tls.source }}
{{- $hostNetwork := or $inline (and (eq $v.shape "node") $v.node.hostNetwork) }}
{{- $client := $v.upstream.clientCertificate }}
{{- $accounts := $v.upstream.nodeAccounts }}
name: {{ quote $name }}
serverName: {{ printf "%s.%s.svc" $name .Release.Namespace | quote }}
serviceAccount: {{ default $name $v.serviceAccount.name | quote }}
port: {{ quote $v.port }}
hostNetwork: {{ $hostNetwork }}
holdsHostPort: {{ or $hostNetwork (and (eq $v.shape "node") $v.node.hostPort) }}

{{- range list "updateBatch" "priorityClassName" "tolerations" "resources" }}
{{ . }}: {{ include "kubelet-gate.unlessNull" (list (index $v .) (index $shape .)) }}
{{- end }}
nodeSelector:
  {{- merge (dict) $v.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
  {{- if and $inline $v.inline.nodeLabel }}
  {{ quote $v.inline.nodeLabel }}: "true"
  {{- end }}

tlsSource: {{ $tlsSource }}
{{- if eq $tlsSource "secret" }}
servingSecret: {{ quote $v.tls.secretName }}
{{- else }}
servingSecret: {{ $name }}-{{ ternary "tls" "serving" (eq $tlsSource "generated") }}
{{- end }}
trust: {{ default $shape.trust $v.upstream.trust }}

# What the gate shows the kubelet.
{{- /* OpenShift asks for a token of every account, which the accounts' policy would refuse for ever. */}}
{{- $accountsWork := and (ne $v.shape "gateway") $v.rbac.create (not $client.hostPath) (not $client.secretName)
                         (semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version)
                         (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
{{- if or $accounts.enabled (and (kindIs "invalid" $accounts.enabled) $accountsWork) }}
credential: node-account
accountsNamespace: {{ default (print $name "-nodes") $accounts.namespace | quote }}
confinedToNode: true
{{- else if $client.hostPath }}
credential: node-certificate
confinedToNode: true
{{- else if $client.secretName }}
credential: shared-certificate
{{- else if eq $v.shape "gateway" }}
credential: gateway-account
{{- else }}
credential: pod-token
{{- end }}
{{- end }}

{{/*
Each file in features/ refuses the values that its feature cannot work with, and then says in YAML what it adds:

  args, volumes, volumeMounts   to the container that runs `serve`, and to the one of `helm test` that checks it
  config                        files, by name, for the ConfigMap at /etc/kubelet-gate/config
  podLabels, podAnnotations     to the gate's pods
  runsAsRoot, writesToHost      true if it needs that
  collector                     the name of its objects, if there is one

This joins them. The user's own come last, so that a flag in extraArgs replaces the chart's.
*/}}
{{- define "kubelet-gate.features" }}
{{- $lists := dict "args" (list) "volumes" (list) "volumeMounts" (list) }}
{{- $rest := dict }}
{{- range list "shape" "listeners" "upstream" "serving-certificate" "client-ca" "credential" "api-service" "policy" "audit"
               "recording" "collector" "inline" "pod" }}
  {{- $feature := include "kubelet-gate.parse" (list (print "kubelet-gate.feature." .) $) | fromJson }}
  {{- range $key, $list := $lists }}
    {{- $_ := set $lists $key (concat $list (default (list) (get $feature $key))) }}
  {{- end }}
  {{- $rest = merge $rest (omit $feature "args" "volumes" "volumeMounts") }}
{{- end }}
{{- if $rest.config }}
  {{- $_ := set $lists "volumes" (append $lists.volumes (dict "name" "config" "configMap" (dict "name" .Gate.name))) }}
  {{- $_ := set $lists "volumeMounts" (append $lists.volumeMounts (dict "name" "config" "mountPath" "/etc/kubelet-gate/config" "readOnly" true)) }}
{{- end }}
{{- range $lists.volumes }}
  {{- if and .hostPath (not $.Values.hostUsers) }}
    {{- fail "hostUsers=false cannot be combined with the host's network or files" }}
  {{- end }}
{{- end }}
args: {{ concat $lists.args .Values.extraArgs | toJson }}
volumes: {{ concat (uniq $lists.volumes) .Values.extraVolumes | toJson }}
volumeMounts: {{ concat (uniq $lists.volumeMounts) .Values.extraVolumeMounts | toJson }}
{{- range $key, $value := $rest }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
