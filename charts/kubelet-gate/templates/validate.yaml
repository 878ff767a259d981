{{- /* Values that the schema accepts one by one, and that cannot work together. */ -}}
{{- $v := .Values -}}
{{- $s := include "kubelet-gate.settings" . | fromJson -}}
{{- $client := $v.upstream.clientCertificate -}}
{{- $gateway := eq $v.shape "gateway" -}}
{{- $inline := eq $v.shape "inline" -}}
{{- $proxyRoutes := join ", " $s.proxyRoutes -}}

{{- if and $v.observeOnly $gateway -}}
  {{- fail "observeOnly is for a gate that stands in for one kubelet, and not for a gateway" -}}
{{- end -}}
{{- if and $v.observeOnly (not $s.confinedToNode) (not $v.rbac.acceptRootInEveryPod) -}}
  {{- fail "observeOnly: the gate then forwards every kind of call, so it needs nodes/proxy. Set upstream.nodeAccounts.enabled=true, or rbac.acceptRootInEveryPod=true" -}}
{{- end -}}
{{- if $s.accountsNamespace -}}
  {{- if $gateway -}}
    {{- fail "upstream.nodeAccounts: a gateway talks to all nodes, so it cannot use one node's account" -}}
  {{- else if or $client.hostPath $client.secretName -}}
    {{- fail "upstream: set nodeAccounts or clientCertificate, not both" -}}
  {{- else if not $v.rbac.create -}}
    {{- fail "upstream.nodeAccounts needs rbac.create=true, since its roles and admission policies are only safe together" -}}
  {{- else if eq $s.accountsNamespace .Release.Namespace -}}
    {{- fail "upstream.nodeAccounts.namespace must hold nothing but the nodes' accounts, so it cannot be the release's own" -}}
  {{- else if semverCompare "<1.31.0-0" .Capabilities.KubeVersion.Version -}}
    {{- fail "upstream.nodeAccounts needs Kubernetes 1.31 or later, where a token can be bound to a Node" -}}
  {{- end -}}
{{- end -}}
{{- if and $v.gateway.apiService.create (not $gateway) -}}
  {{- fail "gateway.apiService.create needs shape=gateway" -}}
{{- end -}}
{{- if and $v.gateway.apiService.create (lt (int $v.gateway.replicas) 2) -}}
  {{- fail "gateway.replicas: an APIService needs at least 2, since the whole cluster's discovery and namespace deletion suffer while it is down" -}}
{{- end -}}
{{- if and $proxyRoutes $gateway $s.usesToken -}}
  {{- fail (printf "routes: %s would need nodes/proxy, and every node sees a gateway's token. Leave them out, or set upstream.clientCertificate.secretName" $proxyRoutes) -}}
{{- end -}}
{{- if and $proxyRoutes (not $s.confinedToNode) (not $v.rbac.acceptRootInEveryPod) -}}
  {{- fail (printf "routes: for %s the gate needs nodes/proxy, which lets whoever takes over one gate run commands in every pod of the cluster. Leave them out, give each node a credential of its own (upstream.nodeAccounts.enabled=true, or upstream.clientCertificate.hostPath), or set rbac.acceptRootInEveryPod=true" $proxyRoutes) -}}
{{- end -}}
{{- if and $client.hostPath $client.secretName -}}
  {{- fail "upstream.clientCertificate: set hostPath or secretName, not both" -}}
{{- end -}}
{{- if and $client.hostPath $v.rbac.create (not $client.nodes) -}}
  {{- fail "upstream.clientCertificate.nodes: list the nodes that have a certificate, so that each gets its role" -}}
{{- end -}}
{{- if and $client.nodes (not $client.hostPath) -}}
  {{- fail "upstream.clientCertificate.nodes needs upstream.clientCertificate.hostPath" -}}
{{- end -}}
{{- if and $gateway (or $client.hostPath (eq $s.trust "kubelet-certificate")) -}}
  {{- fail "a gateway talks to all nodes, so it cannot use one node's files (upstream.clientCertificate.hostPath, upstream.trust=kubelet-certificate)" -}}
{{- end -}}
{{- if ne (eq $s.trust "config-map") (not (empty $v.upstream.caConfigMap)) -}}
  {{- fail "upstream.trust=config-map and upstream.caConfigMap go together" -}}
{{- end -}}
{{- if and $v.kubelet.rotatesCertificate (eq $s.trust "kubelet-certificate") -}}
  {{- fail "upstream.trust: a kubelet's rotated certificate is signed by a CA; use cluster-ca or config-map" -}}
{{- end -}}
{{- if and $v.kubelet.rotatesCertificate (ne $v.kubelet.certFile $v.kubelet.keyFile) -}}
  {{- fail "kubelet.rotatesCertificate: name the kubelet-server-current.pem as both kubelet.certFile and kubelet.keyFile" -}}
{{- end -}}
{{- if and (eq $v.kubelet.certFile $v.kubelet.keyFile) (not $v.kubelet.rotatesCertificate) (contains "-current." $v.kubelet.certFile) -}}
  {{- fail "kubelet.certFile is one that the kubelet replaces; set kubelet.rotatesCertificate=true" -}}
{{- end -}}

{{- if ne (eq $s.tlsSource "secret") (not (empty $v.tls.secretName)) -}}
  {{- fail "tls.source=secret and tls.secretName go together" -}}
{{- end -}}
{{- if and $v.tls.certManager.issuerRef (ne $s.tlsSource "cert-manager") -}}
  {{- fail "tls.certManager.issuerRef needs tls.source=cert-manager" -}}
{{- end -}}
{{- if and (eq $s.tlsSource "kubelet") (not $inline) -}}
  {{- fail "tls.source=kubelet is for shape=inline" -}}
{{- end -}}
{{- /* With a cluster at hand, the Secret may yet come, and the notes warn. `helm template` sees no cluster and shows no notes. */ -}}
{{- if include "kubelet-gate.cannotPublish" (dict "root" . "settings" $s) -}}
  {{- if not (lookup "v1" "Namespace" "" "kube-system") -}}
    {{- fail "tls.publishTo: the chart has no CA to publish, and cannot read one from the cluster here. Give it with --set-file tls.caBundle=ca.crt" -}}
  {{- end -}}
{{- end -}}
{{- if and $v.clientCA.configMap $v.clientCA.hostPath -}}
  {{- fail "clientCA: set configMap or hostPath, not both" -}}
{{- end -}}

{{- if and $inline (not $v.apiServer.host) -}}
  {{- fail "apiServer.host: an inline gate must start without Services; give the host of the server in the kubelet's own kubeconfig" -}}
{{- end -}}
{{- if and (not $v.serviceAccount.create) (not $v.serviceAccount.name) -}}
  {{- fail "serviceAccount.name: name the account to use, or set serviceAccount.create=true" -}}
{{- end -}}
{{- if and $v.audit.policy $v.audit.skipAllowedScrapes -}}
  {{- fail "audit: set policy or skipAllowedScrapes, not both" -}}
{{- end -}}
{{- range $volume, $folder := $s.hostFolders -}}
  {{- $value := ternary "audit.hostPath" "sessionRecording.hostPath" (eq $volume "audit") -}}
  {{- if $gateway -}}
    {{- fail (printf "%s: a gateway's pods move between nodes and can share one, so they cannot keep files there" $value) -}}
  {{- else if or (hasPrefix "/var/log/" (print $folder "/")) (has $folder (list "/" "/var")) -}}
    {{- fail (printf "%s: the kubelet serves all of /var/log to whoever has nodes/log; choose a folder such as /var/lib/kubelet-gate/%s" $value $volume) -}}
  {{- end -}}
{{- end -}}
{{- if and $s.hostFolders.audit $s.hostFolders.recordings -}}
  {{- if hasPrefix (print $s.hostFolders.recordings "/") (print $s.hostFolders.audit "/") -}}
    {{- fail "audit.hostPath must lie outside sessionRecording.hostPath, which is for recordings alone" -}}
  {{- end -}}
{{- end -}}
{{- if eq $s.port (toString $v.adminPort) -}}
  {{- fail "adminPort must differ from the port that the gate serves" -}}
{{- end -}}
{{- if and (not $inline) $s.holdsHostPort (eq $s.port (toString $v.kubelet.port)) -}}
  {{- fail "port: to take the kubelet's port on the node, use shape=inline" -}}
{{- end -}}
{{- if and (not $v.hostUsers) (or $s.hostNetwork $s.readsHost) -}}
  {{- fail "hostUsers=false cannot be combined with the host's network or files" -}}
{{- end -}}
{{- if and $v.networkPolicy.create $s.hostNetwork -}}
  {{- fail "networkPolicy.create: a NetworkPolicy does not apply to pods on the host's network" -}}
{{- end -}}
{{- if and $v.podMonitor.paths (or $gateway (eq $s.tlsSource "kubelet") (not $v.podMonitor.tokenSecret)) -}}
  {{- fail "podMonitor.paths needs podMonitor.tokenSecret, a gate on each node, and a tls.source other than kubelet" -}}
{{- end -}}
