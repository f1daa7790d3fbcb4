# shellcheck shell=sh
# A kubelet of a new version restarts the static pods a few seconds after its own start. This fails
# until each has been started by the running kubelet, or that kubelet has run for QUIET_SECONDS.
# In /proc/N/stat, after the name, the twentieth word is the start time in clock ticks.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }
kubelet=$(start_time "$(systemctl show --value -p MainPID kubelet)")
[ -n "$kubelet" ] || fail "its kubelet does not run"
age=$(($(start_time self) - kubelet))
[ ! -f /etc/kubernetes/manifests/etcd.yaml ] || set -- "$@" etcd
for component; do
  processes=$(grep -slx "$(printf %.15s "$component")" /proc/[0-9]*/comm | cut -d/ -f3)
  [ -n "$processes" ] || fail "no $component runs"
  [ "$age" -lt $((QUIET_SECONDS * $(getconf CLK_TCK))) ] || continue
  for process in $processes; do
    [ "$(start_time "$process")" -ge "$kubelet" ] || fail "the new kubelet may yet restart $component"
  done
done
