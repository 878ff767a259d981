{{/* What the chart's pods and containers share. */}}

{{/* Takes root, serviceAccount, and perhaps hasLargeVolume, runsAsRoot with a group. */}}
{{- define "kubelet-gate.podBasics" -}}
{{- $v := .root.Values -}}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 -}}
{{- if .runsAsRoot }}{{ $context = dict "runAsUser" 0 "runAsGroup" (default 0 .group | int) }}{{ end -}}
{{- if .hasLargeVolume }}{{ $_ := set $context "fsGroupChangePolicy" "OnRootMismatch" }}{{ end -}}
{{- $_ := set $context "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- /* A null removes a field, for platforms that choose the user themselves. */ -}}
{{- range $key, $value := $v.podSecurityContext -}}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $context $key }}{{ else }}{{ $_ := set $context $key $value }}{{ end -}}
{{- end -}}
serviceAccountName: {{ quote .serviceAccount }}
automountServiceAccountToken: true
securityContext: {{- toYaml $context | nindent 2 }}
{{- if not $v.hostUsers }}
hostUsers: false
{{- end }}
{{- with $v.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A pod that runs where and as the gate does. Takes root, and perhaps another serviceAccount or runsAsRoot. */}}
{{- define "kubelet-gate.gatePod" -}}
{{- $gate := .root.Gate -}}
{{ include "kubelet-gate.podBasics" (dict "root" .root "serviceAccount" (default $gate.serviceAccount .serviceAccount)
                                          "runsAsRoot" (dig "runsAsRoot" $gate.runsAsRoot .) "group" $gate.group) }}
{{- if $gate.hostNetwork }}
hostNetwork: true
dnsPolicy: {{ ternary "Default" "ClusterFirstWithHostNet" (eq .root.Values.shape "inline") }}
{{- end }}
nodeSelector: {{- toYaml $gate.nodeSelector | nindent 2 }}
{{- with $gate.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .root.Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The pod template of a Deployment that serves the gates, up to its containers. It has neither the host's network nor
its files. Takes root, component, serviceAccount, and placement: values with a nodeSelector and tolerations.
*/}}
{{- define "kubelet-gate.servicePod" -}}
metadata:
  labels: {{- merge (include "kubelet-gate.selector" . | fromYaml) .root.Values.podLabels | toYaml | nindent 4 }}
  {{- with .root.Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "kubelet-gate.podBasics" . | nindent 2 }}
  enableServiceLinks: false
  {{- with .root.Gate.priorityClassName }}
  priorityClassName: {{ ternary "system-cluster-critical" . (eq . "system-node-critical") | quote }}
  {{- end }}
  nodeSelector: {{- merge (dict) .placement.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  tolerations:
    {{- with .placement.tolerations }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- /* There is only one, so it leaves a dead node sooner than after the usual five minutes. */}}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
{{- end }}

{{/* Takes root, and perhaps a capability. A container of a servicePod also gives its resources, and servicePod: true. */}}
{{- define "kubelet-gate.container" -}}
{{- $v := .root.Values -}}
{{- if $v.image.digest -}}
image: {{ print $v.image.repository "@" $v.image.digest | quote }}
{{- else -}}
image: {{ print $v.image.repository ":" (default .root.Chart.AppVersion $v.image.tag) | quote }}
{{- end }}
imagePullPolicy: {{ $v.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]{{ with .capability }}, add: [{{ . }}]{{ end }}}
  readOnlyRootFilesystem: true
resources: {{- dig "resources" .root.Gate.resources . | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  - name: NODE_IP
    valueFrom: {fieldRef: {fieldPath: status.hostIP}}
  {{- $names := .root.Files.Get "files/flag-names.yaml" | fromYaml }}
  {{- if and (eq .root.Gate.trust "cluster-ca") (eq $v.shape "node") }}
    {{- $_ := set $names "--upstream-ca-file" "upstream.trust (on kubeadm, set it to kubelet-certificate)" }}
  {{- end }}
  - name: KUBELET_GATE_FLAG_NAMES
    value: "{{ range $flag, $name := $names }}{{ $flag }}={{ $name }};{{ end }}"
  {{- /* An address that was given for the host's network may be one that no other pod reaches. */}}
  {{- if and $v.apiServer.host (not (and .servicePod .root.Gate.hostNetwork)) }}
  - {name: KUBERNETES_SERVICE_HOST, value: {{ quote $v.apiServer.host }}}
  - {name: KUBERNETES_SERVICE_PORT, value: {{ quote $v.apiServer.port }}}
  {{- end }}
{{- end }}

{{/* A container's probes, at its port `admin`. Takes the path that shows that it has started. With /livez, one that
cannot become ready goes on saying why, and is not restarted. */}}
{{- define "kubelet-gate.probes" -}}
startupProbe:
  httpGet: {path: {{ . }}, port: admin}
  periodSeconds: 1
  timeoutSeconds: 3
  failureThreshold: 60
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /livez, port: admin}
  timeoutSeconds: 3
{{- end }}

{{/* Refuses a folder of the node that a gate cannot keep files in. Takes root, value (its name), folder and example. */}}
{{- define "kubelet-gate.checkHostFolder" }}
{{- if eq .root.Values.shape "gateway" }}
  {{- fail (printf "%s: a gateway's pods move between nodes and can share one, so they cannot keep files there" .value) }}
{{- else if or (hasPrefix "/var/log/" (print .folder "/")) (has .folder (list "/" "/var")) }}
  {{- fail (printf "%s: the kubelet serves all of /var/log to whoever has nodes/log; choose a folder such as %s" .value .example) }}
{{- end }}
{{- end }}
