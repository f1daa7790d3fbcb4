# shellcheck shell=sh
manifest=/etc/kubernetes/manifests/kube-apiserver.yaml
[ "$(id -u)" = 0 ] || fail "muster needs root here; use -b, or log in as root"
[ -f /etc/kubernetes/admin.conf ] || fail "it has no /etc/kubernetes/admin.conf, so it is not a control-plane host"
field kubeconfig; cat /etc/kubernetes/admin.conf
field flags; sed -n 's/^ *- *"\{0,1\}--\([^"]*\).*/\1/p' "$manifest"
field etcd-ca; cat "$(sed -n 's/.*--etcd-cafile=\([^"]*\).*/\1/p' "$manifest")"
[ ! -f /etc/kubernetes/kubelet.env ] || [ ! -f /etc/kubernetes/kubelet-config.yaml ] || field kubelet-env
