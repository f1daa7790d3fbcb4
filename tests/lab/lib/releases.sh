# shellcheck shell=bash
# Kubernetes, etcd, containerd, runc and the CNI plugins: fetched, then published as their projects publish them.

KUBERNETES_VERSION=1.34.3
CNI_VERSION=1.3.0
# The version that muster downloads when no existing node reports one. conda-forge's plugins report none.
CNI_FALLBACK_VERSION=1.9.1
COREDNS_VERSION=1.8.4
KUBERNETES_PROGRAMS=(kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy)
CONTAINERD_PROGRAMS=(containerd containerd-shim-runc-v2 ctr)

# download URL FILE: checked against URL.sha256.
download() {
  local expected
  curl -fsSL --retry 3 -o "$2" "$1"
  expected=$(curl -fsSL --retry 3 "$1.sha256")
  [[ $(sha256 "$2") == "${expected:0:64}" ]] || fail "$1 does not match its checksum"
}

cni_path() { echo "github.com/containernetworking/plugins/releases/download/v$1/cni-plugins-linux-amd64-v$1.tgz"; }
# kubernetes_path VERSION PROGRAM
kubernetes_path() { echo "dl.k8s.io/release/v$1/bin/linux/amd64/$2"; }

# fetch_kubernetes_programs VERSION: makes mirror/bin/kube* under OUT.
fetch_kubernetes_programs() {
  local program conda=$OUT/scratch/kubernetes
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$conda" --override-channels -c conda-forge kubernetes-{server,node,client}="$1"
    for program in "${KUBERNETES_PROGRAMS[@]}"; do install "$conda/bin/$program" "$OUT/mirror/bin/"; done
  else
    for program in "${KUBERNETES_PROGRAMS[@]}"; do
      download "https://$(kubernetes_path "$1" "$program")" "$OUT/mirror/bin/$program"
      chmod +x "$OUT/mirror/bin/$program"
    done
  fi
}

# Makes mirror/bin/kube*, mirror/bin/coredns and mirror/cni-plugins.tgz.
fetch_kubernetes() {
  local conda=$BUILD/scratch/conda
  fetch_kubernetes_programs "$KUBERNETES_VERSION"
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$conda" --override-channels -c conda-forge \
      "cni-plugins=$CNI_VERSION" "coredns=$COREDNS_VERSION"
    install "$conda/bin/coredns" "$BUILD/mirror/bin/"
    tar -C "$conda/lib/cni" -cf - . | gzip -1 >"$BUILD/mirror/cni-plugins.tgz"
  else
    download "https://$(cni_path "$CNI_VERSION")" "$BUILD/mirror/cni-plugins.tgz"
    local coredns_release=https://github.com/coredns/coredns/releases/download/v$COREDNS_VERSION
    download "$coredns_release/coredns_${COREDNS_VERSION}_linux_amd64.tgz" "$BUILD/scratch/coredns.tgz"
    tar -C "$BUILD/mirror/bin" -xzf "$BUILD/scratch/coredns.tgz" coredns
  fi
  echo "$KUBERNETES_VERSION" >"$BUILD/versions/kubernetes"
  echo "$CNI_VERSION" >"$BUILD/versions/cni"
}

# record_version NAME PROGRAM: notes the x.y.z that the program reports.
record_version() {
  local output
  output=$(run_unpacked "$2" --version) && [[ $output =~ [0-9]+\.[0-9]+\.[0-9]+ ]] &&
    echo "${BASH_REMATCH[0]}" >"$BUILD/versions/$1"
}

version() { cat "$BUILD/versions/$1" 2>/dev/null || fail "this build has nothing named '$1'"; }

# pack_containerd NAME TREE: makes mirror/NAME.tgz from an unpacked package, and publishes it.
pack_containerd() {
  local v
  v=$(version "$1")
  tar -C "$2/usr" -cf - "${CONTAINERD_PROGRAMS[@]/#/bin/}" | gzip -1 >"$BUILD/mirror/$1.tgz"
  publish "$1.tgz" "github.com/containerd/containerd/releases/download/v$v/containerd-$v-linux-amd64.tar.gz" sha256sum
}

# Debian 12's own containerd and etcd are too old for this Kubernetes; Debian 13's run on its libc.
release_containerd_and_etcd() {
  local tree=$BUILD/scratch/trixie program
  unpack_from trixie "$tree" containerd etcd-server etcd-client
  for program in "${CONTAINERD_PROGRAMS[@]}" etcd etcdctl etcdutl; do
    ln "$tree/usr/bin/$program" "$BUILD/mirror/bin/"
  done
  record_version containerd "$tree/usr/bin/containerd"
  record_version etcd "$tree/usr/bin/etcd"
  pack_containerd containerd "$tree"
  tar -C "$tree/usr/bin" --transform "s,^,etcd-v$(version etcd)-linux-amd64/," -cf - etcd etcdctl etcdutl |
    gzip -1 >"$BUILD/mirror/etcd.tgz"
}

# containerd 2 comes from Debian 14, which is still changing. The lab omits it if it no longer runs on the hosts' libc.
release_containerd2() {
  local tree=$BUILD/scratch/forky
  if unpack_from forky "$tree" containerd && record_version containerd2 "$tree/usr/bin/containerd"; then
    pack_containerd containerd2 "$tree"
  else
    note "no containerd 2 in this build"
  fi
}

release_runc() {
  local dir name
  ln "$BUILD/tools/usr/sbin/runc" "$BUILD/mirror/bin/"
  record_version runc "$BUILD/mirror/bin/runc"
  dir=github.com/opencontainers/runc/releases/download/v$(version runc)
  publish bin/runc "$dir/runc.amd64"
  # Only runc.amd64 exists. The checksum file lists other names too, so that its reader has to pick the right line.
  for name in libseccomp-2.5.4.tar.gz runc.amd64 runc.arm64 runc.armhf runc.ppc64le runc.s390x runc.tar.xz; do
    if [[ $name == runc.amd64 ]]; then
      echo "$(sha256 "$BUILD/mirror/bin/runc")  $name"
    else
      echo "$(sha256 <<<"$name")  $name"
    fi
  done | clear_sign >"$BUILD/mirror/$dir/runc.sha256sum"
}

# publish_kubernetes_programs VERSION
publish_kubernetes_programs() {
  local program
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    publish "bin/$program" "$(kubernetes_path "$1" "$program")"
    # Kubernetes gives the bare digest, with no name and no newline.
    printf %s "$(sha256 "$OUT/mirror/bin/$program")" >"$OUT/mirror/$(kubernetes_path "$1" "$program").sha256"
  done
}

release_kubernetes() {
  publish_kubernetes_programs "$KUBERNETES_VERSION"
  publish cni-plugins.tgz "$(cni_path "$CNI_VERSION")" sha256
  publish cni-plugins.tgz "$(cni_path "$CNI_FALLBACK_VERSION")" sha256
}

# publish FILE PATH [SUFFIX]: gives a file of the mirror its upstream path, and PATH.SUFFIX in sha256sum's format.
publish() {
  local target=$OUT/mirror/$2
  mkdir -p "${target%/*}"
  ln "$OUT/mirror/$1" "$target"
  [[ -z ${3:-} ]] || echo "$(sha256 "$target")  ${target##*/}" >"$target.$3"
}

checksum_flat_files() {
  local file
  for file in "$BUILD"/mirror/{bin/*,*.tgz}; do sha256 "$file" >"$file.sha256"; done
}
