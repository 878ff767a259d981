{{/* How a gate reaches the collector. collector.yaml has the collector's own objects. */}}
{{- define "kubelet-gate.feature.collector" }}
{{- $v := .Values.collector }}
{{- if ternary .Values.sessionRecording.enabled $v.enabled (kindIs "invalid" $v.enabled) }}
{{- if not .Values.sessionRecording.enabled }}
  {{- fail "collector.enabled: the collector keeps what the gates record, so it needs sessionRecording.enabled=true" }}
{{- else if ne (empty $v.tls.secretName) (empty $v.tls.caBundle) }}
  {{- fail "collector.tls.secretName and collector.tls.caBundle go together" }}
{{- end }}
{{- $name := print .Gate.name "-collector" }}
collector: {{ quote $name }}
{{- /* The kubelet fills in the Service's address. A name would make the gates depend on the cluster's DNS. */}}
args:
  - --collector=https://[$({{ upper $name | replace "-" "_" }}_SERVICE_HOST)]:443
  - --collector-server-name={{ $name }}.{{ .Release.Namespace }}.svc
  - --collector-ca-file=/etc/kubelet-gate/collector/ca.crt
  - --collector-token-file=/etc/kubelet-gate/collector/token
volumes:
  - name: collector
    projected:
      sources:
        - serviceAccountToken: {audience: kubelet-gate-collector, expirationSeconds: 3600, path: token}
        - configMap: {name: {{ quote $name }}}
volumeMounts:
  - {name: collector, mountPath: /etc/kubelet-gate/collector, readOnly: true}
{{- end }}
{{- end }}

{{/* Refuses a claim that this cluster could never satisfy. Without a cluster, as in `helm template`, it cannot tell. */}}
{{- define "kubelet-gate.checkCollectorStorage" }}
{{- $wanted := .Values.collector.storage.className }}
{{- $possible := or (not (lookup "v1" "Namespace" "" "kube-system")) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace .Gate.collector) }}
{{- if not $possible }}
  {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
    {{- $isDefault := eq "true" (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata) }}
    {{- $possible = or $possible (ternary $isDefault (eq .metadata.name $wanted) (empty $wanted)) }}
  {{- end }}
  {{- range (lookup "v1" "PersistentVolume" "" "").items }}
    {{- $possible = or $possible (and (eq .status.phase "Available") (eq (default "" .spec.storageClassName) $wanted)) }}
  {{- end }}
{{- end }}
{{- if not $possible }}
  {{- fail (printf "collector.storage: the collector needs a volume, and this cluster has no %s. Set collector.storage.className or collector.storage.volume, or keep recordings on their nodes with collector.enabled=false" (ternary "default StorageClass" (print "StorageClass " $wanted) (empty $wanted))) }}
{{- end }}
{{- end }}
