{{/* What the gate's pods and the test pods share. Each template takes root and settings. */}}

{{- define "kubelet-gate.podBasics" -}}
{{- $v := .root.Values -}}
{{- $s := .settings -}}
serviceAccountName: {{ quote $s.serviceAccount }}
automountServiceAccountToken: true
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 }}
{{- if $s.runsAsRoot }}{{ $context = dict "runAsUser" 0 "runAsGroup" 0 }}{{ end }}
{{- $_ := set $context "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* A null removes a field, for platforms that choose the user themselves. */}}
{{- range $key, $value := $v.podSecurityContext }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $context $key }}{{ else }}{{ $_ := set $context $key $value }}{{ end }}
{{- end }}
securityContext: {{- toYaml $context | nindent 2 }}
{{- if $s.hostNetwork }}
hostNetwork: true
dnsPolicy: {{ ternary "Default" "ClusterFirstWithHostNet" (eq $v.shape "inline") }}
{{- end }}
{{- if not $v.hostUsers }}
hostUsers: false
{{- end }}
nodeSelector: {{- toYaml $s.nodeSelector | nindent 2 }}
{{- with $s.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $v.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $v.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "kubelet-gate.containerBasics" -}}
{{- $v := .root.Values -}}
{{- $version := ternary (print ":" (default .root.Chart.AppVersion $v.image.tag)) (print "@" $v.image.digest) (empty $v.image.digest) -}}
image: {{ print $v.image.repository $version | quote }}
imagePullPolicy: {{ $v.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
resources: {{- toYaml .settings.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  - name: NODE_IP
    valueFrom: {fieldRef: {fieldPath: status.hostIP}}
  {{- with $v.apiServer.host }}
  - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
  - {name: KUBERNETES_SERVICE_PORT, value: {{ quote $v.apiServer.port }}}
  {{- end }}
{{- end }}

{{/* As JSON: the flags of serve and check, and the volumes and mounts that they name. */}}
{{- define "kubelet-gate.wiring" -}}
{{- $v := .root.Values -}}
{{- $s := .settings -}}
{{- $inline := eq $v.shape "inline" -}}
{{- $client := $v.upstream.clientCertificate -}}
{{- $host := ternary "[$(NODE_IP)]" "" $s.hostNetwork -}}
{{- /* Volumes by name; each is mounted at /etc/kubelet-gate/NAME unless $paths says otherwise. */ -}}
{{- $sources := dict }}{{ $paths := dict -}}
{{- $args := list (printf "--secure-listen-address=%s:%s" (ternary $host "" $inline) $s.port)
                  (printf "--admin-listen-address=%s:%v" $host $v.adminPort)
                  (print "--routes=" (join "," $s.routes)) -}}

{{- if eq $v.shape "gateway" -}}
  {{- $args = append $args "--gateway" -}}
{{- else -}}
  {{- $args = append $args (printf "--upstream=https://%s:%v" (ternary "127.0.0.1" "[$(NODE_IP)]" $inline) $v.kubelet.port) -}}
{{- end -}}

{{- /* Single files, because the folders beside them hold the node's credential or the cluster CA's key. */ -}}
{{- if and (not $v.kubelet.rotatesCertificate) (or (eq $s.tlsSource "kubelet") (eq $s.trust "kubelet-certificate")) -}}
  {{- $_ := set $sources "kubelet-cert" (dict "hostPath" (dict "path" $v.kubelet.certFile "type" "File")) -}}
  {{- $_ := set $paths "kubelet-cert" "/etc/kubelet-gate/kubelet/tls.crt" -}}
{{- end -}}
{{- if ne $s.tlsSource "kubelet" -}}
  {{- $items := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") -}}
  {{- $_ := set $sources "tls" (dict "secret" (dict "secretName" $s.servingSecret "items" $items)) -}}
  {{- $args = concat $args (list "--tls-cert-file=/etc/kubelet-gate/tls/tls.crt" "--tls-private-key-file=/etc/kubelet-gate/tls/tls.key") -}}
{{- else if $v.kubelet.rotatesCertificate -}}
  {{- /* The file is an absolute link, so its folder keeps its path. */ -}}
  {{- $_ := set $sources "kubelet-pki" (dict "hostPath" (dict "path" (dir $v.kubelet.certFile) "type" "Directory")) -}}
  {{- $_ := set $paths "kubelet-pki" (dir $v.kubelet.certFile) -}}
  {{- $args = concat $args (list (print "--tls-cert-file=" $v.kubelet.certFile) (print "--tls-private-key-file=" $v.kubelet.keyFile)) -}}
{{- else -}}
  {{- $_ := set $sources "kubelet-key" (dict "hostPath" (dict "path" $v.kubelet.keyFile "type" "File")) -}}
  {{- $_ := set $paths "kubelet-key" "/etc/kubelet-gate/kubelet/tls.key" -}}
  {{- $args = concat $args (list "--tls-cert-file=/etc/kubelet-gate/kubelet/tls.crt" "--tls-private-key-file=/etc/kubelet-gate/kubelet/tls.key") -}}
{{- end -}}

{{- $caItems := list (dict "key" "ca.crt" "path" "ca.crt") -}}
{{- if $v.clientCA.hostPath -}}
  {{- $_ := set $sources "client-ca" (dict "hostPath" (dict "path" $v.clientCA.hostPath "type" "File")) -}}
  {{- $_ := set $paths "client-ca" "/etc/kubelet-gate/client-ca/ca.crt" -}}
{{- else if or $v.clientCA.configMap $inline -}}
  {{- $_ := set $sources "client-ca" (dict "configMap" (dict "name" (default "kube-root-ca.crt" $v.clientCA.configMap) "items" $caItems)) -}}
{{- end -}}
{{- if hasKey $sources "client-ca" }}{{ $args = append $args "--client-ca-file=/etc/kubelet-gate/client-ca/ca.crt" }}{{ end -}}

{{- if eq $s.trust "kubelet-certificate" -}}
  {{- $args = append $args "--upstream-ca-file=/etc/kubelet-gate/kubelet/tls.crt" -}}
{{- else if eq $s.trust "config-map" -}}
  {{- $_ := set $sources "upstream-ca" (dict "configMap" (dict "name" $v.upstream.caConfigMap "items" $caItems)) -}}
  {{- $args = append $args "--upstream-ca-file=/etc/kubelet-gate/upstream-ca/ca.crt" -}}
{{- else if eq $s.trust "insecure-skip-verify" -}}
  {{- $args = append $args "--upstream-insecure-skip-verify" -}}
{{- end -}}

{{- if $s.usesToken -}}
  {{- $args = append $args "--upstream-token-file=/var/run/secrets/kubernetes.io/serviceaccount/token" -}}
{{- else if $s.accountsNamespace -}}
  {{- $args = append $args (print "--upstream-node-account-namespace=" $s.accountsNamespace) -}}
{{- else -}}
  {{- $items := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") -}}
  {{- $secret := dict "secret" (dict "secretName" $client.secretName "items" $items) -}}
  {{- $_ := set $sources "client" (ternary $secret (dict "hostPath" (dict "path" $client.hostPath "type" "Directory")) (empty $client.hostPath)) -}}
  {{- $args = concat $args (list "--upstream-client-cert-file=/etc/kubelet-gate/client/tls.crt" "--upstream-client-key-file=/etc/kubelet-gate/client/tls.key") -}}
{{- end -}}

{{- if $v.gateway.apiService.create -}}
  {{- $items := list (dict "key" "token" "path" "token") -}}
  {{- $_ := set $sources "pod-reader" (dict "secret" (dict "secretName" (print $s.name "-pod-reader") "items" $items)) -}}
  {{- $args = concat $args (list "--api-service" "--pod-reader-token-file=/etc/kubelet-gate/pod-reader/token") -}}
{{- end -}}

{{- if or $v.policy $v.audit.policy $s.recordingKey }}{{ $_ := set $sources "config" (dict "configMap" (dict "name" $s.name)) }}{{ end -}}
{{- if $v.policy }}{{ $args = append $args "--policy-file=/etc/kubelet-gate/config/policy.yaml" }}{{ end -}}
{{- if $v.audit.policy }}{{ $args = append $args "--audit-policy-file=/etc/kubelet-gate/config/audit.yaml" }}{{ end -}}
{{- if $v.audit.skipAllowedScrapes }}{{ $args = append $args "--audit-policy-file=/usr/share/kubelet-gate/policy/audit.yaml" }}{{ end -}}
{{- if $v.audit.hostPath -}}
  {{- $args = concat $args (list "--audit-log-path=/var/lib/kubelet-gate/audit/audit.log"
                                 "--audit-sensitive-log-path=/var/lib/kubelet-gate/audit/sensitive.log") -}}
{{- end -}}
{{- if $v.sessionRecording.enabled -}}
  {{- $recording := $v.sessionRecording -}}
  {{- $args = concat $args (list "--record-sessions-dir=/var/lib/kubelet-gate/recordings"
                                 (print "--record-sessions-maxsize=" (int64 $recording.maxSize))
                                 (print "--record-sessions-maxtotal=" (int64 $recording.maxTotal))
                                 (print "--record-sessions-maxage=" $recording.maxAge)
                                 (print "--record-sessions-minage=" $recording.minAge)) -}}
{{- end -}}
{{- if $s.recordingKey }}{{ $args = append $args "--record-sessions-key=/etc/kubelet-gate/config/recording-key.pem" }}{{ end -}}
{{- with $v.audit.webhookSecret -}}
  {{- $_ := set $sources "audit-webhook" (dict "secret" (dict "secretName" .)) -}}
  {{- $args = append $args "--audit-webhook-config-file=/etc/kubelet-gate/audit-webhook/kubeconfig" -}}
{{- end -}}
{{- /* Helm reads a plain number as a float, and would print a large one with an exponent. */ -}}
{{- with dig "limits" "memory" "" $s.resources -}}
  {{- $args = append $args (print "--memory-limit=" (ternary . (int64 .) (kindIs "string" .))) -}}
{{- end -}}
{{- if $inline }}{{ $args = append $args (print "--api-server-users=" (join "," $v.inline.apiServerUsers)) }}{{ end -}}
{{- if $v.legacyNodesProxy }}{{ $args = append $args "--legacy-nodes-proxy" }}{{ end -}}
{{- if $v.observeOnly }}{{ $args = append $args "--observe-only" }}{{ end -}}
{{- if $v.refuseRelayedCalls }}{{ $args = append $args "--refuse-relayed-calls" }}{{ end -}}
{{- with $v.tokenAudiences }}{{ $args = append $args (print "--auth-token-audiences=" (join "," .)) }}{{ end -}}

{{- $volumes := list }}{{ $mounts := list -}}
{{- range $name, $source := $sources -}}
  {{- $volumes = append $volumes (set $source "name" $name) -}}
  {{- $mounts = append $mounts (dict "name" $name "readOnly" true "mountPath" (default (print "/etc/kubelet-gate/" $name) (get $paths $name))) -}}
{{- end -}}
{{- range $name, $path := $s.hostFolders -}}
  {{- $volumes = append $volumes (dict "name" $name "hostPath" (dict "path" $path "type" "DirectoryOrCreate")) -}}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/var/lib/kubelet-gate/" $name)) -}}
{{- end -}}
{{- dict "args" (concat $args $s.args $v.extraArgs) "volumes" (concat $volumes $v.extraVolumes) "mounts" (concat $mounts $v.extraVolumeMounts) | toJson -}}
{{- end }}
