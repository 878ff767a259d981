# shellcheck shell=bash
# What every script needs: the checkout's folder, errors, programs and builds.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/kubelet-gate
TOOLS=$CACHE/tools # where scripts/setup puts conda-forge's programs
PATH=$PATH:/usr/sbin:/sbin

# The libraries that the gate links with, apart from llhttp, whose package differs between Debian 12 and 13.
# shellcheck disable=SC2034 # used by scripts/setup and scripts/debian13
LIBRARY_PACKAGES="libc6-dev libssl-dev libuv1-dev libnghttp2-dev libmicrohttpd-dev libcjson-dev libjwt-dev libyaml-dev
  zlib1g-dev libseccomp-dev libnftables-dev libvterm-dev"

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

usage_error() {
  say "$@"
  usage >&2
  exit 2
}

# Prints the path of a program: the one on PATH if there is one, or else conda-forge's.
find_tool() { # NAME
  local server
  case $1 in
  kubectl) # must be within one minor version of the API server
    if server=$(find_tool kube-apiserver) && server=$(realpath "$server") && [[ -x ${server%/*}/kubectl ]]; then
      echo "${server%/*}/kubectl"
      return
    fi
    ;;
  prometheus) # Debian's build has no Kubernetes discovery
    { type -aP prometheus; PATH=$TOOLS/bin type -P prometheus; true; } | grep -vxE '(/usr)?/bin/prometheus' |
      sed -n 1p
    return
    ;;
  esac
  PATH=$PATH:$TOOLS/bin type -P "$1"
}

# Configures build/NAME if that has not been done, and brings it up to date.
build() { # release|sanitize|thread|coverage|bench [NINJA_TARGET...]
  local folder=$ROOT/build/$1 options=(-Dwerror=true)
  case $1 in
  release) ;;
  # A sanitizer's report needs only line numbers, and leaving out the rest saves a third of the compiler's time.
  sanitize) options+=('-Db_sanitize=address,undefined' -Doptimization=2 -Dc_args=-g1 -Dtests=true) ;;
  thread) options+=(-Db_sanitize=thread -Doptimization=1 -Dc_args=-g1) ;;
  coverage) options+=(-Db_coverage=true -Dbuildtype=debug -Dtests=true -Dc_args=-fprofile-update=atomic) ;;
  bench) options+=(-Dtests=true) ;;
  *) die "there is no build named '$1'" ;;
  esac
  [[ $1 == release || $1 == bench ]] || options+=(-Db_lto=false) # it would slow every test program's link
  [[ -f $folder/build.ninja ]] || meson setup "${options[@]}" "$folder" "$ROOT" || return
  ninja -C "$folder" -j "$(nproc)" "${@:2}"
}
