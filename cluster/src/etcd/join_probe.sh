# shellcheck shell=sh
# Whether the host already has data in the folder DATA, or runs an etcd that is in the way of UNIT.
has openssl || fail "it has no openssl"
[ ! -d "$DATA/member" ] || field data
! systemctl -q is-active "$UNIT" || field data
for name in /proc/[0-9]*/comm; do
  grep -qsx etcd "$name" || continue
  # Each of kubespray's two services is judged by itself.
  [ "$UNIT" != etcd ] || grep -qs /etcd-events.service "${name%comm}cgroup" || field data
done
