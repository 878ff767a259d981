# shellcheck shell=bash
# The nodes of scripts/cluster, seen from outside: starting, finding and stopping them.
#
# Functions here and in the sibling files act on the node that select_node chose. Each node has a folder, NODE_STATE.
# The first node's is the cluster's own, and the others have nodes/NAME in it, with the same layout.
#
# Node number N has the address 10.88.N.1, and its pods have the rest of 10.88.N.0/24. The first node is number 0. It
# has a link to each other node, and routes between them. On that link, the node also has the IPv6 address fd88:N::1.
# None of these addresses exists outside the cluster.

FIRST_NODE=node-a
FIRST_NODE_IP=10.88.0.1
LAST_NODE_NUMBER=250

select_node() { # NAME
  [[ $1 =~ ^[a-z0-9]([a-z0-9.-]{0,49}[a-z0-9])?$ ]] || # with system:node: it must fit a certificate's common name
    usage_error "a node's name is at most 51 lowercase letters, digits, dots and dashes, not '$1'"
  NODE=$1 NODE_STATE=$STATE NODE_NUMBER=0
  if [[ $NODE != "$FIRST_NODE" ]]; then
    NODE_STATE=$STATE/nodes/$NODE
    NODE_NUMBER=$(cat "$NODE_STATE/number" 2>/dev/null) || true
  fi
  NODE_IP=10.88.$NODE_NUMBER.1
  POD_SUBNET=10.88.$NODE_NUMBER.0/24
}

on_node() ( # NAME COMMAND...
  select_node "$1"
  "${@:2}"
)

# The first node comes last, since the others end with it.
for_each_node() { # COMMAND...
  local folder
  for folder in "$STATE"/nodes/*; do
    [[ ! -d $folder ]] || on_node "${folder##*/}" "$@"
  done
  on_node "$FIRST_NODE" "$@"
}

# Prints the ID of the node's first process, which is the child of unshare. On an added node, unshare is in turn the
# child of nsenter. The command line guards against an ID that has been reused.
init_pid() {
  local pid
  pid=$(cat "$NODE_STATE/pid" 2>/dev/null) || return
  [[ $NODE == "$FIRST_NODE" ]] || pid=$(pgrep --oldest --parent "$pid") || return
  pid=$(pgrep --oldest --parent "$pid") && grep -qszxF -- "$NODE_STATE" "/proc/$pid/cmdline" && echo "$pid"
}

running_pid() {
  init_pid && return
  [[ $NODE == "$FIRST_NODE" ]] || die "no node $NODE is running in $STATE"
  die "no cluster is running in $STATE; start one with: scripts/cluster up"
}

# Runs a command in all of the node's namespaces.
inside() {
  local pid
  pid=$(running_pid)
  PATH=$STATE/bin:$PATH nsenter --target "$pid" --all "$@"
}

launch_node() { # [WRAPPER...]
  PATH=$STATE/bin:$PATH setsid "$@" unshare --net --mount --pid --uts --ipc --mount-proc --kill-child \
    "$ROOT/scripts/cluster" boot "$NODE" "$NODE_STATE" </dev/null >"$NODE_STATE/log/init.log" 2>&1 &
  echo $! >"$NODE_STATE/pid"
}

unless_dead() { "$@" || ! kill -0 "$(<"$NODE_STATE/pid")"; }

die_of_failed_start() { die "node $NODE did not start: $(tail -n 5 "$NODE_STATE/log/init.log")"; }

await_node() {
  await "node $NODE" unless_dead test -e "$NODE_STATE/ready"
  [[ -e $NODE_STATE/ready ]] || die_of_failed_start
}

stop_node() {
  local pid
  if pid=$(init_pid); then
    kill -KILL "$pid" # the kernel then ends everything in its PID namespace
    await "node $NODE to stop" test ! -e "/proc/$pid/ns/net"
  fi
  remove_cgroups
}

# Making a link fails if it exists, so nodes that are added at the same time get different numbers.
claim_node_number() {
  local number
  for ((number = 1; number <= LAST_NODE_NUMBER; number++)); do
    if ln -sT "$NODE" "$STATE/numbers/$number" 2>/dev/null; then
      echo "$number" >"$NODE_STATE/number"
      return
    fi
  done
  die "a cluster has room for $LAST_NODE_NUMBER added nodes"
}

note_init_pid() { pid=$(init_pid); }

# Makes the link from the first node. The new node sets up its own end, `uplink`, when it sees it.
connect_node() { # CLUSTER_PID
  local pid link=node$NODE_NUMBER
  # The ID is kept from the look that found it: while a process starts its next program, it has no command line.
  await "node $NODE" unless_dead note_init_pid
  [[ -n $pid ]] || die_of_failed_start
  nsenter --target "$1" --net ip -batch - <<COMMANDS
link add $link type veth peer name uplink netns $pid
link set $link up
address add fd88:$NODE_NUMBER::2/64 dev $link nodad
route add $POD_SUBNET via $NODE_IP dev $link onlink src $FIRST_NODE_IP
COMMANDS
}

add_node() { # NAME OPTION...
  local cluster_pid labels=() kubelet_options=()
  cluster_pid=$(running_pid)
  select_node "${1:-}"
  shift
  while (($# > 0)); do
    if [[ $1 == --label ]]; then
      [[ ${2:-} == ?*=* ]] || usage_error "--label takes KEY=VALUE"
      labels+=("$2") && shift
    else
      kubelet_options+=("$1")
    fi
    shift
  done
  parse_kubelet_options "${kubelet_options[@]}"
  mkdir "$NODE_STATE" 2>/dev/null || die "there is already a node $NODE in $STATE"
  claim_node_number
  select_node "$NODE"
  write_node_files "${labels[@]}"
  launch_node nsenter --target "$cluster_pid" --pid # so that it cannot outlive the cluster
  connect_node "$cluster_pid"
  await_node
  describe_node
}

await_link_gone() {
  await "the link to $NODE to go" on_node "$FIRST_NODE" inside test ! -e "/sys/class/net/node$NODE_NUMBER"
}

select_added_node() { # NAME
  (($# == 1)) || usage_error "name one node"
  running_pid >/dev/null
  select_node "$1"
  [[ $NODE != "$FIRST_NODE" ]] || die "$NODE runs the control plane, so it goes only with: scripts/cluster down"
  [[ -d $NODE_STATE ]] || die "there is no node $NODE in $STATE"
}

reboot_node() { # NAME
  local cluster_pid
  cluster_pid=$(running_pid)
  select_added_node "$@"
  stop_node
  await_link_gone
  rm "$NODE_STATE/ready"
  launch_node nsenter --target "$cluster_pid" --pid
  connect_node "$cluster_pid"
  await_node
}

# Does what a cloud provider does when a machine goes away, but at once.
remove_node() { # NAME
  select_added_node "$@"
  stop_node
  on_node "$FIRST_NODE" inside kubectl delete node "$NODE" --ignore-not-found
  on_node "$FIRST_NODE" inside kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$NODE" \
    --force --grace-period 0 2>/dev/null
  if [[ -n $NODE_NUMBER ]]; then
    await_link_gone
    rm "$STATE/numbers/$NODE_NUMBER"
  fi
  rm -rf --one-file-system "$NODE_STATE"
}

restart_kubelet() { # OPTION...
  local old
  parse_kubelet_options "$@"
  running_pid >/dev/null
  write_kubelet_config
  old=$(<"$NODE_STATE/kubelet.pid")
  inside sh -c "kill -KILL $old" # the node's first process starts the next one
  await "the kubelet to stop" inside test ! -e "/proc/$old"
  await "the kubelet" inside curl --silent --fail --insecure --cert "$PKI/apiserver-kubelet-client.crt" \
    --key "$PKI/apiserver-kubelet-client.key" "https://${KUBELET_ADDRESS/0.0.0.0/127.0.0.1}:10250/healthz"
}
