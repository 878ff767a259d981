# shellcheck shell=bash
# The first process in the namespaces of each node of scripts/cluster. It prepares them, and starts the node's programs.

FEATURE_GATES=--feature-gates=ResourceHealthStatus=true # device health is off by default before 1.36
CONTROLLERS=serviceaccount,serviceaccount-token,root-ca-cert-publisher,daemonset,deployment,replicaset,job
CONTROLLERS+=,garbagecollector,namespace,clusterrole-aggregation,nodelifecycle,endpoint,endpointslice
CONTROLLERS+=,podgc,csrsigning,resourcequota
CONTROLLERS+=,persistentvolume-binder,pvc-protection,pv-protection

# Whatever the node writes lands in its own folder.
isolate_files() {
  local folder
  mount --make-rshared /
  mount -t tmpfs tmpfs /run
  export TMPDIR=/run XDG_RUNTIME_DIR=/run # a node that is stopped during an exec leaves runc's file there
  for folder in /var/lib /var/log; do
    mkdir -p "$NODE_STATE/root$folder"
    mount --bind "$NODE_STATE/root$folder" "$folder"
  done
}

# The kubelet insists on these host-wide settings. It is shown plain files, so the host's stay as they are.
mask_kernel_settings() {
  local setting name copy
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    name=${setting%=*}
    copy=$NODE_STATE/sysctl/${name##*/}
    echo "${setting#*=}" >"$copy"
    [[ ! -e /proc/sys/$name ]] || mount --bind "$copy" "/proc/sys/$name"
  done
}

create_network() {
  ip link set lo up
  ip link add pods0 address 02:00:00:88:00:01 type bridge # else it follows the pods' addresses as they come and go
  ip address add "$NODE_IP/24" dev pods0
  ip link set pods0 up
  echo 1 >/proc/sys/net/ipv4/ip_forward
  if [[ $NODE == "$FIRST_NODE" ]]; then
    ip route add default dev pods0 # a Service's address needs some route before kube-proxy's rules can rewrite it
  else
    await "the link to $FIRST_NODE" ip link set uplink up
    ip address add "fd88:$NODE_NUMBER::1/64" dev uplink nodad
    ip route add default via "$FIRST_NODE_IP" dev uplink onlink src "$NODE_IP"
  fi
}

start() { "${@:2}" >>"$NODE_STATE/log/$1.log" 2>&1 & } # NAME COMMAND...

# As on kubeadm, the API server does not verify the kubelet's certificate, so a self-signed one works too.
start_api_server() {
  local to_kubelets=(--kubelet-preferred-address-types InternalIP)
  if like_k3s; then
    start tunnel /usr/bin/python3 "$ROOT/scripts/lib/cluster_tunnel.py" /run/tunnel "$NODE_IP"
    to_kubelets+=(--egress-selector-config-file "$EGRESS_CONFIG" --kubelet-certificate-authority "$PKI/ca.crt")
  fi
  local auditing=(--audit-policy-file "$STATE/audit-policy.yaml" --audit-log-path "$STATE/log/audit.log")
  [[ ${KUBELET_GATE_AUDIT_LOG:-} != off ]] || auditing=()
  start etcd etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  start apiserver kube-apiserver "$FEATURE_GATES" --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$NODE_IP" --service-cluster-ip-range 10.96.0.0/24 \
    --authorization-mode Node,RBAC --allow-privileged --client-ca-file "$PKI/ca.crt" \
    --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
    --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$PKI/apiserver-kubelet-client.key" "${to_kubelets[@]}" \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$PKI/service-accounts.key" \
    --service-account-signing-key-file "$PKI/service-accounts.key" \
    --requestheader-client-ca-file "$PKI/front-proxy-ca.crt" --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra- \
    --proxy-client-cert-file "$PKI/front-proxy-client.crt" --proxy-client-key-file "$PKI/front-proxy-client.key" \
    --enable-admission-plugins NodeRestriction \
    "${auditing[@]}"
}

keep_kubelet_running() {
  local gates=$FEATURE_GATES allocated_pods=KubeletAllocatedPodsEndpoint # alpha in 1.37
  [[ $(kubelet --help) != *$allocated_pods* ]] || gates+=,$allocated_pods=true
  while true; do
    kubelet "$gates" --config "$NODE_STATE/kubelet.yaml" --kubeconfig "$NODE_STATE/kubelet.kubeconfig" \
      --hostname-override "$NODE" --node-ip "$NODE_IP" --node-labels "$(<"$NODE_STATE/labels")" &
    echo $! >"$NODE_STATE/kubelet.pid"
    wait $! || sleep 0.2
  done
}

start_controllers() {
  start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/service-accounts.key" \
    --cluster-signing-cert-file "$PKI/ca.crt" --cluster-signing-key-file "$PKI/ca.key" \
    --flex-volume-plugin-dir /run/flex --controllers "$CONTROLLERS"
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  kubectl create clusterrolebinding apiserver-kubelet-client --clusterrole system:kubelet-api-admin \
    --user "$(api_server_user)"
}

start_runtime() {
  local archive
  start containerd containerd --config "$NODE_STATE/containerd.toml"
  await containerd ctr version
  for archive in "$STATE"/images/*.tar; do
    ctr --namespace k8s.io images import "$archive"
  done
}

start_kubelet_and_proxy() {
  start kubelet keep_kubelet_running
  # The zeroes keep kube-proxy from changing the host's connection tracking.
  start proxy kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override "$NODE" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

api_has() { # PATH
  curl --silent --fail --cacert "$PKI/ca.crt" --cert "$PKI/admin.crt" --key "$PKI/admin.key" \
    "https://$FIRST_NODE_IP:6443$1"
}

# The cgroup namespace comes last, so that no process outside the node is left in its root cgroup.
boot() {
  join_new_cgroups
  exec unshare --cgroup "$ROOT/scripts/cluster" init "$NODE" "$NODE_STATE"
}

init() {
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export KUBECONFIG=$NODE_STATE/admin.kubeconfig
  export GOGC=400 # Go's programs then spend less of a small machine's time on collecting garbage
  isolate_files
  mask_kernel_settings
  mount_own_cgroups
  create_network
  [[ $NODE != "$FIRST_NODE" ]] || start_api_server
  start_runtime
  await "the API server" api_has /readyz
  start_kubelet_and_proxy
  [[ $NODE != "$FIRST_NODE" ]] || start_controllers
  await "the node to register" api_has "/api/v1/nodes/$NODE"
  kubectl wait --for condition=Ready "node/$NODE" --timeout 120s
  await "the controllers" api_has /api/v1/namespaces/default/serviceaccounts/default
  touch "$NODE_STATE/ready"
  wait
}
