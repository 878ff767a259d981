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
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ .Gate.name }}-retiring]
    verbs: [get]
  {{- /* With escalate and bind it can grant rights at a kubelet without holding any. */}}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list, watch, create, update, delete, escalate, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list, watch, create, update, delete]
{{ include "kubelet-gate.boundLocalRole" (dict "root" . "suffix" "-enroll" "component" "enroll" "account" (print .Gate.name "-enroll")) }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: apps/v1
kind: Deployment
{{ include "kubelet-gate.metadata" $enroll }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    {{- /* No gate is ready until it runs, and a small cluster may have no other nodes than these. */}}
    {{- $tolerations := default (list (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists")
                                      (dict "key" "CriticalAddonsOnly" "operator" "Exists")) $controller.tolerations }}
    {{- $placement := dict "nodeSelector" $controller.nodeSelector "tolerations" $tolerations }}
    {{- include "kubelet-gate.servicePod" (dict "root" . "component" "enroll" "serviceAccount" (print .Gate.name "-enroll") "placement" $placement) | nindent 4 }}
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
            - --retire-role={{ .Gate.name }}-retiring
            - --retire-pod-namespace={{ .Release.Namespace }}
            - --retire-pod-account={{ .Gate.serviceAccount }}
            - --retire-pod-selector=app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component={{ $v.shape }},!kubelet-gate/credential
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
