# shellcheck shell=sh
# Stops the kubelet, so that it starts nothing again, and then the components that the arguments
# name. A pod's process of the same name is told apart by its network namespace.
systemctl stop kubelet 2>/dev/null
! systemctl -q is-active kubelet || fail "the kubelet does not stop"
processes() {
  for component; do grep -lx "$(printf %.15s "$component")" /proc/[0-9]*/comm 2>/dev/null; done | cut -d/ -f3 |
    while read -r process; do
      [ "$(readlink "/proc/$process/ns/net")" != "$(readlink /proc/self/ns/net)" ] || echo "$process"
    done
}
# An API server waits a minute for its clients' watches to end, though it takes no new request.
for signal in TERM KILL; do
  running=$(processes "$@")
  [ -n "$running" ] || exit 0
  # shellcheck disable=SC2086 # a list
  kill -s $signal $running 2>/dev/null
  waited=0
  while [ -n "$(processes "$@")" ] && [ $((waited += 1)) -lt 25 ]; do sleep 0.2; done
done
[ -z "$(processes "$@")" ] || fail "these do not stop: $*"
