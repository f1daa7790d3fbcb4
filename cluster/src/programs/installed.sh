# shellcheck shell=sh
PATH=$BIN_DIR:$PATH
show() {
  name=$1 program=$2
  shift 2
  path=$(command -v "$program") && [ -x "$path" ] || return 0
  field "$name.path"; echo "$path"
  field "$name.version"; timeout 20 "$path" "$@" 2>&1 </dev/null || field "$name.broken"
}
show containerd containerd --version
show runc runc --version
show cni "$CNI_DIR/loopback"
show crictl crictl --version
show kubelet kubelet --version
show kubeadm kubeadm version -o short
field architecture; uname -m
field glibc; getconf GNU_LIBC_VERSION
field sandbox-image
sed -n "s/^[^#]*sandbox\(_image\)\{0,1\} *= *[\"']\([^\"']*\).*/\2/p" /etc/containerd/config.toml
true
