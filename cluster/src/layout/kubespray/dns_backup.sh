# shellcheck shell=sh
# kubespray keeps a copy before each edit. The newest one without its block is the host's own file.
newest=
for copy in /etc/resolv.conf.*~; do
  if [ ! -f "$copy" ] || grep -q '^# Ansible entries' "$copy"; then continue; fi
  if [ -z "$newest" ] || [ -n "$(find "$copy" -newer "$newest")" ]; then newest=$copy; fi
done
[ -z "$newest" ] || { field backup; cat "$newest"; }
