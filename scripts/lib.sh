# shellcheck shell=bash
# What the scripts share: where things are, and how the test programs get installed.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${KINDLAB_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kindlab-tools}
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
KUBERNETES=1.34.3
export TARGET

# A copy of upstream's manifests beside the checkout stands in for the network.
if [ -z "${KINDLAB_MIRROR:-}" ] && [ -d "$ROOT/../shared/upstream" ]; then
  KINDLAB_MIRROR=$(cd "$ROOT/../shared/upstream" && pwd)
  export KINDLAB_MIRROR
fi

say() { printf '%s\n' "$*" >&2; }

# once NAME COMMAND...: runs the command unless an earlier call with that name finished.
once() {
  local stamp=$TOOLS/.done-$1
  [ ! -e "$stamp" ] || return 0
  mkdir -p "$TOOLS"
  "${@:2}" >&2
  touch "$stamp"
}

from_conda_forge() {
  rm -rf "$TOOLS/kubernetes"
  micromamba create --yes --quiet --prefix "$TOOLS/kubernetes" --override-channels --channel conda-forge \
    "kubernetes-server=$KUBERNETES" "kubernetes-node=$KUBERNETES" "kubernetes-client=$KUBERNETES" \
    kubernetes-helm coredns etcd
}

from_release_pages() {
  local bin=$TOOLS/kubernetes/bin arch program
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  mkdir -p "$bin"
  for program in kube-apiserver kube-controller-manager kube-scheduler kubeadm kubectl; do
    curl -fsSL -o "$bin/$program" "https://dl.k8s.io/v$KUBERNETES/bin/linux/$arch/$program"
  done
  curl -fsSL "https://github.com/etcd-io/etcd/releases/download/v3.5.16/etcd-v3.5.16-linux-$arch.tar.gz" |
    tar -xz -C "$bin" --strip-components 1 "etcd-v3.5.16-linux-$arch/etcd"
  curl -fsSL "https://get.helm.sh/helm-v3.19.0-linux-$arch.tar.gz" | tar -xz -C "$bin" --strip-components 1 "linux-$arch/helm"
  curl -fsSL "https://github.com/coredns/coredns/releases/download/v1.12.1/coredns_1.12.1_linux_$arch.tgz" | tar -xz -C "$bin"
  chmod +x "$bin"/*
}

# Puts etcd, the control plane's programs, kubeadm, kubectl, helm and CoreDNS on the PATH.
install_kubernetes() {
  if command -v micromamba >/dev/null; then
    once "kubernetes-$KUBERNETES" from_conda_forge
  else
    once "kubernetes-$KUBERNETES" from_release_pages
  fi
  export KUBEBUILDER_ASSETS=$TOOLS/kubernetes/bin
  export PATH=$KUBEBUILDER_ASSETS:$PATH
}

# unpack_debian SUITE DIRECTORY PACKAGE...: the packages and all they depend on, without touching the system.
unpack_debian() {
  local suite=$1 directory=$2 apt deb
  apt=$(mktemp -d)
  mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$directory"
  touch "$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main" >"$apt/sources.list"
  local options=(-qq -o "Dir::State=$apt" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt"
    -o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=- -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update
  # Some images empty the archive directory after every download, so fetch by name instead of installing.
  apt-get "${options[@]}" install --simulate --no-install-recommends "${@:3}" | awk '$1 == "Inst" {print $2}' |
    (cd "$apt" && xargs apt-get "${options[@]}" download)
  for deb in "$apt"/*.deb; do dpkg-deb --extract "$deb" "$directory"; done
  rm -rf "$apt"
}

engine_answers() { docker version >/dev/null 2>&1; }
