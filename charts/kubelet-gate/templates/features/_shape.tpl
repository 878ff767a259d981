{{/* A release keeps its shape. Another would replace pods that callers depend on, and can leave roles behind. */}}
{{- define "kubelet-gate.feature.shape" }}
{{- range $kind := and .Release.IsUpgrade (list "DaemonSet" "Deployment") | default (list) }}
  {{- range (lookup "apps/v1" $kind $.Release.Namespace "").items }}
    {{- $labels := default (dict) .metadata.labels }}
    {{- $shape := get $labels "app.kubernetes.io/component" }}
    {{- if and (eq (get $labels "app.kubernetes.io/name") "kubelet-gate") (eq (get $labels "app.kubernetes.io/instance") $.Release.Name)
               (hasKey $.Values.shapeDefaults $shape) (ne $shape $.Values.shape) }}
      {{- fail (printf "shape: this release has shape=%s, and an upgrade cannot make it %s. Add --set shape=%s, or keep your values with --reset-then-reuse-values. For another shape, install a second release" $shape $.Values.shape $shape) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
