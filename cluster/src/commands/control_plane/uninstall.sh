# shellcheck shell=sh
# Deletes the files in "$@" and the static pods, and moves etcd's data in DATA aside.
systemctl -q disable --now "$TIMER" 2>/dev/null
[ -z "$DATA" ] || [ ! -d "$DATA/member" ] || mv "$DATA/member" "$DATA/removed-$(date +%Y-%m-%d_%H:%M:%S)" || exit
cd /etc/kubernetes 2>/dev/null || exit 0
# Root's kubeconfig may be the operator's own, unless it is a copy of this cluster's.
authority=$(grep -sh certificate-authority-data: kubelet.conf)
[ -z "$authority" ] || [ "$(grep -sh certificate-authority-data: /root/.kube/config)" != "$authority" ] ||
  rm -f /root/.kube/config
# kubeadm keeps copies of etcd's data and of the manifests in tmp, and kubespray of the kubeconfigs.
rm -rf manifests/* tmp/kubeadm-* tmp/muster-* ./*.conf.*~ kubeadm-controlplane.yaml* kubeadm-config.yaml.*~
rm -f "$@"
rmdir tmp patches pki/etcd 2>/dev/null
true
