# shellcheck shell=sh
# Takes off a worker what muster or kubespray put there. Each step can be repeated, and the kubelet's
# credentials go last, so that a reset that was cut short still knows its cluster.
UNITS=/etc/systemd/system
is_packaged() { dpkg -S "$1" >/dev/null 2>&1 || rpm -qf "$1" >/dev/null 2>&1; }
discard() { for path; do is_packaged "$path" || rm -f "$path"; done; }
mounts_under() { awk -v top="$1/" 'index($2, top) == 1 { print $2 }' /proc/self/mounts | sort -r; }
# A volume that is still mounted holds somebody's data, so then nothing is deleted.
empty() {
  [ -d "$1" ] || return 0
  top=$(readlink -f "$1")
  mounts_under "$top" | while read -r point; do umount "$(printf %b "$point")"; done
  [ -z "$(mounts_under "$top")" ] || fail "$(mounts_under "$top" | head -n 1) cannot be unmounted, so $1 is kept"
  find "$top" -mindepth 1 -delete || fail "cannot empty $1"
  rmdir "$1" 2>/dev/null
  return 0
}
PATH=$BIN_DIR:$PATH

systemctl disable -q --now kubelet 2>/dev/null
! systemctl -q is-active kubelet || fail "the kubelet does not stop"

systemctl disable -q --now yurthub 2>/dev/null

shared=
if has ctr && [ -n "$(systemctl cat containerd 2>/dev/null)" ] && systemctl start containerd; then
  tries=0
  while tasks=$(ctr -n k8s.io tasks ls -q) && [ -n "$tasks" ]; do
    [ $((tries += 1)) -le 30 ] || fail "some of its containers do not stop"
    for task in $tasks; do
      # On cgroup v1 --all may miss the first process, and `rm --force` would wait for it for ever.
      ctr -n k8s.io tasks kill -s KILL "$task"
      ctr -n k8s.io tasks kill -s KILL --all "$task"
      ctr -n k8s.io tasks rm "$task"
    done >/dev/null 2>&1
    [ $tries = 1 ] || sleep 1
  done
  for container in $(ctr -n k8s.io containers ls -q); do ctr -n k8s.io containers rm "$container"; done
  for space in $(ctr namespaces ls -q); do
    [ "$space" = k8s.io ] || [ -z "$(ctr -n "$space" containers ls -q)" ] || shared="it runs containers that are not Kubernetes's"
  done
fi
! has dockerd || shared="Docker needs it"
[ -f "$BIN_DIR/containerd" ] && ! is_packaged "$BIN_DIR/containerd" || ! has containerd || shared="muster did not install it"
for space in /run/netns/cni-*; do [ ! -e "$space" ] || ip netns delete "${space##*/}"; done
for folder in /var/lib/kubelet/pods /var/lib/kubelet/plugins /var/lib/cni /var/lib/calico /var/lib/kube-router /var/log/pods /var/log/containers; do
  empty "$folder"
done

if [ -n "$shared" ]; then
  field kept; echo "containerd is left, since $shared"
else
  systemctl disable -q --now containerd 2>/dev/null
  for folder in /run/containerd "$STORAGE"; do empty "$folder"; done
  for name in containerd containerd-shim containerd-shim-runc-v1 containerd-shim-runc-v2 containerd-stress ctr runc nerdctl; do discard "$BIN_DIR/$name"; done
  rm -f $UNITS/containerd.service $UNITS/containerd.service.d/http-proxy.conf /etc/containerd/config.toml /etc/containerd/cri-base.json \
    /etc/containerd/certs.d/*/hosts.toml /etc/nerdctl/nerdctl.toml
  [ -n "$KEEPS_CNI" ] || is_packaged /opt/cni/bin/loopback || rm -rf /opt/cni/bin
fi

# Of the firewall, only the chains of Kubernetes and its network plugins, and the jumps to them.
chains='(KUBE-|cali-|CILIUM_|FLANNEL-)'
# Other runtimes use the CNI plugins too, and CNI-ADMIN is the operator's.
[ -n "$shared" ] || has podman || chains="($chains|CNI-[^A])"
for family in iptables ip6tables; do
  rules=$("$family-save" 2>/dev/null) || continue
  printf '%s\n' "$rules" | grep -qE "^:$chains" || continue
  printf '%s\n' "$rules" | grep -vE "^(:|-A )$chains| -[jg] $chains|--comment \"cali:" | "$family-restore" || fail "cannot remove Kubernetes's $family rules"
done
for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null; done
# kube-proxy's virtual servers are on its own addresses, or on node ports.
if served=$(ip -o addr show kube-ipvs0 2>/dev/null); then
  ipvsadm -Sn 2>/dev/null | sed -n 's/^-A \([^ ]* [^ ]*\).*/\1/p' | while read -r kind server; do
    case $served in *" $(echo "${server%:*}" | tr -d '[]')/"*) ;; *) [ "${server##*:}" -ge 30000 ] && [ "${server##*:}" -le 32767 ] ;; esac &&
      ipvsadm -D "$kind" "$server"
  done
fi
for device in kube-ipvs0 nodelocaldns cni0 flannel.1 flannel-v6.1 vxlan.calico cilium_host cilium_vxlan kube-bridge hub-dummy0 yurthub-dummy0; do ip link delete $device 2>/dev/null; done
[ ! -e /etc/cni/net.d/calico-kubeconfig ] || grep -qsx bird /proc/[0-9]*/comm || ip route flush proto bird 2>/dev/null

[ ! -e /etc/kubernetes/manifests/nginx-proxy.yml ] || rm -f /etc/nginx/nginx.conf
[ ! -e /etc/kubernetes/manifests/haproxy.yml ] || rm -f /etc/haproxy/haproxy.cfg
for file in /etc/hosts /etc/dhclient.conf /etc/dhcp/dhclient.conf; do
  for block in 'Ansible inventory hosts' 'Ansible entries'; do
    grep -qsx "# $block END" $file || continue
    # /etc/hosts may be a mount point.
    rest=$(sed "/^# $block BEGIN\$/,/^# $block END\$/d" $file) && printf '%s\n' "$rest" >$file
  done
done
! grep -qs ' # muster$' /etc/hosts || { rest=$(grep -v ' # muster$' /etc/hosts) && printf '%s\n' "$rest" >/etc/hosts; }
# That block also holds the host's own servers.
if grep -qsx '# Ansible entries END' /etc/resolv.conf; then
  own=$(sed -n '/^clusterDNS:/,/^[^ -]/s/^ *- *"\{0,1\}\([^"]*\).*/nameserver \1/p' /etc/kubernetes/kubelet-config.yaml)
  rest=$(grep -vxF -e '# Ansible entries BEGIN' -e '# Ansible entries END' -e "$own" /etc/resolv.conf | sed -E '/^search/s/ (default\.)?svc\.[^ ]*//g; /^search *$/d')
  printf '%s\n' "$rest" >/etc/resolv.conf
fi
if grep -qs 'svc\.' /etc/NetworkManager/conf.d/dns.conf; then
  rm /etc/NetworkManager/conf.d/dns.conf
  systemctl try-reload-or-restart NetworkManager
fi
if [ -e /etc/systemd/resolved.conf.d/kubespray.conf ]; then
  rm /etc/systemd/resolved.conf.d/kubespray.conf
  systemctl try-restart systemd-resolved
fi
for anchor in /usr/local/share/ca-certificates/etcd-ca.crt /etc/pki/ca-trust/source/anchors/etcd-ca.crt; do
  [ ! -e $anchor ] || { rm $anchor && if has update-ca-trust; then update-ca-trust extract; else update-ca-certificates; fi; } >/dev/null
done
[ ! -e /var/lib/openyurt/muster-installed ] || rm -f "$BIN_DIR/yurthub"
for folder in /var/lib/kube-proxy /var/lib/yurthub /var/lib/openyurt; do empty $folder; done
if [ -e $UNITS/yurthub.service ] || [ -e /etc/kubernetes/manifests/yurthub.yaml ]; then empty /etc/kubernetes/cache; fi
rm -f $UNITS/yurthub.service $UNITS/yurthub.service.d/10-yurthub.conf $UNITS/kubelet.service.d/20-muster-direct.conf \
  $UNITS/kubelet.service.d/90-muster-yurthub.conf /etc/kubernetes/manifests/yurthub.yaml /etc/kubernetes/manifests/kube-proxy.manifest
for name in kubelet kubeadm crictl calicoctl cilium; do discard "$BIN_DIR/$name"; done
rm -f $UNITS/kubelet.service $UNITS/kubelet.service.d/10-kubeadm.conf /etc/crictl.yaml /etc/sysctl.d/99-zz-muster.conf \
  /etc/modules-load.d/muster.conf /etc/modules-load.d/kubespray-br_netfilter.conf /etc/modules-load.d/kube_proxy-ipvs.conf \
  /etc/dhcp/dhclient-exit-hooks.d/zdnsupdate /etc/dhcp/dhclient.d/zdnsupdate.sh /etc/apt/apt.conf.d/80muster-proxy \
  /etc/NetworkManager/conf.d/k8s.conf /etc/NetworkManager/conf.d/calico.conf \
  /etc/cni/net.d/*calico* /etc/cni/net.d/*flannel* /etc/cni/net.d/*cilium* /etc/cni/net.d/*kuberouter* \
  "$ETCD_FOLDER/ca.pem" "$ETCD_FOLDER/node-$HOST.pem" "$ETCD_FOLDER/node-$HOST-key.pem" /etc/calico/certs/* /etc/cilium/certs/*
systemctl daemon-reload

empty /var/lib/kubelet
if cd /etc/kubernetes 2>/dev/null; then
  rm -f manifests/nginx-proxy.yml manifests/haproxy.yml kubelet.env kubelet-config.yaml kubeadm-client.conf bootstrap-kubelet.conf \
    ssl/apiserver-etcd-client.* ssl/etcd/ca.crt kubelet.conf kubelet.conf.*~ muster-joining pki/ca.crt ssl/ca.crt
  [ ! -L pki ] || rm pki
  cd /
fi
rmdir /etc/kubernetes/ssl/etcd /etc/kubernetes/ssl /etc/kubernetes/pki /etc/kubernetes/manifests /etc/kubernetes "$ETCD_FOLDER" /etc/ssl/etcd \
  /etc/calico/certs /etc/calico /etc/cilium/certs /etc/cilium /etc/containerd/certs.d/* /etc/containerd/certs.d /etc/containerd /etc/nerdctl \
  $UNITS/kubelet.service.d $UNITS/yurthub.service.d $UNITS/containerd.service.d /opt/cni 2>/dev/null
exit 0
