# shellcheck shell=sh disable=SC2154 # it follows running.sh and etcdctl.sh
# Prints the local member's unit, settings, architecture, CA path and binaries.
field unit; cat "$(systemctl show --value -p FragmentPath "$UNIT")" || exit
field settings; cat "$SETTINGS" || fail "its $UNIT does not take its settings from $SETTINGS"
field architecture; uname -m
field authority; echo "$ca"
field binaries
for path in "$binary" "$(command -v etcdctl)" "$(command -v etcdutl)"; do
  [ -z "$path" ] || echo "$path $(digest sha256 "$path")"
done
