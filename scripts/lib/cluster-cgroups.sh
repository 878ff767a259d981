# shellcheck shell=bash
# The cgroups of scripts/cluster. Each node works below cgroups of its own and changes nothing in those of the host.

CGROUP_V2_CONTROLLERS=(cpu memory pids)

has_cgroup_v2() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "CONTROLLERS PATH" for each v1 hierarchy of this process.
cgroup_v1_hierarchies() { awk -F: '$2 != "" { print $2, $3 }' /proc/self/cgroup; }

delegates_controllers() { # CGROUP
  local controller
  for controller in "${CGROUP_V2_CONTROLLERS[@]}"; do
    grep -qsw "$controller" "$1/cgroup.subtree_control" || return
  done
}

# Prints the cgroups to nest under. With v1 they are the caller's own, so its limits still hold. With v2 a cgroup
# that holds processes cannot hand controllers down, so it is the nearest ancestor that already does.
cgroup_parents() {
  local controllers path parent
  if has_cgroup_v2; then
    path=$(sed -n 's/^0:://p' /proc/self/cgroup)
    parent=/sys/fs/cgroup${path%/}
    until delegates_controllers "$parent"; do
      [[ $parent != /sys/fs/cgroup ]] ||
        die "a cluster needs the controllers ${CGROUP_V2_CONTROLLERS[*]} in $parent/cgroup.subtree_control"
      parent=${parent%/*}
    done
    [[ -w $parent ]] || die "a cluster needs to write to $parent"
    echo "$parent"
    return
  fi
  [[ -d /sys/fs/cgroup/memory ]] || die "a cluster needs the memory controller under /sys/fs/cgroup"
  while read -r controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}${path%/}
    [[ -w $parent ]] || die "a cluster needs to write to $parent"
    echo "$parent"
  done < <(cgroup_v1_hierarchies)
}

join_new_cgroups() {
  local parents parent cgroup setting
  parents=$(cgroup_parents)
  while read -r parent; do
    cgroup=$(mktemp -d "$parent/kubelet-gate-cluster.XXXXXX")
    echo "$cgroup" >>"$NODE_STATE/cgroups"
    chmod 755 "$cgroup"
    for setting in cpuset.cpus cpuset.mems; do # v1 starts them empty, and then admits no process
      has_cgroup_v2 || [[ ! -f $cgroup/$setting ]] || cat "$parent/$setting" >"$cgroup/$setting"
    done
    echo 0 >"$cgroup/cgroup.procs" # 0 is the writer
  done <<<"$parents"
}

# Runs in the node's namespaces, where the cgroups just joined are the roots.
mount_own_cgroups() {
  local version=1 controllers controller options
  ! has_cgroup_v2 || version=2
  umount --recursive /sys/fs/cgroup
  mount -t sysfs sysfs /sys # shows this network namespace's devices
  if ((version == 2)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/init
    echo 0 >/sys/fs/cgroup/init/cgroup.procs
    for controller in $(</sys/fs/cgroup/cgroup.controllers); do
      echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
    done
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r controllers _; do
    options=${controllers/#name=/none,name=}
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done < <(cgroup_v1_hierarchies)
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

remove_cgroups() {
  local cgroup
  [[ -f $NODE_STATE/cgroups ]] || return 0
  while read -r cgroup; do
    [[ $cgroup == /sys/fs/cgroup/*kubelet-gate-cluster.?????? ]] || die "$NODE_STATE/cgroups names a foreign path: $cgroup"
    await "$cgroup to empty" remove_cgroup "$cgroup"
  done <"$NODE_STATE/cgroups"
}
