# shellcheck shell=sh
# Removing the cluster's networking from a host.

# Deletes only the firewall chains of Kubernetes and its network plugins, and the jumps to them.
clear_firewall() {
  chains='(KUBE-|cali-|CILIUM_|FLANNEL-)'
  # Other runtimes use the CNI plugins too, and CNI-ADMIN is the operator's.
  [ -n "$KEEPS_CONTAINERD" ] || has podman || chains="($chains|CNI-[^A])"
  for family in iptables ip6tables; do
    rules=$("$family-save" 2>/dev/null) || continue
    printf '%s\n' "$rules" | grep -qE "^:$chains" || continue
    printf '%s\n' "$rules" | grep -vE "^(:|-A )$chains| -[jg] $chains|--comment \"cali:" |
      "$family-restore" || fail "cannot remove Kubernetes's $family rules"
  done
  for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null; done
  # kube-proxy's virtual servers are on its own addresses, or on node ports.
  if ipvs_addresses=$(ip -o addr show kube-ipvs0 2>/dev/null); then
    ipvsadm -Sn 2>/dev/null | sed -n 's/^-A \([^ ]* [^ ]*\).*/\1/p' | while read -r kind server; do
      case $ipvs_addresses in
        *" $(echo "${server%:*}" | tr -d '[]')/"*) ;;
        *) [ "${server##*:}" -ge 30000 ] && [ "${server##*:}" -le 32767 ] ;;
      esac && ipvsadm -D "$kind" "$server"
    done
  fi
}

# Cilium's BPF programs outlive its pod, and would go on steering the host's traffic.
detach_cilium() {
  # A program that is attached through a pinned link is detached when the pin is deleted.
  delete_folder /sys/fs/bpf/cilium
  rm -f /sys/fs/bpf/tc/globals/cilium_*
  for device in /sys/class/net/*; do
    device=${device##*/}
    for hook in ingress egress; do
      tc filter show dev "$device" $hook 2>/dev/null |
        sed -En 's/.* pref ([0-9]+) bpf .* (cil_|bpf_netdev|bpf_host|bpf_network|bpf_overlay).*/\1/p' |
        while read -r preference; do tc filter del dev "$device" $hook pref "$preference"; done
    done
    if ip -d link show "$device" 2>/dev/null | grep -q 'prog/xdp.* name cil_'; then
      for mode in xdpdrv xdpgeneric; do ip link set "$device" $mode off 2>/dev/null; done
    fi
  done
}

delete_devices() {
  if [ -e /sys/class/net/cilium_host ] || [ -e /sys/fs/bpf/cilium ]; then detach_cilium; fi
  for device in kube-ipvs0 nodelocaldns cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-bridge kube-dummy-if \
    vxlan.calico vxlan-v6.calico wireguard.cali wg-v6.cali hub-dummy0 yurthub-dummy0 \
    cilium_host cilium_vxlan cilium_geneve cilium_wg0 lxc_health; do
    [ ! -e /sys/class/net/$device ] || ip link delete $device
  done
  [ ! -e /etc/cni/net.d/calico-kubeconfig ] || grep -qsx bird /proc/[0-9]*/comm || ip route flush proto bird 2>/dev/null
}

# is_host_cni_file NAME FILE: whether a CNI file is the host's and not the cluster's.
is_host_cni_file() {
  case $1 in *podman* | nerdctl-*) return 0 ;; esac
  ! belongs_to_host "/etc/cni/net.d/$1" || return 0
  [ ! -e "$BEFORE" ] || return 1
  # With no list from before the join, a file is the host's if it is older than the cluster's CA
  # file.
  case $1 in
    *calico* | *canal* | *cilium* | *flannel* | *kube-ovn* | *kuberouter* | *multus* | *weave*) return 1 ;;
  esac
  [ -z "$(find "$2" -newer /etc/kubernetes/pki/ca.crt 2>/dev/null)" ]
}

delete_network_files() {
  ran_kube_ovn=$(ls -d /etc/origin/openvswitch /etc/cni/net.d/*kube-ovn* 2>/dev/null)
  for file in /etc/cni/net.d/*; do
    [ -e "$file" ] || [ -L "$file" ] || continue
    # Cilium renames the files of other plugins.
    name=${file##*/}
    name=${name%.cilium_bak}
    if is_host_cni_file "$name" "$file"; then
      [ -e "/etc/cni/net.d/$name" ] || [ -L "/etc/cni/net.d/$name" ] || mv "$file" "/etc/cni/net.d/$name"
    else
      delete_entry /etc/cni/net.d "${file##*/}"
    fi
  done
  for folder in /var/lib/calico /var/lib/kube-router /run/calico /run/cilium /run/flannel; do
    delete_folder $folder
  done
  if [ -n "$KEEPS_CONTAINERD" ] || has podman; then
    # Other runtimes keep their containers' addresses there too.
    for network in /var/lib/cni/networks/*; do
      grep -qsF "\"${network##*/}\"" /etc/cni/net.d/* || delete_folder "$network"
    done
  else
    delete_folder /var/lib/cni networks results flannel
  fi
  # kube-ovn's pods keep these on the host. An Open vSwitch that is installed is the host's own.
  [ -n "$ran_kube_ovn" ] || return 0
  has ovs-vswitchd || for folder in /etc/openvswitch /run/openvswitch /run/ovn /var/log/openvswitch /var/log/ovn; do
    delete_folder $folder
  done
  for folder in /etc/origin/ovn /var/log/kube-ovn /etc/origin/openvswitch; do delete_folder $folder; done
}
