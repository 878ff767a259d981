{{- /* With the gate's own flags and files: can it reach the API server and the kubelet, with every right it needs? */}}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- $context := dict "root" . "settings" $s }}
{{- $wiring := include "kubelet-gate.wiring" $context | fromJson }}
{{- if .Values.tests.create }}
apiVersion: v1
kind: Pod
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-test-rights" "annotations" (dict "helm.sh/hook" "test")
                                         "labels" (include "kubelet-gate.testLabels" . | fromYaml)) }}
spec:
  {{- include "kubelet-gate.podBasics" $context | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "kubelet-gate.containerBasics" $context | nindent 6 }}
      args: {{- prepend $wiring.args "check" | toYaml | nindent 8 }}
      volumeMounts: {{- toYaml $wiring.mounts | nindent 8 }}
  volumes: {{- toYaml $wiring.volumes | nindent 4 }}
{{- end }}
