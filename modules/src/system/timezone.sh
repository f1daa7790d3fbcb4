# shellcheck shell=sh
# Prints how the host's time zone and hardware clock are set. The argument is the zone that is
# wanted.
zone=/usr/share/zoneinfo/$1
[ ! -f "$zone" ] || field known
if status=$(timedatectl 2>/dev/null); then
  field daemon
  field current; printf '%s\n' "$status" | sed -n 's/^ *Time *zone *: *\([^ ]*\).*/\1/p'
elif [ -L /etc/localtime ]; then
  field current; readlink /etc/localtime | sed 's,.*/zoneinfo/,,'
elif cmp -s /etc/localtime "$zone"; then
  field current; printf '%s\n' "$1"
fi
if has dpkg-reconfigure || [ -e /etc/timezone ]; then field names_zone; fi
! grep -qx LOCAL /etc/adjtime 2>/dev/null || field local
