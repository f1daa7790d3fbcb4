# shellcheck shell=sh
for file in "$@" /etc/containerd/certs.d/*/hosts.toml; do
  if [ -f "$file" ]; then
    field "file $file" && cat "$file"
  elif [ ! -e "$file" ] && [ ! -L "$file" ]; then
    field "absent $file"
  fi
done
field server; sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf
field units; systemctl is-active systemd-resolved NetworkManager
field containerd-start; systemctl show --value -p ExecStart containerd.service
[ -s /etc/kubernetes/kubelet.conf ] || { field system; systemctl is-system-running; }
[ -z "$RUNC" ] || { field runc; "$RUNC" --version; }
[ -z "$KUBESPRAY" ] || {
  [ ! -e /proc/modules ] || ! modinfo br_netfilter >/dev/null || field br_netfilter-module
  [ "$(stat -Lc %u /opt/cni/bin)" != 0 ] || field cni-owned-by-root
  [ -w /usr ] || field usr-read-only
  [ ! -e /run/systemd/resolve/resolv.conf ] || field resolved-file
  ! has NetworkManager || { field network-manager; NetworkManager --print-config | grep -e ^dns= -e ^rc-manager=; }
  ! grep -qs Y /sys/module/apparmor/parameters/enabled || field apparmor
}
true
