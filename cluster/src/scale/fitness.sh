# shellcheck shell=sh
# shellcheck disable=SC2016 # bash expands them
answers() { timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" 2>&1; }
field space
for folder; do
  existing=$folder
  while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
  echo "$(df -Pk "$existing" | sed -n '2s/.* \([0-9][0-9]*\)  *[0-9]*% .*/\1/p') $folder"
done
if has curl; then
  said=$(curl -q -gsSk --noproxy '*' -m 8 -o /dev/null "$API_URL/livez" 2>&1)
else
  said=$(answers "$API_HOST" "$API_PORT")
fi || { field api-unreachable; echo "$said"; }
# 280A is the kubelet's port, 10250, and 0A is LISTEN.
! grep -qs ':280A 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 || field port-taken
grep -qsw memory /sys/fs/cgroup/cgroup.controllers || [ -d /sys/fs/cgroup/memory ] || field no-memory-cgroup
[ -z "$RESOLV_CONF" ] || [ -e "$RESOLV_CONF" ] || field no-resolv-conf
[ -z "$OLD_ADDRESS" ] || ! answers "$OLD_ADDRESS" 10250 >/dev/null || field old-kubelet-answers
field kubelet-unit; systemctl cat kubelet.service
true
