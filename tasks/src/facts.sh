# shellcheck shell=sh
field uid; id -u
field hostname; uname -n
field architecture; uname -m
field kernel; uname -r
field machine-id; cat /etc/machine-id
field os-release; cat /etc/os-release || cat /usr/lib/os-release
field meminfo; cat /proc/meminfo
[ ! -d /run/systemd/system ] || field systemd
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || field cgroup-v2
field addresses
if has ip; then
  ip -o addr show | sed -n 's,^[0-9]*: \([^ ]*\) *inet6* \([^ /]*\).*,\2 \1,p'
else
  hostname -I | tr ' ' '\n'
fi
field default-route
# Documentation addresses: this only looks up the route, and sends nothing.
ip -4 route get 192.0.2.1
field default-route6; ip -6 route get 2001:db8::1
true
