# shellcheck shell=sh
# shellcheck disable=SC2016 # bash expands them
port_is_open() { timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" 2>&1; }
field space
for folder; do
  existing=$folder
  while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
  echo "$(df -Pk "$existing" | sed -n '2s/.* \([0-9][0-9]*\)  *[0-9]*% .*/\1/p') $folder"
done
reaches_api() {
  has curl || { port_is_open "$(echo "${1%:*}" | tr -d '[]')" "${1##*:}"; return; }
  # Without credentials a healthy server may well refuse.
  status=$(curl -q -gsSk --noproxy '*' --connect-timeout 4 -m 8 -o /dev/null -w '%{http_code}' "https://$1/readyz" 2>&1)
  case $status in [1-4]??) ;; 5??) echo "it is not ready" && false ;; *) echo "${status%000}" && false ;; esac
}
index=0 error=
set -f
for address in $API_ADDRESSES; do
  error=$(reaches_api "$address") && { field api-index; echo $index; break; }
  index=$((index + 1))
done
set +f
if [ -n "$MEASURE_ROUND_TRIP" ] && [ -z "$error" ] && has curl; then
  field connections
  for _ in 1 2 3; do
    curl -q -gsk --noproxy '*' -m 4 -o /dev/null -w '%{time_namelookup} %{time_connect}\n' "https://$address/livez"
  done
fi
field api-unreachable; echo "$error"
# 280A is the kubelet's port, 10250, and 0A is LISTEN.
! grep -qs ':280A 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 || field port-taken
grep -qsw memory /sys/fs/cgroup/cgroup.controllers || [ -d /sys/fs/cgroup/memory ] || field no-memory-cgroup
[ -z "$RESOLV_CONF" ] || [ -e "$RESOLV_CONF" ] || field no-resolv-conf
[ -z "$OLD_ADDRESS" ] || ! port_is_open "$OLD_ADDRESS" 10250 >/dev/null || field old-kubelet-answers
field kubelet-unit; systemctl cat kubelet.service
true
