# shellcheck shell=bash
# The certificates, configuration and images of scripts/cluster: write_cluster_files makes those that all nodes share,
# and write_node_files those of one node.

# Every node has its serving certificate and key here too, so that one DaemonSet can mount them on all nodes.
SERVING_PAIR=/var/lib/kubelet/pki/serving
K3S_AGENT=/var/lib/rancher/k3s/agent

like_k3s() { [[ -f $EGRESS_CONFIG ]]; }
api_server_user() { if like_k3s; then echo system:apiserver; else echo kube-apiserver-kubelet-client; fi; }

# What parse_kubelet_options sets.
KUBELET_ADDRESS=0.0.0.0
KUBELET_CERTIFICATE=cluster-signed

new_certificate() { # PATH_WITHOUT_SUFFIX SUBJECT [OPENSSL_OPTION...]
  local output
  output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
    -keyout "$1.key" -out "$1.crt" "${@:3}" 2>&1) || die "cannot make the certificate $1.crt: $output"
}

issue() { # CA NAME SUBJECT [SERVER_NAMES]
  local extensions=(-addext extendedKeyUsage=clientAuth)
  (($# == 3)) || extensions=(-addext extendedKeyUsage=serverAuth -addext "subjectAltName=$4")
  new_certificate "$NODE_STATE/pki/$2" "$3" -CA "$PKI/$1.crt" -CAkey "$PKI/$1.key" \
    -addext basicConstraints=CA:FALSE "${extensions[@]}"
}

write_cluster_certificates() {
  local here=IP:127.0.0.1,IP:$FIRST_NODE_IP,DNS:localhost
  new_certificate "$PKI/ca" /CN=cluster-ca -addext keyUsage=keyCertSign
  new_certificate "$PKI/front-proxy-ca" /CN=front-proxy-ca -addext keyUsage=keyCertSign
  openssl genrsa -out "$PKI/service-accounts.key" 2048 2>/dev/null
  issue ca apiserver /CN=kube-apiserver "$here,IP:10.96.0.1,DNS:kubernetes.default.svc"
  issue ca gate /CN=kubelet-gate "$here,DNS:$FIRST_NODE"
  issue ca admin /O=system:masters/CN=admin
  if like_k3s; then
    new_certificate "$PKI/client-ca" /CN=k3s-client-ca -addext keyUsage=keyCertSign
    issue client-ca apiserver-kubelet-client "/CN=$(api_server_user)"
  else
    issue ca apiserver-kubelet-client "/CN=$(api_server_user)"
  fi
  issue front-proxy-ca front-proxy-client /CN=front-proxy-client
}

write_node_certificates() {
  local subject=/O=system:nodes/CN=system:node:$NODE suffix pair=$SERVING_PAIR
  issue ca kubelet "$subject"
  issue ca kubelet-serving "$subject" "IP:$NODE_IP,DNS:$NODE" # real ones name no loopback address
  if like_k3s; then
    pair=$K3S_AGENT/serving-kubelet
    install -D "$PKI/client-ca.crt" "$NODE_STATE/root$K3S_AGENT/client-ca.crt"
  fi
  for suffix in crt key; do
    install -D -m 600 "$NODE_STATE/pki/kubelet-serving.$suffix" "$NODE_STATE/root$pair.$suffix"
  done
  # On a real node, the node's own credential lies beside that pair.
  cat "$NODE_STATE"/pki/kubelet.{crt,key} >"$NODE_STATE/root${pair%/*}/kubelet-client-current.pem"
}

# Lays a certificate out as the kubelet does. Most of its life is over, so the kubelet asks for the next one at once.
write_rotating_certificate() {
  local work=$NODE_STATE/pki/rotating pair=$NODE_STATE/pki/kubelet-serving file=/var/lib/kubelet/pki/kubelet-server
  rm -rf "$work" && mkdir "$work" && touch "$work/index"
  printf '%s\n' '[here]' "database=$work/index" "serial=$work/serial" copy_extensions=copy policy=any '[any]' >"$work/conf"
  openssl x509 -x509toreq -copy_extensions copy -ext subjectAltName,extendedKeyUsage -in "$pair.crt" -key "$pair.key" |
    openssl ca -batch -config "$work/conf" -name here -md sha256 -rand_serial -preserveDN -notext -outdir "$work" \
      -cert "$PKI/ca.crt" -keyfile "$PKI/ca.key" -startdate "$(date -ud '30 days ago' +%y%m%d%H%M%SZ)" -days 1 \
      -in /dev/stdin 2>"$work/log" | cat - "$pair.key" >"$NODE_STATE/root$file-first.pem"
  ln -sf "$file-first.pem" "$NODE_STATE/root$file-current.pem"
}

write_kubeconfig() { # USER FOLDER_OF_ITS_CERTIFICATE
  local server=$FIRST_NODE_IP
  [[ $NODE != "$FIRST_NODE" ]] || server=127.0.0.1
  cat >"$NODE_STATE/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: $1}}]
clusters: [{name: local, cluster: {server: "https://$server:6443", certificate-authority: $PKI/ca.crt}}]
users: [{name: $1, user: {client-certificate: $2/$1.crt, client-key: $2/$1.key}}]
YAML
}

parse_kubelet_options() {
  while (($# > 0)); do
    case $1 in
    --address) KUBELET_ADDRESS=${2:-} && shift ;;
    --self-signed) KUBELET_CERTIFICATE=self-signed ;;
    --rotating) KUBELET_CERTIFICATE=rotating ;;
    *) usage_error "there is no option '$1'" ;;
    esac
    shift || true
  done
  [[ $KUBELET_ADDRESS =~ ^(0\.0\.0\.0|127\.0\.0\.1|$NODE_IP)$ ]] ||
    usage_error "--address takes 0.0.0.0, 127.0.0.1 or the node's own address"
}

write_kubelet_config() {
  local client_ca=$PKI/ca.crt pair=$SERVING_PAIR
  ! like_k3s || client_ca=$K3S_AGENT/client-ca.crt pair=$K3S_AGENT/serving-kubelet
  cat >"$NODE_STATE/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $KUBELET_ADDRESS
authentication: {x509: {clientCAFile: $client_ca}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /run/flex
nodeStatusUpdateFrequency: 3s # new devices show sooner; it is also the timeout of those updates
nodeStatusReportFrequency: 5m
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
failSwapOn: false
failCgroupV1: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
YAML
  case $KUBELET_CERTIFICATE in
  cluster-signed) printf '%s\n' "tlsCertFile: $pair.crt" "tlsPrivateKeyFile: $pair.key" ;;
  rotating) write_rotating_certificate && echo "serverTLSBootstrap: true" ;;
  esac >>"$NODE_STATE/kubelet.yaml"
}

write_runtime_config() {
  cat >"$NODE_STATE/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would create /opt/containerd
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  tolerate_missing_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$CNI_PLUGINS"
  conf_dir = "$NODE_STATE/cni"
TOML
  cat >"$NODE_STATE/cni/10-bridge.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "hairpinMode": true,
 "ipam": {"type": "host-local", "subnet": "$POD_SUBNET", "gateway": "$NODE_IP",
          "routes": [{"dst": "0.0.0.0/0", "gw": "$NODE_IP"}]}},
 {"type": "portmap", "capabilities": {"portMappings": true}}]}
JSON
}

write_egress_config() {
  cat >"$EGRESS_CONFIG" <<YAML
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /run/tunnel}}}}
YAML
}

# The rules that the project ships for an API server, and one by which tests count a gate's reviews.
write_audit_policy() {
  cat "$ROOT/policy/api-server-audit.yaml" - >"$STATE/audit-policy.yaml" <<YAML
  - level: Metadata
    omitStages: [RequestReceived]
    resources:
      - {group: authentication.k8s.io, resources: [tokenreviews]}
      - {group: authorization.k8s.io, resources: [subjectaccessreviews]}
YAML
}

# Writes the first image archive, with localhost/busybox:1 (a shell) and localhost/pause:1, from this machine's busybox.
write_images() {
  local work=$STATE/image-parts layer architecture
  mkdir -p "$work"/root/{bin,tmp}
  cp -L "$STATE/bin/busybox" "$work/root/bin/"
  chroot "$work/root" /bin/busybox --install -s /bin
  chmod -R a+rX "$work/root"
  chmod 1777 "$work/root/tmp"
  tar -C "$work/root" -cf "$work/layer.tar" .
  layer=$(sha256sum <"$work/layer.tar")
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  local config='{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/bin"], "Entrypoint": %s},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}'
  # shellcheck disable=SC2059
  printf "$config" "$architecture" '["/bin/sh"]' "${layer%% *}" >"$work/busybox.json"
  # shellcheck disable=SC2059
  printf "$config" "$architecture" '["/bin/sleep", "2147483647"]' "${layer%% *}" >"$work/pause.json"
  cat >"$work/manifest.json" <<JSON
[{"Config": "busybox.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]},
 {"Config": "pause.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]
JSON
  tar -C "$work" -cf "$STATE/images/0.tar" manifest.json busybox.json pause.json layer.tar
  rm -r "$work"
}

# The cluster and `enter` find their programs in one folder, whatever the caller's PATH is later.
link_programs() {
  local program path
  for program in "${PROGRAMS[@]}" helm prometheus; do
    if path=$(find_tool "$program"); then ln -s "$path" "$STATE/bin/$program"; fi
  done
}

write_cluster_files() {
  mkdir "$PKI" "$STATE"/{bin,images,nodes,numbers}
  link_programs
  write_cluster_certificates
  write_audit_policy
  write_images
}

write_node_files() { # [LABEL...]
  mkdir -p "$NODE_STATE"/{cni,log,pki,sysctl}
  (IFS=, && echo "$*" >"$NODE_STATE/labels")
  write_node_certificates
  write_kubeconfig admin "$PKI"
  write_kubeconfig kubelet "$NODE_STATE/pki"
  write_kubelet_config
  write_runtime_config
}
