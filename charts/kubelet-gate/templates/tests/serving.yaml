{{- /*
As a caller: does the gate answer, with a certificate that verifies, and accept a token? The image has no other client
than `check`, which with a policy that names no kubelet right makes just one request to its upstream.
*/}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- /* The kubelet's variable for the Service, which works without cluster DNS. */}}
{{- $host := print ($.Gate.name | upper | replace "-" "_") "_SERVICE_HOST" }}
{{- if and $v.tests.create (ne $v.shape "inline") }}
apiVersion: v1
kind: Pod
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-test-serving" "annotations" (dict "helm.sh/hook" "test") "component" "test") }}
spec:
  {{- include "kubelet-gate.gatePod" (dict "root" .) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kubelet-gate.container" (dict "root" .) | nindent 6 }}
      args:
        - check
        - --policy-file=/usr/share/kubelet-gate/policy/exporter.yaml
        {{- /* Never opened. It turns the TLS listener off, and with it a warning that would mislead here. */}}
        - --local-listen-address=unix:/unused
        - --local-user=unused
        - --upstream=https://[$({{ $host }})]:{{ $.Gate.port }}
        - --upstream-token-file=/etc/kubelet-gate/caller/token
        - --upstream-server-name={{ $.Gate.serverName }}
        - --upstream-ca-file=/etc/kubelet-gate/caller/ca.crt
      volumeMounts:
        - {name: caller, mountPath: /etc/kubelet-gate/caller, readOnly: true}
  volumes:
    - name: caller
      projected:
        sources:
          - serviceAccountToken: {path: token, expirationSeconds: 600, audience: {{ first $v.tokenAudiences | default "" | quote }}}
          {{- range $kind, $source := include "kubelet-gate.caReference" . | fromYaml }}
          - {{ $kind }}: {name: {{ quote $source.name }}, items: [{key: ca.crt, path: ca.crt}]}
          {{- end }}
{{- end }}
