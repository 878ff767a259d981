{{/* What the gate shows the kubelet, and the consent that a credential for all nodes takes. */}}
{{- define "kubelet-gate.feature.credential" }}
{{- $v := .Values }}
{{- $client := $v.upstream.clientCertificate }}
{{- $gateway := eq $v.shape "gateway" }}
{{- $credential := .Gate.credential }}

{{- if eq $credential "node-account" }}
  {{- if $gateway }}
    {{- fail "upstream.nodeAccounts: a gateway talks to all nodes, so it cannot use one node's account" }}
  {{- else if or $client.hostPath $client.secretName }}
    {{- fail "upstream: set nodeAccounts or clientCertificate, not both" }}
  {{- else if not $v.rbac.create }}
    {{- fail "upstream.nodeAccounts needs rbac.create=true, since its roles and admission policies are only safe together" }}
  {{- else if eq .Gate.accountsNamespace .Release.Namespace }}
    {{- fail "upstream.nodeAccounts.namespace must hold nothing but the nodes' accounts, so it cannot be the release's own" }}
  {{- else if semverCompare "<1.31.0-0" .Capabilities.KubeVersion.Version }}
    {{- fail "upstream.nodeAccounts needs Kubernetes 1.31 or later, where a token can be bound to a Node" }}
  {{- else if lookup "v1" "Namespace" "" .Gate.accountsNamespace | dig "metadata" "deletionTimestamp" "" }}
    {{- fail (printf "upstream.nodeAccounts.namespace: %s is still being deleted. Try again after: kubectl wait --for=delete namespace/%s" .Gate.accountsNamespace .Gate.accountsNamespace) }}
  {{- end }}
{{- end }}

{{- if and $client.hostPath $client.secretName }}
  {{- fail "upstream.clientCertificate: set hostPath or secretName, not both" }}
{{- else if and $client.hostPath $gateway }}
  {{- fail "upstream.clientCertificate.hostPath: a gateway talks to all nodes, so it cannot use one node's files" }}
{{- else if and $client.hostPath $v.rbac.create (not $client.nodes) }}
  {{- fail "upstream.clientCertificate.nodes: list the nodes that have a certificate, so that each gets its role" }}
{{- else if and $client.nodes (not $client.hostPath) }}
  {{- fail "upstream.clientCertificate.nodes needs upstream.clientCertificate.hostPath" }}
{{- end }}

{{- $proxyRoutes := join ", " .Gate.proxyRoutes }}
{{- $mayProxy := or .Gate.confinedToNode $v.rbac.acceptRootInEveryPod }}
{{- if and $v.observeOnly $gateway }}
  {{- fail "observeOnly is for a gate that stands in for one kubelet, and not for a gateway" }}
{{- else if and $v.observeOnly (not $mayProxy) }}
  {{- fail "observeOnly: the gate then forwards every kind of call, so it needs nodes/proxy. Set upstream.nodeAccounts.enabled=true, or rbac.acceptRootInEveryPod=true" }}
{{- else if and $proxyRoutes (eq $credential "gateway-account") }}
  {{- fail (printf "routes: %s would need nodes/proxy, and every node sees a gateway's token. Leave them out, or set upstream.clientCertificate.secretName" $proxyRoutes) }}
{{- else if and $proxyRoutes (not $mayProxy) }}
  {{- fail (printf "routes: for %s the gate needs nodes/proxy, which lets whoever takes over one gate run commands in every pod of the cluster. Leave them out, give each node a credential of its own (upstream.nodeAccounts.enabled=true, or upstream.clientCertificate.hostPath), or set rbac.acceptRootInEveryPod=true" $proxyRoutes) }}
{{- else if and .Gate.podRoutes (not $mayProxy) (not $v.rbac.acceptReadingEveryPod) }}
  {{- fail (printf "routes: for %s the gate needs nodes/pods, which lets whoever takes over one %s read the env of every pod of the cluster. Leave them out%s, or set rbac.acceptReadingEveryPod=true" (join ", " .Gate.podRoutes) (ternary "node" "gate" $gateway) (ternary "" ", use node accounts (upstream.nodeAccounts.enabled=true)" $gateway)) }}
{{- end }}

{{- if eq $credential "pod-token" }}
args: [--upstream-token-file=/var/run/secrets/kubernetes.io/serviceaccount/token]

{{- else if eq $credential "node-account" }}
args: [--upstream-node-account-namespace={{ .Gate.accountsNamespace }}]
podLabels: # the controller waits for the pods without it to go
  kubelet-gate/credential: node-account

{{- else if eq $credential "gateway-account" }}
args: [--upstream-service-account={{ .Release.Namespace }}/{{ .Gate.name }}-upstream]

{{- else }}
args:
  - --upstream-client-cert-file=/etc/kubelet-gate/client/tls.crt
  - --upstream-client-key-file=/etc/kubelet-gate/client/tls.key
volumeMounts:
  - {name: client, mountPath: /etc/kubelet-gate/client, readOnly: true}
{{- if $client.hostPath }}
volumes:
  - {name: client, hostPath: {path: {{ quote $client.hostPath }}, type: Directory}}
runsAsRoot: true # keys on a node belong to root
{{- else }}
volumes:
  - name: client
    secret:
      secretName: {{ quote $client.secretName }}
      items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- end }}
{{- end }}
