# shellcheck shell=sh
set -e
systemctl -q mask swap.target
[ -z "$(sed 1d /proc/swaps)" ] || swapoff -a
[ ! -f /etc/fstab ] || sed -Ei --follow-symlinks "s/^\s*[^#[:space:]]\S*\s+\S+\s+swap(\s|\$)/$TURNED_OFF&/" /etc/fstab
