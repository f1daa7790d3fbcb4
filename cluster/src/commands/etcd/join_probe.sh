# shellcheck shell=sh
# Prints the field `data` if the host already has data in the folder DATA, or runs an etcd that
# conflicts with UNIT.
has openssl || fail "it has no openssl"
[ ! -d "$DATA/member" ] || field data
! systemctl -q is-active "$UNIT" || field data
for name in /proc/[0-9]*/comm; do
  grep -qsx etcd "$name" || continue
  # kubespray's two services are checked separately, so etcd-events is no conflict for etcd.
  [ "$UNIT" != etcd ] || grep -qs /etcd-events.service "${name%comm}cgroup" || field data
done
