{{/* The certificate that the gate serves. certificates.yaml makes it, unless it is the kubelet's or the user's. */}}
{{- define "kubelet-gate.feature.serving-certificate" }}
{{- $v := .Values }}
{{- $source := .Gate.tlsSource }}
{{- if ne (eq $source "secret") (not (empty $v.tls.secretName)) }}
  {{- fail "tls.source=secret and tls.secretName go together" }}
{{- else if and $v.tls.certManager.issuerRef (ne $source "cert-manager") }}
  {{- fail "tls.certManager.issuerRef needs tls.source=cert-manager" }}
{{- else if and (eq $source "kubelet") (ne $v.shape "inline") }}
  {{- fail "tls.source=kubelet is for shape=inline" }}
{{- /* With a cluster at hand, the Secret may yet come, and the notes warn. `helm template` sees no cluster and shows no notes. */}}
{{- else if and (include "kubelet-gate.cannotPublish" .) (not (lookup "v1" "Namespace" "" "kube-system")) }}
  {{- fail "tls.publishTo: the chart has no CA to publish, and cannot read one from the cluster here. Give it with --set-file tls.caBundle=ca.crt" }}
{{- end }}

{{- if ne $source "kubelet" }}
args:
  - --tls-cert-file=/etc/kubelet-gate/tls/tls.crt
  - --tls-private-key-file=/etc/kubelet-gate/tls/tls.key
volumes:
  - name: tls
    secret:
      secretName: {{ quote .Gate.servingSecret }}
      items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
volumeMounts:
  - {name: tls, mountPath: /etc/kubelet-gate/tls, readOnly: true}

{{- else }}
args: # steer keeps this copy current
  - --tls-cert-file=/run/kubelet-gate/pod/steer/serving.pem
  - --tls-private-key-file=/run/kubelet-gate/pod/steer/serving.pem
{{- end }}
{{- end }}

{{/*
The CA to publish, when the chart does not generate it: the one that was given, or else the one in the serving Secret
as the cluster has it now. Empty if there is neither.
*/}}
{{- define "kubelet-gate.knownCA" -}}
{{- if .Values.tls.caBundle -}}
  {{- .Values.tls.caBundle -}}
{{- else if ne .Gate.tlsSource "kubelet" -}}
  {{- lookup "v1" "Secret" .Release.Namespace .Gate.servingSecret | default (dict) | dig "data" "ca.crt" "" | b64dec -}}
{{- end -}}
{{- end }}

{{/* "true" if tls.publishTo asks for a CA that the chart does not have. */}}
{{- define "kubelet-gate.cannotPublish" -}}
{{- if and .Values.tls.publishTo (ne .Gate.tlsSource "generated") (not (include "kubelet-gate.knownCA" .)) }}true{{ end -}}
{{- end }}

{{/* The configMap or secret that holds the serving certificate's CA. */}}
{{- define "kubelet-gate.caReference" -}}
{{- if or (eq .Gate.tlsSource "generated") .Values.tls.caBundle -}}
configMap: {name: {{ .Gate.name }}-ca, key: ca.crt}
{{- else -}}
secret: {name: {{ quote .Gate.servingSecret }}, key: ca.crt}
{{- end -}}
{{- end }}
