# shellcheck shell=sh
# Marks the host as joining. The first time, it also clears what would pass for finished work.
[ ! -e "$JOINING" ] || exit 0
systemctl stop kubelet 2>/dev/null
mkdir -p /etc/kubernetes || exit
rm -f /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /var/lib/kubelet/config.yaml "$@"
echo 1 >"$JOINING"
