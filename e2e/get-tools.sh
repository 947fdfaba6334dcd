#!/usr/bin/env bash
# Makes programs available in .tools/bin, without root: from PATH, else from
# conda-forge, else from their makers' releases, checked against the published SHA-256.
#
#   e2e/get-tools.sh [etcd] [control-plane] [kubectl] [helm] [prometheus] [promtool]
#
# PLIMSOLL_TOOLS names another folder. KUBERNETES_MIRROR, ETCD_MIRROR, HELM_MIRROR and
# PROMETHEUS_MIRROR name other download sites. HELM_VERSION asks for another helm, and
# SEARCH_PATH replaces PATH in the search for installed programs.
set -euo pipefail

readonly KUBERNETES=1.34.3 ETCD=3.6.5 HELM=${HELM_VERSION:-4.2.0} PROMETHEUS=3.5.0
tools=${PLIMSOLL_TOOLS:-$(dirname "$0")/../.tools}
mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd)

fail() {
  echo "error: $*" >&2
  exit 1
}

# Sets `programs`, which come from one source so that their versions agree, and `package`.
describe() {
  programs=("$1")
  case $1 in
    etcd) package=etcd ;;
    control-plane)
      programs=(kube-apiserver kube-controller-manager kube-scheduler)
      package=kubernetes-server=${KUBERNETES%.*}
      ;;
    kubectl) package=kubernetes-client=${KUBERNETES%.*} ;;
    helm) package=kubernetes-helm=${HELM%.*} ;;
    # conda-forge's package may lack promtool, so each is looked for alone.
    prometheus | promtool) package=prometheus ;;
    *) fail "$1 is not one of etcd, control-plane, kubectl, helm, prometheus and promtool" ;;
  esac
}

# Links all of `programs` from the search path $1, or none.
link_from() {
  local program path found=()
  for program in "${programs[@]}"; do
    path=$(PATH=$1 type -P "$program") || return 1
    found+=("$path")
  done
  for path in "${found[@]}"; do
    [[ $path -ef $tools/bin/${path##*/} ]] || ln -sf "$path" "$tools/bin/"
  done
}

from_conda_forge() {
  local conda prefix=$tools/conda/$1
  conda=$(type -P micromamba || type -P conda) || return 1
  echo "Getting $package from conda-forge" >&2
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "$package" >&2 && link_from "$prefix/bin"
}

fetch() {
  curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 "$@"
}

# Saves the URL $1 in the current folder if it matches the checksum file at $2.
download() {
  local file=${1##*/} expected actual
  echo "Getting $1" >&2
  fetch --output "$file" "$1" || fail "cannot download $1; install ${programs[*]} on PATH instead"
  # A checksum file holds one bare sum, or a sum and a name on each line.
  expected=$(fetch "$2" | awk -v file="$file" 'NF == 1 || $2 == file { print $1 }') ||
    fail "cannot download $2"
  actual=$(sha256sum "$file")
  [[ ${actual%% *} == "$expected" ]] || fail "$1 does not match its checksum in $2"
}

download_archive() {
  download "$1" "$2"
  tar -xzf "${1##*/}" --strip-components 1
}

from_release() {
  local arch base program
  case $(uname -sm) in
    "Linux x86_64") arch=amd64 ;;
    "Linux aarch64") arch=arm64 ;;
    *) fail "install ${programs[*]} on PATH: releases are used on Linux only" ;;
  esac
  rm -rf "$tools/releases/$1"
  mkdir -p "$tools/releases/$1"
  cd "$tools/releases/$1"
  case $1 in
    etcd)
      base=${ETCD_MIRROR:-https://github.com/etcd-io/etcd/releases/download}/v$ETCD
      download_archive "$base/etcd-v$ETCD-linux-$arch.tar.gz" "$base/SHA256SUMS"
      ;;
    helm)
      base=${HELM_MIRROR:-https://get.helm.sh}/helm-v$HELM-linux-$arch.tar.gz
      download_archive "$base" "$base.sha256sum"
      ;;
    prometheus | promtool)
      base=${PROMETHEUS_MIRROR:-https://github.com/prometheus/prometheus/releases/download}/v$PROMETHEUS
      download_archive "$base/prometheus-$PROMETHEUS.linux-$arch.tar.gz" "$base/sha256sums.txt"
      ;;
    *)
      base=${KUBERNETES_MIRROR:-https://dl.k8s.io/release}/v$KUBERNETES/bin/linux/$arch
      for program in "${programs[@]}"; do
        download "$base/$program" "$base/$program.sha256"
        chmod +x "$program"
      done
      ;;
  esac
  link_from "$PWD" || fail "the release of $1 lacks one of ${programs[*]}"
  cd "$OLDPWD"
}

(($#)) || set -- etcd control-plane
for tool; do
  describe "$tool"
  link_from "$tools/bin" || link_from "${SEARCH_PATH:-$PATH}" || from_conda_forge "$tool" || from_release "$tool"
done
