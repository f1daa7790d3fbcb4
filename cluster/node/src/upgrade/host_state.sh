# shellcheck shell=sh
for component in "$@" etcd; do
  manifest=/etc/kubernetes/manifests/$component.yaml
  [ ! -f "$manifest" ] || { field "file $component"; cat "$manifest"; }
done
kubelet=$(systemctl show --value -p MainPID kubelet)
arguments=$(tr '\0' '\n' 2>/dev/null <"/proc/$kubelet/cmdline" | sed 1d)
field kubelet-arguments; printf '%s\n' "$arguments"
config=$(printf '%s\n' "$arguments" | sed -n -e 's/^--config=//p' -e '/^--config$/{n;p;}' | tail -n 1)
if [ -f /etc/kubernetes/kubelet.env ]; then
  field kubespray
  config=${config:-/etc/kubernetes/kubelet-config.yaml}
fi
field 'file kubelet-config'; cat "${config:-/var/lib/kubelet/config.yaml}"
field 'file kubeadm-flags'; cat /var/lib/kubelet/kubeadm-flags.env
# The last ExecStart of the unit counts, and it may go on over several lines.
field kubelet-command
systemctl cat kubelet | sed -e :a -e '/\\$/N; s/\\\n/ /; ta' | sed -n 's/^ExecStart=//p' | tail -n 1
[ ! -d "$PATCHES" ] || { field 'file patches'; cat "$PATCHES"/*; }
[ ! -e "$FOLDER/kubeadm-unfinished" ] || field kubeadm-unfinished
true
