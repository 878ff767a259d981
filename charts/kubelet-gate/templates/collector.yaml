{{- /*
The collector. It registers its APIService itself, so that there is none unless it has run. It listens on 10250, the one
port on which managed clusters let the API server reach a pod.
*/}}
{{- include "kubelet-gate.load" . }}
{{- if .Gate.collector }}
{{- $v := .Values.collector }}
{{- $name := .Gate.collector }}
{{- $collector := dict "root" . "suffix" "-collector" "component" "collector" }}
{{- $selector := include "kubelet-gate.selector" $collector }}

{{- /* An upgrade keeps the secret and the certificate. The CA's key is never stored, so it signs nothing else. */}}
{{- $data := dict }}
{{- range $key, $value := (lookup "v1" "Secret" .Release.Namespace $name).data }}{{ $_ := set $data $key (b64dec $value) }}{{ end }}
{{- $_ := set $data "witness-secret" (or $v.witnessSecret (get $data "witness-secret") (randAlphaNum 48 | lower)) }}
{{- if $v.tls.secretName }}
  {{- $data = pick $data "witness-secret" }}
{{- else if not (get $data "ca.crt") }}
  {{- $ca := genCAWithKey (print $name " CA") 7300 (genPrivateKey "ecdsa") }}
  {{- $pair := genSignedCertWithKey $name nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 7300 $ca (genPrivateKey "ecdsa") }}
  {{- $data = merge $data (dict "tls.crt" $pair.Cert "tls.key" $pair.Key "ca.crt" $ca.Cert) }}
{{- end }}
{{- $bundle := or $v.tls.caBundle (get $data "ca.crt") }}
apiVersion: v1
kind: Secret
{{ include "kubelet-gate.metadata" $collector }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "kubelet-gate.metadata" $collector }}
data:
  ca.crt: {{ quote $bundle }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" $collector }}
automountServiceAccountToken: false

{{- if .Values.rbac.create }}
{{ include "kubelet-gate.boundRole" (merge (dict "account" $name) $collector) }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1.evidence.kubelet-gate], verbs: [create, patch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ quote $name }}], verbs: [get]}
---
# The ConfigMap with the front proxy's CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "kubelet-gate.metadata" (merge (dict "namespace" "kube-system") $collector) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
# For auditors. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-session-reader" "component" "collector" "namespace" "") }}
rules:
  - {apiGroups: [evidence.kubelet-gate], resources: [sessions], verbs: [get, list]}
  - {apiGroups: [evidence.kubelet-gate], resources: [sessions/recording], verbs: [get]}
{{- end }}

{{- if not $v.storage.volume }}
{{- include "kubelet-gate.checkCollectorStorage" . }}
---
# An uninstall leaves the evidence, and the next install finds it again.
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "kubelet-gate.metadata" (merge (dict "annotations" (dict "helm.sh/resource-policy" "keep")) $collector) }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote $v.storage.size }}}}
  {{- with $v.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "kubelet-gate.metadata" $collector }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports: [{name: https, port: 443, targetPort: https}]
  # It is ready only once the API server has reached it, and it has seen every request that is still under way.
  publishNotReadyAddresses: true
---
apiVersion: apps/v1
kind: Deployment
{{ include "kubelet-gate.metadata" $collector }}
spec:
  replicas: 1
  strategy: {type: Recreate} # the volume has one writer
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- /* A folder that the kubelet creates belongs to root. */}}
    {{- include "kubelet-gate.servicePod" (dict "root" . "component" "collector" "serviceAccount" $name "placement" $v
                                               "runsAsRoot" (hasKey $v.storage.volume "hostPath") "hasLargeVolume" true) | nindent 4 }}
      containers:
        - name: collector
          {{- include "kubelet-gate.container" (dict "root" . "servicePod" true "resources" $v.resources) | nindent 10 }}
          args:
            - collect
            - --store-dir=/var/lib/kubelet-gate/evidence
            - --retention={{ $v.retention }}
            - --gate-users=system:serviceaccount:{{ .Release.Namespace }}:{{ .Gate.serviceAccount }}
            - --witness-secret-file=/etc/kubelet-gate/collector/witness-secret
            - --secure-listen-address=:10250
            - --tls-cert-file=/etc/kubelet-gate/collector/tls.crt
            - --tls-private-key-file=/etc/kubelet-gate/collector/tls.key
            - --register-service={{ $name }}
            - --register-namespace={{ .Release.Namespace }}
            - --register-ca-file=/etc/kubelet-gate/ca/ca.crt
            - --register-owner={{ $name }}
            - --admin-listen-address=:{{ .Values.adminPort }}
            {{- range $v.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10250}
            - {name: admin, containerPort: {{ .Values.adminPort }}}
          {{- include "kubelet-gate.probes" "/livez" | nindent 10 }}
          volumeMounts:
            - {name: evidence, mountPath: /var/lib/kubelet-gate/evidence}
            - {name: secrets, mountPath: /etc/kubelet-gate/collector, readOnly: true}
            - {name: ca, mountPath: /etc/kubelet-gate/ca, readOnly: true}
      volumes:
        - {{ merge (dict "name" "evidence") (default (dict "persistentVolumeClaim" (dict "claimName" $name)) $v.storage.volume) | toJson }}
        - {name: ca, configMap: {name: {{ quote $name }}}}
        - name: secrets
          projected:
            sources:
              {{- range compact (list $name $v.tls.secretName) }}
              - secret: {name: {{ quote . }}}
              {{- end }}

{{- if eq .Values.shape "inline" }}
---
# The witness. It always allows, and the API server goes on without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "kubelet-gate.metadata" (merge (dict "namespace" "" "annotations" (dict "admissions.enforcer/disabled" "true")) $collector) }}
webhooks:
  - name: witness.evidence.kubelet-gate
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ $v.witnessTimeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec, pods/attach, pods/portforward]}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: {{ quote $name }}, path: /witness/{{ get $data "witness-secret" }}}
      caBundle: {{ b64enc $bundle }}
{{- end }}

{{- if .Values.podMonitor.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "kubelet-gate.metadata" (merge (dict "labels" .Values.podMonitor.labels) $collector) }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: kubelet-gate-collector}
{{- end }}

{{- if .Values.networkPolicy.create }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "kubelet-gate.metadata" $collector }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* Neither the API server nor a gate on the host's network can be named here. */}}
    - ports: [{protocol: TCP, port: 10250}]
    - ports: [{protocol: TCP, port: {{ .Values.adminPort }}}]
      {{- with .Values.networkPolicy.scrapers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        {{- range concat (list 53 .Values.apiServer.port) .Values.networkPolicy.egressPorts | toStrings | uniq }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
{{- end }}
{{- end }}
