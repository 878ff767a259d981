{{- /* The gate's pods: a DaemonSet, or a Deployment for a gateway. */}}
{{- $v := .Values }}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- $context := dict "root" . "settings" $s }}
{{- $wiring := include "kubelet-gate.wiring" $context | fromJson }}
{{- $gateway := eq $v.shape "gateway" }}
apiVersion: apps/v1
kind: {{ ternary "Deployment" "DaemonSet" $gateway }}
{{ include "kubelet-gate.metadata" $context }}
spec:
  {{- if $gateway }}
  replicas: {{ $v.gateway.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "kubelet-gate.selector" . | nindent 6 }}
  {{ ternary "strategy" "updateStrategy" $gateway }}:
    type: RollingUpdate
    rollingUpdate:
      {{- if or $s.holdsHostPort $s.hostFolders }}
      {{- /* A second pod on the node could never get the port, and two must not write the same files. */}}
      maxSurge: 0
      maxUnavailable: {{ $s.updateBatch }}
      {{- else }}
      maxSurge: {{ $s.updateBatch }}
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels: {{- merge (include "kubelet-gate.selector" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      {{- $annotations := merge (dict) $v.podAnnotations }}
      {{- /* The gate reads this key only when it starts, so a new key must replace the pods. */}}
      {{- with $s.recordingKey }}{{ $_ := set $annotations "kubelet-gate/recording-key-sha256" (sha256sum .) }}{{ end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "kubelet-gate.podBasics" $context | nindent 6 }}
      enableServiceLinks: false
      {{- with $s.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $gateway }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kubelet-gate.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: gate
          {{- include "kubelet-gate.containerBasics" $context | nindent 10 }}
          args: {{- prepend $wiring.args "serve" | toYaml | nindent 12 }}
          ports:
            - name: https
              containerPort: {{ $s.port }}
              {{- if $s.holdsHostPort }}
              hostPort: {{ $s.port }}
              {{- end }}
            - name: admin
              containerPort: {{ $v.adminPort }}
              {{- if $s.hostNetwork }}
              hostPort: {{ $v.adminPort }}
              {{- end }}
          startupProbe:
            {{- /* A gate that waits for its node's account should stay unready and say why, and not be restarted. */}}
            httpGet: {path: {{ ternary "/readyz" "/livez" (empty $s.accountsNamespace) }}, port: admin}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 3
          volumeMounts: {{- toYaml $wiring.mounts | nindent 12 }}
      volumes: {{- toYaml $wiring.volumes | nindent 8 }}
