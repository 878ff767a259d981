{{/*
Gives .Values the defaults of files/added-values.yaml where it has no such key. "kubelet-gate.settings" does this
first, so a template includes that before it reads one of those values.
*/}}
{{- define "kubelet-gate.completeValues" -}}
{{- include "kubelet-gate.fillGaps" (dict "values" .Values "defaults" (.Files.Get "files/added-values.yaml" | fromYaml)) -}}
{{- end }}

{{/* Not Helm's merge, which would also replace a false, a 0 or a "" that the user gave. */}}
{{- define "kubelet-gate.fillGaps" -}}
{{- range $key, $default := .defaults -}}
  {{- if not (hasKey $.values $key) -}}
    {{- $_ := set $.values $key $default -}}
  {{- else if kindIs "map" $default -}}
    {{- include "kubelet-gate.fillGaps" (dict "values" (get $.values $key) "defaults" $default) -}}
  {{- end -}}
{{- end -}}
{{- end }}
