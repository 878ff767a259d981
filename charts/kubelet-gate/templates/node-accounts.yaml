{{- /*
Node accounts: their namespace, and the controller that fills it. The roles here are bound in
node-accounts-policies.yaml, after the admission policies that confine them.
*/}}
{{- $s := include "kubelet-gate.settings" . | fromJson }}
{{- if $s.accountsNamespace }}
{{- $v := .Values }}
{{- $controller := $v.upstream.nodeAccounts.controller }}
{{- $selector := set (include "kubelet-gate.selector" . | fromYaml) "app.kubernetes.io/component" "enroll" }}
{{- $enroll := dict "root" . "suffix" "-enroll" "labels" $selector }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $s.accountsNamespace }}
  labels:
    {{- include "kubelet-gate.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-tokens" "namespace" $s.accountsNamespace) }}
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
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "labels" $selector "namespace" $s.accountsNamespace) }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "labels" $selector "namespace" "") }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch], resourceNames: [{{ quote $s.accountsNamespace }}]}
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
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector $v.podLabels | toYaml | nindent 8 }}
      {{- with $v.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- /* No node is enrolled while it is gone, so it leaves a dead node sooner than after the usual five minutes. */}}
      {{- $tolerations := $controller.tolerations }}
      {{- range list "not-ready" "unreachable" }}
        {{- $tolerations = append $tolerations (dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 30) }}
      {{- end }}
      {{- /* The gate's pod as a plain one: without the host's network or files, and with a placement of its own. */}}
      {{- $own := dict "serviceAccount" (print $s.name "-enroll") "tolerations" $tolerations "resources" $controller.resources
                       "nodeSelector" (merge (dict) $controller.nodeSelector (dict "kubernetes.io/os" "linux")) }}
      {{- $values := omit $v "affinity" }}
      {{- /* That address may be one that only the host's network reaches. */}}
      {{- if $s.hostNetwork }}{{ $_ := set $values "apiServer" (dict) }}{{ end }}
      {{- $context := dict "root" (dict "Values" $values "Chart" .Chart) "settings" $own }}
      {{- include "kubelet-gate.podBasics" $context | nindent 6 }}
      enableServiceLinks: false
      {{- if $s.priorityClassName }}
      priorityClassName: {{ ternary "system-cluster-critical" $s.priorityClassName (eq $s.priorityClassName "system-node-critical") | quote }}
      {{- end }}
      containers:
        - name: enroll
          {{- include "kubelet-gate.containerBasics" $context | nindent 10 }}
          {{- $labels := list }}
          {{- range $key, $value := $s.nodeSelector }}{{ $labels = append $labels (print $key "=" $value) }}{{ end }}
          args:
            - enroll
            - --namespace={{ $s.accountsNamespace }}
            - --rights={{ include "kubelet-gate.accountRights" $s }}
            - --gate-node-labels={{ join "," $labels }}
            - --admin-listen-address=:{{ $v.adminPort }}
          ports:
            - {name: admin, containerPort: {{ $v.adminPort }}}
          startupProbe:
            httpGet: {path: /livez, port: admin}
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

{{- if $v.podMonitor.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "kubelet-gate.metadata" (dict "root" . "suffix" "-enroll" "labels" (merge (dict) $v.podMonitor.labels $selector)) }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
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
    matchLabels: {{- toYaml $selector | nindent 6 }}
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

{{- /* Each account's rights, as the controller's --rights takes them and its policy expects them. Takes the settings. */}}
{{- define "kubelet-gate.accountRights" -}}
{{- $rights := list -}}
{{- range $resource, $verbs := .rights }}{{ range $verbs }}{{ $rights = append $rights (print . " " $resource) }}{{ end }}{{ end -}}
{{- join "," $rights -}}
{{- end }}
