# shellcheck shell=sh
# Gathers what a host knows about a join that is going wrong, from the last SECONDS_BACK seconds.
for unit in kubelet containerd; do
  field $unit; systemctl show -p SubState -p NRestarts $unit
  field $unit-log; journalctl -q --no-pager -o cat -n 2000 -u $unit --since "-${SECONDS_BACK}s"
done
field now; date +%s
field full-disks
{ df -P; df -Pi; } 2>/dev/null | sed -n 's/.* 100% \(\/.*\)/\1/p' |
  grep -E '^/(etc.*|opt.*|run|usr.*|var.*)?$' | sort -u
field cni-files; ls /etc/cni/net.d 2>/dev/null
true
