# shellcheck shell=sh
# Removes from a worker what muster or kubespray put there. Each step can be repeated. The kubelet's
# credentials are deleted last, so that after an interrupted reset the host can still be matched to
# its cluster.
UNITS=/etc/systemd/system
PATH=$BIN_DIR:$PATH

systemctl disable -q --now kubelet 2>/dev/null
! systemctl -q is-active kubelet || fail "the kubelet does not stop"

systemctl disable -q --now yurthub 2>/dev/null

stop_containers
for namespace in /run/netns/cni-*; do [ ! -e "$namespace" ] || ip netns delete "${namespace##*/}"; done
# The arguments are the kubelet's folders.
for root; do
  delete_folder "$root/pods" '*-*-*-*-*'
  delete_folder "$root/plugins" kubernetes.io
  delete_matching "$root" '*_manager_state'
done
delete_folder /var/log/pods '*_*_*'
delete_folder /var/log/containers '*_*_*.log'

if [ -n "$KEEPS_CONTAINERD" ]; then
  note "containerd is left as it is, since $KEEPS_CONTAINERD"
  restore_files containerd
elif host_has_own_containerd; then
  restore_containerd
else
  remove_containerd
fi

clear_firewall
delete_devices
delete_network_files

[ ! -e /etc/kubernetes/manifests/nginx-proxy.yml ] || rm -f /etc/nginx/nginx.conf
[ ! -e /etc/kubernetes/manifests/haproxy.yml ] || rm -f /etc/haproxy/haproxy.cfg
remove_blocks
restore_resolver_services
for anchor in /usr/local/share/ca-certificates/etcd-ca.crt /etc/pki/ca-trust/source/anchors/etcd-ca.crt; do
  [ -e $anchor ] || continue
  rm $anchor
  if has update-ca-trust; then update-ca-trust extract; else update-ca-certificates; fi >/dev/null
done
[ ! -e /var/lib/openyurt/muster-installed ] || rm -f "$BIN_DIR/yurthub"
for folder in /var/lib/kube-proxy /var/lib/yurthub /var/lib/openyurt; do delete_folder $folder; done
if [ -e $UNITS/yurthub.service ] || [ -e /etc/kubernetes/manifests/yurthub.yaml ]; then
  delete_folder /etc/kubernetes/cache
fi
rm -f $UNITS/yurthub.service $UNITS/yurthub.service.d/10-yurthub.conf $UNITS/kubelet.service.d/20-muster-direct.conf \
  $UNITS/kubelet.service.d/30-muster-binary.conf $UNITS/kubelet.service.d/90-muster-yurthub.conf \
  /etc/kubernetes/manifests/yurthub.yaml /etc/kubernetes/manifests/kube-proxy.manifest
rm -rf "$BIN_DIR/.muster-upgrade-1"
for name in kubelet kubeadm crictl calicoctl cilium; do delete_unless_host_owns "$BIN_DIR/$name"; done
delete_unless_host_owns /etc/crictl.yaml
rm -f $UNITS/kubelet.service $UNITS/kubelet.service.d/10-kubeadm.conf /etc/sysctl.d/99-zz-muster.conf \
  /etc/sysctl.d/*.muster.conf /etc/modules-load.d/muster.conf /etc/modules-load.d/kubespray-br_netfilter.conf \
  /etc/modules-load.d/kube_proxy-ipvs.conf /etc/dhcp/dhclient-exit-hooks.d/zdnsupdate \
  /etc/dhcp/dhclient.d/zdnsupdate.sh /etc/apt/apt.conf.d/80muster-proxy "$ETCD_FOLDER/ca.pem" \
  "$ETCD_FOLDER/node-$HOST.pem" "$ETCD_FOLDER/node-$HOST-key.pem" /etc/calico/certs/* /etc/cilium/certs/*
restore_system
systemctl daemon-reload

delete_folder /var/lib/kubelet pods plugins plugins_registry pod-resources device-plugins volumeplugins \
  image_manager '*_state' config.yaml instance-config.yaml kubeadm-flags.env muster-flags.env kubeconfig pki
# This folder is deleted only if it is empty: on a shared volume, its contents may be anybody's.
rmdir /var/lib/kubelet/checkpoints 2>/dev/null
if cd /etc/kubernetes 2>/dev/null; then
  rm -f manifests/nginx-proxy.yml manifests/haproxy.yml kubelet.env kubelet-config.yaml kubeadm-client.conf \
    bootstrap-kubelet.conf ssl/apiserver-etcd-client.* ssl/etcd/ca.crt kubelet.conf kubelet.conf.*~ muster-joining \
    pki/ca.crt ssl/ca.crt
  [ ! -L pki ] || rm pki
  cd /
fi
rmdir /etc/kubernetes/ssl/etcd /etc/kubernetes/ssl /etc/kubernetes/pki /etc/kubernetes/manifests /etc/kubernetes \
  "$ETCD_FOLDER" /etc/ssl/etcd /etc/calico/certs /etc/calico /etc/cilium/certs /etc/cilium /etc/containerd/certs.d/* \
  /etc/containerd/certs.d /etc/containerd /etc/nerdctl $UNITS/kubelet.service.d $UNITS/yurthub.service.d \
  $UNITS/containerd.service.d /opt/cni/bin /opt/cni 2>/dev/null
delete_folder /var/lib/muster/containerd-previous-1
rm -f "$BEFORE"
rmdir "$ORIGINALS" /var/lib/muster 2>/dev/null
exit 0
