# shellcheck shell=sh
# kops uses the last two folders on Flatcar and Container-Optimized OS.
PATH=$BIN_DIR:$PATH:/opt/kubernetes/bin:/home/kubernetes/bin
show() {
  name=$1 binary=$2
  shift 2
  case $ONLY_IN_BIN_DIR$binary in yes[!/]*) binary=$BIN_DIR/$binary ;; esac
  path=$(command -v "$binary") && [ -x "$path" ] || return 0
  field "$name.path"; echo "$path"
  field "$name.version"; timeout 20 "$path" "$@" 2>&1 </dev/null || field "$name.broken"
}
show containerd containerd --version
show runc runc --version
# The CNI version is read from bridge, because Calico replaces loopback with a build that prints
# Calico's version. If a field is printed twice, the first counts.
field cni.version; timeout 20 "$CNI_DIR/bridge" 2>&1 </dev/null
show cni "$CNI_DIR/loopback"
show crictl crictl --version
show kubelet kubelet --version
show kubeadm kubeadm version -o short
show kubectl kubectl version --client
show nerdctl nerdctl --version
show calicoctl calicoctl version --client
show ciliumcli cilium version --client
show yurthub yurthub --version
[ -z "$(ls "$CNI_DIR")" ] || field any-cni
field architecture; uname -m
field glibc; getconf GNU_LIBC_VERSION
field containerd-config; cat /etc/containerd/config.toml
true
