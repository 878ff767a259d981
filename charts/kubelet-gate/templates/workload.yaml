{{- /* The gate's pods: a DaemonSet, or a Deployment for a gateway. */}}
{{- include "kubelet-gate.load" . }}
{{- $v := .Values }}
{{- $gateway := eq $v.shape "gateway" }}
{{- $inline := eq $v.shape "inline" }}
apiVersion: apps/v1
kind: {{ ternary "Deployment" "DaemonSet" $gateway }}
{{ include "kubelet-gate.metadata" (dict "root" .) }}
spec:
  {{- if $gateway }}
  replicas: {{ $v.gateway.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 6 }}
  {{ ternary "strategy" "updateStrategy" $gateway }}:
    type: RollingUpdate
    rollingUpdate:
      {{- if and (not $inline) (or $.Gate.holdsHostPort $.Gate.writesToHost) }}
      {{- /* A second pod on the node could never get the port, and two must not write the same files. */}}
      maxSurge: 0
      maxUnavailable: {{ $.Gate.updateBatch }}
      {{- else if and $gateway (lookup "v1" "Secret" .Release.Namespace (print .Gate.name "-pod-reader")) }}
      {{- /* Pods of chart 0.2.0 show the nodes their own token, which is about to read pods. So they go at once. */}}
      maxSurge: 100%
      maxUnavailable: 100%
      {{- else }}
      maxSurge: {{ $.Gate.updateBatch }}
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels: {{- merge (include "kubelet-gate.selector" (dict "root" .) | fromYaml) (default (dict) .Gate.podLabels) $v.podLabels | toYaml | nindent 8 }}
      {{- with merge (dict) (default (dict) .Gate.podAnnotations) $v.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "kubelet-gate.gatePod" (dict "root" .) | nindent 6 }}
      enableServiceLinks: {{ not (empty .Gate.collector) }}
      {{- with $.Gate.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $gateway }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kubelet-gate.selector" (dict "root" .) | nindent 14 }}
      {{- end }}
      {{- if $inline }}
      {{- include "kubelet-gate.inlinePod" . | nindent 6 }}
      {{- end }}
      containers:
        - name: gate
          {{- include "kubelet-gate.container" (dict "root" .) | nindent 10 }}
          args: {{- prepend .Gate.args "serve" | toYaml | nindent 12 }}
          {{- if $inline }}
          {{- include "kubelet-gate.inlineLiveness" "serve" | nindent 10 }}
          {{- else }}
          ports:
            - name: https
              containerPort: {{ $.Gate.port }}
              {{- if $.Gate.holdsHostPort }}
              hostPort: {{ $.Gate.port }}
              {{- end }}
            - name: admin
              containerPort: {{ $v.adminPort }}
              {{- if $.Gate.hostNetwork }}
              hostPort: {{ $v.adminPort }}
              {{- end }}
          {{- include "kubelet-gate.probes" "/livez" | nindent 10 }}
          {{- end }}
          volumeMounts: {{- toYaml .Gate.volumeMounts | nindent 12 }}
        {{- if $inline }}
        {{- include "kubelet-gate.steerContainer" . | nindent 8 }}
        {{- end }}
      volumes: {{- toYaml .Gate.volumes | nindent 8 }}
