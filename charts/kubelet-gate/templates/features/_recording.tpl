{{/* Recordings of exec and attach. */}}
{{- define "kubelet-gate.feature.recording" }}
{{- $recording := .Values.sessionRecording }}
{{- if $recording.enabled }}
{{- $folder := clean $recording.hostPath }}
{{- include "kubelet-gate.checkHostFolder" (dict "root" . "value" "sessionRecording.hostPath" "folder" $folder "example" "/var/lib/kubelet-gate/recordings") }}
{{- if hasPrefix (print $folder "/") (print (clean .Values.audit.hostPath) "/") }}
  {{- fail "audit.hostPath must lie outside sessionRecording.hostPath, which is for recordings alone" }}
{{- else if not (or $recording.publicKey $recording.unsealed) }}
  {{- fail "sessionRecording: recordings hold whatever was typed or shown, secrets included. Seal them with --set-file sessionRecording.publicKey=public.pem (see docs/sessions.md), or set sessionRecording.unsealed=true" }}
{{- end }}
runsAsRoot: true # a folder that the kubelet creates belongs to root
writesToHost: true
volumes:
  - {name: recordings, hostPath: {path: {{ quote $folder }}, type: DirectoryOrCreate}}
volumeMounts:
  - {name: recordings, mountPath: /var/lib/kubelet-gate/recordings}
args:
  - --record-sessions-dir=/var/lib/kubelet-gate/recordings
  - --record-sessions-maxsize={{ int64 $recording.maxSize }}
  - --record-sessions-maxtotal={{ int64 $recording.maxTotal }}
  - --record-sessions-maxage={{ $recording.maxAge }}
  - --record-sessions-minage={{ $recording.minAge }}
{{- with $recording.publicKey }}
  - --record-sessions-key=/etc/kubelet-gate/config/recording-key.pem
config:
  recording-key.pem: {{ quote . }}
podAnnotations: # the gate reads the key only when it starts, so a new one must replace the pods
  kubelet-gate/recording-key-sha256: {{ sha256sum . | quote }}
{{- end }}
{{- end }}
{{- end }}
