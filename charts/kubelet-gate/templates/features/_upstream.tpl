{{/* Where the kubelet is, and how the gate verifies it. */}}
{{- define "kubelet-gate.feature.upstream" }}
{{- $v := .Values }}
{{- $trust := .Gate.trust }}
{{- if and (eq $v.shape "gateway") (eq $trust "kubelet-certificate") }}
  {{- fail "upstream.trust=kubelet-certificate: a gateway talks to all nodes, so it cannot use one node's files" }}
{{- else if ne (eq $trust "config-map") (not (empty $v.upstream.caConfigMap)) }}
  {{- fail "upstream.trust=config-map and upstream.caConfigMap go together" }}
{{- else if and $v.kubelet.rotatesCertificate (eq $trust "kubelet-certificate") (eq $v.shape "node") }}
  {{- fail "upstream.trust: a kubelet's rotated certificate is signed by a CA; use cluster-ca or config-map" }}
{{- else if and (contains "-current." $v.kubelet.certFile) (eq $trust "kubelet-certificate") (eq $v.shape "node") }}
  {{- fail "kubelet.certFile is one that the kubelet replaces; set upstream.trust=cluster-ca" }}
{{- end }}
{{- /* For each right, a path that needs it and costs the kubelet little. The first that the gate holds is tried. */}}
{{- $paths := list }}
{{- range list "healthz /healthz/ping" "metrics /metrics/probes" "stats /stats/summary?only_cpu_and_memory=true"
               "configz /configz" "log /logs/" "proxy /containerLogs/kubelet-gate-check/none/none" "pods /pods" "statusz /statusz" }}
  {{- if get $.Gate.rights (print "nodes/" (splitList " " . | first)) | default (list) | has "get" }}
    {{- $paths = append $paths (splitList " " . | last) }}
  {{- end }}
{{- end }}
args:
  - --upstream-ready-check={{ first $paths | default "/" }}
  {{- if eq $v.shape "gateway" }}
  - --gateway
  {{- else if eq $v.shape "node" }}
  - --upstream=https://[$(NODE_IP)]:{{ $v.kubelet.port }}
  {{- end }}

{{- if and (eq $trust "kubelet-certificate") (eq $v.shape "inline") }}
  - --upstream-ca-file=/run/kubelet-gate/pod/steer/kubelet-ca.crt

{{- else if eq $trust "kubelet-certificate" }}
  - --upstream-ca-file=/etc/kubelet-gate/kubelet/tls.crt
volumes:
  - {name: kubelet-cert, hostPath: {path: {{ quote $v.kubelet.certFile }}, type: File}}
volumeMounts:
  - {name: kubelet-cert, mountPath: /etc/kubelet-gate/kubelet/tls.crt, readOnly: true}

{{- else if eq $trust "config-map" }}
  - --upstream-ca-file=/etc/kubelet-gate/upstream-ca/ca.crt
volumes:
  - {name: upstream-ca, configMap: {name: {{ quote $v.upstream.caConfigMap }}, items: [{key: ca.crt, path: ca.crt}]}}
volumeMounts:
  - {name: upstream-ca, mountPath: /etc/kubelet-gate/upstream-ca, readOnly: true}

{{- else if eq $trust "insecure-skip-verify" }}
  - --upstream-insecure-skip-verify
{{- end }}
{{- end }}
