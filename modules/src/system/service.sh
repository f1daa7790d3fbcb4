# shellcheck shell=sh
# Prints what is known of an init script. The arguments are its name, a runlevel, and a pattern or
# nothing.
[ ! -x "/etc/init.d/$1" ] || field script
for link in /etc/rc?.d/S[0-9][0-9]"$1" "/etc/runlevels/$2/$1"; do [ ! -e "$link" ] || field enabled; done
[ -n "$3" ] || exit 0
field processes
for process in /proc/[0-9]*; do
  tr '\0' ' ' <"$process/cmdline"
  echo
done 2>/dev/null
