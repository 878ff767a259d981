{{- /*
Node accounts: their namespace, and the controller that fills it. The roles here are bound in
node-accounts-policies.yaml, after the admission policies that confine them.
*/}}
{{- include "kubelet-gate.load" . }}
{{- if $.Gate.accountsNamespace }}
{{- $v := .Values }}
{{- $controller := $v.upstream.nodeAccounts.controller }}
{{- $enroll := dict "root" . "suffix" "-enroll" "component" "enroll" }}
{{- $selector := include "kubelet-gate.selector" $enroll }}
apiVersion: v1
kind: Namespace
{{ include "kubelet-gate.metadata" (dict "root" . "name" .Gate.accountsNamespace "namespace" ""
                                         "labels" (dict "pod-security.kubernetes.io/enforce" "restricted")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-tokens" "namespace" $.Gate.accountsNamespace) }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: v1
kind: ServiceAccount
{{ include "kubelet-gate.metadata" $enroll }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "component" "enroll" "namespace" $.Gate.accountsNamespace) }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "component" "enroll" "namespace" "") }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch], resourceNames: [{{ quote $.Gate.accountsNamespace }}]}
  {{- /* With escalate and bind it can grant rights at a kubelet without holding any. */}}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list, watch, create, update, delete, escalate, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list, watch, create, update, delete]
---
apiVersion: apps/v1
kind: Deployment
{{ include "kubelet-gate.metadata" $enroll }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- include "kubelet-gate.servicePod" (dict "root" . "component" "enroll" "serviceAccount" (print .Gate.name "-enroll") "placement" $controller) | nindent 4 }}
      containers:
        - name: enroll
          {{- include "kubelet-gate.container" (dict "root" . "servicePod" true "resources" $controller.resources) | nindent 10 }}
          {{- $labels := list }}
          {{- range $key, $value := $.Gate.nodeSelector }}{{ $labels = append $labels (print $key "=" $value) }}{{ end }}
          args:
            - enroll
            - --namespace={{ $.Gate.accountsNamespace }}
            - --rights={{ include "kubelet-gate.accountRights" . }}
            - --gate-node-labels={{ join "," $labels }}
            - --admin-listen-address=:{{ $v.adminPort }}
          ports:
            - {name: admin, containerPort: {{ $v.adminPort }}}
          {{- include "kubelet-gate.probes" "/livez" | nindent 10 }}

{{- if $v.podMonitor.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "component" "enroll" "labels" $v.podMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      interval: {{ $v.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: kubelet-gate-enroll}
{{- end }}

{{- if $v.networkPolicy.create }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "kubelet-gate.metadata" $enroll }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: {{ $v.adminPort }}}]
      {{- with $v.networkPolicy.scrapers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        {{- range concat (list 53 $v.apiServer.port) $v.networkPolicy.egressPorts | toStrings | uniq }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
{{- end }}
{{- end }}
