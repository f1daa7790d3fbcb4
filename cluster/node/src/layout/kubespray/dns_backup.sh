# shellcheck shell=sh
# Prints the host's original resolv.conf. kubespray keeps a backup before each edit, and the newest
# one without kubespray's block is the original.
newest=
for copy in /etc/resolv.conf.*~; do
  if [ ! -f "$copy" ] || grep -q '^# Ansible entries' "$copy"; then continue; fi
  if [ -z "$newest" ] || [ -n "$(find "$copy" -newer "$newest")" ]; then newest=$copy; fi
done
[ -z "$newest" ] || { field backup; cat "$newest"; }
