# shellcheck shell=bash
# Makes Debian 13 roots with mmdebstrap, and keeps them in the cache folder, where all checkouts share them.

ROOTS=$CACHE/debian13
ROOT_LIFETIME_DAYS=7 # so that no image is built from packages that have missed security updates for longer

# A user without root gets a namespace in which it is root, and owns the files that root would own.
as_owner_of_roots() {
  if ((EUID == 0)); then "$@"; else unshare --map-root-user --map-auto "$@"; fi
}

remove_roots() { as_owner_of_roots rm -rf --one-file-system "$@"; }

debian_source() { # LABEL
  # shellcheck disable=SC2016 # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" | sed -n 1p
}

# Prints the machine's own Debian sources, turned to Debian 13. Without any, mmdebstrap uses Debian's defaults.
sources_for_debian13() {
  local main security
  main=$(debian_source Debian) security=$(debian_source Debian-Security)
  [[ -n $main ]] || { say "apt knows of no Debian source here, so Debian's default ones are used" && return; }
  printf 'deb %s %s main\n' "$main" trixie "$main" trixie-updates
  if [[ -n $security ]]; then
    echo "deb $security trixie-security main"
  else
    say "this machine has no source of Debian's security updates, so the root gets none"
  fi
}

make_root() { # FOLDER MMDEBSTRAP_OPTION...
  local sources
  mapfile -t sources < <(sources_for_debian13)
  say "making a Debian 13 root in $1"
  remove_roots "$1.new"
  # apt gets the machine's settings for downloads, such as a proxy, and the finished root does not keep them.
  as_owner_of_roots mmdebstrap --mode=unshare --format=directory --skip=output/dev \
    --aptopt="$(apt-config dump Acquire | grep -vE '^Acquire::(IndexTargets|Languages)')" \
    --dpkgopt=force-unsafe-io "${@:2}" trixie "$1.new" "${sources[@]}" >"$1.log" 2>&1 </dev/null ||
    die "mmdebstrap failed, and its log is $1.log:"$'\n'"$(tail -n 15 "$1.log")"
  rm -f "$1.new/etc/apt/apt.conf.d/99mmdebstrap"
  mkdir "$1.new/source"
  date --iso-8601=ns >"$1.new/made"
  remove_roots "$1"
  mv "$1.new" "$1"
}

# Prints the folder of a root, after making it if there is none with these options, or only an old one.
cached_root() ( # NAME MMDEBSTRAP_OPTION...
  set -e # a command substitution turns it off
  folder=$ROOTS/$1-$(sha256sum <<<"$*" | cut -c1-8)
  exec {lock}>"$folder.lock"
  flock "$lock"
  [[ -n $(find "$folder/made" -mtime "-$ROOT_LIFETIME_DAYS" 2>/dev/null) ]] || make_root "$folder" "${@:2}"
  echo "$folder"
)
