{{- /* With the gate's own flags and files: can it reach the API server and the kubelet, with every right it needs? */}}
{{- include "kubelet-gate.load" . }}
{{- if and .Values.tests.create (ne .Values.shape "inline") }}
apiVersion: v1
kind: Pod
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-test-rights" "annotations" (dict "helm.sh/hook" "test") "component" "test") }}
spec:
  {{- include "kubelet-gate.gatePod" (dict "root" .) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kubelet-gate.container" (dict "root" .) | nindent 6 }}
      args: {{- prepend .Gate.args "check" | toYaml | nindent 8 }}
      volumeMounts: {{- toYaml .Gate.volumeMounts | nindent 8 }}
  volumes: {{- toYaml .Gate.volumes | nindent 4 }}
{{- end }}
