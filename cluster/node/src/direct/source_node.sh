# shellcheck shell=sh
# Prints a worker's settings. Only the server is read from its kubeconfig, because that file holds
# its key.
field flags
if grep -qs ^DAEMON_ARGS= /etc/sysconfig/kubelet; then
  flags=$(sed -n 's/^DAEMON_ARGS="\{0,1\}\([^"]*\).*/\1/p' /etc/sysconfig/kubelet | tail -n 1)
else
  flags=$(tr '\0' ' ' <"/proc/$(systemctl show --value -p MainPID kubelet)/cmdline" | cut -d' ' -f2-)
fi
printf '%s\n' "$flags"
flag() { printf ' %s\n' "$flags" | sed -n "s/.* --$1[= ]\([^ ]*\).*/\1/p"; }
config=$(flag config)
[ -z "$config" ] || { field config; cat "$config"; } || exit 1
field server; sed -n 's/^ *server: *//p' "$(flag kubeconfig)"
field hosts; cat /etc/hosts
field help; "$KUBELET" --help 2>&1
for file in /etc/kubernetes/manifests/kube-proxy.*; do [ ! -f "$file" ] || { field kube-proxy; cat "$file"; }; done
! grep -qs '^ *conf_template *= *"[^"]' /etc/containerd/config.toml || field kubenet
