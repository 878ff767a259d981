{{/* A gate on the kubelet's own port. _steer.tpl has the container that leads the port to it. */}}
{{- define "kubelet-gate.feature.inline" }}
{{- $v := .Values }}
{{- if eq $v.shape "inline" }}
{{- $ports := list (int $v.kubelet.port) }}
{{- range list $v.port $v.adminPort }}{{ $ports = concat $ports (list (int .) (int (add . 2))) }}{{ end }}
{{- $level := lookup "v1" "Namespace" "" .Release.Namespace | dig "metadata" "labels" "pod-security.kubernetes.io/enforce" "privileged" }}
{{- if ne (len (uniq $ports)) (len $ports) }}
  {{- fail "port, adminPort: an inline gate also uses the port two above each. All four must differ, also from kubelet.port" }}
{{- else if ne $level "privileged" }}
  {{- fail (printf "shape=inline needs the node's network and NET_ADMIN, which the Pod Security level %s of the namespace forbids. Run: kubectl label namespace %s --overwrite pod-security.kubernetes.io/enforce=privileged. Or else use shape=node" $level .Release.Namespace) }}
{{- else if not (has "get" (get .Gate.rights "nodes/proxy" | default (list))) }}
  {{- fail "routes: an inline gate needs container-logs, since kubectl logs has no other way to the kubelet" }}
{{- end }}
runsAsRoot: true
group: 64250 # by which the node's firewall tells the gates' own calls to the kubelet
podAnnotations:
  kubectl.kubernetes.io/default-container: gate
args:
  - --steer-dir=/run/kubelet-gate/pod
  - --drain={{ $v.inline.drain }}
  {{- with $v.inline.apiServerUsers }}
  - {{ print "--api-server-users=" (join "," .) | quote }}
  {{- end }}
  # The API server is one caller for all users' streams.
  - --max-requests-per-caller=1024
  - --max-connections-per-address=2048
  - --shutdown-timeout=3s # when no gate takes over
volumes:
  - {name: steer-notes, emptyDir: {medium: Memory, sizeLimit: 4Mi}}
  - {name: serve-notes, emptyDir: {medium: Memory, sizeLimit: 4Mi}}
  # Only steer mounts the rest.
  - {name: node-claim, hostPath: {path: /run/kubelet-gate, type: DirectoryOrCreate}}
  - {name: node-disk, hostPath: {path: /var/lib/kubelet-gate/steer, type: DirectoryOrCreate}}
  - {name: node-etc, hostPath: {path: /etc, type: Directory}}
  - {name: node-var-lib, hostPath: {path: /var/lib, type: Directory}}
  {{- with include "kubelet-gate.keyFolderElsewhere" . }}
  - {name: node-key, hostPath: {path: {{ quote . }}, type: Directory}}
  {{- end }}
volumeMounts:
  - {name: steer-notes, mountPath: /run/kubelet-gate/pod/steer, readOnly: true}
  - {name: serve-notes, mountPath: /run/kubelet-gate/pod/serve}
{{- end }}
{{- end }}

{{/* The folder of kubelet.keyFile, unless steer sees it anyway. */}}
{{- define "kubelet-gate.keyFolderElsewhere" }}
{{- $file := clean .Values.kubelet.keyFile }}
{{- if not (or (hasPrefix "/etc/" $file) (hasPrefix "/var/lib/" $file)) }}{{ dir $file }}{{ end }}
{{- end }}
