# shellcheck shell=sh
# Prints what later.yml left on the host.
cat /srv/seen
tail -n +1 /etc/apt/sources.list.d/* /srv/fixed/*
[ ! -e /nonexistent ] || echo "/nonexistent exists"
grep '^unshadowed:' /etc/shadow | cut -d: -f1,2,8
iptables -S OUTPUT
ip6tables -S OUTPUT
