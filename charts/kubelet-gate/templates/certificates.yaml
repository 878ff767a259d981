{{- /* The gate's serving certificate, from the source that tls.source names, and the ConfigMaps that publish its CA. */}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values.tls }}
{{- $dnsNames := list $.Gate.serverName $.Gate.name (print $.Gate.name "." .Release.Namespace) (print $.Gate.serverName "." $v.clusterDomain) }}
{{- $addresses := list }}
{{- range $v.extraNames }}
  {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $dnsNames = append $dnsNames . }}{{ end }}
{{- end }}
{{- $bundle := include "kubelet-gate.knownCA" . }}

{{- if eq $.Gate.tlsSource "generated" }}
  {{- $serving := lookup "v1" "Secret" .Release.Namespace $.Gate.servingSecret | default (dict) }}
  {{- $stored := lookup "v1" "Secret" .Release.Namespace (print $.Gate.name "-ca") | default (dict) }}
  {{- $ca := "" }}
  {{- if $stored }}
    {{- $ca = buildCustomCert (index $stored.data "tls.crt") (index $stored.data "tls.key") }}
  {{- else }}
    {{- $ca = genCAWithKey (print $.Gate.name " CA") 7300 (genPrivateKey "ecdsa") }}
  {{- end }}

  {{- /* A template cannot read a certificate, so annotations say what it was made for and when it is due. */}}
  {{- $days := int $v.generated.days }}
  {{- $now := now | unixEpoch | int64 }}
  {{- $madeFor := list $dnsNames $addresses $days $ca.Cert | toJson | sha256sum }}
  {{- $renewAfter := dig "metadata" "annotations" "kubelet-gate/renew-after" "0" $serving | int64 }}
  {{- $data := $serving.data }}
  {{- if or (ne $madeFor (dig "metadata" "annotations" "kubelet-gate/made-for" "" $serving)) (ge $now $renewAfter) }}
    {{- $pair := genSignedCertWithKey $.Gate.name $addresses $dnsNames $days $ca (genPrivateKey "ecdsa") }}
    {{- $data = dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) "ca.crt" (b64enc $ca.Cert) }}
    {{- $renewAfter = div (mul $days 86400 2) 3 | add $now }}
  {{- end }}
  {{- $bundle = default $ca.Cert $v.caBundle }}
---
# No pod mounts this, and the gate may read no Secret.
apiVersion: v1
kind: Secret
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-ca") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
{{- $annotations := dict "kubelet-gate/made-for" $madeFor "kubelet-gate/renew-after" (toString $renewAfter) }}
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-tls" "annotations" $annotations) }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if eq $.Gate.tlsSource "cert-manager" }}
{{- if not $v.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-root") }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-issuer") }}
spec:
  isCA: true
  commonName: {{ print $.Gate.name " CA" | quote }}
  secretName: {{ $.Gate.name }}-issuer
  duration: 175200h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $.Gate.name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-issuer") }}
spec: {ca: {secretName: {{ $.Gate.name }}-issuer}}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "kubelet-gate.metadata" (dict "root" .) }}
spec:
  secretName: {{ $.Gate.servingSecret }}
  dnsNames: {{ toJson $dnsNames }}
  {{- with $addresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth]
  duration: {{ $v.certManager.duration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ default (dict "name" (print $.Gate.name "-issuer")) $v.certManager.issuerRef | toJson }}
{{- end }}

{{- if .Values.gateway.apiService.create }}
{{- include "kubelet-gate.apiService" (dict "root" . "caBundle" $bundle) }}
{{- end }}

{{- if $bundle }}
{{- range prepend $v.publishTo $.Release.Namespace | uniq }}
---
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" (dict "root" $ "suffix" "-ca" "namespace" .) }}
data:
  ca.crt: {{ quote $bundle }}
{{- end }}
{{- end }}
