{{/*
What only the pod of an inline gate has. Two such pods run side by side on the node's network during an upgrade, so
their containers declare no port, and their probes use none.
*/}}

{{- define "kubelet-gate.inlinePod" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" -}}
{{- $drained := mustDateModify (toString .Values.inline.drain) $start -}}
terminationGracePeriodSeconds: {{ sub (unixEpoch $drained) (unixEpoch $start) | add 60 }}
initContainers:
  # It only names the ports for Prometheus. The scheduler does not reserve those of an init container.
  - name: ports
    {{- include "kubelet-gate.container" (dict "root" .) | nindent 4 }}
    args: [version]
    ports:
      - {name: https, containerPort: {{ .Values.kubelet.port }}, hostPort: {{ .Values.kubelet.port }}}
      - {name: admin, containerPort: {{ .Values.adminPort }}, hostPort: {{ .Values.adminPort }}}
{{- end }}

{{/* Takes serve or steer. */}}
{{- define "kubelet-gate.inlineLiveness" -}}
livenessProbe:
  exec: {command: [kubelet-gate, probe, --steer-dir=/run/kubelet-gate/pod, --running={{ . }}]}
  initialDelaySeconds: 20
  periodSeconds: 20
  timeoutSeconds: 10
{{- end }}

{{- define "kubelet-gate.steerContainer" -}}
{{- $v := .Values -}}
- name: steer
  {{- include "kubelet-gate.container" (dict "root" . "resources" $v.inline.steer.resources "capability" "NET_ADMIN") | nindent 2 }}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
  args:
    - steer
    - --steer-dir=/run/kubelet-gate/pod
    - --node-dir=/run/kubelet-gate/node
    - --disk-dir=/run/kubelet-gate/disk
    - --namespace={{ .Release.Namespace }}
    - --pod=$(POD_NAME)
    - --selector={{ include "kubelet-gate.gateSelector" . }}
    - --node-name=$(NODE_NAME)
    - --node-ip=$(NODE_IP)
    - --kubelet-port={{ $v.kubelet.port }}
    - --gate-port={{ $v.port }}
    - --admin-port={{ $v.adminPort }}
    - --lease={{ $v.inline.lease }}
    - --drain={{ $v.inline.drain }}
    - --share-key={{ eq .Gate.tlsSource "kubelet" }}
    - --cluster-ca-file=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    {{- /* Where most platforms, AKS, k3s, RKE2 and k0s have the key. */}}
    {{- range list (dir $v.kubelet.keyFile) "/var/lib/kubelet/pki" "/etc/kubernetes/certs" "/var/lib/rancher/k3s/agent"
                   "/var/lib/rancher/rke2/agent" "/var/lib/k0s/kubelet/pki" | uniq }}
    - {{ print "--key-dirs=/host" . | quote }}
    {{- end }}
    {{- if not (or $v.clientCA.configMap $v.clientCA.hostPath) }}
    {{- /* The same for the client CA, with GKE and OpenShift. Mostly it is the cluster's CA, which comes last. */}}
    {{- range list "/etc/kubernetes/pki/ca.crt" "/etc/kubernetes/certs/ca.crt" "/var/lib/rancher/k3s/agent/client-ca.crt"
                   "/var/lib/rancher/rke2/agent/client-ca.crt" "/etc/srv/kubernetes/pki/ca-certificates.crt" "/etc/kubernetes/kubelet-ca.crt" }}
    - --client-ca-files=/host{{ . }}
    {{- end }}
    - --client-ca-files=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    {{- end }}
  # The pod is Ready while it guards its node. Until it first does, it is asked every second, and never restarted for it.
  startupProbe:
    exec: {command: [kubelet-gate, probe, --steer-dir=/run/kubelet-gate/pod]}
    periodSeconds: 1
    timeoutSeconds: 10
    failureThreshold: 86400
  readinessProbe:
    exec: {command: [kubelet-gate, probe, --steer-dir=/run/kubelet-gate/pod]}
    periodSeconds: 10
    timeoutSeconds: 10
    failureThreshold: 1
  {{- include "kubelet-gate.inlineLiveness" "steer" | nindent 2 }}
  volumeMounts:
    - {name: steer-notes, mountPath: /run/kubelet-gate/pod/steer}
    - {name: serve-notes, mountPath: /run/kubelet-gate/pod/serve, readOnly: true}
    - {name: node-claim, mountPath: /run/kubelet-gate/node}
    - {name: node-disk, mountPath: /run/kubelet-gate/disk}
    # A folder cannot be mounted only where it exists. Within these two, the sandbox leaves steer the places above.
    - {name: node-etc, mountPath: /host/etc, readOnly: true, mountPropagation: HostToContainer}
    - {name: node-var-lib, mountPath: /host/var/lib, readOnly: true, mountPropagation: HostToContainer}
    {{- with include "kubelet-gate.keyFolderElsewhere" . }}
    - {name: node-key, mountPath: {{ print "/host" . | quote }}, readOnly: true}
    {{- end }}
{{- end }}

{{/* The gate's pods, as a label selector in one line. */}}
{{- define "kubelet-gate.gateSelector" -}}
{{- $pairs := list }}
{{- range $key, $value := include "kubelet-gate.selector" (dict "root" .) | fromYaml }}{{ $pairs = append $pairs (print $key "=" $value) }}{{ end }}
{{- join "," $pairs }}
{{- end }}
